"""Find the worktree in which an agent's command hooks run, and decide whether they may run outside the sandbox."""

from __future__ import annotations

import asyncio
import shlex
import shutil
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from agentd.agent.worktree import LazyWorktree
from agentd.errors import AgentdError
from agentd.git.diff import changed_entries
from agentd.git.pool import Worktree
from agentd.policy.hooks import HookRunner
from agentd.policy.hooks.files import beside, scripts_of
from agentd.policy.sandbox import WorktreeShell
from agentd.proposals.draft import Draft
from agentd.proposals.workspace import Workspace, workspace
from agentd.runner.hook_trust import all_handlers, own_handlers, project_files, untrusted_files
from agentd.settings.hooks import CommandHandler

if TYPE_CHECKING:
    from agentd.runner.equipment import Equipment


class HookRunners:
    def __init__(self, equipment: Equipment) -> None:
        self.shells: dict[Path, WorktreeShell] = {}
        """The shell that was last opened on each of the job's worktrees, by its root."""
        self._equipment = equipment
        self._client = equipment.client
        self._agents = equipment.definitions.agents if equipment.definitions else None
        self._handlers = all_handlers(equipment.settings, self._agents)
        self._for_reviewers: Workspace | None = None
        self._lock = asyncio.Lock()

    def scripts(self) -> list[Path]:
        """The scripts in the checkout that hooks need. A worktree lacks those that git ignores."""
        if (checkout := self._client.root) is None:
            return []
        named = {path for handler in self._handlers for path in scripts_of(handler, checkout, checkout)}
        return sorted(path for path in {*named, *beside(named, checkout)} if checkout in path.parents)

    async def of_writer(self, lazy_worktree: LazyWorktree, agent: str) -> HookRunner:
        worktree = await lazy_worktree.ready(writing=True)
        if not isinstance(lazy_worktree, Draft):
            return self._lazy_worktree(worktree, await asyncio.to_thread(self._client.checkout.resolve, "HEAD"))
        if (session := self._equipment.job_agents.sessions.get(agent)) is None:
            return self._lazy_worktree(worktree, lazy_worktree.proposal.base)
        # The work of a sub-agent, a step or an item is reported on its own, and must not pass for complete.
        return replace(self._lazy_worktree(worktree, session.origin), stops_without_consent=session.config.depth > 0)

    async def of_reviewer(self, base: str | None, lazy_worktree: LazyWorktree, agent: str) -> HookRunner:
        """Reviewers share a worktree that nothing may change, so their hooks get another for the rest of the job."""
        async with self._lock:
            if self._for_reviewers is None:
                reviewed = await lazy_worktree.ready()
                opening = workspace(self._equipment.context(), reviewed.commit)
                place = await self._equipment.running.resources.enter_async_context(opening)
                await asyncio.to_thread(self._take_back_scripts, place.worktree, base)
                self._for_reviewers = place
        return replace(self._lazy_worktree(self._for_reviewers.worktree, base), stops_without_consent=True)

    def _take_back_scripts(self, worktree: Worktree, base: str | None) -> None:
        """A change does not choose the hooks of its own review: each script is as trusted, or as it was before."""
        client, repository, trusted = self._client, self._client.daemon.repository, self._client.trust.digests()
        changes = changed_entries(repository, base, worktree.commit) if base else []
        changed = {file.path: file.old for file in changes}
        for handler in self._handlers:
            for name, file in project_files(handler, worktree.root, worktree.root).items():
                if not file.parent.resolve().is_relative_to(worktree.root.resolve()):
                    continue
                if not untrusted_files({name: client.folder / name}, trusted):
                    file.unlink()
                    shutil.copy2(client.folder / name, file)
                elif base and changed.get(name):
                    worktree.git.run("restore", f"--source={base}", "--", name)
                elif name in changed and not handler.sandbox:
                    file.unlink()

    def _lazy_worktree(self, worktree: Worktree, base: str | None) -> HookRunner:
        return HookRunner(self.shells[worktree.root], partial(self._authorize, worktree, base))

    async def _authorize(self, worktree: Worktree, base: str | None, handler: CommandHandler) -> None:
        if handler.sandbox and self.shells[worktree.root].sandboxed:
            return
        files = {} if handler in self._own else project_files(handler, worktree.root, self._client.folder)
        unread = [claim.source for claim in untrusted_files(files, self._client.trust.digests())]
        if handler.sandbox:
            command = handler.command if handler.args is None else shlex.join(handler.words)
            await self._equipment.require_consent(command, worktree, base, unread)
        elif unread:
            raise AgentdError(f"you have not trusted this version of {', '.join(unread)}", "Run `agentd trust`.")

    @cached_property
    def _own(self) -> list[CommandHandler]:
        return own_handlers(self._client, self._agents)
