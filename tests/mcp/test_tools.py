import asyncio
import json
import re

import pytest

from agentd.errors import UsageError
from tests.support.mcp_server import INSTRUCTIONS, TEXT, TOOLS


def test_the_tools_of_every_page_are_offered_deferred_and_can_be_called(shop):
    assert {f"mcp__shop__{name}" for name in TOOLS} <= set(shop.tools)
    assert all(tool.deferred and tool.search_hint for tool in shop.tools.values())
    assert shop.tools["mcp__shop__echo"].schema() == TEXT
    assert shop.answer("echo", {"text": "grüß\u2028dich\n"}) == "grüß\u2028dich\n"
    assert shop.outside.instructions() == {"shop": INSTRUCTIONS}


def test_any_keys_reach_the_rules_and_the_server_exactly(local):
    given = {"model_dump": 1, "_private": None, "a-b": [1.5, {"c": None}], "fits": "x", "model_extra": True, "": 0}

    arguments = local.tools["mcp__shop__mirror"].input_model.model_validate(given)

    assert arguments.model_dump(exclude_unset=True) == given
    assert json.loads(local.tools["mcp__shop__mirror"].preview(arguments)) == given
    assert json.loads(local.answer("mirror", given)) == given


def test_input_that_does_not_fit_the_schema_is_explained(local):
    assert "text: 5 is not of type 'string'" in local.error("echo", {"text": 5})
    assert "'text' is a required property" in local.error("echo")


def test_a_read_only_hint_allows_calls_side_by_side_and_nothing_more(local):
    echo, count = local.tools["mcp__shop__echo"], local.tools["mcp__shop__count"]
    arguments = echo.input_model(text="x")

    assert (echo.concurrent(arguments), count.concurrent(arguments)) == (True, False)
    assert not any(tool.traits.harmless for tool in local.tools.values())


def test_odd_names_become_valid_and_each_leads_to_its_own_tool(local):
    odd = [name for name in local.tools if "files" in name or "xxx" in name]

    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in local.tools)
    assert [local.answer(name).split()[0] for name in odd] == [
        "files.read",
        "files_read",
        *("x" * 80 + c for c in "ab"),
    ]
    assert odd[1] == "mcp__shop__files_read"
    assert len(local.tools[odd[3]].describe()) < 2100


@pytest.mark.parametrize(
    ("result", "told"),
    [
        ({"content": [{"type": "image", "data": "A" * 4000, "mimeType": "image/png"}]}, "[image/png, 3,000 bytes, not"),
        ({"content": [{"type": "resource", "resource": {"uri": "a://b", "text": "hi"}}]}, "[resource a://b]\nhi"),
        ({"content": [{"type": "resource_link", "uri": "a://b", "name": "B"}]}, "[a link to the resource a://b: B]"),
        ({"content": [], "structuredContent": {"total": 3}}, '{"total": 3}'),
        ({"content": [{"type": "text", "text": "Found."}], "structuredContent": {"total": 3}}, 'Found.\n{"total": 3}'),
    ],
)
def test_content_that_is_not_text_is_described(local, result, told):
    assert local.answer("reply", result).startswith(told)


def test_a_failed_call_is_an_error_and_the_server_goes_on(shop):
    assert shop.error("reply", {"content": [{"type": "text", "text": "No stock"}], "isError": True}) == "No stock"
    assert shop.error("refuse").startswith('The MCP server "shop" failed: The shop is closed')
    assert shop.answer("echo", {"text": "on"}) == "on"


def test_a_slow_call_times_out_and_the_server_is_told(shop, shop_entry):
    assert "did not answer in 0.2 s" in shop.start_job({"shop": shop_entry}, callSeconds=0.2).error("hang")

    shop.start_job({"shop": shop_entry})
    assert [shop.answer("await_hang", {"state": state}) for state in ("started", "cancelled")]


def test_a_cancelled_call_is_cancelled_in_the_server(shop):
    async def cancel_it():
        call = asyncio.create_task(shop.calling("hang"))
        await shop.calling("await_hang", {"state": "started"})
        call.cancel()
        await asyncio.wait([call])
        return call

    assert shop.run(cancel_it()).cancelled()
    assert shop.answer("await_hang", {"state": "cancelled"}) == "cancelled"


def test_resources_of_every_page_are_listed_with_templates_and_read(shop):
    notes = [f"- shop://notes/{n}: note {n}" for n in range(5)]

    listing = shop.answer("ListMcpResources")

    assert listing.splitlines() == ["Server shop:", *notes, "- shop://orders/{id} (template): One order."]
    assert shop.answer("ReadMcpResource", {"server": "shop", "uri": "shop://orders/7"}) == "In shop://orders/7"
    assert (
        shop.answer("ReadMcpResource", {"server": "shop", "uri": "shop://a.png"}) == "[image/png, 3 bytes, not shown]"
    )
    assert "No resource a://b" in shop.error("ReadMcpResource", {"server": "shop", "uri": "a://b"})


def test_a_server_that_is_left_out_cannot_be_reached_for_its_resources(host, stdio, http):
    host.start_job({"shop": stdio, "web.shop": http})
    host.tools = {tool.name: tool for tool in host.outside.tools(["web_shop"])}

    assert {name.rpartition("__")[0] for name in host.tools} == {"mcp__web_shop", ""}
    assert "Server shop" not in host.answer("ListMcpResources")
    assert "not among the servers" in host.error("ReadMcpResource", {"server": "shop", "uri": "shop://notes/1"})
    assert host.outside.tools([]) == []


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("7", {"order": "7"}),
        ("7  it's  torn ", {"order": "7", "reason": "it's  torn"}),
        ("\"A 7\" 'too late'", {"order": "A 7", "reason": "too late"}),
    ],
)
def test_a_prompt_takes_a_word_for_each_argument_and_the_rest_for_the_last(local, typed, sent):
    assert local.run(local.outside.prompt("mcp__shop__refund", typed)) == f"refund {json.dumps(sent)}"


def test_words_that_a_prompt_has_no_use_for_are_kept(shop):
    assert shop.run(shop.outside.prompt("mcp__shop__greet", "in French")) == "greet {}\n\nin French"


@pytest.mark.parametrize(
    ("name", "hint"), [("refund", "Type: /mcp__shop__refund ORDER [REASON]"), ("refnud", "is /mcp__shop__refund.")]
)
def test_a_mistyped_prompt_says_what_to_type(local, name, hint):
    with pytest.raises(UsageError) as caught:
        local.run(local.outside.prompt(f"mcp__shop__{name}", ""))

    assert hint in caught.value.hint


@pytest.mark.parametrize(("said", "data"), [('{ "total": 3 }', {"total": 3}), ("3", {"result": 3})])
def test_structured_content_that_the_text_repeats_is_sent_once(local, said, data):
    assert local.answer("reply", {"content": [{"type": "text", "text": said}], "structuredContent": data}) == said
