"""The daemon's MCP servers, and what they offer to one job."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from agentd.agent.tool import AnyTool
from agentd.errors import UsageError
from agentd.outside.config import Server
from agentd.settings.mcp import McpSettings


class Outside:
    def tools(self, only: Collection[str] | None = None) -> list[AnyTool]:
        return []

    def prompts(self) -> Mapping[str, str]:
        return {}

    async def prompt(self, name: str, arguments: str) -> str:
        raise UsageError(f"there is no prompt /{name}")

    def instructions(self) -> Mapping[str, str]:
        return {}


class Servers:
    @asynccontextmanager
    async def open(
        self,
        servers: Mapping[str, Server],
        cwd: Path,
        env: Mapping[str, str],
        settings: McpSettings,
        notice: Callable[[str], None],
    ) -> AsyncIterator[Outside]:
        yield Outside()

    async def close(self) -> None:
        pass
