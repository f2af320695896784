"""Find the worktree in which an agent's command hooks run, and decide whether they may run outside the sandbox."""

from __future__ import annotations

import asyncio
import shlex
import shutil
from functools import partial

from agentd.agent.worktree import LazyWorktree
from agentd.errors import AgentdError
from agentd.files import path_inside
from agentd.git.diff import changed_entries
from agentd.git.pool import Worktree
from agentd.jobs.context import JobContext
from agentd.policy.hooks import HookRunner
from agentd.policy.hooks.files import all_handlers
from agentd.proposals.consent import require_consent
from agentd.proposals.workspace import workspace
from agentd.runner.hook_trust import own_handlers, project_files, untrusted_files
from agentd.settings.hooks import CommandHandler


async def writer_hooks(
    context: JobContext, base: str | None, lazy_worktree: LazyWorktree, *, stops_without_consent: bool = False
) -> HookRunner:
    """A writing agent's hooks run in its own worktree. What differs there from `base` is new to the user."""
    worktree = await lazy_worktree.ready(writing=True)
    return HookRunner(
        context.shells[worktree.root], partial(_authorize, context, worktree, base), stops_without_consent
    )


class ReviewerHooks:
    """Reviewers share a worktree that nothing may change, so their hooks get another for the rest of the job."""

    def __init__(self, context: JobContext, base: str | None) -> None:
        """`base` is the commit that the change under review starts from."""
        self._context, self._base = context, base
        self._worktree: Worktree | None = None
        self._lock = asyncio.Lock()

    async def runner(self, lazy_worktree: LazyWorktree) -> HookRunner:
        context = self._context
        async with self._lock:
            if self._worktree is None:
                reviewed = await lazy_worktree.ready()
                place = await context.job.resources.enter_async_context(workspace(context, reviewed.commit))
                await asyncio.to_thread(self._restore_scripts, place.worktree)
                self._worktree = place.worktree
        authorize = partial(_authorize, context, self._worktree, self._base)
        return HookRunner(context.shells[self._worktree.root], authorize, stops_without_consent=True)

    def _restore_scripts(self, worktree: Worktree) -> None:
        """A change does not choose the hooks of its own review: each script is as trusted, or as it was before."""
        context, base = self._context, self._base
        client, repository, trusted = context.client, context.repository, context.client.trust.digests()
        changes = changed_entries(repository, base, worktree.commit) if base else []
        changed = {file.path: file.old for file in changes}
        for handler in all_handlers(context.settings, context.agent_types):
            for name, file in project_files(handler, worktree.root, worktree.root).items():
                if not path_inside(worktree.root, file.parent):
                    continue
                if not untrusted_files({name: client.folder / name}, trusted):
                    file.unlink()
                    shutil.copy2(client.folder / name, file)
                elif base and changed.get(name):
                    worktree.git.run("restore", f"--source={base}", "--", name)
                elif name in changed and not handler.sandbox:
                    file.unlink()


async def _authorize(context: JobContext, worktree: Worktree, base: str | None, handler: CommandHandler) -> None:
    if handler.sandbox and context.shells[worktree.root].sandboxed:
        return
    client = context.client
    is_own = handler in own_handlers(client, context.agent_types)
    files = {} if is_own else project_files(handler, worktree.root, client.folder)
    unread = [claim.source for claim in untrusted_files(files, client.trust.digests())]
    if handler.sandbox:
        command = handler.command if handler.args is None else shlex.join(handler.words)
        await require_consent(context, command, worktree, base, unread)
    elif unread:
        raise AgentdError(f"you have not trusted this version of {', '.join(unread)}", "Run `agentd trust`.")
