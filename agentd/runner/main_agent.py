"""A job's main agent, which takes the user's request and their later messages."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from agentd.agent.context import deferral
from agentd.agent.inbox import InboxMessage
from agentd.agent.prompting import prompt_file, quoted
from agentd.agent.tool import ToolError
from agentd.definitions.skills import SkillDefinition
from agentd.errors import AgentdError, UsageError
from agentd.jobs.state import DaemonState, per_daemon
from agentd.policy.hooks.replies import from_hooks
from agentd.proposals.draft import Draft
from agentd.protocol import Outcome, Progress, Shortfall
from agentd.runner import prompts
from agentd.runner.delegation import Delegation, subagent_type
from agentd.runner.extension import Extension, ExtensionResult
from agentd.runner.job_agents import JobAgents
from agentd.runner.session import AgentConfig, AgentSession
from agentd.runner.shortfalls import take_over
from agentd.runner.work import has_more_to_hear, work
from agentd.secrets import mask
from agentd.settings.tool_names import MCP_PREFIX
from agentd.store.conversations import SavedConversation
from agentd.terminal import one_line
from agentd.tools.skill import command

_COMMAND = re.compile(r"/([\w:.-]+)(?:\s+(.*))?", re.DOTALL)


class MainAgent:
    def __init__(self, session: AgentSession, *, in_chat: bool) -> None:
        """In a chat another turn may follow, and a request such as `/typo` is a mistake and not a path."""
        self.session = session
        self.results: list[ExtensionResult] = []
        """What the extensions add to the job's result, once the agent has ended."""
        self._in_chat = in_chat
        self._begun = self._listening = False
        self._forked: tuple[SkillDefinition, str] | None = None
        """A typed command with `context: fork`, and its text, until its sub-agent is started."""

    async def begin(self, request: str, briefing: str | None) -> None:
        """`request` is what the user asked for, and `briefing` is what the agent is told, if that is more."""
        session, definition, saved = self.session, self.session.config.definition, self.session.config.saved
        is_resumed = bool(session.config.requests)
        self._begun = True
        started = await session.permissions.tell_hooks(
            "SessionStart", {"source": "resume" if is_resumed else "startup"}
        )
        hook_context = [*started.context, *await self._submit(request)]
        if saved:
            deferral.catch_up(await session.agent(), session.conversation)
            if definition and definition.prompt and definition.name != saved.agent:  # A system prompt cannot change.
                session.tell(f"# Your role from now on\n\n{definition.prompt}", kept=True)
            self._tell_of_stopped_subagents()
            self._take_over_unfinished_tasks(saved)
        opening = [definition.initial_prompt] if definition and definition.initial_prompt and not is_resumed else []
        session.tell(*opening, await self._expand_command(request) or briefing or request, kept=True)
        session.tell(*from_hooks(hook_context))
        session.context.account.tell_model_through(self._tell_of_shortfall)
        session.save()
        for extension in session.config.extensions:
            await extension.begin(session)
        session.job_agents.names.in_use.update(session.subagents.failed)  # Only now, so a resumed team gets its names.
        self._listening = True

    async def work(self) -> Outcome:
        session = self.session
        session.tell(*await self._run_forked_command(background=False))
        outcome = await work(session)
        if outcome.kind == "complete" and self._in_chat and session.window.summarizing:
            # If the summary were dropped now, the next turn would pay for it again.
            session.events.emit(Progress(message="summarising the conversation"))
            for event in await session.window.collect(await session.agent(), session.conversation, wait=True):
                session.events.emit(event)
            session.save()
        return outcome

    async def hear_from_user(self, request: str) -> bool:
        """Pass on a message from the user. Return False if the agent has stopped listening."""
        if self._listening:
            hook_context = await self._submit(request)
            text = await self._expand_command(request) or request
            if self._listening:
                self.session.inbox.put(InboxMessage(text, from_user=True))
                for added in (*from_hooks(hook_context), *await self._run_forked_command(background=True)):
                    self.session.inbox.put(InboxMessage(added))
        return self._listening

    def stop_listening(self) -> bool:
        """Return False, and go on listening, if the agent has a message that it has not read."""
        self._listening = has_more_to_hear(self.session)
        return not self._listening

    async def end(self) -> None:
        self._listening = False
        self.session.context.account.tell_model_through(None)
        try:
            if self._begun:
                self.results = [await extension.end(self.session) for extension in self.session.config.extensions]
        finally:
            await self.session.close()
        if self._begun:
            await self.session.permissions.fire("SessionEnd", {"reason": "other"})

    async def _submit(self, request: str) -> Sequence[str]:
        """Record a request of the user's unless a hook refuses it, and return what hooks want the model to be told."""
        submitted = await self.session.permissions.tell_hooks("UserPromptSubmit", {"prompt": request})
        if submitted.decision == "deny":
            raise AgentdError(f"a UserPromptSubmit hook refused the prompt: {submitted.reason}", f"See {submitted.by}.")
        self.session.config.requests.append(request)
        return submitted.context

    def _tell_of_shortfall(self, shortfall: Shortfall) -> None:
        text = f"agentd has recorded that {one_line(shortfall.text)}. Mend that if you can, or else tell the user."
        self.session.inbox.put(InboxMessage(text))

    def _tell_of_stopped_subagents(self) -> None:
        subagents = self.session.subagents
        self.session.tell(*subagents.unread_reports)
        subagents.unread_reports.clear()
        if names := ", ".join(dict.fromkeys(subagents.awaited)):
            subagents.awaited = []
            stopped = f"These background agents were stopped, and will not report: {names}."
            self.session.tell(f"{stopped}\n{subagents.overview(self.session.draft)}".strip())

    def _take_over_unfinished_tasks(self, saved: SavedConversation) -> None:
        stopped = {} if self._in_chat else saved.under_way  # In a chat the user interrupts to ask for something else.
        for name, prompt in take_over(self.session, saved, stopped).items():
            lead = (
                f"The task of {name} counts as unfinished, whatever you edit yourself. To finish it, if the user "
                "still wants that, start an agent with exactly this prompt:"
            )
            self.session.tell("\n".join([lead, *quoted(prompt)]))

    async def _expand_command(self, request: str) -> str | None:
        """Return the text that a request such as `/release 1.2` stands for."""
        if not (typed := _COMMAND.fullmatch(request.strip())):
            return None
        job_agents = self.session.job_agents
        if typed[1].startswith(MCP_PREFIX):
            return mask(await job_agents.mcp.prompt(typed[1], typed[2] or ""))
        found = await command(request, job_agents.skills, self.session.toolbox.run_command)
        if found is None and self._in_chat:
            raise UsageError(f"there is no command /{typed[1]}", "/help lists them.")
        if found and found[0].forks:
            try:
                subagent_type(self.session, found[0].agent)
            except ToolError as error:
                raise UsageError(f"/{typed[1]} cannot start its sub-agent: {error}") from error
            self._forked = found
            return request
        return found[1] if found else None

    async def _run_forked_command(self, *, background: bool) -> list[str]:
        """Start the sub-agent of a typed command, if one is due, and return what the main agent is told of it."""
        forked, self._forked = self._forked, None
        if not forked:
            return []
        try:
            report = await self.session.toolbox.delegate(*forked, background=background)
        except ToolError as error:
            report = str(error)
        lead = "That command is for a sub-agent. Do not repeat its work: merge any changes, and report to the user."
        return [f"{lead}\n{await self.session.window.fitted(mask(report))}"]


