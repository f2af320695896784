"""One agent of a crew: what it is made of, and how its conversation is begun, saved and ended."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agentd.agent.context import ContextWindow, deferral
from agentd.agent.inbox import Inbox, InboxMessage
from agentd.agent.prompting import prompt_file
from agentd.agent.state import Agent, Conversation
from agentd.agent.tool import AnyTool
from agentd.codebase.codebase import Codebase
from agentd.definitions.agents import DEFAULT_TYPE, Definition
from agentd.policy.authority import Authority
from agentd.policy.chain import PermissionChain
from agentd.policy.guarded import from_hooks
from agentd.policy.judges import Judges
from agentd.proposals.draft import Draft
from agentd.protocol import Outcome, Prompt
from agentd.runner import briefing, finishing, prompts
from agentd.runner.autosave import Autosave
from agentd.runner.compaction_hooks import CompactionHooks
from agentd.runner.events import AgentEvents
from agentd.runner.job_agents import JobAgents
from agentd.runner.subagents import Subagents
from agentd.runner.toolbox import Toolbox
from agentd.secrets import mask_all
from agentd.settings.schema import Mode
from agentd.store.proposals import SavedConversation
from agentd.tools.workspace import Seen


@dataclass(frozen=True)
class AgentConfig:
    """Who an agent is, and where it works."""

    name: str
    draft: Draft
    base_prompt: str
    """The start of its system prompt."""
    definition: Definition | None = None
    parent: AgentSession | None = None
    depth: int = 0
    """0 for a main agent, which alone speaks with the user."""
    model: str | None = None
    tools: Callable[[AgentSession], Sequence[AnyTool]] = lambda _: ()
    """Those that its task needs, whatever its definition lists."""
    final_tool: str | None = None
    save: Callable[[SavedConversation], None] | None = None
    teammate: bool = False


class AgentSession:
    agent: Agent
    conversation: Conversation
    _codebase: Codebase

    def __init__(self, job_agents: JobAgents, config: AgentConfig) -> None:
        context, parent = job_agents.context, config.parent
        self.job_agents, self.config, self.name, self.draft = job_agents, config, config.name, config.draft
        self.role = config.definition.name if config.definition else DEFAULT_TYPE
        self.model_name: str = config.model or briefing.model_of(config.definition, parent, context.settings)
        self.origin: str = parent.origin if parent else config.draft.proposal.base
        self.family: str = parent.family if parent else config.draft.proposal.conversation or context.job.id
        self.seen: Seen = parent.seen.copy() if parent else Seen()
        self.events: AgentEvents = AgentEvents(
            parent.events if parent else context.job, config.name, parent.name if parent else None
        )
        self.restraints: dict[str, Mode] = {}
        """Modes that it is held to for now, by who holds it."""
        self.inbox = Inbox()
        self.subagents = Subagents(self)
        self.autosave = Autosave(self)
        self.compaction_hooks = CompactionHooks(self)
        self.permissions: PermissionChain = PermissionChain(
            self.events,
            config.name,
            context.settings,
            job_agents.user,
            Judges(self.events, config.name, context.settings, context.equipment.model),
            config.draft,
            self.authority,
            writes=True,
            protected=tuple(context.equipment.protected),
            requests=parent.permissions.requests if parent else [],
            identity={"agent_id": config.name, "agent_type": self.role} if config.depth else {},
        )
        # A fork has no definition of its own, and its requests must be like its parent's.
        self.tuned_by: Definition | None = config.definition or (parent.tuned_by if parent else None)
        window = self.tuned_by.auto_compact_window if self.tuned_by else None
        self.window = ContextWindow(
            job_agents.conversations / self.family,
            config.name,
            context.settings,
            self.compaction_hooks,
            compact_window=window,
        )
        self._resumed_from: SavedConversation | None = None
        self.on_response: Callable[[], None] = lambda: None
        self.working = self.waiting = self.leaving = False
        self._begun = self._listening = False
        self.saved_at = 0.0
        job_agents.sessions[config.name] = self

    def authority(self) -> Authority:
        authority = self.config.parent.authority() if self.config.parent else self.job_agents.authority
        if self.config.definition:
            authority = authority.narrowed(self.config.definition)
        for mode in self.restraints.values():
            authority = authority.at_most(mode)
        return authority

    async def prepare(self, saved: SavedConversation | None = None, fork: Conversation | None = None) -> None:
        context = self.job_agents.context
        self._forked = fork is not None
        self.rules, self._codebase = await self.job_agents.ground(self.origin)
        self.toolbox = Toolbox(self, self._codebase, forked=self._forked)
        self.agent = Agent(
            briefing.system(self),
            self.window.equip(self.toolbox.tools, self.permissions.guard),
            await context.equipment.model(self.model_name),
            context.job.budget,
            self.authority().max_turns,
            context.settings.parallel_tools,
            self.config.final_tool,
            context.job.attended,
            self.inbox,
            self.window,
            self.tuned_by.effort if self.tuned_by else None,
            lambda: self.on_response(),
        )
        if saved:
            self.conversation = Conversation.load(saved.system, saved.tools, saved.messages, saved.state)
            self.conversation.resume()
            self.seen.files |= saved.seen
            self.compaction_hooks.rules |= saved.rules
            self._resumed_from = saved
            self.subagents.recall(saved)
        else:
            skills = await briefing.preloaded(self)  # First, so that an agent whose skill is refused is not prepared.
            self.conversation = fork or Conversation.start(self.agent)
            self.tell(*skills, kept=True)

    def move_to(self, draft: Draft) -> None:
        """Between two stretches of its work. Those who share its files go with it."""
        for child in self.subagents.children():
            if child.draft is self.draft:
                child.move_to(draft)
        self.config = replace(self.config, draft=draft)
        self.draft = self.permissions.lazy_worktree = draft
        if self.prepared:
            self.toolbox = Toolbox(self, self._codebase, forked=self._forked)
            self.agent = replace(self.agent, tools=self.window.equip(self.toolbox.tools, self.permissions.guard))

    def spawn(
        self, name: str, draft: Draft, definition: Definition | None, base_prompt: str = "", **more: Any
    ) -> AgentSession:
        base_prompt = base_prompt or prompt_file(prompts.__name__, "subagent")
        return AgentSession(
            self.job_agents, AgentConfig(name, draft, base_prompt, definition, self, self.config.depth + 1, **more)
        )

    async def begin(self, request: str, told: str | None, earlier: Sequence[str]) -> None:
        """For a main agent. `request` is what the user asked for, and `told` what it is told, if that is more."""
        self._begun = True
        context, definition = await self.permissions.begin(request, earlier), self.config.definition
        opening = [definition.initial_prompt] if definition and definition.initial_prompt and not earlier else []
        if saved := self._resumed_from:
            deferral.catch_up(self.agent, self.conversation)
            self.tell(*briefing.new_role(self, saved), kept=True)
            self.tell(*self.subagents.take_stopped())
        self.tell(*opening, await briefing.expanded(self, request) or told or request, kept=True)
        self.tell(*from_hooks(context))
        self.save()
        for extension in self.job_agents.extensions:
            await extension.begin(self)
        self._listening = True

    async def hear_from_user(self, request: str) -> bool:
        """Whether it will: it may have stopped listening."""
        if self._listening:
            context = await self.permissions.submit(request)
            text = await briefing.expanded(self, request) or request
            if self._listening:
                self.inbox.put(InboxMessage(text, from_user=True))
                for each in from_hooks(context):
                    self.inbox.put(InboxMessage(each))
        return self._listening

    def stop_listening(self) -> bool:
        """Unless there is news that it has yet to hear."""
        self._listening = finishing.has_more(self)
        return not self._listening

    def tell(self, *texts: str, kept: bool = False) -> None:
        for text in texts:
            self.conversation.tell(text, kept=kept)
            self.events.emit(Prompt(text=text))

    @property
    def may_delegate(self) -> bool:
        return self.config.depth < self.job_agents.context.settings.agents.max_depth and self.authority().offers(
            "Agent"
        )

    @property
    def resumed(self) -> bool:
        return self._resumed_from is not None

    @property
    def prepared(self) -> bool:
        return hasattr(self, "conversation")

    async def work(self) -> Outcome:
        try:
            return await finishing.finish(self)
        finally:
            await self.subagents.background.stop()
            self.save()

    async def end(self) -> None:
        self._listening = False
        try:
            if self._begun:
                self.job_agents.verdicts += [await extension.end() for extension in self.job_agents.extensions]
        finally:
            await self.window.close()
            self.hear_the_rest()
        if self._begun:
            await self.permissions.end()

    def hear_the_rest(self) -> None:
        """What it has not heard yet goes into its conversation, for whoever resumes that."""
        if self.prepared and (unheard := self.inbox.take()):
            self.conversation.resume()
            for message in unheard:
                self.conversation.tell(message.text, kept=message.from_user)
            self.save()

    def save(self) -> None:
        if self.config.save:
            self.saved_at = time.monotonic()
            said = mask_all(self.conversation.dump() | {"requests": self.permissions.requests})
            known = {"model": self.model_name, "seen": self.seen.files, "rules": self.compaction_hooks.rules}
            known |= {"unmerged": self.subagents.own_proposals(), "awaited": self.subagents.background.awaited}
            role = self.config.definition and self.config.definition.name
            self.config.save(SavedConversation(**said, **known, agent=role))
