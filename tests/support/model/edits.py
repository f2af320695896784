"""Context editing and deferred tools, which a server applies, rejects or ignores.

Edits keep no state: each request past the trigger loses all but its last results.
"""

from tests.support.model.prompt import THINKING, flatten
from tests.support.model.refusal import Refusal, Unsupported, only
from tests.support.model.request import blocks_of

CLEAR_THINKING, CLEAR_RESULTS = "clear_thinking_20251015", "clear_tool_uses_20250919"
PLACEHOLDER = "[cleared by the server]"


def as_understood(body, edits, deferral):
    """The request without what the server ignores. Each mode is `apply`, `reject` or `ignore`."""
    deferred = [index for index, tool in enumerate(body.get("tools", [])) if "defer_loading" in tool]
    if edits == "reject" and "context_management" in body:
        raise Unsupported("context_management: Extra inputs are not permitted")
    if deferral == "reject" and deferred:
        raise Unsupported(f"tools.{deferred[0]}.custom.defer_loading: Extra inputs are not permitted")
    if edits == "ignore":
        body = _without(body, "context_management")
    if deferral == "ignore" and deferred:
        body = body | {"tools": [_without(tool, "defer_loading") for tool in body["tools"]]}
    return body


def apply_edits(body, parts):
    """Returns the parts that the model reads, and the `applied_edits`."""
    edits, applied = body.get("context_management", {}).get("edits", []), []
    for index, edit in enumerate(edits):
        path, least = f"context_management.edits.{index}.", 1
        if edit["type"] == CLEAR_THINKING:
            only(edit, {"type", "keep"}, path)
            if index or "thinking" not in body:
                raise Refusal(f"{path}type: {CLEAR_THINKING} must come first, and needs thinking")
            messages, count = _without_old_thinking(body["messages"], edit)
        elif edit["type"] == CLEAR_RESULTS:
            only(edit, {"type", "trigger", "keep", "clear_at_least", "exclude_tools", "clear_tool_inputs"}, path)
            if parts[-1].tokens <= _value(edit, "trigger", 100_000):
                continue
            messages, count = _without_old_results(body["messages"], edit)
            least = _value(edit, "clear_at_least", 1)
        else:
            continue
        edited = flatten(body | {"messages": messages}) if any(count.values()) else parts
        if (cleared := parts[-1].tokens - edited[-1].tokens) >= least:
            body, parts = body | {"messages": messages}, edited
            applied.append({"type": edit["type"], "cleared_input_tokens": cleared, **count})
    return parts, applied


def _without_old_thinking(messages, edit):
    turns = [
        n for n, message in enumerate(messages) if any(b["type"] in THINKING for b in blocks_of(message["content"]))
    ]
    old = [] if edit.get("keep") == "all" else turns[: -_value(edit, "keep", 1)]
    edited = [
        each | {"content": [b for b in each["content"] if b["type"] not in THINKING]} if n in old else each
        for n, each in enumerate(messages)
    ]
    return edited, {"cleared_thinking_turns": len(old)}


def _without_old_results(messages, edit):
    calls = [block for message in messages for block in blocks_of(message["content"]) if block["type"] == "tool_use"]
    ids = [call["id"] for call in calls if call["name"] not in (edit.get("exclude_tools") or ())]
    old = set(ids[: max(len(ids) - _value(edit, "keep", 3), 0)])

    def cleared(block):
        return block | {"content": PLACEHOLDER} if block.get("tool_use_id") in old else block

    edited = [
        message | {"content": [cleared(block) for block in blocks_of(message["content"])]} for message in messages
    ]
    return edited, {"cleared_tool_uses": len(old)}


def _value(edit, name, default):
    return (edit.get(name) or {}).get("value", default)


def _without(fields, name):
    return {key: value for key, value in fields.items() if key != name}
