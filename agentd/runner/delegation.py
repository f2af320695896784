"""The Agent tool, by which an agent starts sub-agents in the foreground or the background."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from agentd.agent.inbox import InboxMessage
from agentd.agent.prompting import prompt_file
from agentd.agent.state import blocks
from agentd.agent.tool import AnyTool, Tool, ToolError
from agentd.definitions.agents import DEFAULT_TYPE, Definition
from agentd.errors import UsageError
from agentd.policy.authority import Authority
from agentd.policy.rules import rules_on_files
from agentd.proposals.merge import Conflict
from agentd.runner import prompts, shortfalls
from agentd.runner.diff_prompt import diff_prompt
from agentd.runner.extension import Extension
from agentd.runner.merging import Merge
from agentd.runner.session import AgentSession
from agentd.runner.subagent_run import SubagentReport, run_subagent
from agentd.runner.subagents import AgentInput
from agentd.secrets import mask
from agentd.settings.schema import Mode
from agentd.terminal import one_line

MAX_IN_BACKGROUND = 20

_DESCRIPTION_CHARS = 400


class Delegation(Extension[AgentSession]):
    """Gives the Agent and Merge tools to the agents that may start sub-agents."""

    def tools(self, session: AgentSession) -> Sequence[AnyTool]:
        if not session.may_delegate or AgentTool.name in session.job_agents.withheld:
            return []
        return [AgentTool(session), Merge(session)] if subagent_can_write(session, None) else [AgentTool(session)]


class AgentTool(Tool[AgentInput]):
    name = "Agent"
    input_model = AgentInput

    def __init__(self, parent: AgentSession) -> None:
        self._parent = parent

    def describe(self) -> str:
        authority, types = self._parent.authority(), self._parent.job_agents.types.subagents.by_name.values()
        rows = [
            f"- {definition.name}: {one_line(definition.description)[:_DESCRIPTION_CHARS]}"
            for definition in types
            if authority.may_start(definition.name)
        ]
        return "\n".join([prompt_file(prompts.__name__, "agent_tool"), *rows])

    def concurrent(self, arguments: AgentInput) -> bool:
        try:
            return not (arguments.team_name or self._writes_in_parents_files(arguments))
        except ToolError:
            return True

    async def run(self, arguments: AgentInput) -> str:
        parent = self._parent
        if arguments.team_name:
            for extension in parent.config.extensions:
                if started := await extension.start_teammate(parent, arguments):
                    return started
            raise ToolError("Only a team's lead can start teammates. Leave out team_name for a sub-agent.")
        if arguments.fork and (arguments.subagent_type or arguments.model):
            raise ToolError("A fork has your own type and model. Leave out subagent_type and model, or fork.")

        definition = None if arguments.fork else subagent_type(parent, arguments.subagent_type)
        background = arguments.run_in_background or bool(definition and definition.background)
        if background and len(parent.subagents.in_background) >= MAX_IN_BACKGROUND:
            raise ToolError(f"{MAX_IN_BACKGROUND} agents are in the background already. Wait for one to end.")
        child = await self._spawn(arguments, definition, background=background)
        if background:
            _start_in_background(parent, child, self._run_child(child, arguments))
            return f"Started {child.name} in the background. Its result will arrive as a message."
        report = await self._run_child(child, arguments)
        if child.draft is not parent.draft and self._writes_in_parents_files(arguments):
            with suppress(Conflict):  # The report then tells the parent to merge.
                await parent.draft.merge(child.draft, leave_markers=False)
                report = replace(report, proposal=None)
        await _take_report(parent, child, report)
        if report.status == "failed":
            raise ToolError(report.for_parent())
        return report.for_parent()

    async def _spawn(self, request: AgentInput, definition: Definition | None, *, background: bool) -> AgentSession:
        parent = self._parent
        directive = f"{prompt_file(prompts.__name__, 'fork')}\n\n{request.prompt}"
        fork = parent.conversation.fork(directive) if request.fork else None
        # Its commands could reach any file of its parent's worktree, so rules on files need a worktree of their own.
        has_own_rules = bool(definition and rules_on_files(definition.disallowed_tools))
        shares_worktree = self._writes_in_parents_files(request) and not has_own_rules
        isolated = subagent_can_write(parent, definition, request.mode) and not shares_worktree
        if isolated:
            await parent.draft.keep()
        name = parent.job_agents.names.choose(definition.name if definition else "fork", request.name)
        draft = parent.draft
        if isolated:
            deny = subagent_authority(parent, definition).permissions.deny
            draft = draft.branch(name, request.description, deny, share_worktree=not background)
        restraints: dict[str, Mode] = {parent.name: request.mode} if request.mode else {}
        if parent.authority().permissions.default_mode == "plan":
            restraints["sharing files"] = "plan"  # It goes on sharing the files even if its parent leaves plan mode.
        child = parent.spawn(name, draft, definition, model=request.model, restraints=restraints, fork=fork)
        parent.subagents.add(name, child, partial(_resume_in_background, parent, child))
        parent.subagents.assign(name, request.prompt)
        _note_start(parent, child)
        return child

    async def _run_child(self, child: AgentSession, request: AgentInput) -> SubagentReport:
        """The first fork of a reply writes the prompt cache, and its siblings wait until they can read it."""
        if not request.fork:
            return await run_subagent(child, request.description, await _task_for(child, request.prompt))
        subagents, turn = self._parent.subagents, self._parent.conversation.turns
        if subagents.first_fork and subagents.first_fork[0] == turn:
            await subagents.first_fork[1].responded.wait()
        else:
            subagents.first_fork = turn, child
        try:
            return await run_subagent(child, request.description, None)
        finally:
            child.responded.set()

    def _writes_in_parents_files(self, request: AgentInput) -> bool:
        """A sub-agent's changes need no Merge call if it is the only one that runs, and the parent waits for it."""
        parent = self._parent
        definition = None if request.fork else subagent_type(parent, request.subagent_type)
        if (
            request.isolation
            or request.run_in_background
            or (definition and (definition.isolation or definition.background))
        ):
            return False
        started = sum(call["name"] == self.name for call in blocks(parent.conversation.messages[-2:], "tool_use"))
        return started <= 1 and subagent_can_write(parent, definition, request.mode)