@per_daemon
def running_main_agents(daemon: DaemonState) -> dict[str, MainAgent]:
    """Return the main agents that are at work, by job, so that the user can send them messages."""
    return {}


@asynccontextmanager
async def open_main_agent(
    job_agents: JobAgents,
    name: str,
    draft: Draft,
    *,
    saved: SavedConversation | None,
    save: Callable[[SavedConversation], None],
    extensions: Sequence[Extension[AgentSession]] = (),
    in_chat: bool = False,
) -> AsyncIterator[MainAgent]:
    context = job_agents.context
    # A chat and a run show the agent's reply as it comes, where a commit message would be in the way.
    parts = ["main"] if in_chat or draft.proposal.kind == "run" else ["main", "commit_message"]
    config = AgentConfig(
        name=name,
        draft=draft,
        base_prompt="\n\n".join(prompt_file(prompts.__name__, part) for part in parts),
        baseline=await job_agents.baseline(draft.proposal.base),
        extensions=[Delegation(), *extensions],
        requests=list(saved.requests) if saved else [],
        definition=job_agents.context.main_type,
        model=job_agents.main_model,
        saved=saved,
        save=save,
    )
    main = MainAgent(AgentSession(job_agents, config), in_chat=in_chat)
    running = running_main_agents(context.client.daemon)
    running.setdefault(context.job.id, main)  # A fix of several findings has several, and the first gets messages.
    try:
        await main.session.introduce()
        yield main
    finally:
        try:
            await main.end()
        finally:
            if running.get(context.job.id) is main:
                del running[context.job.id]
