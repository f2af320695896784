"""Give an agent's tools their worktree, which need not exist until the first call."""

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
