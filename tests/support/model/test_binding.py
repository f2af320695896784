"""Which changes to a conversation its thinking blocks survive."""

import anthropic
import pytest

from tests.support.model import call, reply, text, thinking

READ = {"name": "Read", "input_schema": {"type": "object"}}
LATE = READ | {"name": "Late", "defer_loading": True}


@pytest.fixture
def params(server, ask):
    """Three turns that each think and call a tool; the assistant's are messages 1, 3 and 5."""
    server.respond(lambda request: reply(thinking(f"Thought {request.turn}"), call("Read")))
    params = {"system": "Review.", "tools": [READ], "messages": [{"role": "user", "content": "Start"}]}
    for _ in range(3):
        content = ask(**params).to_dict()["content"]
        result = {"type": "tool_result", "tool_use_id": content[1]["id"], "content": "code"}
        params["messages"] += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    return params


def forget(params, *indexes):
    for index in indexes:
        del params["messages"][index]["content"][0]


def mark_the_prompt(params):
    params["messages"][0]["content"] = [{"type": "text", "text": "Start", "cache_control": {"type": "ephemeral"}}]


SAFE = {
    "append": lambda p: p["messages"].append({"role": "system", "content": "Hurry."}),
    "cache mark": mark_the_prompt,
    "settings": lambda p: p.update(max_tokens=9, output_config={"effort": "low"}, tool_choice={"type": "none"}),
    "deferred tool": lambda p: p["tools"].append(LATE),
    "no first thought": lambda p: forget(p, 1),
    "no last thought": lambda p: forget(p, 5),
    "no thinking": lambda p: forget(p, 1, 3, 5),
    "other model": lambda p: p.update(model="claude-opus-5-5"),
}
BREAKING = {
    "system": lambda p: p.update(system="Review well."),
    "tools": lambda p: p["tools"].append(READ | {"name": "Grep"}),
    "first message": lambda p: p["messages"][0].update(content="Summary"),
    "trimmed result": lambda p: p["messages"][2]["content"][0].update(content="[cleared]"),
    "no middle thought": lambda p: forget(p, 3),
}


@pytest.mark.parametrize("change", SAFE)
def test_safe_changes_are_accepted(ask, params, change):
    SAFE[change](params)
    assert ask(**params).stop_reason == "tool_use"


@pytest.mark.parametrize("change", BREAKING)
def test_other_changes_are_refused(ask, params, change):
    BREAKING[change](params)
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        ask(**params)


def test_edited_thinking_is_refused(ask, params):
    params["messages"][1]["content"][0]["thinking"] = "Another thought"
    with pytest.raises(anthropic.BadRequestError, match="Invalid `signature`"):
        ask(**params)


def test_history_without_thinking_can_be_rewritten(ask, params):
    forget(params, 1, 3, 5)
    assert ask(**params | {"system": "Something new."}).stop_reason == "tool_use"


def test_drop_block_reports_what_it_dropped(ask, params):
    params["messages"][4]["content"][0]["content"] = "[cleared]"
    config = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    message = ask(**params, thinking=config, betas=["thinking-binding-controls-2026-08-01"])
    assert [transformation.path for transformation in message.input_transformations] == ["messages.5.content.0"]


def test_empty_and_interleaved_thinking_replays(server, ask):
    server.script(reply(thinking(""), text("One"), thinking("More"), text("Two")), text("Fine"))
    turns = [{"role": "user", "content": "Hello"}, ask().to_param(), {"role": "user", "content": "Go on"}]
    assert ask(turns).content[0].text == "Fine"
