"""Reach an MCP server: as a process that cannot outlive the daemon, or over HTTP."""

from __future__ import annotations

import asyncio
import json
import signal
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, cast

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from agentd.mcp.config import ServerConfig
from agentd.model.endpoint import proxy_for
from agentd.policy.process import process_group, signal_group

if TYPE_CHECKING:
    from mcp.client._transport import TransportStreams

MAX_MESSAGE_BYTES = 32 << 20
_KEPT_BYTES = 2000
_GRACE_SECONDS = 1.0


@dataclass
class ServerHealth:
    """What is known of a server apart from its messages: whether it has ended, its status and its last output."""

    ended: asyncio.Event = field(default_factory=asyncio.Event)
    status: str = ""
    output: bytes = b""

    def note(self, data: bytes) -> None:
        self.output += data
        if len(self.output) > _KEPT_BYTES:  # Cut at white space, since the mask would miss half of a secret.
            self.output = b"".join(self.output[-_KEPT_BYTES:].split(None, 1)[1:])


class _Pipes(asyncio.SubprocessProtocol):
    """Reads a server's standard output as messages, one a line, and keeps the end of its standard error."""

    def __init__(self, health: ServerHealth) -> None:
        self._health = health
        self._line = bytearray()
        self._heard, self.messages = anyio.create_memory_object_stream[SessionMessage | Exception](float("inf"))
        self.closed = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._health.note(data)
            return
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._deliver((self._line + end).decode("utf-8-sig", "replace"))
            self._line.clear()
        self._line += rest
        if len(self._line) > MAX_MESSAGE_BYTES:
            self._line.clear()
            self._health.status = f"it sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB"
            self.end()

    def _deliver(self, line: str) -> None:
        try:
            message = jsonrpc_message_adapter.validate_python(json.loads(line), by_name=False)
        except (ValueError, RecursionError):  # Many servers log to the wrong stream.
            self._health.note(f"{line}\n".encode())
            return
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            self._heard.send_nowait(SessionMessage(message))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.end()

    def process_exited(self) -> None:
        asyncio.get_running_loop().call_later(0.2, self.end)  # The server's own children may hold the pipe open.

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def end(self) -> None:
        self._heard.close()
        self._health.ended.set()


@asynccontextmanager
async def process(
    server: ServerConfig, cwd: Path, env: Mapping[str, str], health: ServerHealth
) -> AsyncIterator[TransportStreams]:
    """Start a server and give its streams.

    The SDK's `stdio_client` hides the process, so it could not be ended after the daemon is killed, and its exit status
    is lost. It also adds the daemon's own variables, and puts no limit on the size of a message.
    """
    loop = asyncio.get_running_loop()
    async with AsyncExitStack() as stack:
        group = stack.enter_context(process_group(grace_seconds=2))
        pipes = _Pipes(health)
        stack.callback(pipes.end)
        stack.enter_context(pipes.messages)
        child, _ = await loop.subprocess_exec(
            lambda: pipes, *server.command, cwd=cwd, env={**env, **dict(server.env)}, process_group=group
        )
        stack.callback(child.close)
        stdin = cast(asyncio.WriteTransport, child.get_pipe_transport(0))
        requests, unsent = anyio.create_memory_object_stream[SessionMessage]()

        async def send() -> None:
            with suppress(anyio.ClosedResourceError):
                async for outgoing in unsent:
                    message = outgoing.message.model_dump(by_alias=True, exclude_unset=True, mode="json")
                    stdin.write(f"{json.dumps(message)}\n".encode())

        stack.callback(asyncio.create_task(send()).cancel)
        try:
            with requests, unsent:
                yield pipes.messages, requests
        finally:
            died = health.ended.is_set()
            stdin.close()
            for stronger in (signal.SIGTERM, signal.SIGKILL):
                with suppress(TimeoutError):
                    await asyncio.wait_for(pipes.closed.wait(), _GRACE_SECONDS)
                if died and not health.status and (code := child.get_returncode()) is not None:
                    health.status = f"it exited with status {code}" if code >= 0 else f"signal {-code} ended it"
                signal_group(group, stronger)


@asynccontextmanager
async def http(server: ServerConfig, env: Mapping[str, str], health: ServerHealth) -> AsyncIterator[TransportStreams]:
    async def note_status(response: httpx2.Response) -> None:
        """Keep the HTTP status, which the SDK drops, as 401 is the commonest failure."""
        if response.request.method == "POST":
            health.status = f"it answered {response.status_code} {response.reason_phrase}" if response.is_error else ""

    def client() -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=dict(server.headers),
            proxy=proxy_for(server.url, env),
            verify=ssl.create_default_context(cafile=env["SSL_CERT_FILE"]) if env.get("SSL_CERT_FILE") else True,
            trust_env=False,
            timeout=None,
            event_hooks={"response": [note_status]},
        )

    async with (
        await asyncio.to_thread(client) as web,
        streamable_http_client(
            server.url, http_client=web, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams
