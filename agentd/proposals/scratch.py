"""The throwaway worktree in which a verifier or a reproduction runs commands, and what those commands may do."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from agentd.agent.tool import ToolError
from agentd.agent.worktree import CommandResult, LazyWorktree
from agentd.errors import AgentdError
from agentd.git import redacted
from agentd.git.diff import FileDiff, changed_entries
from agentd.jobs.context import JobContext
from agentd.policy.authority import Authority
from agentd.policy.rules import withholds
from agentd.policy.sandbox import probe
from agentd.proposals.workspace import LazyWorkspace, Workspace, run_uncancellable, workspace

_LOWER_PRIORITY = "renice -n 19 -p $$ >/dev/null 2>&1; "


def confined(context: JobContext) -> JobContext:
    """Return a context whose commands get none of what the user's settings open for edits."""
    sandbox = context.settings.sandbox.model_copy(update={"network": False, "read": [], "write": [], "env": []})
    return replace(context, settings=context.settings.model_copy(update={"sandbox": sandbox}), confined=True)


def authority_of(context: JobContext, agent: Authority | None = None) -> Authority:
    """Return what an agent may do. Confined commands need no approval, but a deny or ask rule refuses them."""
    authority = agent or Authority.of(context.settings)
    if not context.confined:
        return authority
    permissions = authority.permissions.model_copy(update={"default_mode": "bypassPermissions"})
    return replace(authority, permissions=permissions, may_ask=False)


async def why_not_confinable(context: JobContext) -> str | None:
    """Return why no confined command can run here, or None if one can."""
    permissions = context.settings.permissions
    if withholds([*permissions.deny, *permissions.ask], "Bash"):
        return "a permission rule covers every command"
    return (await probe.availability(context.client.env, context.settings.sandbox)).problem


class Scratch(LazyWorkspace):
    """A worktree of `tree` and its shell. `parent` is the commit whose history git shows there."""

    def __init__(
        self, context: JobContext, tree: str, *, parent: str | None = None, shared: LazyWorktree | None = None
    ) -> None:
        super().__init__(shared)
        self._context, self._tree, self._parent = context, tree, parent
        self.problem: str | None = None
        """Why commands could not be run in it."""

    @property
    def in_use(self) -> bool:
        return self._place is not None

    async def run(self, command: str, seconds: float) -> CommandResult:
        shell = (await self.open()).shell
        try:
            return await shell.run(_LOWER_PRIORITY * self._context.job.record.background + command, seconds)
        except AgentdError as error:
            raise self._unusable(error.message) from error

    async def changes(self) -> tuple[str, list[FileDiff]]:
        """Return the tree that the worktree began as, and the files that differ from it now."""
        place, repository = await self.open(), self._context.repository
        try:
            tree = await run_uncancellable(place.capture)
        except AgentdError as error:
            raise self._unusable(error.message) from error
        start = repository.tree(place.worktree.commit)
        return start, await asyncio.to_thread(changed_entries, repository, start, tree)

    async def open(self) -> Workspace:
        """Lease the worktree at its first use. Calls that write never run side by side, so this needs no lock."""
        if self._place is None:
            context, repository = self._context, self._context.repository
            denied = context.rules.denied_files("Read")
            try:
                tree = await asyncio.to_thread(redacted.without, repository, self._tree, denied)
                commit = repository.commit_tree(tree, [self._parent] if self._parent else [], "Scratch")
                place = await self._lease.enter_async_context(workspace(context, commit))
            except AgentdError as error:
                raise self._unusable(error.message) from error
            if context.confined and not place.shell.sandboxed:
                await self._lease.aclose()
                raise self._unusable("there is no sandbox")
            self._place = place
        return self._place

    def _unusable(self, problem: str) -> ToolError:
        """Return an error for the model. A review can do without commands, so this does not end the job."""
        self.problem = problem
        return ToolError(f"Nothing can be run here: {problem}.")
