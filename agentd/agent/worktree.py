"""Where an agent's files are. A worktree need not exist until a tool call needs it."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import Protocol

from agentd.git.pool import Worktree


class LazyWorktree(Protocol):
    async def ready(self, *, writing: bool = False) -> Worktree:
        """Until the first call for `writing`, the worktree may be one that others read too."""
        ...

    @property
    def worktree(self) -> Worktree:
        """What `ready` last gave."""
        ...

    @property
    def sandboxed(self) -> bool:
        """Whether commands run in the sandbox. Known once it is ready for writing."""
        ...


@dataclass(frozen=True)
class LeasedWorktree:
    """One worktree, which may still be on its way."""

    lease: asyncio.Future[Worktree] | Worktree
    sandboxed: bool = False

    async def ready(self, *, writing: bool = False) -> Worktree:
        return (self.lease if isinstance(self.lease, Worktree) else await asyncio.shield(self.lease)).present()

    @property
    def worktree(self) -> Worktree:
        return self.lease if isinstance(self.lease, Worktree) else self.lease.result()
