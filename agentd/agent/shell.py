"""What an agent's commands, the project's checks and reproductions are run by."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None
    """None if it was stopped for taking too long, or at another limit."""
    output: str
    """Both streams, with secrets masked and the middle cut out of a long one."""
    limit: str | None = None
    """The limit on memory, processes or disk at which it was stopped, with the setting that raises it."""


class Shell(Protocol):
    async def run(self, command: str, seconds: float) -> CommandResult:
        """Run a bash command at the worktree's root. Nothing that it starts outlives it."""
        ...
