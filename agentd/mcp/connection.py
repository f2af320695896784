"""Keep one MCP server connected, and turn whatever goes wrong with it into a ToolError."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from contextvars import Context
from pathlib import Path
from typing import TypeVar

from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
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
HUNG_SECONDS = 2
_STOP_SECONDS = 5

T = TypeVar("T")

# It would log a server's words unmasked, and each failure reaches the caller anyway.
logging.getLogger("mcp").setLevel(logging.CRITICAL)


class _Life:
    """From one start of a server to its end. The SDK's client must be entered and left in one task."""

    def __init__(self, server: ServerConfig, cwd: Path, env: Mapping[str, str], seconds: float) -> None:
        self.signs = transports.Signs()
        self.client: Client | None = None
        self.failure = "it was stopped"
        self.timed_out = False
        self.settled = asyncio.Event()
        self.task = asyncio.create_task(self._live(server, cwd, env, seconds), context=Context())
        self.task.add_done_callback(lambda _: self.signs.ended.set())
        self.task.add_done_callback(lambda _: self.settled.set())

    async def _live(self, server: ServerConfig, cwd: Path, env: Mapping[str, str], seconds: float) -> None:
        signs, us = self.signs, Implementation(name="agentd", version=__version__)
        try:
            async with (
                transports.http(server, env, signs) if server.url else transports.process(server, cwd, env, signs) as s,
                asyncio.timeout(seconds) as limit,
                Client(nullcontext(s), client_info=us, cache=None, validate_tool_results=False) as client,
            ):
                limit.reschedule(None)
                self.client = client
                self.settled.set()
                await signs.ended.wait()
                # An HTTP server may never answer the goodbye.
                asyncio.get_running_loop().call_later(_STOP_SECONDS, self.task.cancel)
        except TimeoutError:
            self.timed_out = True
            self.failure = f"no answer in {seconds:g} s (mcp.startSeconds)"
        except Exception as error:
            self.failure = _cause(error)

    async def end(self) -> None:
        if not self.client and not self.signs.ended.is_set():
            self.task.cancel()
        self.signs.ended.set()
        await asyncio.wait([self.task])


class ServerConnection:
    def __init__(self, server: ServerConfig, cwd: Path, env: Mapping[str, str]) -> None:
        self.server = server
        self._cwd, self._env = cwd, env
        self._life: _Life | None = None
        self._turn = asyncio.Lock()
        self._starts_left = 0
        self._start_seconds = self._waited_in_vain = 0.0

    def renew(self, start_seconds: float) -> None:
        """Each job may have the server started, and started again a few times."""
        self._start_seconds = start_seconds
        self._starts_left = MAX_RESTARTS + (self._life is None or self._life.signs.ended.is_set())

    async def await_briefly_if_hung(self) -> None:
        """A server that used up its time to start does not hold up every later job. It goes on starting meanwhile."""
        if self._waited_in_vain >= self._start_seconds > HUNG_SECONDS:
            try:
                await asyncio.wait_for(self._started(), HUNG_SECONDS)
            except TimeoutError:
                raise self._error("hung before and has not started yet, so this job goes on without it") from None

    async def ask(self, request: Callable[[Client], Awaitable[T]], seconds: float, *, retry: bool = False) -> T:
        """`retry` is for a request that does no harm twice, in case the connection has gone stale."""
        life = await self._started()
        assert life.client
        try:
            async with asyncio.timeout(seconds):
                return await request(life.client)
        except TimeoutError:
            raise self._error(f"did not answer in {seconds:g} s. It may still do what was asked") from None
        except (ConnectionClosedError, SessionNotFoundError) as error:
            if self.server.url:
                life.signs.status = _cause(error)
            await life.end()
            if retry or isinstance(error, SessionNotFoundError):  # Without its session, a request does not run.
                return await self.ask(request, seconds)
            raise self._error("stopped before it answered, so the call may or may not have run", life) from error
        except Exception as error:
            raise self._error(f"failed: {_cause(error)}", life if self.server.url else None) from error

    async def close(self) -> None:
        self._starts_left = 0
        if self._life:
            await self._life.end()

    async def _started(self) -> _Life:
        async with self._turn:
            if self._life and self._life.signs.ended.is_set():
                await self._life.end()
            if not self._life or self._life.task.done():
                if not self._starts_left:
                    raise self._error("keeps stopping, and is not started again in this job", self._life)
                self._starts_left -= 1
                self._life = _Life(self.server, self._cwd, self._env, self._start_seconds)
            life = self._life
        await life.settled.wait()
        self._waited_in_vain = self._start_seconds if life.timed_out else 0
        if not life.client or life.task.done():
            raise self._error(f"did not start: {life.failure}", life)
        return life

    def _error(self, what: str, life: _Life | None = None) -> ToolError:
        text = f'The MCP server "{self.server.name}" {what}'.removesuffix(".")
        text += f" ({life.signs.status})." if life and life.signs.status else "."
        if life and (lines := life.signs.output.decode(errors="replace").strip().splitlines()):
            text = "\n".join([f"{text} Its last output:", *quoted("\n".join(lines[-12:]))])
        for name, word in credentials((*self.server.env, *self.server.headers)):
            text = text.replace(word, f"[{name}]")
        return ToolError(visible(mask(text)))


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        return _cause(error.__cause__)
    if isinstance(error, ValidationError):
        return f"its answer is not valid MCP: {validation_text(error, limit=1)}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return one_line(mask(str(error))[:2000]) or type(error).__name__
