"""The state of an agent that works in a draft, talks to others and can be resumed."""

from __future__ import annotations

import asyncio
import posixpath
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agentd.agent.batch import ToolResult
from agentd.agent.context import ContextWindow
from agentd.agent.inbox import Inbox
from agentd.agent.prompting import prompt_file, with_rules
from agentd.agent.state import Agent, Conversation
from agentd.agent.tool import AnyTool
from agentd.definitions.agents import BUILT_IN, DEFAULT_TYPE, Definition
from agentd.model.messages import Model
from agentd.policy.authority import Authority
from agentd.proposals.draft import Draft
from agentd.protocol import Approval, Prompt, Response, Usage
from agentd.runner import prompts
from agentd.runner.build import build_agent
from agentd.runner.chain import PermissionChain
from agentd.runner.compaction_hooks import CompactionHooks
from agentd.runner.events import AgentEvents
from agentd.runner.extension import Extension
from agentd.runner.hook_runners import writer_hooks
from agentd.runner.job_agents import Baseline, JobAgents
from agentd.runner.subagents import Subagents, subagent_in
from agentd.runner.toolbox import Toolbox
from agentd.secrets import mask_all
from agentd.settings.schema import Mode
from agentd.store.conversations import SavedConversation
from agentd.tools.workspace import Seen


@dataclass(frozen=True, kw_only=True)
class AgentConfig:
    """Who an agent is, and where it starts."""

    name: str
    draft: Draft
    base_prompt: str
    """The start of its system prompt."""
    baseline: Baseline
    extensions: Sequence[Extension[AgentSession]]
    requests: list[str]
    """The user's own words, which are all that the classifier sees. The agents of a job share the list."""
    definition: Definition | None = None
    parent: AgentSession | None = None
    depth: int = 0
    """This is 0 for a main agent, the only kind that talks with the user."""
    model: str | None = None
    tools: Sequence[AnyTool] = ()
    """The tools that its task needs, whatever its definition lists."""
    restraints: dict[str, Mode] = field(default_factory=dict)
    """The permission modes that narrow it from the start, by the name of whoever imposed each."""
    saved: SavedConversation | None = None
    """The conversation that it resumes."""
    fork: Conversation | None = None
    """The copy of its parent's conversation that it continues."""
    save: Callable[[SavedConversation], None] | None = None
    ask: Callable[[Approval], Awaitable[Response]] | None = None
    """How it asks the user, if not straight through its job."""
    teammate: bool = False
    has_left: bool = False
    """Whether it is a teammate that shut down or died in an earlier job."""


