"""The tools that manage an agent's context pass the permission chain like any other."""

import pytest

from tests.support.chain import NO, play, replying
from tests.support.model import call

CALLS = [
    call("ToolSearch", query="select:SearchTranscript"),
    call("SearchTranscript", query="cart"),
    call("ReadResult", file_path="result.txt"),
]
NAMES = ["ToolSearch", "SearchTranscript", "ReadResult"]


def test_an_ask_rule_puts_each_to_the_user(project, model):
    project.configure(permissions={"ask": NAMES, "deny": ["Read"]})

    played = play(project, model, *CALLS, answers=[NO] * 3)

    assert [approval.tool for approval in played.asked] == NAMES
    assert played.layers == ["deny by user"] * 3


def test_a_deny_rule_takes_them_away(project, model):
    project.configure(permissions={"deny": ["toolsearch", "Search*", "Read*"]})
    play(project, model)
    assert not set(NAMES) & set(model.requests[0].tools)


@pytest.mark.parametrize(
    "reply",
    [
        {"decision": "block", "reason": "Mind the cost."},
        {"hookSpecificOutput": {"additionalContext": "Mind the cost."}},
    ],
)
def test_what_a_hook_says_about_a_search_reaches_the_model(project, model, reply):
    project.configure(hooks={"PreToolUse": replying(reply, "ToolSearch")})
    play(project, model, CALLS[0])
    assert "Mind the cost." in str(model.requests[-1].body["messages"][-1])
