"""Start sub-agents, and keep track of them."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from agentd.agent.inbox import InboxMessage
from agentd.agent.prompting import prompt_file
from agentd.agent.tool import ToolError
from agentd.definitions.agents import DEFAULT_TYPE, Definition
from agentd.errors import UsageError
from agentd.runner import prompts
from agentd.runner.background import Background
from agentd.runner.merging import still_waiting
from agentd.runner.subagent_run import SubagentReport, keep_plan, run_subagent
from agentd.settings.schema import Mode
from agentd.store.proposals import SavedConversation
from agentd.terminal import one_line

if TYPE_CHECKING:
    from agentd.runner.agent_tool import AgentInput
    from agentd.runner.session import AgentSession

MAX_IN_BACKGROUND = 20


class Subagents:
    """Those of one agent."""

    def __init__(self, parent: AgentSession) -> None:
        self._parent = parent
        self.background = Background(parent)
        self._warmed: tuple[int, asyncio.Event] | None = None
        self.wakers: dict[str, Callable[[], object]] = {}
        """For each by name: has it look at its inbox."""
        self.spawn_teammate: Callable[[AgentInput], Awaitable[str]] = _only_a_lead

    def children(self) -> list[AgentSession]:
        return [self._parent.job_agents.sessions[name] for name in self.wakers]

    @property
    def earlier(self) -> dict[str, str]:
        """The proposals left unmerged in earlier jobs, which only a main agent may take up."""
        return {} if self._parent.config.depth else self._parent.job_agents.earlier

    def own_proposals(self) -> dict[str, str]:
        """Of those that have a worktree of their own, by name."""
        return self.earlier | {each.name: each.draft.proposal.id for each in self._apart() if not each.config.teammate}

    def recall(self, saved: SavedConversation) -> None:
        if not self._parent.config.depth:
            self.background.awaited = list(saved.awaited)
            self._parent.job_agents.earlier |= still_waiting(self._parent.job_agents, saved.unmerged)

    def take_stopped(self) -> list[str]:
        """What a resumed agent must be told of those that it was waiting for."""
        names = ", ".join(dict.fromkeys(self.background.awaited))
        self.background.awaited = []
        told = f"These background agents were stopped, and will not report: {names}.\n{self.overview()}"
        return [told.strip()] if names else []

    def definition(self, role: str | None) -> Definition:
        try:
            definition = self._parent.job_agents.agents.subagents.find(role or DEFAULT_TYPE)
        except UsageError as error:
            raise ToolError.of(error) from error
        if not self._parent.authority().may_start(definition.name):
            raise ToolError(f"You may not start an agent of the type {definition.name}.")
        return definition

    def shares_files(self, request: AgentInput, *, alone: bool) -> bool:
        """Whether the agent would write in its parent's own worktree."""
        definition = None if request.fork else self.definition(request.subagent_type)
        by_definition = definition and (definition.isolation or definition.background)
        apart = request.isolation or request.run_in_background or by_definition
        return self.writes(definition, request.mode) and alone and not apart

    async def start(self, request: AgentInput, *, alone: bool) -> str:
        parent, job_agents = self._parent, self._parent.job_agents
        definition = None if request.fork else self.definition(request.subagent_type)
        directive = f"{prompt_file(prompts.__name__, 'fork')}\n\n{request.prompt}"
        fork = parent.conversation.fork(directive) if request.fork else None
        background = request.run_in_background or bool(definition and definition.background)
        if background and len(self.background.running) >= MAX_IN_BACKGROUND:
            raise ToolError(f"{MAX_IN_BACKGROUND} agents are in the background already. Wait for one to end.")
        isolated = self.writes(definition, request.mode) and not self.shares_files(request, alone=alone)
        if isolated:
            await parent.draft.keep()
        name = job_agents.name_for(definition.name if definition else "fork", request.name)
        draft = (
            parent.draft.branch(name, request.description, share_worktree=not background) if isolated else parent.draft
        )
        child = parent.spawn(name, draft, definition, model=request.model)
        if request.mode:
            child.restraints[parent.name] = request.mode
        if parent.authority().permissions.default_mode == "plan":  # It shares the files even if that is lifted.
            child.restraints["sharing files"] = "plan"
        if fork:
            child.compaction_hooks.rules |= parent.compaction_hooks.rules
        self.wakers[name] = lambda: self.background.resume(child)
        if isolated:
            parent.save()  # So that it can be merged after a crash.

        async def subagent_run() -> SubagentReport:
            warm = await self._take_turn_to_warm(child) if fork else None
            try:
                return await run_subagent(child, request.description, None if fork else request.prompt, fork=fork)
            finally:
                if warm:
                    warm.set()

        if background:
            self.background.start(child, subagent_run())
            return f"Started {name} in the background. Its result will arrive as a message."
        report = await subagent_run()
        await keep_plan(parent, report)
        if report.status == "failed":
            raise ToolError(report.told())
        return report.told()

    def send(self, name: str, text: str) -> str:
        if name not in self.wakers:
            raise ToolError(f"You have no team, and no sub-agent named {one_line(name)}.")
        self._parent.job_agents.sessions[name].inbox.put(InboxMessage(f"From the agent that started you:\n\n{text}"))
        self.wakers[name]()
        return f"Sent to {name}. Its result will arrive as a message."

    def overview(self) -> str:
        unmerged = [*(each.name for each in self._apart() if each.draft.proposal.files), *self.earlier]
        running = self.background.running
        lists = {"Agents still at work in the background": running, "Agents with unmerged changes": unmerged}
        return "\n".join(f"{title}: {', '.join(names)}." for title, names in lists.items() if names)

    def writes(self, definition: Definition | None, mode: Mode | None = None) -> bool:
        """Whether a sub-agent could change files."""
        authority = self._parent.authority()
        return self._parent.job_agents.can_write(
            (authority.narrowed(definition) if definition else authority).at_most(mode)
        )

    def _apart(self) -> list[AgentSession]:
        return [each for each in self.children() if each.draft is not self._parent.draft]

    async def _take_turn_to_warm(self, fork: AgentSession) -> asyncio.Event | None:
        """The first fork of a reply writes the cache, and its siblings wait until they can read it."""
        turn = self._parent.conversation.turns
        if self._warmed and self._warmed[0] == turn:
            await self._warmed[1].wait()
            return None
        self._warmed = turn, asyncio.Event()
        fork.on_response = self._warmed[1].set
        return self._warmed[1]


async def _only_a_lead(request: AgentInput) -> str:
    raise ToolError("Only a team's lead can start teammates. Leave out team_name for a sub-agent.")