async def _task_for(child: AgentSession, prompt: str) -> str:
    if not (child.config.definition and child.config.definition.verifies):
        return prompt
    repository, head = child.context.repository, child.draft.proposal.head
    diff = await asyncio.to_thread(diff_prompt, repository, head, child.permissions.hides)
    return f"{prompt}\n\n{diff}".rstrip()


def subagent_type(parent: AgentSession, name: str | None) -> Definition:
    """Find an agent type that `parent` may start, or raise ToolError."""
    try:
        definition = parent.job_agents.types.subagents.find(name or DEFAULT_TYPE)
    except UsageError as error:
        raise ToolError.of(error) from error
    if not parent.authority().may_start(definition.name):
        raise ToolError(f"You may not start an agent of the type {definition.name}.")
    return definition


def subagent_authority(parent: AgentSession, definition: Definition | None) -> Authority:
    return parent.authority().narrowed(definition) if definition else parent.authority()


def subagent_can_write(parent: AgentSession, definition: Definition | None, mode: Mode | None = None) -> bool:
    return parent.job_agents.can_write(subagent_authority(parent, definition).at_most(mode))


def send_to_subagent(parent: AgentSession, name: str, text: str) -> str:
    """Return what the parent is told."""
    if name not in parent.subagents.sessions:
        raise ToolError(f"You have no team, and no sub-agent named {one_line(name)}.")
    parent.subagents.sessions[name].inbox.put(InboxMessage(f"From the agent that started you:\n\n{text}"))
    parent.subagents.wakers[name]()
    return f"Sent to {name}. Its result will arrive as a message."


def _start_in_background(parent: AgentSession, child: AgentSession, run: Coroutine[None, None, SubagentReport]) -> None:
    subagents, name = parent.subagents, child.name

    async def run_and_report() -> bool:
        report = await run
        await _take_report(parent, child, report)
        text = f"A background agent has ended.\n{await parent.window.fitted(mask(report.for_parent()))}"
        subagents.awaited.remove(name)
        subagents.unread_reports.append(text)
        parent.save()
        parent.inbox.put(InboxMessage(text, on_heard=partial(subagents.unread_reports.remove, text)))
        return report.status == "complete"

    def ended(task: asyncio.Task[bool]) -> None:
        run.close()  # The task may have been cancelled before it began.
        del subagents.in_background[name]
        if not task.cancelled() and child.inbox.has_messages() and task.result():
            _resume_in_background(parent, child)  # A message came while it was ending.
        parent.inbox.ring()

    subagents.awaited.append(name)
    subagents.in_background[name] = asyncio.create_task(run_and_report())
    subagents.in_background[name].add_done_callback(ended)


def _resume_in_background(parent: AgentSession, child: AgentSession) -> None:
    """Run a sub-agent that has ended again, so that it reads its inbox."""
    if child.working or child.name in parent.subagents.in_background:
        return
    if child.draft is parent.draft and child.job_agents.can_write(child.authority()):
        # The parent no longer waits for it, so the two cannot share files.
        child.move_to(parent.draft.branch(child.name, f"More from {child.name}", child.authority().permissions.deny))
    _note_start(parent, child)
    _start_in_background(parent, child, run_subagent(child, "resumed", None))


def _note_start(parent: AgentSession, child: AgentSession) -> None:
    """Count a task as unfinished until its report comes, since a crash leaves no time to record that."""
    parent.subagents.under_way[child.name] = parent.subagents.prompts[child.name]
    if child.job_agents.can_write(child.authority()):
        shortfalls.record_unfinished(parent, child.name, "it was stopped", writes=True)
    parent.save()


async def _take_report(parent: AgentSession, child: AgentSession, report: SubagentReport) -> None:
    """Bring the job's account up to date, and make a plan agent's result outlast its parent's summaries."""
    subagents = parent.subagents
    subagents.under_way.pop(child.name, None)
    if not report.proposal:  # There will be no merge to pass on what its own sub-agents left unfinished.
        parent.context.account.merged(child.draft.proposal.id, parent.draft.proposal.id)
    if report.status != "complete":
        writes = child.job_agents.can_write(child.authority())
        shortfalls.record_unfinished(parent, child.name, report.outcome.text, writes=writes)
        subagents.failed.add(child.name)
        return
    shortfalls.resolve_unfinished(parent, child.name)
    subagents.failed.discard(child.name)
    for name in subagents.failed.intersection(subagents.retries[child.name]):
        shortfalls.resolve_replaced(parent, name)
    if child.role.casefold() == "plan":
        plan = await parent.window.fitted(mask(report.text))  # This comes first, as a summary may replace `lasting`.
        parent.conversation.lasting.plan = plan
