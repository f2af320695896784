"""The daemon's MCP servers, and what they offer to one job."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from agentd.agent.tool import AnyTool, ToolError
from agentd.client import CERTIFICATE_ENV, TOOLCHAIN_ENV
from agentd.errors import UsageError
from agentd.mcp.config import PROJECT_VARIABLE, ServerConfig
from agentd.mcp.listing import ServerListing, read_listing
from agentd.mcp.prompts import expand
from agentd.mcp.resources import ListMcpResources, ReadMcpResource
from agentd.settings.parse import nearest
from agentd.settings.schema import McpSettings

if TYPE_CHECKING:
    from agentd.mcp.connection import ServerConnection

IDLE_SECONDS = 600

# A server gets only these variables, so it sees neither the model's credentials nor those of another server.
_PASSED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "SSL_CERT_FILE")
_PASSED_PREFIXES = ("LC_", "XDG_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")

_Key = tuple[ServerConfig, Path, frozenset[tuple[str, str]]]


@dataclass(frozen=True)
class JobServers:
    """What the MCP servers offer to one job."""

    _listings: Mapping[str, ServerListing] = field(default_factory=dict)
    _tools: Mapping[str, list[AnyTool]] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why a server is left out, by its name."""

    @property
    def names(self) -> list[str]:
        """The names of all the job's servers, including those that failed."""
        return [*self._listings, *self.failures]

    def tools(self, servers: Collection[str]) -> list[AnyTool]:
        """Return the tools of these servers. No other server can be reached through them, not even for resources."""
        listings = {name: listing for name, listing in self._listings.items() if name in servers}
        tools = [tool for name in listings for tool in self._tools[name]]
        if with_resources := {name: listing for name, listing in listings.items() if listing.has_resources}:
            tools += [ListMcpResources(with_resources), ReadMcpResource(with_resources)]
        return tools

    async def prompt(self, name: str, arguments: str) -> str:
        """Return the text of the prompt that the user typed as `/name arguments`, or raise UsageError."""
        offered_by = {prompt: listing for listing in self._listings.values() for prompt in listing.prompts}
        if name not in offered_by:
            near = nearest(name, offered_by)
            raise UsageError(f"no MCP server has the prompt /{name}", f"The nearest one is /{near}." if near else "")
        return await expand(offered_by[name], name, arguments)

    def instructions(self) -> Mapping[str, str]:
        return {name: listing.instructions for name, listing in self._listings.items() if listing.instructions}


@dataclass
class _Pooled:
    """A connection, the number of jobs that use it, and the timer that closes it once none does."""

    connection: ServerConnection
    jobs: int = 0
    timer: asyncio.TimerHandle | None = None


class Servers:
    """The daemon's connections. They outlast a job, since each turn of a chat is one and a server may hold state."""

    def __init__(self) -> None:
        self._kept: dict[_Key, _Pooled] = {}
        self._closing: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def open(
        self,
        servers: Mapping[str, ServerConfig],
        cwd: Path,
        env: Mapping[str, str],
        settings: McpSettings,
        notice: Callable[[str], None],
    ) -> AsyncIterator[JobServers]:
        """Connect to the servers for one job. A server that fails is left out, with a notice."""
        if not servers:
            yield JobServers()
            return
        # The MCP SDK and jsonschema are slow to import, so only a job with servers loads them, off the event loop.
        await asyncio.to_thread(lambda: [import_module(f"agentd.mcp.{name}") for name in ("connection", "tools")])
        from agentd.mcp.tools import tools_of

        passed = frozenset(
            (name, value)
            for name, value in env.items()
            if name in (*_PASSED, *CERTIFICATE_ENV, *TOOLCHAIN_ENV) or name.upper().startswith(_PASSED_PREFIXES)
        )
        with ExitStack() as stack:
            held = {
                name: stack.enter_context(self._hold((servers[name], cwd, passed), settings.start_seconds))
                for name in sorted(servers)
            }
            found = await asyncio.gather(*(_listing(kept, settings, notice) for kept in held.values()))
            answers = dict(zip(held, found, strict=True))
            listings = {name: listing for name, listing in answers.items() if isinstance(listing, ServerListing)}
            tools = {name: await asyncio.to_thread(tools_of, listing) for name, listing in listings.items()}
            failures = {name: str(error) for name, error in answers.items() if isinstance(error, ToolError)}
            yield JobServers(listings, tools, failures)

    async def close(self) -> None:
        for key in list(self._kept):
            self._drop(key)
        await asyncio.gather(*self._closing)

    @contextmanager
    def _hold(self, key: _Key, start_seconds: float) -> Iterator[_Pooled]:
        from agentd.mcp.connection import ServerConnection

        server, cwd, env = key
        if kept := self._kept.get(key):
            kept.connection.renew(start_seconds)
        else:
            connection = ServerConnection(server, cwd, {**dict(env), PROJECT_VARIABLE: str(cwd)}, start_seconds)
            kept = self._kept[key] = _Pooled(connection)
        kept.jobs += 1
        if kept.timer:
            kept.timer.cancel()
        try:
            yield kept
        finally:
            kept.jobs -= 1
            if not kept.jobs and self._kept.get(key) is kept:
                kept.timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop, key)

    def _drop(self, key: _Key) -> None:
        kept = self._kept.pop(key)
        if kept.timer:
            kept.timer.cancel()
        self._closing.add(task := asyncio.create_task(kept.connection.close()))
        task.add_done_callback(self._closing.discard)


async def _listing(kept: _Pooled, settings: McpSettings, notice: Callable[[str], None]) -> ServerListing | ToolError:
    connection = kept.connection
    try:
        return await read_listing(connection, settings, notice)
    except ToolError as error:
        notice(str(error))
        if kept.jobs == 1 and not connection.is_starting:  # It may be stuck, and the next job can start it afresh.
            await connection.close()
        return error
