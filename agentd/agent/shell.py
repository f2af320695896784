"""The interface of the shell that runs an agent's commands, the project's checks and reproductions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None
    """This is None if the command was stopped for taking too long, or at another limit."""
    output: str
    """This holds both streams, with secrets masked and the middle of long output cut out."""
    limit: str | None = None
    """This names the limit on memory, processes or disk that stopped the command, and its setting."""


class Shell(Protocol):
    async def run(self, command: str, seconds: float) -> CommandResult:
        """Run a bash command at the worktree's root. Nothing that it starts outlives it."""
        ...
