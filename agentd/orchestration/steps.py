"""Agents that code starts: the steps of a playbook or a workflow, and the items of a fan-out."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import JsonValue

from agentd.agent.prompting import prompt_file
from agentd.agent.tool import AnyTool
from agentd.definitions.agents import DEFAULT_TYPE
from agentd.errors import UsageError
from agentd.orchestration.output_schema import OutputSchema, StructuredOutput
from agentd.proposals import proposals
from agentd.proposals.draft import Draft
from agentd.proposals.merge import Conflict
from agentd.protocol import Data, Outcome, Proposal, Usage
from agentd.runner import prompts
from agentd.runner.delegation import Delegation
from agentd.runner.job_agents import Baseline, JobAgents
from agentd.runner.merging import conflict_notice
from agentd.runner.session import AgentConfig, AgentSession, Extension
from agentd.runner.subagent_run import SubagentReport, run_subagent
from agentd.secrets import mask, mask_all
from agentd.settings.schema import Mode

_TRIES = 3


class PendingMerge(Data):
    """A finished step whose files are about to be merged. Whoever keeps this need not pay again after a crash."""

    value: JsonValue
    work: Proposal


@dataclass(frozen=True)
class StepResult:
    status: Literal["complete", "partial", "failed"]
    value: JsonValue
    """What fits its contract; without one, its last reply."""
    outcome: Outcome
    proposal: Proposal | None
    """What it changed, if that is not in the stage's files."""
    usage: Usage
    """Of all its runs."""


@dataclass(frozen=True)
class StepRunner:
    job_agents: JobAgents
    draft: Draft
    """The files that steps start from, and that their work is merged into."""
    requests: list[str]
    """The user's own words, for the classifier."""
    baseline: Baseline
    extensions: Sequence[Extension]
    parent: AgentSession | None = None

    @classmethod
    def under(cls, parent: AgentSession) -> StepRunner:
        """For steps that an agent asks for. They have at most its authority, and work for its files."""
        return cls(
            parent.job_agents,
            parent.draft,
            parent.config.requests,
            parent.config.baseline,
            parent.config.extensions,
            parent,
        )

    def step(
        self,
        label: str,
        *,
        name: str | None = None,
        role: str | None = None,
        model: str | None = None,
        output_schema: OutputSchema | None = None,
        isolated: bool = False,
        tools: Sequence[AnyTool] = (),
        restraints: dict[str, Mode] | None = None,
    ) -> Step:
        """An `isolated` step's changes stay a proposal of their own. Close the step when it is done with."""
        job_agents, parent, definition = (
            self.job_agents,
            self.parent,
            self.job_agents.types.subagents.find(role or DEFAULT_TYPE),
        )
        authority = parent.authority() if parent else job_agents.authority
        if parent and not authority.may_start(definition.name):
            raise UsageError(f"{parent.name} may not start an agent of the type {definition.name}")
        name, draft, output = name or job_agents.names.choose(label), self.draft, None
        base_prompt = prompt_file(prompts.__name__, "subagent")
        if authority.narrowed(definition).writes:  # It gets a worktree only if it does write.
            draft = draft.branch(name, label, share_worktree=True)
        if output_schema:
            output = StructuredOutput(output_schema)
            base_prompt += f"\n\n{prompt_file(prompts.__name__, 'output_schema')}"
        own_tools = [*tools, output] if output else tools
        session = self.session(
            name, draft, base_prompt, definition=definition, model=model, tools=own_tools, restraints=restraints or {}
        )
        return Step(self, session, output, isolated or bool(definition.isolation))

    def session(self, name: str, draft: Draft, base_prompt: str, **options: Any) -> AgentSession:
        """Make the agent of a step. The `options` are further fields of its AgentConfig."""
        config = AgentConfig(
            name=name,
            draft=draft,
            base_prompt=base_prompt,
            baseline=self.baseline,
            extensions=self.extensions,
            requests=self.requests,
            parent=self.parent,
            depth=self.parent.config.depth + 1 if self.parent else 1,
            **options,
        )
        return AgentSession(self.job_agents, config)

    async def merge(self, proposal: Proposal) -> None:
        """Take in what an isolated step left. On a Conflict both stay as they are."""
        await self.draft.merge(Draft(self.job_agents.context, proposal), leave_markers=False)

    async def recover(self, pending_merge: PendingMerge) -> bool:
        """Finish a merge that was cut short, which changes nothing if it was done. False if the step must run again."""
        if not self.job_agents.context.repository.info(pending_merge.work.head):
            return False
        try:
            await self.merge(pending_merge.work)
        except Conflict:
            return False
        return True


