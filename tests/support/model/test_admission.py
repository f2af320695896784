"""What the server refuses, and the near misses that it accepts."""

import anthropic
import pytest

from tests.support.model import reply, text

pytestmark = pytest.mark.usefixtures("agreeable")

MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
OLD = {"model": "claude-haiku-4-5"}
BUDGET = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
EDITS = {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}


def say(words="Hi", **fields):
    return {"type": "text", "text": words, **fields}


def use(id="a", **fields):
    return {"type": "tool_use", "id": id, "name": "Read", "input": {}, **fields}


def result(id="a", **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": "ok", **fields}


def tool(name="Read", **fields):
    return {"name": name, "input_schema": {"type": "object"}, **fields}


def chat(*contents, roles="uauau"):
    names = {"u": "user", "a": "assistant", "s": "system"}
    return {"messages": [{"role": names[r], "content": c} for r, c in zip(roles, contents, strict=False)]}


REFUSED = [
    ({"colour": "red"}, "colour: Extra inputs"),
    ({"temperature": 0}, "temperature: Extra inputs"),
    ({"top_p": 1}, "top_p: Extra inputs"),
    ({"top_k": 1}, "top_k: Extra inputs"),
    (EDITS, "context_management: Extra inputs"),
    (BUDGET, "thinking.type.enabled"),
    ({"thinking": {"type": "disabled"}}, "thinking.type.disabled"),
    ({"thinking": {"type": "adaptive", "budget_tokens": 1024}}, "budget_tokens: Extra inputs"),
    ({"thinking": {"type": "adaptive", "display": "updates"}}, "display: Input should be"),
    ({"thinking": {"type": "between_tools"}, "output_config": {"effort": "max"}}, "with effort"),
    (OLD | {"thinking": {"type": "adaptive"}}, "thinking.type.adaptive"),
    (OLD | BUDGET | {"max_tokens": 1024}, "less than max_tokens"),
    (OLD | {"output_config": {"effort": "low"}}, "does not support the effort"),
    ({"max_tokens": 128_001}, "128001 > 128000"),
    (OLD | {"max_tokens": 64_001}, "64001 > 64000"),
    ({"tools": [tool()], "tool_choice": {"type": "any"}}, "tool_choice"),
    ({"tools": [tool()], "tool_choice": {"type": "tool", "name": "Read"}}, "tool_choice"),
    ({"tools": [tool("a.b")]}, "should match pattern"),
    ({"tools": [tool("x" * 65)]}, "should match pattern"),
    ({"tools": [tool(), tool()]}, "must be unique"),
    ({"tools": [tool(input_schema={})]}, "should be 'object'"),
    ({"tools": [tool(defer_loading=True)]}, "All tools cannot be deferred"),
    ({"tools": [tool(), tool("Late", defer_loading=True, **MARK)]}, "with defer_loading"),
    ({"tools": [tool(f"t{n}", strict=True) for n in range(21)]}, "Too many strict tools"),
    (chat(), "at least one message"),
    ({"messages": ["Hi"]}, "wrong type"),
    (chat("Hi", "Well,"), "prefill"),
    (chat(""), "non-empty content"),
    (chat("Hi", [], "Hi"), "non-empty content"),
    (chat([say("")]), "must be non-empty"),
    (chat(" \n"), "non-whitespace"),
    ({"system": [say("")]}, "must be non-empty"),
    (chat([use()]), "only appear in `assistant`"),
    (chat("Hi", [use()], "Hi"), "without `tool_result`"),
    (chat("Hi", [use(), use("b")], [result()]), "immediately after: b"),
    (chat("Hi", [use()], [say(), result()]), "without `tool_result`"),
    (chat("Hi", [use()], [result(), say(), result("b")]), "unexpected `tool_use_id`"),
    (chat("Hi", [use()], [result(), result()]), "single result"),
    (chat("Hi", [use()], [result()], [use()], [result()]), "ids must be unique"),
    (chat("Hi", [use()], [result(content="", is_error=True)]), "cannot be empty"),
    (chat("Hi", [use()], [result(content=[say("")])]), "must be non-empty"),
    (chat("Hi", [use()], [result(content=[{"type": "tool_reference", "tool_name": "X"}])]), "not found"),
    (chat("Hi", [say(citations=None)], "Hi"), "citations: Input should not be null"),
    (chat("Hi", [use(caller=None)], [result()]), "caller: Input should not be null"),
    (chat("Hi", [say(parsed_output=1)], "Hi"), "parsed_output: Extra inputs"),
    (chat("Rule", "Hi", roles="su"), "must follow a 'user'"),
    (chat("Hi", [use()], "Rule", [result()], roles="uasu"), "must follow a 'user'"),
    (chat([say(**MARK)] * 5), "Found 5"),
    (chat([say(**MARK)] * 4) | MARK, "Found 5"),
    (chat([say("", **MARK)]), "cannot be set for empty text"),
    (chat("Hi", [{"type": "thinking", "thinking": "", "signature": "s", **MARK}], "Hi"), "cache_control"),
    (chat([say(**HOUR)]) | {"system": [say(**MARK)]}, "must not come after"),
    (chat([say(**MARK), say()]) | HOUR, "must not come after"),
]
ACCEPTED = [
    OLD | BUDGET,
    {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "max"}},
    {"tools": [tool(), tool("Late", defer_loading=True)], "tool_choice": {"type": "none"}},
    chat("Hi", [use(), use("b")], [result("b"), result(content=""), say()]),
    chat("Hi", [use()], [result()], "Rule", roles="uaus"),
    chat([say(**HOUR), say(**MARK), say(**MARK), say()]) | MARK,
]


