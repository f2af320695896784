"""A request as the Messages API takes it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from pydantic_core import to_json

from agentd.model.catalog import CLEAR_RESULTS, DEFER, EFFORT, ModelInfo
from agentd.model.endpoint import Endpoint
from agentd.model.messages import Message, MessageCache, Request

BETA_HEADER = "anthropic-beta"

_CACHED = {"cache_control": {"type": "ephemeral"}}
_EDITS_BETA = "context-management-2025-06-27"
_encode = partial(to_json, inf_nan_mode="null")


def body_of(request: Request, model: ModelInfo) -> dict[str, Any]:
    options = request.options
    body: dict[str, Any] = {
        "model": model.id,
        "max_tokens": min(filter(None, (request.max_tokens, model.max_output, options.room))),
        "system": [{"type": "text", "text": request.system, **_CACHED}],
        "messages": _marked(request.messages, options.shared),
    }
    if request.tools:
        body["tools"] = request.tools
        if options.no_tools:
            body["tool_choice"] = {"type": "none"}
    if request.effort:
        body["output_config"] = {"effort": request.effort}
    if options.edits:
        body["context_management"] = {"edits": options.edits}
    if model.thinks:
        body["thinking"] = {"type": "adaptive", "display": "summarized"}
    return body | {"stream": True}


class BodyEncoder:
    """Encodes the bodies of one agent's requests, each of which repeats nearly all the messages of the last."""

    def __init__(self) -> None:
        self._messages = MessageCache(_encode)

    def encode(self, body: dict[str, Any]) -> bytes:
        rest = _encode({name: value for name, value in body.items() if name != "messages"})
        return b'%b,"messages":[%b]}' % (rest[:-1], b",".join(self._messages.converted(body["messages"])))


def headers_of(request: Request, endpoint: Endpoint) -> dict[str, str]:
    betas = [value for name, value in endpoint.headers if name.lower() == BETA_HEADER]
    betas += [_EDITS_BETA] if request.options.edits else []
    return {BETA_HEADER: ",".join(betas)} if betas else {}


def features_of(request: Request) -> list[str]:
    """Return the optional features that a request uses."""
    defers = any(DEFER in tool for tool in request.tools)
    used = {DEFER: defers, CLEAR_RESULTS: request.options.edits, EFFORT: request.effort}
    return [feature for feature, is_used in used.items() if is_used]


def _marked(messages: Sequence[Message], shared: tuple[int, int]) -> list[Message]:
    """Return the messages with cache marks after the block that other requests share and the last two user turns.

    A mark looks back only 20 blocks, so the earlier turn's keeps a turn of many tool calls from missing the cache.
    """
    marked = list(messages)
    turns = [number for number, message in enumerate(messages) if message["role"] == "user"]
    for number, position in [shared if shared[0] in turns else (0, 0), *((number, -1) for number in turns[-2:])]:
        content = list(marked[number]["content"])
        content[position] = {**content[position], **_CACHED}
        marked[number] = {"role": "user", "content": content}
    return marked