@dataclass(frozen=True)
class Step:
    steps: StepRunner
    session: AgentSession
    output: StructuredOutput | None
    isolated: bool

    async def run(self, prompt: str, before_merge: Callable[[PendingMerge], None] = lambda _: None) -> StepResult:
        """Run it again to send it back with more words. Only being cancelled raises."""
        session, steps, output = self.session, self.steps, self.output
        if output:
            output.given.clear()
        if session.conversation.messages and not self.isolated and session.draft is not steps.draft:
            await session.draft.move_onto(steps.draft.proposal.head, unless_conflict=True)
        for _ in range(_TRIES):
            report = await run_subagent(session, session.draft.proposal.title, mask(prompt))
            if report.status != "complete" or not (trouble := await self._trouble(report, before_merge)):
                break
            why, prompt = trouble
        else:
            report = replace(report, status="failed", outcome=Outcome(kind="unusable", text=why))
        left = session.draft.proposal if session.draft is not steps.draft and session.draft.proposal.files else None
        return StepResult(report.status, self._value(report), report.outcome, left, session.events.usage)

    def close(self) -> None:
        self.session.release_name()

    def _value(self, report: SubagentReport) -> JsonValue:
        value: JsonValue = mask_all(next(reversed(self.output.given), None) if self.output else report.text)
        return value

    async def _trouble(
        self, report: SubagentReport, before_merge: Callable[[PendingMerge], None]
    ) -> tuple[str, str] | None:
        """Why its work is not done, and what to tell it."""
        if (output := self.output) and not output.given:
            output.take_from(report.text)
            if not output.given:
                problems = output.problems or ["it was not handed in"]
                told = "\n".join([f"Hand in your result with {output.name}. What is wrong so far:", *problems])
                return f"its result does not fit the schema: {'; '.join(problems)}", told
        if not self.isolated and self.session.draft is not self.steps.draft:
            if report.proposal:
                before_merge(PendingMerge(value=self._value(report), work=self.session.draft.proposal))
            try:
                await self.steps.draft.merge(self.session.draft)
            except Conflict as conflict:
                return conflict.message, conflict_notice(conflict)
        return None


@asynccontextmanager
async def step_runner(
    job_agents: JobAgents, proposal: Proposal, request: str, extensions: Sequence[Extension] = ()
) -> AsyncIterator[StepRunner]:
    """A stage for a job without a main agent. What its steps write ends in `proposal`, which may be an earlier one.

    To have it marked as partial, store a `reason` in the stage's draft.
    """
    context, job = job_agents.context, job_agents.context.job
    facts = {
        "jobs": [*proposal.jobs, job.id],
        "conversation": proposal.conversation or proposal.id,
    }
    draft = Draft(context, proposal.model_copy(update={**facts, "state": "working", "reason": None}))
    reason: str | None = "the job was stopped"
    try:
        await draft.hold(context.repository.tree(proposal.head))
        draft.store()
        yield StepRunner(
            job_agents, draft, [mask(request)], await job_agents.baseline(proposal.base), [Delegation(), *extensions]
        )
        await draft.check()
        reason = None
    finally:
        try:
            await draft.release(keep=False)
        finally:
            draft.store(proposals.finished(draft.proposal, draft.proposal.reason if reason is None else reason))
