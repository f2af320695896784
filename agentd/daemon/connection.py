"""One client's connection: newline-delimited JSON-RPC, with requests served side by side."""

from __future__ import annotations

import asyncio
import json
import os
import re
import socket
import struct
import sys
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from agentd.daemon.features import METHODS, NOT_WORK, OUTLIVE_THEIR_CLIENT, UNSEEN, load_method
from agentd.errors import AgentdError, UsageError
from agentd.invalid import validation_text
from agentd.jobs.session import ClientSession
from agentd.jobs.state import DaemonState
from agentd.protocol import Data, Greeting, Hello
from agentd.secrets import mask
from agentd.store.records import DataT
from agentd.wire import MAX_REQUEST_BYTES

_MAX_UNSENT_BYTES = 128 << 20
_MAX_VALUES = 250_000
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_PARSE_ERROR, _INVALID_REQUEST, _NO_SUCH_METHOD, _INVALID_PARAMS, _FAILED = -32700, -32600, -32601, -32602, -32000


class _Malformed(UsageError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message, "If agentd was just upgraded, run `agentd daemon stop` and try again.")
        self.code = code


class Connection:
    def __init__(
        self,
        daemon: DaemonState,
        writer: asyncio.StreamWriter,
        greet: Callable[[Hello], bool],
        on_visit: Callable[[ClientSession], None],
    ) -> None:
        """`greet` decides whether a client is served, and `on_visit` is told of each one that is."""
        self._daemon = daemon
        self._writer = writer
        self._greet = greet
        self._on_visit = on_visit
        self._waiting: set[asyncio.Task[None]] = set()
        self._client: ClientSession | None = None

    async def serve(self, reader: asyncio.StreamReader) -> None:
        try:
            if _peer_uid(self._writer.get_extra_info("socket")) == os.getuid():
                while line := await reader.readline():
                    self._receive(line)
        except ValueError:
            self._fail(None, _Malformed(_INVALID_REQUEST, f"a request is over {MAX_REQUEST_BYTES >> 20} MiB"))
        except OSError:
            pass
        finally:
            self._writer.close()
            if self._client:
                self._client.closed = True
            for task in self._waiting:  # This ends the waiting. The jobs go on.
                task.cancel()

    def _receive(self, line: bytes) -> None:
        call = None
        try:
            message = _parse(line)
            call, method, params = message.get("id"), message["method"], message.get("params", {})
            if method == "hello":
                hello = _validate(Hello, params)
                self._client = ClientSession(self._daemon, hello, self._notify) if self._greet(hello) else None
                if self._client:
                    self._on_visit(self._client)
                greeting = Greeting(serving=bool(self._client), **self._daemon.identity())
                self._send({"id": call, "result": greeting.model_dump()})
            elif self._client is None:
                raise _Malformed(_INVALID_REQUEST, "the first request must be hello")
            elif method not in METHODS:
                raise _Malformed(_NO_SUCH_METHOD, f"the daemon has no method {method!r}")
            else:
                task = asyncio.create_task(self._answer(self._client, call, method, params))
                for tasks, exempt in ((self._daemon.requests, NOT_WORK), (self._waiting, OUTLIVE_THEIR_CLIENT)):
                    if method not in exempt:
                        tasks.add(task)
                        task.add_done_callback(tasks.discard)
        except AgentdError as error:
            self._fail(call, error)

    async def _answer(self, client: ClientSession, call: object, method: str, params: object) -> None:
        try:
            kind, handler = load_method(method)
            answer = await handler(client, _validate(kind, params))
            warnings = [*answer.warnings, *(() if method in UNSEEN else self._daemon.take_warnings())]
            self._send({"id": call, "result": {**answer.model_dump(), "warnings": warnings}})
        except Exception as error:
            self._fail(call, self._daemon.explain(error))

    def _notify(self, method: str, params: Data) -> None:
        self._send({"method": method, "params": params.model_dump()})

    def _fail(self, call: object, error: AgentdError) -> None:
        code = error.code if isinstance(error, _Malformed) else _FAILED
        data = {"hint": error.hint, "exit_code": error.exit_code}
        self._send({"id": call, "error": {"code": code, "message": mask(error.message), "data": data}})

    def _send(self, message: dict[str, Any]) -> None:
        if self._writer.transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            self._writer.transport.abort()  # The client has stopped reading.
        if not self._writer.is_closing():
            self._writer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def _parse(line: bytes) -> dict[str, Any]:
    # A value takes a hundred times its bytes once it is parsed, so they are counted first.
    if line.count(b",") > _MAX_VALUES and _STRING.sub(b"", line, _MAX_VALUES).count(b",") > _MAX_VALUES:
        raise _Malformed(_INVALID_REQUEST, f"a request has over {_MAX_VALUES:,} values")
    try:
        message = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise _Malformed(_PARSE_ERROR, "a request is not JSON") from error
    if not isinstance(message, dict) or not isinstance(message.get("method"), str):
        raise _Malformed(_INVALID_REQUEST, "a request has no method")
    if not isinstance(message.get("id"), str | int | None):  # It is sent back, and NaN is not JSON.
        raise _Malformed(_INVALID_REQUEST, "a request's id is neither a string nor a whole number")
    return message


def _validate(kind: type[DataT], params: object) -> DataT:
    try:
        return kind.model_validate(params)
    except ValidationError as error:
        raise _Malformed(_INVALID_PARAMS, f"invalid parameters: {validation_text(error)}") from error


def _peer_uid(connection: socket.socket) -> int:
    if sys.platform == "linux":
        return int(struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])
    # LOCAL_PEERCRED at SOL_LOCAL, on macOS and the BSDs: a version, then the user id.
    return int(struct.unpack_from("II", connection.getsockopt(0, 1, 76))[1])