class AgentSession:
    """One agent for as long as its job lasts. `runner.work` runs it."""

    def __init__(self, job_agents: JobAgents, config: AgentConfig) -> None:
        context, parent, saved = job_agents.context, config.parent, config.saved
        self.job_agents, self.config, self.name, self.draft = job_agents, config, config.name, config.draft
        self.context = context
        self.role = config.definition.name if config.definition else DEFAULT_TYPE
        self.path: str = posixpath.join(parent.path if parent else "", config.name) if config.depth else ""
        """Its name after those of the sub-agents above it, as in `item-3/explore-1`. A main agent's is empty."""
        self.model_name: str = config.model or self._default_model()
        self.conversation_id: str = (
            parent.conversation_id if parent else self.draft.proposal.conversation or context.job.id
        )
        """The id of the main agent's conversation, under which its sub-agents' files are kept too."""
        self.restraints = dict(config.restraints)
        self.inbox = Inbox()
        self.subagents: Subagents[AgentSession] = (
            self._recall_subagents(saved) if saved and not config.depth else Subagents()
        )
        self.responded = asyncio.Event()
        """This is set once the model has begun to answer, and so has put the prompt in its cache."""
        self.working = self.waiting = False
        self.leaving = config.has_left
        self.saved_at = 0.0
        self._model: Model | None = None

        # A teammate is its own agent: it has read nothing yet, and what it spends is not counted as its lead's.
        inherits_from = None if config.teammate else parent
        reports_to = inherits_from.events if inherits_from else parent.events.reports_to if parent else context.job
        self.events: AgentEvents = AgentEvents(reports_to, self.name, parent.name if parent else None, self._on_spent)
        self.seen: Seen = inherits_from.seen.copy() if inherits_from else Seen()
        self.opened_rules: dict[str, str] = dict(parent.opened_rules) if parent and config.fork else {}
        if saved:
            self.seen.files |= saved.seen
            self.opened_rules |= saved.rules

        # A fork has no definition of its own, and its requests must be like its parent's.
        self._tuning: Definition | None = config.definition or (parent._tuning if parent else None)
        """This is the definition that sets the agent's effort, its window and its kind of shell."""
        self._equip()
        self._system_prompt = self._new_system_prompt()
        if saved:
            self.conversation = Conversation.load(saved.system, saved.tools, saved.messages, saved.state)
            self.conversation.resume()
        else:
            self.conversation = config.fork or Conversation.empty(self._system_prompt, self.window.tools)
        job_agents.names.in_use.add(self.name)

    def authority(self) -> Authority:
        authority = self.config.parent.authority() if self.config.parent else self.job_agents.authority
        if self.config.definition:
            authority = authority.narrowed(self.config.definition)
        for mode in self.restraints.values():
            authority = authority.at_most(mode)
        return authority

    @property
    def owns_draft(self) -> bool:
        """Whether this is a sub-agent or teammate that writes in files of its own."""
        return self.draft.proposal.agent == self.name

    @property
    def may_delegate(self) -> bool:
        return self.config.depth < self.context.settings.agents.max_depth and self.authority().offers("Agent")

    async def agent(self) -> Agent:
        """Return the agent as the loop takes it. This raises AgentdError if its model cannot be reached."""
        self._model = self._model or await self.context.model(self.model_name)
        return build_agent(
            self.context,
            system=self._system_prompt,
            tools=self.window.tools,
            model=self._model,
            window=self.window,
            max_turns=self.authority().max_turns,
            # A job that the user started goes on after Ctrl-C, and retries as it did while they were waiting.
            attended=lambda: not self.context.job.record.background,
            inbox=self.inbox,
            effort=self._tuning.effort if self._tuning else None,
            on_response=self.responded.set,
            on_result=self._on_result,
        )

    async def introduce(self) -> None:
        """Check that the model can be reached, and begin a new conversation with the skills of the agent's type."""
        await self.agent()
        for server, failure in self.toolbox.missing_servers.items():
            text = f'the MCP server "{server}" did not start, so its tools are missing'
            next_step = f"Mend its entry, or remove it. {failure}"
            self.context.account.record(f"mcp:{server}", text, next_step, tell_model=True)
        if self.config.definition and not self.conversation.messages:
            skills = [await self.toolbox.preload_skill(name, self.role) for name in self.config.definition.skills]
            self.tell(*skills, kept=True)

    def spawn(
        self, name: str, draft: Draft, definition: Definition | None, base_prompt: str = "", **options: Any
    ) -> AgentSession:
        """Make a sub-agent. The `options` are further fields of its AgentConfig."""
        config = AgentConfig(
            name=name,
            draft=draft,
            definition=definition,
            base_prompt=base_prompt or prompt_file(prompts.__name__, "subagent"),
            baseline=self.config.baseline,
            extensions=self.config.extensions,
            requests=self.config.requests,
            parent=self,
            depth=self.config.depth + 1,
            **options,
        )
        return AgentSession(self.job_agents, config)

    def move_to(self, draft: Draft) -> None:
        """Have the agent, and the sub-agents that share its files, write in another draft. It must not be running."""
        for child in self.subagents.sessions.values():
            if child.draft is self.draft:
                child.move_to(draft)
        self.draft = draft
        self._equip()

    def tell(self, *texts: str, kept: bool = False) -> None:
        for text in texts:
            self.conversation.tell(text, kept=kept)
            self.events.emit(Prompt(text=text))

    def save(self) -> None:
        """Store the conversation, with all that a later job needs to resume it."""
        if not self.config.save:
            return
        self.saved_at = time.monotonic()
        isolated = self.subagents.isolated_from(self.draft)
        unmerged = {name: child.draft.proposal.id for name, child in isolated.items() if not child.config.teammate}
        own = self.context.account.unresolved(self.draft.proposal.id)
        unfinished = [found for found in own if found.key.startswith("agent:") and ":unmerged" not in found.key]
        names = set(map(subagent_in, unfinished))
        saved = SavedConversation(
            **self.conversation.masked_dump(),
            requests=mask_all(self.config.requests),
            model=self.model_name,
            seen=self.seen.files,
            rules=self.opened_rules,
            unmerged=self.subagents.earlier | unmerged,
            awaited=self.subagents.awaited,
            under_way=mask_all(self.subagents.under_way),
            unread_reports=self.subagents.unread_reports,
            unfinished=unfinished,
            prompts=mask_all({name: prompt for name, prompt in self.subagents.prompts.items() if name in names}),
            agent=self.config.definition.name if self.config.definition else None,
        )
        self.config.save(saved)

    def save_unread_messages(self) -> None:
        """Move what is still in the inbox into the conversation, for whoever resumes that."""
        if unread := self.inbox.take():
            self.conversation.resume()
            for message in unread:
                self.conversation.tell(message.text, kept=message.from_user)
            self.save()

    async def close(self) -> None:
        await self.window.close()
        self.save_unread_messages()

    def release_name(self) -> None:
        """Let other agents have the names of this one and of its sub-agents."""
        for child in self.subagents.sessions.values():
            child.release_name()
        self.job_agents.names.in_use.discard(self.name)

    def _recall_subagents(self, saved: SavedConversation) -> Subagents[AgentSession]:
        """A resumed main agent may still merge the work that the user has neither applied nor discarded."""
        waiting = {proposal.id for proposal in self.context.proposals.all() if proposal.waiting}
        earlier = {name: proposal for name, proposal in saved.unmerged.items() if proposal in waiting}
        self.job_agents.names.in_use.update(earlier)
        return Subagents(awaited=list(saved.awaited), unread_reports=list(saved.unread_reports), earlier=earlier)

    def _on_result(self, result: ToolResult) -> None:
        if result.call.name == "Agent":  # This result was paid for, and other calls of the reply may take long.
            self.save()

    def _on_spent(self, usage: Usage) -> None:
        if self.owns_draft:
            self.draft.charge(usage)

    def _reminders(self) -> list[str]:
        added = [extension.reminder(self) for extension in self.config.extensions]
        return [self.subagents.overview(self.draft), *added]

    def _default_model(self) -> str:
        definition, settings = self.config.definition, self.context.settings
        if definition and definition.model:
            is_small = (definition.source, definition.model) == (BUILT_IN, "haiku")
            return settings.small_model if is_small else definition.model
        return self.config.parent.model_name if self.config.parent else settings.model

    def _equip(self) -> None:
        """Make the permission chain, the tools and the window, which are all bound to the agent's present draft."""
        config, context = self.config, self.context
        # The work of a sub-agent is reported on its own, and must not pass for complete if a hook was not run.
        hook_runner = partial(writer_hooks, context, config.baseline.commit, stops_without_consent=config.depth > 0)
        self.permissions: PermissionChain = PermissionChain(
            context=context,
            agent=self.name,
            events=self.events,
            lazy_worktree=self.draft,
            writes=True,
            authority=self.authority,
            hook_runner=hook_runner,
            requests=config.requests,
            ask=config.ask,
            seen=self.seen,
            identity={"agent_id": self.name, "agent_type": self.role} if config.depth else {},
        )
        self.toolbox: Toolbox = Toolbox(
            self.job_agents,
            self.permissions,
            draft=self.draft,
            codebase=config.baseline.codebase,
            seen=self.seen,
            talks_to_user=not config.depth,
            verifies=bool(self._tuning and self._tuning.verifies),
            added=[*(tool for extension in config.extensions for tool in extension.tools(self)), *config.tools],
            forked_from=config.parent.toolbox if config.parent and config.fork else None,
        )
        self.window: ContextWindow = ContextWindow(
            context.client.daemon.conversations / self.conversation_id,
            self.name,
            context.settings,
            self.toolbox.tools,
            self.permissions.guard,
            CompactionHooks(self.permissions, self.opened_rules, self._reminders, self.toolbox.reread),
            compact_window=self._tuning.auto_compact_window if self._tuning else None,
        )

    def _new_system_prompt(self) -> str:
        config = self.config
        parts = [config.base_prompt]
        if config.definition and config.definition.prompt:
            parts.append(f"# Your role\n\n{config.definition.prompt}")
        parts += [extension.guidance(self) for extension in config.extensions]
        parts += self.toolbox.guidance()
        if config.depth and (missing := ", ".join(self.toolbox.missing_servers)):  # A main agent gets a message.
            parts.append(f"These MCP servers did not start: {missing}. If you needed their tools, say so.")
        introduction = prompt_file(prompts.__name__, "rules")
        return with_rules("\n\n".join(filter(None, parts)), introduction, config.baseline.rules.always)
