"""One model for agentd and its peers, which answers at once.

The tests' server checks every request against the API's rules. That takes time, and refuses features that only a
peer uses, so this one borrows its wire format and checks nothing.
"""

from __future__ import annotations

import json
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.model import Request, call, catalog, reply, text
from tests.support.model.delivery import finish_stream
from tests.support.model.message import opening
from tests.support.model.script import Block
from tests.support.model.transport import Connection, Listener


@dataclass(frozen=True)
class Exchange:
    arrived: float
    answered: float
    size: int


def nothing_found(request: Request) -> Block:
    return call("ReportFindings", findings=[]) if "ReportFindings" in request.tools else text("[]")


class Model:
    key = "dummy-key"

    def __init__(self) -> None:
        self.answer: Callable[[Request], Block] = nothing_found
        self.exchanges: list[Exchange] = []
        self.name = catalog.default_models()[0]["id"]
        self._changed = threading.Condition()
        self._listener = Listener(self._serve)
        self.url = "http://{}:{}".format(*self._listener.address)

    def wait_for(self, count: int) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: len(self.exchanges) >= count, 60):
                raise TimeoutError("no request reached the model")

    def _serve(self, connection: Connection, method: str, target: str, request: Request) -> None:
        match method, target.partition("?")[0]:
            case "POST", "/v1/messages":
                self._create(connection, request)
            case "GET", "/v1/models":
                connection.send(200, catalog.page(catalog.default_models(), {}))
            case _:
                connection.send(404, b"")

    def _create(self, connection: Connection, request: Request) -> None:
        request.body = json.loads(request.raw)
        step = reply(block := self.answer(request))
        own_id = {"id": f"toolu_{uuid.uuid4().hex}"} if step.stop == "tool_use" else {}
        message = {
            "type": "message",
            "id": f"msg_{uuid.uuid4().hex}",
            "role": "assistant",
            "model": request.body["model"],
            "content": [block.fields | own_id],
            "stop_reason": step.stop,
            "stop_sequence": None,
            "stop_details": None,
            "usage": {"input_tokens": len(request.raw) // 4, "output_tokens": 20},
        }
        with self._changed:
            self.exchanges.append(Exchange(request.arrived, time.perf_counter(), len(request.raw)))
            self._changed.notify_all()
        if request.body.get("stream"):
            connection.begin_stream(opening(message))
            finish_stream(connection, step, message)
        else:
            connection.send(200, message)
