"""A request as the Messages API takes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agentd.model.catalog import CLEAR_RESULTS, DEFER, EFFORT, ModelInfo
from agentd.model.endpoint import Endpoint
from agentd.model.messages import Message, Request

BETA_HEADER = "anthropic-beta"

_CACHED = {"cache_control": {"type": "ephemeral"}}
_EDITS_BETA = "context-management-2025-06-27"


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
