"""Refuses malformed conversations: roles, content blocks and tool pairing."""

from tests.support.model.refusal import Refusal, only, require
from tests.support.model.request import blocks_of

# Required and optional fields. Other block types pass unexamined.
FIELDS = {
    "text": (["text"], ["citations"]),
    "thinking": (["thinking", "signature"], []),
    "redacted_thinking": (["data"], []),
    "tool_use": (["id", "name", "input"], ["caller", "toolset_name"]),
    "tool_result": (["tool_use_id"], ["content", "is_error", "status", "toolset_name"]),
    "tool_reference": (["tool_name"], []),
}
ONLY_FROM = dict.fromkeys(["thinking", "redacted_thinking", "tool_use"], "assistant")
ONLY_FROM |= dict.fromkeys(["tool_result", "document", "image"], "user")
MESSAGE_FIELDS_UNLOCKED_BY = {
    "mid-conversation-system-clear-at-2026-08-21": "clear_at",
    "mid-conversation-output-config-2026-07-01": "output_config",
}


def check_history(request):
    messages, tools = request.body["messages"], request.tools
    if not messages:
        raise Refusal("messages: at least one message is required")
    for index, block in enumerate(blocks_of(request.body.get("system") or None)):
        _check_block(block, "system", f"system.{index}", tools)
    previous = None
    for index, message in enumerate(messages):
        path, role = f"messages.{index}", message["role"]
        if role not in ("user", "assistant", "system"):
            raise Refusal(f'{path}: Unexpected role "{role}"')
        if role == "system" and previous not in ("user", "system"):
            raise Refusal(f"{path}: a message with role 'system' must follow a 'user' message")
        unlocked = map(MESSAGE_FIELDS_UNLOCKED_BY.get, request.betas) if role == "system" else []
        only(message, {"role", "content", *unlocked}, f"{path}.")
        if not message.get("content") and not message.get("output_config"):
            raise Refusal(f"{path}: all messages must have non-empty content")
        for position, block in enumerate(blocks_of(message.get("content"))):
            _check_block(block, role, f"{path}.content.{position}", tools)
        previous = role
    _check_pairing(messages)


def _check_block(block, role, path, tools):
    kind = block["type"]
    if ONLY_FROM.get(kind, role) != role:
        raise Refusal(f"{path}: `{kind}` blocks can only appear in `{ONLY_FROM[kind]}` messages")
    if kind not in FIELDS:
        return
    required, optional = FIELDS[kind]
    require(block, required, f"{path}.{kind}.")
    only(block, ["type", "cache_control", *required, *optional], f"{path}.{kind}.")
    for name, value in block.items():
        if value is None and name != "cache_control":
            raise Refusal(f"{path}.{kind}.{name}: Input should not be null")
    match kind:
        case "text" if not block["text"] and block.get("cache_control"):
            raise Refusal(f"{path}: cache_control cannot be set for empty text blocks")
        case "text" if not block["text"]:
            raise Refusal(f"{path}: text content blocks must be non-empty")
        case "text" if block["text"].isspace():
            raise Refusal(f"{path}: text content blocks must contain non-whitespace text")
        case "text" if block.get("citations") and role != "assistant":
            raise Refusal(f"{path}: citations can only appear in `assistant` messages")
        case "thinking" | "redacted_thinking" if block.get("cache_control"):
            raise Refusal(f"{path}.{kind}.cache_control: Extra inputs are not permitted")
        case "tool_use" if not isinstance(block["input"], dict):
            raise Refusal(f"{path}.tool_use.input: Input should be a valid dictionary")
        case "tool_reference" if block["tool_name"] not in tools:
            raise Refusal(f"{path}: Tool reference '{block['tool_name']}' not found in available tools")
        case "tool_result" if block.get("is_error") and not block.get("content"):
            raise Refusal(f"{path}.tool_result: content cannot be empty if `is_error` is true")
        case "tool_result" if isinstance(block.get("content"), list):
            for index, inner in enumerate(block["content"]):
                _check_block(inner, role, f"{path}.tool_result.content.{index}", tools)


def _check_pairing(messages):
    seen, waiting = set(), []
    for index, message in enumerate(messages):
        blocks = blocks_of(message.get("content"))
        called, waiting = waiting, list(waiting)
        for position, block in enumerate(blocks):
            if block["type"] != "tool_result":
                if waiting:
                    break
                continue
            id, path = block["tool_use_id"], f"messages.{index}.content.{position}"
            if id not in called:
                raise Refusal(f"{path}: unexpected `tool_use_id` found in `tool_result` blocks: {id}")
            if id not in waiting:
                raise Refusal(f"{path}: each tool_use must have a single result. Found several for: {id}")
            waiting.remove(id)
        if waiting:
            unanswered = "`tool_use` ids were found without `tool_result` blocks immediately after"
            raise Refusal(f"messages.{index - 1}: {unanswered}: {', '.join(waiting)}")
        for position, block in enumerate(blocks):
            if block["type"] == "tool_use":
                if block["id"] in seen:
                    raise Refusal(f"messages.{index}.content.{position}: `tool_use` ids must be unique")
                seen.add(block["id"])
                waiting.append(block["id"])
