"""Deferred tools, on servers that can defer them and on those that cannot."""

import pytest

from tests.support.agent import Echo
from tests.support.context import Dump, play, talking
from tests.support.model import call, reply, thinking


def deferred(name, description="Does one of many things. " * 12, hint=""):
    fields = {"name": name, "deferred": True, "search_hint": hint, "describe": lambda _: description}
    return type(name, (Echo,), fields)()


@pytest.fixture(params=["apply", "reject", "ignore", "unknown"])
def session(request, model, start):
    model.deferral = request.param
    if request.param == "unknown":
        model.models = None
    others = [deferred(f"mcp__shop__other_{number}") for number in range(40)]
    return start(Dump(), deferred("mcp__shop__refund", "Give money back."), *others)


def visible(request):
    """The tools whose definitions the model reads."""
    tools = request.body["tools"]
    referred = b'"tool_name":"%s"'
    return {t["name"] for t in tools if not t.get("defer_loading") or referred % t["name"].encode() in request.raw}


def test_a_tool_is_named_then_loaded_and_stays_loaded_across_a_summary_and_a_restart(model, session):
    search = reply(thinking("Which?"), call("ToolSearch", query="money"))
    play(model, [*talking(1), search, *talking(4)])
    assert session.run().text == "Done."
    searching, loaded = [request for request in model.requests if request.usage][1:3]

    assert visible(searching) == {"Dump", "ToolSearch"} and "refund" in searching.body["tools"][1]["description"]
    assert visible(loaded) == {"Dump", "ToolSearch", "mcp__shop__refund"}
    assert (b"tool_reference" in loaded.raw) == (model.deferral == "apply")
    assert loaded.tokens < 2500

    assert session.summarize().how == "summary"
    session.restart()
    play(model, [call("mcp__shop__refund", text="ten")])
    assert session.run("Go on.").text == "Done."
    assert visible(model.requests[-2]) == visible(loaded) and model.requests[-1].results[0].text == "ten"


def test_a_tool_that_is_called_without_loading_it_leaves_the_next_request_valid(model, session):
    play(model, [reply(thinking("Hm."), call("mcp__shop__refund", wrong=1)), call("mcp__shop__refund", text="ten")])

    assert session.run().text == "Done."

    wrong, right = session.events.of("tool_result")
    assert "select:mcp__shop__refund" in wrong.text and right.text == "ten"
    assert "mcp__shop__refund" in model.requests[-1].tools


def test_a_conversation_moves_to_a_server_that_cannot_defer(model, start):
    session = start(Dump(), deferred("Rare"), deferred("Rarer"))
    play(model, [call("ToolSearch", query="select:Rare"), *talking(1)])
    session.run()
    model.deferral = "reject"

    assert session.run("Go on.").text == "Done."
    assert (
        model.requests[-1].tools == ["Dump", "ToolSearch", "Rare"] and b"tool_reference" not in model.requests[-1].raw
    )


@pytest.mark.parametrize(
    ("query", "loaded"),
    [
        ("select:ListIssues, Weather,Absent", ["ListIssues", "Weather"]),
        ("issue", ["ListIssues"]),
        ("TICKETS", ["ListIssues"]),
        ("rain forecast", ["Weather"]),
        ("zebra", []),
        ("?", []),
    ],
)
def test_keywords_match_names_descriptions_and_hints(model, start, query, loaded):
    model.models = None
    play(model, [call("ToolSearch", query=query)])
    start(deferred("ListIssues", "Shows what is open.", "tickets"), deferred("Weather", "Will it rain?")).run()
    assert model.requests[-1].tools == ["ToolSearch", *loaded]
