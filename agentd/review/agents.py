"""The agents of one review. Each starts with a fresh context, and can read the worktree of the change."""

from __future__ import annotations

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from agentd.agent.tool import AnyTool
from agentd.agent.worktree import LeasedWorktree
from agentd.codebase.codebase import Codebase
from agentd.git.pool import Worktree
from agentd.jobs.context import JobContext
from agentd.model.messages import Model
from agentd.protocol import Event, Outcome, Spent, Usage
from agentd.review import prompts
from agentd.review.spec import ReviewSpec

AGENTS_AT_ONCE = 4

# After one of these outcomes, any other agent would fail in the same way.
FINAL = ("budget", "outage", "rejected")


class ReviewAgents:
    def __init__(
        self,
        context: JobContext,
        spec: ReviewSpec,
        *,
        model: Model,
        worktree: asyncio.Future[Worktree],
        codebase: Codebase,
        first_asked: asyncio.Event,
    ) -> None:
        from agentd.runner.hook_runners import ReviewerHooks  # A review that needs no model does not wait for this.

        self.context, self.job, self.model = context, context.job, model
        self.slots = asyncio.Semaphore(AGENTS_AT_ONCE)
        self.halt: Outcome | None = None
        """The outcome after which no more agents are started."""
        self.spent: defaultdict[str, Usage] = defaultdict(Usage)
        """What each member of a deep review's team has spent."""
        self._spec, self._codebase, self._first_asked = spec, codebase, first_asked
        self._worktree = LeasedWorktree(worktree)
        self._hooks = ReviewerHooks(context, spec.change.base)
        self._started = Counter[str]()

    async def ask(
        self,
        role: str,
        final_tool: AnyTool,
        prompt: Sequence[str],
        paths: Iterable[str],
        member: str | None = None,
        on_response: Callable[[], None] = lambda: None,
    ) -> Outcome:
        """Run one agent. The caller holds one of the `slots`, and `paths` are the files whose rules apply."""
        from agentd.runner.build import permission_chain, run_to_report
        from agentd.tools import reading_tools

        if self.halt:
            return self.halt
        self._started[member or role] += 1
        name = f"{member or role}-{self._started[member or role]}"
        permissions = permission_chain(self.context, name, self._worktree, writes=False, hooks=self._hooks.runner)

        def count_spending(event: Event) -> None:
            if member and isinstance(event, Spent):
                self.spent[member] += event.usage

        self._first_asked.set()
        outcome = await run_to_report(
            self.context,
            permissions,
            system=prompts.system(role, self._spec.rules, paths),
            prompt=prompt,
            tools=reading_tools(self._worktree, self._codebase, permissions.hides),
            report=final_tool,
            model=self.model,
            effort="high",  # A model's own default differs from release to release.
            on_event=count_spending,
            on_response=on_response,
        )
        if outcome.kind in FINAL:
            self.halt = outcome
        return outcome