@pytest.mark.parametrize(("fields", "complaint"), REFUSED, ids=[complaint for _, complaint in REFUSED])
def test_refused(server, ask, fields, complaint):
    with pytest.raises(anthropic.BadRequestError) as caught:
        ask(extra_body=fields)
    assert complaint in caught.value.api_message
    assert server.refused == [caught.value.api_message]


@pytest.mark.parametrize("fields", ACCEPTED)
def test_accepted(ask, fields):
    assert ask(extra_body=fields).stop_reason == "end_turn"


def test_a_beta_header_unlocks_its_parameter(ask):
    assert ask(betas=["context-management-2025-06-27"], **EDITS).stop_reason == "end_turn"


@pytest.mark.parametrize("model", ["claude-unknown", "claude-sonnet-4-5"])
def test_an_unknown_or_retired_model_is_404(server, ask, model):
    with pytest.raises(anthropic.NotFoundError):
        ask(extra_body={"model": model})
    assert server.refused == [f"model: {model}"]


def test_a_paused_turn_can_be_sent_back_but_not_altered(server, ask):
    server.script(reply(text("So far"), stop="pause_turn"))
    paused = ask("Hi").to_dict()["content"]
    assert ask(**chat("Hi", paused)).stop_reason == "end_turn"
    with pytest.raises(anthropic.BadRequestError, match="prefill"):
        ask(**chat("Hi", "Something else"))


def post(client, words):
    body = b'{"model":"claude-opus-5-5","max_tokens":9,"messages":[{"role":"user","content":"%b"}]}' % words
    return client.post("/v1/messages", cast_to=object, content=body)


@pytest.mark.parametrize("words", [b"\xff", b"\xed\xa0\xbd", rb"\ud83d", rb"\udc80"])
def test_invalid_utf8_and_lone_surrogates_are_refused(server, client, words):
    with pytest.raises(anthropic.BadRequestError, match="not valid JSON"):
        post(client, words)
    assert len(server.refused) == len(server.requests) == 1


def test_an_escaped_surrogate_pair_is_accepted(server, client):
    post(client, rb"\ud83d\ude42")
    assert server.requests[0].prompt == "🙂"


def test_a_body_over_32_mb_is_413(server, client):
    with pytest.raises(anthropic.ContentTooLargeError):
        post(client, b"x" * 32 * 1024 * 1024)
    assert len(server.refused) == 1


def test_an_overflow_is_counted_apart_and_uses_no_step(server, ask):
    server.window = 1000
    server.script(text("Kept"))
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > 1000 maximum"):
        ask("x" * 4100)
    assert (server.overflows, server.refused) == (1, [])
    assert ask("x" * 3900).content[0].text == "Kept"
