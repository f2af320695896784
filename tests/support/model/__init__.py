"""A scripted stand-in for the Anthropic Messages API that refuses what the real one refuses.

with ModelServer() as model:
    model.script(call("Read", file_path="cart.py"), error(529), text("Done."))
    ...  # point a client at model.url, with model.key
    assert model.requests[1].results[0].text and not model.refused
"""

from tests.support.model.request import Request
from tests.support.model.script import (
    Hold,
    block,
    call,
    cut,
    drop,
    error,
    raw_call,
    reply,
    stream_error,
    text,
    thinking,
)
from tests.support.model.server import ModelServer

__all__ = [
    "Hold",
    "ModelServer",
    "Request",
    "block",
    "call",
    "cut",
    "drop",
    "error",
    "raw_call",
    "reply",
    "stream_error",
    "text",
    "thinking",
]
