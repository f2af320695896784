"""What a test can tell the server to answer: content blocks, replies and faults."""

import json
import threading
from dataclasses import dataclass

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    504: "timeout_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class Block:
    """`streamed` is the text that travels in deltas; a block without it is sent whole."""

    fields: dict
    streamed: str | None = None


@dataclass(frozen=True)
class Reply:
    blocks: tuple[Block, ...]
    stop: str
    usage: dict
    delay: float
    stop_details: dict | None


@dataclass(frozen=True)
class Error:
    status: int
    body: dict
    headers: dict


@dataclass(frozen=True)
class Drop:
    pass


@dataclass(frozen=True)
class Cut:
    step: object
    clean: bool


@dataclass(frozen=True)
class StreamError:
    error: Error


class Hold:
    """Sends message_start, then waits for `release()` before the rest of `step`.

    Where there is no message_start (`error`, `drop`, no streaming), it waits before sending anything.
    `abandoned` is set if the client closes the connection in the meantime.
    """

    def __init__(self, step):
        self.step = step
        self.reached = threading.Event()
        self.abandoned = threading.Event()
        self.released = threading.Event()

    def release(self):
        self.released.set()


def text(s):
    return Block({"type": "text", "text": s}, s)


def thinking(s):
    return Block({"type": "thinking", "thinking": s}, s)


def call(name, /, **input):
    return Block({"type": "tool_use", "name": name, "input": input}, json.dumps(input))


def raw_call(name, partial_json):
    """A call whose input is streamed exactly as given, however truncated or malformed."""
    try:
        parsed = json.loads(partial_json)
    except ValueError:
        parsed = {}
    return Block({"type": "tool_use", "name": name, "input": parsed}, partial_json)


def block(fields):
    return Block(fields)


def reply(*blocks, stop=None, usage=None, delay=0.0, stop_details=None):
    """A whole message. `usage` overrides fields; `delay` seconds pass before its first byte."""
    calls = any(block.fields["type"] == "tool_use" for block in blocks)
    return Reply(blocks, stop or ("tool_use" if calls else "end_turn"), usage or {}, delay, stop_details)


def error(status, type=None, message=None, code=None, retry_after=None):
    type = type or ERROR_TYPES.get(status) or ERROR_TYPES[500 if status >= 500 else 400]
    cause = {"type": type, "message": message or type.removesuffix("_error").replace("_", " ").capitalize()}
    if code:
        cause["details"] = {"error_code": code}
    headers = {} if retry_after is None else {"retry-after": retry_after}
    return Error(status, {"type": "error", "error": cause, "request_id": "req_test"}, headers)


def drop():
    """Closes the connection before any response."""
    return Drop()


def cut(step, clean=False):
    """Sends half of the content, then breaks the connection or, if `clean`, ends the body properly."""
    return Cut(step, clean)


def stream_error(type="overloaded_error"):
    """HTTP 200 and message_start, then an error event."""
    status = next((status for status, name in ERROR_TYPES.items() if name == type), 500)
    return StreamError(error(status, type))


def resolve(step, request):
    """Reduces callables and bare blocks. Returns the step, and the `Hold` around it if there is one."""
    match step:
        case Block():
            return reply(step), None
        case Reply() | Error() | Drop() | StreamError():
            return step, None
        case Hold():
            return resolve(step.step, request)[0], step
        case Cut():
            whole, hold = resolve(step.step, request)
            if not isinstance(whole, Reply):
                raise TypeError(f"only a reply can be cut, not {whole!r}")
            return Cut(whole, step.clean), hold
        case _ if callable(step):
            return resolve(step(request), request)
    raise TypeError(f"not a step: {step!r}")
