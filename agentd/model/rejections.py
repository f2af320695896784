"""Read a server's error: its cause, when to try again, and what the server objects to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import anthropic
import httpx2

from agentd.model.catalog import CLEAR_RESULTS, DEFER, EFFORT
from agentd.model.endpoint import Endpoint
from agentd.model.messages import ModelError
from agentd.protocol import ModelErrorCause

WEB_PAGE = "with a web page, not as the Messages API does"

_SHORTEST_KEY = 8  # Local servers take any dummy, and to hide an "x" would garble the message.
_MENTIONS = {
    CLEAR_RESULTS: "context.management|clear_t|beta",
    DEFER: "defer|tool.reference",
    EFFORT: "effort|output.config",
}
_VAGUE_OBJECTION = "extra|unknown|unexpected|unrecogni|unsupported|not (supported|permitted|allowed)"
_OVERFLOW = "prompt is too long|exceeds? (the available )?context (limit|size)|maximum context length"
_SPEND_LIMIT = "(usage|spend|spending) (limit|cap)|credit balance"
_WINDOW = r"(?:> |n_ctx\W+|context size \(|context length is )(\d{4,})"
_PROMPT_TOKENS = r"(?:too long: |limit: |n_prompt_tokens\W+|request \()(\d+)"


def rejection(error: anthropic.APIStatusError, endpoint: Endpoint, features: Sequence[str]) -> ModelError:
    said = str(error.api_message or error.body or error.response.reason_phrase)
    message = said.replace(endpoint.key, "[key]") if len(endpoint.key) >= _SHORTEST_KEY else said
    message = WEB_PAGE if is_web_page(error.response) else " ".join(message.split())[:300]
    status = f"{error.status_code} " if error.status_code != 200 else ""
    cause, text = _cause(error, said), f"{endpoint.route} answered {status}{message}"
    if request_id := _request_id(error):
        text += f" (request id {request_id})"
    if _is_from_proxy(error, endpoint):
        cause = "connection"
    elif cause == "credentials":
        text = f"the API key was refused: {text}"
    failure = partial(ModelError, cause, text, _retry_after(error.response), error.status_code)
    if cause == "overflow":
        details = f"{said} {error.body}"
        return failure(tokens=_number(_PROMPT_TOKENS, details), window=_number(_WINDOW, details))
    if cause == "request":
        named = [feature for feature in features if re.search(_MENTIONS[feature], said, re.IGNORECASE)]
        return failure(features=named or (features if re.search(_VAGUE_OBJECTION, said, re.IGNORECASE) else ()))
    return failure()


def _request_id(error: anthropic.APIStatusError) -> str:
    in_body = error.body.get("request_id") if isinstance(error.body, dict) else None
    return str(error.request_id or in_body or error.response.headers.get("x-amzn-requestid") or "")[:100]


def _is_from_proxy(error: anthropic.APIStatusError, endpoint: Endpoint) -> bool:
    """Return whether a proxy has refused a plain HTTP request. Over HTTPS it can only refuse the tunnel."""
    is_plain_http = endpoint.proxy is not None and endpoint.url.startswith("http:")
    return error.status_code == 407 or (is_plain_http and error.status_code == 403 and error.type != "permission_error")


def _number(pattern: str, text: str) -> int | None:
    return int(found[1]) if (found := re.search(pattern, text)) else None


def _cause(error: anthropic.APIStatusError, message: str) -> ModelErrorCause:
    """Classify an error. One inside a stream has the status 200, so its type counts as much as the status."""
    status, kind = error.status_code, str(error.type)
    if status == 402 or kind == "billing_error" or "spend_limit" in (error.error_code or ""):
        return "spend_cap"
    if status == 400 and re.search(_SPEND_LIMIT, message, re.IGNORECASE):
        return "spend_cap"
    if status == 429 or kind == "rate_limit_error":
        return "rate_limit"
    if status in (401, 403) or kind in ("authentication_error", "permission_error"):
        return "credentials"
    if status == 413 or kind == "exceed_context_size_error" or re.search(_OVERFLOW, message):
        return "overflow"
    if "bound to a different conversation" in message:
        return "thinking"
    if (
        status >= 500
        or status == 408
        or (status == 200 and kind not in ("invalid_request_error", "validationException"))
    ):
        return "server"
    return "request"


def is_web_page(response: httpx2.Response) -> bool:
    return "html" in response.headers.get("content-type", "")


def _retry_after(response: httpx2.Response) -> float | None:
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if (seconds := float(response.headers[header]) * unit) >= 0:
                return seconds
    return None
