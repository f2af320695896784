"""Turns a scripted reply into a message, and a message into server-sent events."""

import json
import uuid

from tests.support.model.binding import sign

DELTAS_PER_BLOCK = 3
# Block type -> its fields before any delta, the delta's type, the delta's field.
STREAMING = {
    "text": ({"text": ""}, "text_delta", "text"),
    "thinking": ({"thinking": "", "signature": ""}, "thinking_delta", "thinking"),
    "tool_use": ({"input": {}}, "input_json_delta", "partial_json"),
}


def compose(reply, model, prefix, signature, usage):
    """Returns the message, and the last part of the conversation once that message is appended."""
    content, end = [], prefix
    for block in reply.blocks:
        fields = block.fields
        if fields["type"] == "tool_use" and "id" not in fields:
            fields = fields | {"id": _new_id("toolu")}
        if fields["type"] == "thinking" and "signature" not in fields:
            signature = sign(model, fields["thinking"], end, signature)
            fields = fields | {"signature": signature}
        content.append(fields)
        end = end.then("assistant", fields)
    message = {
        "type": "message",
        "id": _new_id("msg"),
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": reply.stop,
        "stop_sequence": None,
        "stop_details": reply.stop_details,
        "usage": usage | {"output_tokens": max(end.tokens - prefix.tokens, 1)} | reply.usage,
    }
    return message, end


def opening(message):
    usage = message["usage"] | {"output_tokens": min(message["usage"]["output_tokens"] or 0, 1)}
    message = {name: value for name, value in message.items() if name != "context_management"}
    empty = message | {"content": [], "stop_reason": None, "stop_details": None, "usage": usage}
    return [event("message_start", message=empty), event("ping")]


def content_events(message, reply):
    events = []
    for index, (fields, block) in enumerate(zip(message["content"], reply.blocks, strict=True)):
        deltas = []
        if block.streamed is not None:
            blank, kind, name = STREAMING[fields["type"]]
            deltas = [{"type": kind, name: piece} for piece in _pieces(block.streamed)]
            if "signature" in fields:
                deltas.append({"type": "signature_delta", "signature": fields["signature"]})
            fields = fields | blank
        events.append(event("content_block_start", index=index, content_block=fields))
        events += [event("content_block_delta", index=index, delta=delta) for delta in deltas]
        events.append(event("content_block_stop", index=index))
    return events


def closing(message):
    delta = {name: message[name] for name in ("stop_reason", "stop_sequence", "stop_details")}
    usage = {name: value for name, value in message["usage"].items() if name != "cache_creation"}
    edits = {name: value for name, value in message.items() if name == "context_management"}
    return [event("message_delta", delta=delta, usage=usage, **edits), event("message_stop")]


def event(type, **fields):
    return f"event: {type}\ndata: {json.dumps({'type': type, **fields})}\n\n".encode()


def _pieces(text):
    size = -(-len(text) // DELTAS_PER_BLOCK) or 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"
