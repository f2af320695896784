"""The interfaces of where an agent's tools work: a worktree, which need not exist until the first call, and a shell."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import Protocol

from agentd.git.pool import Worktree


class LazyWorktree(Protocol):
    async def ready(self, *, writing: bool = False) -> Worktree:
        """Wait for the worktree. Until the first call for `writing`, it may be one that other agents read too."""
        ...

    @property
    def worktree(self) -> Worktree:
        """The worktree that `ready` last returned."""
        ...

    @property
    def sandboxed(self) -> bool:
        """Whether commands run in the sandbox. This is known once the worktree is ready for writing."""
        ...


@dataclass(frozen=True)
class LeasedWorktree:
    """A single worktree, whose checkout may still be running."""

    lease: asyncio.Future[Worktree] | Worktree
    sandboxed: bool = False

    async def ready(self, *, writing: bool = False) -> Worktree:
        return (self.lease if isinstance(self.lease, Worktree) else await asyncio.shield(self.lease)).present()

    @property
    def worktree(self) -> Worktree:
        return self.lease if isinstance(self.lease, Worktree) else self.lease.result()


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
