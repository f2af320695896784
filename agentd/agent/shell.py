"""What an agent's commands, the project's checks and reproductions are run by."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Ran:
    exit_code: int | None
    """None if it was stopped for taking too long."""
    output: str
    """Both streams, with secrets masked and the middle cut out of a long one."""


class Shell(Protocol):
    async def run(self, command: str, seconds: float) -> Ran:
        """Run a bash command at the worktree's root. Nothing that it starts outlives it."""
        ...
