"""Start sub-agents, hear how they ended, and merge what they wrote."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING

from agentd.agent.inbox import News
from agentd.agent.prompting import prompt_file
from agentd.agent.tool import ToolError
from agentd.crew import prompts
from agentd.crew.errand import Report, run_errand
from agentd.definitions.agents import DEFAULT_TYPE, Definition
from agentd.edits import proposals
from agentd.edits.draft import Draft
from agentd.edits.merge import Conflict
from agentd.errors import UsageError
from agentd.terminal import counted

if TYPE_CHECKING:
    from agentd.crew.agent_tool import AgentInput
    from agentd.crew.worker import Worker

MAX_IN_BACKGROUND = 20


class Subagents:
    """Those of one agent."""

    def __init__(self, parent: Worker) -> None:
        self._parent = parent
        self._background: dict[str, asyncio.Task[None]] = {}
        self._warmed: tuple[int, asyncio.Event] | None = None
        self.wakers: dict[str, Callable[[], None]] = {}
        """For each by name: how to have it look at its inbox."""

    def busy(self) -> bool:
        return bool(self._background)

    def definition(self, role: str | None) -> Definition:
        try:
            definition = self._parent.crew.agents.find(role or DEFAULT_TYPE)
        except UsageError as error:
            raise ToolError(f"{error.message}. {error.hint}") from error
        if not self._parent.authority().may_start(definition.name):
            raise ToolError(f"You may not start an agent of the type {definition.name}.")
        return definition

    def shares_files(self, order: AgentInput, *, alone: bool) -> bool:
        """Whether the agent would write in its parent's own worktree."""
        definition = None if order.fork else self.definition(order.subagent_type)
        by_definition = definition and (definition.isolation or definition.background)
        apart = order.isolation or order.run_in_background or by_definition
        return self._writes(definition) and alone and not apart

    async def start(self, order: AgentInput, *, alone: bool) -> str:
        parent, crew = self._parent, self._parent.crew
        definition = None if order.fork else self.definition(order.subagent_type)
        directive = f"{prompt_file(prompts.__name__, 'fork')}\n\n{order.prompt}"
        fork = parent.conversation.fork(directive) if order.fork else None
        background = order.run_in_background or bool(definition and definition.background)
        if background and len(self._background) >= MAX_IN_BACKGROUND:
            raise ToolError(f"{MAX_IN_BACKGROUND} agents are in the background already. Wait for one to end.")
        isolated = self._writes(definition) and not self.shares_files(order, alone=alone)
        base = await parent.draft.keep() if isolated else ""
        name = crew.name_for(definition.name if definition else "fork", order.name)
        draft = self.draft_for(name, order.description, base, lend=not background) if isolated else parent.draft
        child = parent.hire(name, draft, definition, model=order.model)
        self.wakers[name] = lambda: self._resume(child)

        async def errand() -> Report:
            warm = await self._take_turn_to_warm(child) if fork else None
            try:
                return await run_errand(child, order.description, None if fork else order.prompt, fork=fork)
            finally:
                if warm:
                    warm.set()

        if background:
            self._in_background(name, errand())
            return f"Started {name} in the background. Its result will arrive as a message."
        report = await errand()
        if report.status == "failed":
            raise ToolError(report.told())
        return report.told()

    def draft_for(self, name: str, title: str, base: str, *, lend: bool = False) -> Draft:
        """`lend` is for as long as the parent waits, and so changes nothing."""
        parent, services = self._parent, self._parent.crew.services
        facts = {"agent": name, "jobs": [services.job.id], "conversation": parent.family}
        proposal = proposals.draft("run", title, base).model_copy(update=facts)
        return Draft(services, proposal, parent.draft if lend else None)

    async def merge(self, name: str) -> str:
        parent, child = self._parent, self._parent.crew.workers.get(name)
        if child is None or name not in self.wakers:
            raise ToolError(f"You have started no agent named {name}.")
        if child.draft is parent.draft or not child.draft.proposal.files:
            raise ToolError(f"{name} has no changes that are not in your files.")
        if child.working:
            raise ToolError(f"{name} is still at work. Merge its changes when it has ended.")
        work = child.draft.proposal
        try:
            await parent.draft.merge(work)
        except Conflict as conflict:
            paths = await child.draft.move_onto(await parent.draft.keep()) or conflict.paths
            child.inbox.put(News(f"{prompt_file(prompts.__name__, 'conflict')} {', '.join(paths)}"))
            self.wakers[name]()
            raise ToolError(
                f"Nothing was merged, as {conflict.message}. {name} has been asked to resolve that on top of your "
                "files, and will report. Merge again then."
            ) from conflict
        child.draft.hand_over(work)
        return f"Merged {counted(len(work.files), 'file')}: {', '.join(file.path for file in work.files[:50])}."

    def overview(self) -> str:
        children = [self._parent.crew.workers[name] for name in self.wakers]
        unmerged = [
            each.name for each in children if each.draft is not self._parent.draft and each.draft.proposal.files
        ]
        lists = {"Agents still at work in the background": self._background, "Agents with unmerged changes": unmerged}
        return "\n".join(f"{title}: {', '.join(names)}." for title, names in lists.items() if names)

    async def stop(self) -> None:
        tasks = list(self._background.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _writes(self, definition: Definition | None) -> bool:
        authority = self._parent.authority()
        return (authority.narrowed(definition) if definition else authority).writes

    def _resume(self, child: Worker) -> None:
        if not child.working and child.name not in self._background:
            self._in_background(child.name, run_errand(child, "resumed", None))

    def _in_background(self, name: str, errand: Coroutine[None, None, Report]) -> None:
        async def run() -> None:
            self._parent.inbox.put(News(f"A background agent has ended.\n{(await errand).told()}"))

        def ended(_: object) -> None:
            errand.close()  # It may have been cancelled before it began.
            del self._background[name]
            self._parent.inbox.ring()

        self._background[name] = asyncio.create_task(run())
        self._background[name].add_done_callback(ended)

    async def _take_turn_to_warm(self, fork: Worker) -> asyncio.Event | None:
        """The first fork of a reply writes the cache, and its siblings wait until they can read it."""
        turn = self._parent.conversation.turns
        if self._warmed and self._warmed[0] == turn:
            await self._warmed[1].wait()
            return None
        self._warmed = turn, asyncio.Event()
        fork.on_response = self._warmed[1].set
        return self._warmed[1]
