"""Keep one MCP server connected, and turn whatever goes wrong with it into a ToolError."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from contextvars import Context
from pathlib import Path
from typing import Literal, TypeVar

from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import Implementation
from pydantic import ValidationError

from agentd import __version__
from agentd.agent.prompting import quoted
from agentd.agent.tool import ToolError
from agentd.invalid import validation_text
from agentd.mcp import transports
from agentd.mcp.config import ServerConfig
from agentd.secrets import credentials, mask
from agentd.terminal import one_line, visible

MAX_RESTARTS = 3
LATE_SECONDS = 2
"""A job waits this long for a server that has already used up its time to start."""
_GIVE_UP_SECONDS = 600
_STOP_SECONDS = 5

T = TypeVar("T")
_Mode = Literal["legacy", "auto"]

# The SDK would log a server's words unmasked, and each failure reaches the caller anyway.
logging.getLogger("mcp").setLevel(logging.CRITICAL)


class _ServerRun:
    """One run of a server, from its start to its end. The SDK's client must be entered and left in one task."""

    def __init__(self, server: ServerConfig, cwd: Path, env: Mapping[str, str], seconds: float, mode: _Mode) -> None:
        self.health = transports.ServerHealth()
        self.client: Client | None = None
        self.failure = "it was stopped"
        self.refused_handshake = False
        self.began = time.monotonic()
        self.settled = asyncio.Event()
        """This is set once the server is ready or has failed."""
        self.task = asyncio.create_task(self._serve(server, cwd, env, seconds, mode), context=Context())
        self.task.add_done_callback(lambda _: self.health.ended.set())
        self.task.add_done_callback(lambda _: self.settled.set())

    async def _serve(
        self, server: ServerConfig, cwd: Path, env: Mapping[str, str], seconds: float, mode: _Mode
    ) -> None:
        health, about = self.health, Implementation(name="agentd", version=__version__)
        transport = transports.http(server, env, health) if server.url else transports.process(server, cwd, env, health)
        try:
            async with (
                transport as streams,
                asyncio.timeout(seconds) as limit,
                Client(
                    nullcontext(streams), mode=mode, client_info=about, cache=None, validate_tool_results=False
                ) as client,
            ):
                limit.reschedule(None)
                self.client = client
                self.settled.set()
                await health.ended.wait()
                # An HTTP server may never answer the request that ends its session.
                asyncio.get_running_loop().call_later(_STOP_SECONDS, self.task.cancel)
        except TimeoutError:
            self.failure = f"no answer in {seconds:g} s"
        except Exception as error:
            self.failure, first = _cause(error), _first(error)
            is_answer = isinstance(first, MCPError) and not isinstance(first, ConnectionClosedError)
            self.refused_handshake = mode == "legacy" and is_answer and not self.client

    async def end(self) -> None:
        if not self.client and not self.health.ended.is_set():
            self.task.cancel()
        self.health.ended.set()
        await asyncio.wait([self.task])


class ServerConnection:
    """The connection to one server, which is started at the first request and again after it dies."""

    def __init__(self, server: ServerConfig, cwd: Path, env: Mapping[str, str], start_seconds: float) -> None:
        self.server = server
        self._cwd, self._env = cwd, env
        self._run: _ServerRun | None = None
        self._starting = asyncio.Lock()
        self.renew(start_seconds)

    @property
    def is_starting(self) -> bool:
        return self._run is not None and not self._run.settled.is_set()

    def renew(self, start_seconds: float) -> None:
        """Give a new job its time limit for a start, and its own allowance of restarts."""
        self._start_seconds = start_seconds
        self._starts_left = MAX_RESTARTS + (self._run is None or self._run.health.ended.is_set())

    async def ask(self, request: Callable[[Client], Awaitable[T]], seconds: float, *, retry: bool = False) -> T:
        """Send a request, or raise ToolError. Use `retry` if it is safe to repeat on a new connection."""
        run = await self._started()
        assert run.client
        try:
            async with asyncio.timeout(seconds):
                return await request(run.client)
        except TimeoutError:
            raise self._error(f"did not answer in {seconds:g} s. It may still do what was asked") from None
        except (ConnectionClosedError, SessionNotFoundError) as error:
            if self.server.url:
                run.health.status = _cause(error)
            await run.end()
            if retry or isinstance(error, SessionNotFoundError):  # Without its session, a request does not run.
                return await self.ask(request, seconds)
            raise self._error("stopped before it answered, so the call may or may not have run", run) from error
        except Exception as error:
            raise self._error(f"failed: {_cause(error)}", run if self.server.url else None) from error

    async def close(self) -> None:
        self._starts_left = 0
        if self._run:
            await self._run.end()

    async def _started(self) -> _ServerRun:
        """Return the server's run once it is ready, starting one if need be, or raise ToolError."""
        async with self._starting:
            if self._run and self._run.health.ended.is_set():
                await self._run.end()
            if not self._run or self._run.task.done():
                # Servers on older SDKs crash at the newer protocol's version probe, so the handshake is tried first.
                mode: _Mode = "auto" if self._run and self._run.refused_handshake else "legacy"
                if mode == "legacy":
                    if not self._starts_left:
                        raise self._error("keeps stopping, and is not started again in this job", self._run)
                    self._starts_left -= 1
                seconds = max(self._start_seconds, _GIVE_UP_SECONDS)
                self._run = _ServerRun(self.server, self._cwd, self._env, seconds, mode)
            run = self._run
        seconds_left = run.began + self._start_seconds - time.monotonic()
        try:
            await asyncio.wait_for(run.settled.wait(), max(seconds_left, min(LATE_SECONDS, self._start_seconds)))
        except TimeoutError:
            late = f"did not start: no answer in {self._start_seconds:g} s (mcp.startSeconds)"
            raise self._error(f"{late}. It goes on starting, for a later job", run) from None
        if run.refused_handshake:
            return await self._started()
        if not run.client or run.task.done():
            raise self._error(f"did not start: {run.failure}", run)
        return run

    def _error(self, what: str, run: _ServerRun | None = None) -> ToolError:
        """Make an error with the run's status and last output, in which the entry's credentials are hidden."""
        text = f'The MCP server "{self.server.name}" {what}'.removesuffix(".")
        text += f" ({run.health.status})." if run and run.health.status else "."
        if run and (lines := run.health.output.decode(errors="replace").strip().splitlines()):
            text = "\n".join([f"{text} Its last output:", *quoted("\n".join(lines[-12:]))])
        for name, word in credentials((*self.server.env, *self.server.headers)):
            text = text.replace(word, f"[{name}]")
        return ToolError(visible(mask(text)))


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _cause(error: BaseException) -> str:
    """Describe an error of the SDK or of a transport in one line."""
    error = _first(error)
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        return _cause(error.__cause__)
    if isinstance(error, ValidationError):
        return f"its answer is not valid MCP: {validation_text(error, limit=1)}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return one_line(mask(str(error))[:2000]) or type(error).__name__
