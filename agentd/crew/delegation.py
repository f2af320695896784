"""Start sub-agents, hear how they ended, and merge what they wrote."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import TYPE_CHECKING

from agentd.agent.inbox import News
from agentd.agent.prompting import prompt_file
from agentd.agent.site import WRITING_TOOLS
from agentd.agent.tool import ToolError
from agentd.crew import prompts
from agentd.crew.errand import Report, run_errand
from agentd.definitions.agents import DEFAULT_TYPE, Definition
from agentd.edits import proposals
from agentd.edits.draft import Draft
from agentd.edits.merge import Conflict
from agentd.errors import UsageError
from agentd.policy.authority import Authority
from agentd.protocol import FileChange, Proposal
from agentd.secrets import mask
from agentd.settings.schema import Mode
from agentd.store.proposals import SavedConversation
from agentd.terminal import counted, one_line

if TYPE_CHECKING:
    from agentd.crew.agent_tool import AgentInput
    from agentd.crew.worker import Worker

MAX_IN_BACKGROUND = 20


class Subagents:
    """Those of one agent."""

    def __init__(self, parent: Worker) -> None:
        self._parent = parent
        self._background: dict[str, asyncio.Task[bool]] = {}
        self._warmed: tuple[int, asyncio.Event] | None = None
        self.wakers: dict[str, Callable[[], object]] = {}
        """For each by name: has it look at its inbox."""
        self.awaited: list[str] = []
        """Those in the background whose result the parent has not heard."""
        self.hire_teammate: Callable[[AgentInput], Awaitable[str]] = _only_a_lead

    def busy(self) -> bool:
        return bool(self._background)

    def own_proposals(self) -> dict[str, str]:
        """Of those that have a worktree of their own, by name."""
        parent = self._parent
        children = (parent.crew.workers[name] for name in self.wakers)
        apart = (each for each in children if each.draft is not parent.draft and not each.post.teammate)
        return ({} if parent.post.depth else parent.crew.earlier) | {
            each.name: each.draft.proposal.id for each in apart
        }

    def recall(self, saved: SavedConversation) -> None:
        if not self._parent.post.depth:
            self.awaited = list(saved.awaited)
            waiting = self._waiting_proposals()
            self._parent.crew.earlier |= {name: each for name, each in saved.unmerged.items() if each in waiting}

    def take_stopped(self) -> list[str]:
        """What a resumed agent must be told of those that it was waiting for."""
        names, self.awaited = ", ".join(dict.fromkeys(self.awaited)), []
        told = f"These background agents were stopped, and will not report: {names}.\n{self.overview()}"
        return [told.strip()] if names else []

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
        return self.writes(definition, order.mode) and alone and not apart

    async def start(self, order: AgentInput, *, alone: bool) -> str:
        parent, crew = self._parent, self._parent.crew
        definition = None if order.fork else self.definition(order.subagent_type)
        directive = f"{prompt_file(prompts.__name__, 'fork')}\n\n{order.prompt}"
        fork = parent.conversation.fork(directive) if order.fork else None
        background = order.run_in_background or bool(definition and definition.background)
        if background and len(self._background) >= MAX_IN_BACKGROUND:
            raise ToolError(f"{MAX_IN_BACKGROUND} agents are in the background already. Wait for one to end.")
        writes = self.writes(definition, order.mode)
        isolated = writes and not self.shares_files(order, alone=alone)
        base = await parent.draft.keep() if isolated else ""
        name = crew.name_for(definition.name if definition else "fork", order.name)
        draft = self.draft_for(name, order.description, base, lend=not background) if isolated else parent.draft
        child = parent.hire(name, draft, definition, model=order.model)
        child.restraints |= {parent.name: order.mode} if order.mode else {}
        if parent.authority().permissions.default_mode == "plan":  # It shares the files even if that is lifted.
            child.restraints["sharing files"] = "plan"
        child.keeper.rules |= parent.keeper.rules if fork else {}
        self.wakers[name] = lambda: self._resume(child)
        if isolated:
            parent.save()  # So that it can be merged after a crash.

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
        await self._keep_plan(report)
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
        if name in parent.crew.earlier and not parent.post.depth:
            return await self._merge_earlier(name)
        if child is None or name not in self.wakers:
            raise ToolError(f"You have started no agent named {name}.")
        if child.draft is parent.draft or not child.draft.proposal.files:
            raise ToolError(f"{name} has no changes that are not in your files.")
        if child.working:
            raise ToolError(f"{name} is still at work. Merge its changes when it has ended.")
        files = child.draft.proposal.files
        try:
            await parent.draft.take_over(child.draft, leave_markers=not child.leaving)
        except Conflict as conflict:
            then = f"{name} has gone, so its changes stay a proposal of their own."
            if not child.leaving:
                child.inbox.put(News(conflict_notice(conflict)))
                self.wakers[name]()
                then = f"{name} is resolving that, and will report. Merge again then."
            raise ToolError(f"Nothing was merged, as {conflict.message}. {then}") from conflict
        return _merged(files)

    def send(self, name: str, text: str) -> str:
        if name not in self.wakers:
            raise ToolError(f"You have no team, and no sub-agent named {one_line(name)}.")
        self._parent.crew.workers[name].inbox.put(News(f"From the agent that started you:\n\n{text}"))
        self.wakers[name]()
        return f"Sent to {name}. Its result will arrive as a message."

    def overview(self) -> str:
        children = [self._parent.crew.workers[name] for name in self.wakers]
        unmerged = [
            each.name for each in children if each.draft is not self._parent.draft and each.draft.proposal.files
        ]
        unmerged += [] if self._parent.post.depth else self._parent.crew.earlier
        lists = {"Agents still at work in the background": self._background, "Agents with unmerged changes": unmerged}
        return "\n".join(f"{title}: {', '.join(names)}." for title, names in lists.items() if names)

    async def stop(self) -> None:
        tasks = list(self._background.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def writes(self, definition: Definition | None, mode: Mode | None = None) -> bool:
        """Whether a sub-agent could change files."""
        authority = self._parent.authority()
        return self._can_write((authority.narrowed(definition) if definition else authority).at_most(mode))

    def _can_write(self, authority: Authority) -> bool:
        return authority.writes and not set(WRITING_TOOLS) <= set(self._parent.crew.withheld)

    def _waiting_proposals(self) -> dict[str, Proposal]:
        return {each.id: each for each in self._parent.crew.services.proposals.all() if each.state == "ready"}

    async def _merge_earlier(self, name: str) -> str:
        crew = self._parent.crew
        if (proposal := self._waiting_proposals().get(crew.earlier[name])) is None:
            raise ToolError(f"The user has applied or discarded the changes of {name}.")
        try:
            await self._parent.draft.take_over(Draft(crew.services, proposal), leave_markers=False)
        except Conflict as conflict:
            raise ToolError(f"Nothing was merged, as {conflict.message}. Have the work done again.") from conflict
        del crew.earlier[name]
        return _merged(proposal.files)

    async def _keep_plan(self, report: Report) -> None:
        parent = self._parent
        if report.status == "complete" and parent.crew.workers[report.agent].role.casefold() == "plan":
            plan = await parent.context.fitted(mask(report.text))  # First, as a summary may replace `lasting`.
            parent.conversation.lasting.plan = plan

    def _resume(self, child: Worker) -> None:
        parent = self._parent
        if not child.working and child.name not in self._background:
            if child.draft is parent.draft and self._can_write(child.authority()):  # The parent no longer waits.
                child.move_to(self.draft_for(child.name, f"More from {child.name}", parent.draft.proposal.head))
            self._in_background(child.name, run_errand(child, "resumed", None))

    def _in_background(self, name: str, errand: Coroutine[None, None, Report]) -> None:
        async def run() -> bool:
            report = await errand
            await self._keep_plan(report)
            told = await self._parent.context.fitted(mask(report.told()))
            heard = partial(self.awaited.remove, name)
            self._parent.inbox.put(News(f"A background agent has ended.\n{told}", on_heard=heard))
            return report.status == "complete"

        def ended(task: asyncio.Task[bool]) -> None:
            errand.close()  # It may have been cancelled before it began.
            del self._background[name]
            child = self._parent.crew.workers[name]
            if not task.cancelled() and child.inbox.has_news() and task.result():
                self._resume(child)  # A message came as it was ending.
            self._parent.inbox.ring()

        self.awaited.append(name)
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


def _merged(files: Sequence[FileChange]) -> str:
    return f"Merged {counted(len(files), 'file')}: {', '.join(file.path for file in files[:50])}."


def conflict_notice(conflict: Conflict) -> str:
    return f"{prompt_file(prompts.__name__, 'conflict')} {', '.join(conflict.paths)}"


async def _only_a_lead(order: AgentInput) -> str:
    raise ToolError("Only a team's lead can start teammates. Leave out team_name for a sub-agent.")
