"""One agent of a crew: what it is made of, and how its conversation is begun, saved and ended."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agentd.agent.context import Context, deferral
from agentd.agent.inbox import Inbox, News
from agentd.agent.prompting import prompt_file
from agentd.agent.state import Agent, Conversation
from agentd.agent.tool import AnyTool
from agentd.codebase.codebase import Codebase
from agentd.definitions.agents import DEFAULT_TYPE, Definition
from agentd.policy.authority import Authority
from agentd.policy.chain import Chain
from agentd.policy.guarded import from_hooks
from agentd.policy.judges import Judges
from agentd.proposals.draft import Draft
from agentd.protocol import Outcome, Prompt
from agentd.runner import briefing, finishing, prompts
from agentd.runner.autosave import Follower
from agentd.runner.compaction_hooks import Keeper
from agentd.runner.events import Voice
from agentd.runner.job_agents import Crew
from agentd.runner.subagents import Subagents
from agentd.runner.toolbox import Toolbox
from agentd.secrets import mask_all
from agentd.settings.schema import Mode
from agentd.store.proposals import SavedConversation
from agentd.tools.workspace import Seen


@dataclass(frozen=True)
class Post:
    """Who an agent is, and where it works."""

    name: str
    draft: Draft
    duty: str
    """The start of its system prompt."""
    definition: Definition | None = None
    parent: Worker | None = None
    depth: int = 0
    """0 for a main agent, which alone speaks with the user."""
    model: str | None = None
    tools: Callable[[Worker], Sequence[AnyTool]] = lambda _: ()
    """Those that its task needs, whatever its definition lists."""
    final_tool: str | None = None
    save: Callable[[SavedConversation], None] | None = None
    teammate: bool = False


class Worker:
    agent: Agent
    conversation: Conversation
    _codebase: Codebase

    def __init__(self, crew: Crew, post: Post) -> None:
        services, parent = crew.services, post.parent
        self.crew, self.post, self.name, self.draft = crew, post, post.name, post.draft
        self.role = post.definition.name if post.definition else DEFAULT_TYPE
        self.model_name: str = post.model or briefing.model_of(post.definition, parent, services.settings)
        self.origin: str = parent.origin if parent else post.draft.proposal.base
        self.family: str = parent.family if parent else post.draft.proposal.conversation or services.job.id
        self.seen: Seen = parent.seen.copy() if parent else Seen()
        self.voice: Voice = Voice(parent.voice if parent else services.job, post.name, parent.name if parent else None)
        self.restraints: dict[str, Mode] = {}
        """Modes that it is held to for now, by who holds it."""
        self.inbox = Inbox()
        self.subagents = Subagents(self)
        self.follower = Follower(self)
        self.keeper = Keeper(self)
        self.gate: Chain = Chain(
            self.voice,
            post.name,
            services.settings,
            crew.user,
            Judges(self.voice, post.name, services.settings, services.equipment.model),
            post.draft,
            self.authority,
            writes=True,
            protected=tuple(services.equipment.protected),
            requests=parent.gate.requests if parent else [],
            identity={"agent_id": post.name, "agent_type": self.role} if post.depth else {},
        )
        # A fork has no definition of its own, and its requests must be like its parent's.
        self.tuned_by: Definition | None = post.definition or (parent.tuned_by if parent else None)
        window = self.tuned_by.auto_compact_window if self.tuned_by else None
        self.context = Context(
            crew.conversations / self.family, post.name, services.settings, self.keeper, compact_window=window
        )
        self._resumed_from: SavedConversation | None = None
        self.on_response: Callable[[], None] = lambda: None
        self.working = self.waiting = self.leaving = False
        self._begun = self._listening = False
        self.saved_at = 0.0
        crew.workers[post.name] = self

    def authority(self) -> Authority:
        authority = self.post.parent.authority() if self.post.parent else self.crew.authority
        if self.post.definition:
            authority = authority.narrowed(self.post.definition)
        for mode in self.restraints.values():
            authority = authority.at_most(mode)
        return authority

    async def prepare(self, saved: SavedConversation | None = None, fork: Conversation | None = None) -> None:
        services = self.crew.services
        self._forked = fork is not None
        self.rules, self._codebase = await self.crew.ground(self.origin)
        self.toolbox = Toolbox(self, self._codebase, forked=self._forked)
        self.agent = Agent(
            briefing.system(self),
            self.context.equip(self.toolbox.tools, self.gate.guard),
            await services.equipment.model(self.model_name),
            services.job.budget,
            self.authority().max_turns,
            services.settings.parallel_tools,
            self.post.final_tool,
            services.job.attended,
            self.inbox,
            self.context,
            self.tuned_by.effort if self.tuned_by else None,
            lambda: self.on_response(),
        )
        if saved:
            self.conversation = Conversation.load(saved.system, saved.tools, saved.messages, saved.state)
            self.conversation.resume()
            self.seen.files |= saved.seen
            self.keeper.rules |= saved.rules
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
        self.post = replace(self.post, draft=draft)
        self.draft = self.gate.site = draft
        if self.prepared:
            self.toolbox = Toolbox(self, self._codebase, forked=self._forked)
            self.agent = replace(self.agent, tools=self.context.equip(self.toolbox.tools, self.gate.guard))

    def hire(self, name: str, draft: Draft, definition: Definition | None, duty: str = "", **more: Any) -> Worker:
        duty = duty or prompt_file(prompts.__name__, "subagent")
        return Worker(self.crew, Post(name, draft, duty, definition, self, self.post.depth + 1, **more))

    async def begin(self, request: str, told: str | None, earlier: Sequence[str]) -> None:
        """For a main agent. `request` is what the user asked for, and `told` what it is told, if that is more."""
        self._begun = True
        context, definition = await self.gate.begin(request, earlier), self.post.definition
        opening = [definition.initial_prompt] if definition and definition.initial_prompt and not earlier else []
        if saved := self._resumed_from:
            deferral.catch_up(self.agent, self.conversation)
            self.tell(*briefing.new_role(self, saved), kept=True)
            self.tell(*self.subagents.take_stopped())
        self.tell(*opening, await briefing.expanded(self, request) or told or request, kept=True)
        self.tell(*from_hooks(context))
        self.save()
        for feature in self.crew.features:
            await feature.begin(self)
        self._listening = True

    async def hear_from_user(self, request: str) -> bool:
        """Whether it will: it may have stopped listening."""
        if self._listening:
            context = await self.gate.submit(request)
            text = await briefing.expanded(self, request) or request
            if self._listening:
                self.inbox.put(News(text, from_user=True))
                for each in from_hooks(context):
                    self.inbox.put(News(each))
        return self._listening

    def stop_listening(self) -> bool:
        """Unless there is news that it has yet to hear."""
        self._listening = finishing.has_more(self)
        return not self._listening

    def tell(self, *texts: str, kept: bool = False) -> None:
        for text in texts:
            self.conversation.tell(text, kept=kept)
            self.voice.emit(Prompt(text=text))

    @property
    def may_delegate(self) -> bool:
        return self.post.depth < self.crew.services.settings.agents.max_depth and self.authority().offers("Agent")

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
                self.crew.verdicts += [await feature.end() for feature in self.crew.features]
        finally:
            await self.context.close()
            self.hear_the_rest()
        if self._begun:
            await self.gate.end()

    def hear_the_rest(self) -> None:
        """What it has not heard yet goes into its conversation, for whoever resumes that."""
        if self.prepared and (unheard := self.inbox.take()):
            self.conversation.resume()
            for news in unheard:
                self.conversation.tell(news.text, kept=news.from_user)
            self.save()

    def save(self) -> None:
        if self.post.save:
            self.saved_at = time.monotonic()
            said = mask_all(self.conversation.dump() | {"requests": self.gate.requests})
            known = {"model": self.model_name, "seen": self.seen.files, "rules": self.keeper.rules}
            known |= {"unmerged": self.subagents.own_proposals(), "awaited": self.subagents.background.awaited}
            role = self.post.definition and self.post.definition.name
            self.post.save(SavedConversation(**said, **known, agent=role))
