"""What stands between an agent and its tools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from agentd.agent.tool import AnyTool


class Permissions(Protocol):
    def guard(self, tools: Sequence[AnyTool]) -> list[AnyTool]:
        """The tools that the agent may see, each of whose calls now passes the permission chain."""
        ...

    def hides(self, path: str) -> bool:
        """Whether a search must leave a file out."""
        ...

    async def permit(self, command: str, request: str) -> str:
        """Judge a command that a model wrote for the daemon to run. Returns the one to run, or raises ToolError."""
        ...

    async def begin(self, request: str, earlier: Sequence[str]) -> Sequence[str]:
        """Context that the user's hooks add to their request. Raises AgentdError if they refuse it."""
        ...

    async def end(self) -> None: ...
