"""What the daemon lends to a job that changes files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from agentd.agent.context import ContextWindow
from agentd.agent.job import AgentJob
from agentd.agent.permissions import Permissions
from agentd.agent.shell import Shell
from agentd.agent.tool import AnyTool
from agentd.agent.worktree import LazyWorktree
from agentd.git.checkout import Checkout, PathTest
from agentd.git.pool import Worktree, WorktreePool
from agentd.git.repository import Repository
from agentd.model.messages import Model
from agentd.protocol import Finding, Outcome
from agentd.settings.schema import Settings
from agentd.store.proposals import Proposals, SavedConversation
from agentd.store.records import Tracked
from agentd.store.store import Store

if TYPE_CHECKING:
    from agentd.proposals.draft import Draft


class OpenShell(Shell, Protocol):
    @property
    def sandboxed(self) -> bool: ...

    @property
    def borrowed(self) -> tuple[str, ...]:
        """Paths in the worktree that are the user's own, such as a virtualenv."""
        ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class SecondReview:
    remaining: Sequence[Finding]
    new: Sequence[Finding]
    failure: Outcome | None


class Writer(Protocol):
    """A main agent, with its tools and its sub-agents."""

    async def begin(self, request: str, told: str | None, earlier: Sequence[str]) -> None: ...

    def tell(self, *texts: str) -> None: ...

    async def work(self) -> Outcome: ...

    def stop_listening(self) -> bool:
        """False if the user has said something that it has yet to hear."""
        ...


class Equipment(Protocol):
    """The other features, which the daemon wires in."""

    @property
    def protected(self) -> Sequence[str]:
        """Files that no agent may change."""
        ...

    def denied_files(self, tool: Literal["Read", "Edit"]) -> PathTest | None:
        """A test for the files that the job's deny rules keep from the tool, or None if they name none."""
        ...

    async def model(self, name: str) -> Model: ...

    async def shell(self, worktree: Worktree, untracked: Sequence[str]) -> OpenShell: ...

    async def require_consent(self, command: str, worktree: Worktree, base: str | None) -> None:
        """Call it before running a command on what changed since `base`. Without a sandbox it may raise NoConsent."""
        ...

    def permissions(self, agent: str, lazy_worktree: LazyWorktree) -> Permissions: ...

    def outfit(
        self, agent: str, lazy_worktree: LazyWorktree, shell: Shell, permissions: Permissions
    ) -> AbstractContextManager[tuple[list[AnyTool], ContextWindow]]:
        """The tools and the context of an agent that is never summarised."""
        ...

    def writer(
        self, name: str, draft: Draft, saved: SavedConversation | None, save: Callable[[SavedConversation], None]
    ) -> AbstractAsyncContextManager[Writer]: ...

    async def review(self, base: str, head: str, fixing: Sequence[Tracked]) -> SecondReview: ...


@dataclass(frozen=True)
class Services:
    job: AgentJob
    settings: Settings
    untrusted_checks: Sequence[str]
    repository: Repository
    checkout: Checkout
    pool: WorktreePool
    worktree_folder: Path
    store: Store
    proposals: Proposals
    equipment: Equipment
