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
from agentd.mcp.offer import ServerListing, capped, read_listing
from agentd.mcp.prompts import expand
from agentd.mcp.resources import ListMcpResources, ReadMcpResource
from agentd.settings.parse import nearest
from agentd.settings.schema import McpSettings
from agentd.settings.tool_names import server_name
from agentd.terminal import one_line

if TYPE_CHECKING:
    from agentd.mcp.connection import ServerConnection

IDLE_SECONDS = 600

# Neither the model's credentials nor the variables that another server's entry names.
_PASSED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "SSL_CERT_FILE")
_PASSED_PREFIXES = ("LC_", "XDG_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")

_Key = tuple[ServerConfig, Path, frozenset[tuple[str, str]]]


@dataclass(frozen=True)
class JobServers:
    _offers: Mapping[str, ServerListing] = field(default_factory=dict)
    _tools: Mapping[str, list[AnyTool]] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why a server is left out, by its name."""

    def tools(self, only: Collection[str] | None = None) -> list[AnyTool]:
        """Return the servers' tools. With `only`, no other server can be reached, not even for its resources."""
        names = [name for name in self._offers if only is None or name in map(server_name, only)]
        tools = [tool for name in names for tool in self._tools[name]]
        if offers := {name: self._offers[name] for name in names if self._offers[name].has_resources}:
            tools += [ListMcpResources(offers), ReadMcpResource(offers)]
        return tools

    def prompts(self) -> Mapping[str, str]:
        prompts = {name: prompt for offer in self._offers.values() for name, prompt in offer.prompts.items()}
        return {name: one_line(capped(prompt.description or prompt.title, 200)) for name, prompt in prompts.items()}

    async def prompt(self, name: str, arguments: str) -> str:
        for offer in self._offers.values():
            if name in offer.prompts:
                return await expand(offer, name, arguments)
        near = nearest(name, self.prompts())
        raise UsageError(f"no MCP server has the prompt /{name}", f"The nearest one is /{near}." if near else "")

    def instructions(self) -> Mapping[str, str]:
        return {name: offer.instructions for name, offer in self._offers.items() if offer.instructions}


@dataclass
class _Pooled:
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
        await asyncio.to_thread(lambda: [import_module(f"agentd.mcp.{name}") for name in ("connection", "tools")])
        from agentd.mcp.tools import tools_of

        passed = frozenset(
            (name, value)
            for name, value in env.items()
            if name in (*_PASSED, *CERTIFICATE_ENV, *TOOLCHAIN_ENV) or name.upper().startswith(_PASSED_PREFIXES)
        )
        with ExitStack() as stack:
            held = {name: stack.enter_context(self._hold((servers[name], cwd, passed))) for name in sorted(servers)}
            found = await asyncio.gather(*(_offer(kept, settings, notice) for kept in held.values()))
            answers = dict(zip(held, found, strict=True))
            offers = {name: offer for name, offer in answers.items() if isinstance(offer, ServerListing)}
            tools = {name: await asyncio.to_thread(tools_of, offer) for name, offer in offers.items()}
            failures = {name: str(error) for name, error in answers.items() if isinstance(error, ToolError)}
            yield JobServers(offers, tools, failures)

    async def close(self) -> None:
        for key in list(self._kept):
            self._drop(key)
        await asyncio.gather(*self._closing)

    @contextmanager
    def _hold(self, key: _Key) -> Iterator[_Pooled]:
        from agentd.mcp.connection import ServerConnection

        server, cwd, env = key
        kept = self._kept.setdefault(
            key, _Pooled(ServerConnection(server, cwd, {**dict(env), PROJECT_VARIABLE: str(cwd)}))
        )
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


async def _offer(kept: _Pooled, settings: McpSettings, notice: Callable[[str], None]) -> ServerListing | ToolError:
    connection = kept.connection
    connection.renew(settings.start_seconds)
    try:
        offer = await read_listing(connection, settings)
    except ToolError as error:
        notice(str(error))
        if kept.jobs == 1 and not connection.is_starting:  # It may be stuck, and the next job can start it afresh.
            await connection.close()
        return error
    for text in offer.notices:
        notice(text)
    return offer
