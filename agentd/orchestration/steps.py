"""Agents that code starts: the steps of a playbook or a workflow, and the items of a fan-out."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import JsonValue

from agentd.agent.prompting import prompt_file, quoted
from agentd.agent.tool import AnyTool
from agentd.definitions.agents import DEFAULT_TYPE
from agentd.errors import UsageError
from agentd.orchestration import coverage
from agentd.orchestration.output_schema import OutputSchema, StructuredOutput
from agentd.proposals import proposals
from agentd.proposals.draft import Draft
from agentd.proposals.merge import Conflict, named
from agentd.protocol import Data, FileChange, Outcome, Proposal, Usage
from agentd.runner import prompts
from agentd.runner.delegation import Delegation
from agentd.runner.job_agents import Baseline, JobAgents
from agentd.runner.merging import conflict_notice
from agentd.runner.session import AgentConfig, AgentSession, Extension
from agentd.runner.subagent_run import SubagentReport, run_subagent
from agentd.secrets import mask, mask_all
from agentd.settings.schema import Mode
from agentd.terminal import counted, one_line

_TRIES = 3
_LISTED_FILES = 200
_PATCH_CHARS = 100_000


class PendingMerge(Data):
    """A finished step whose files are about to be merged. Whoever keeps this need not pay again after a crash."""

    value: JsonValue
    work: Proposal


@dataclass(frozen=True)
class StepResult:
    status: Literal["complete", "partial", "failed"]
    value: JsonValue
    """The value that fits the step's output schema, or without a schema its last reply."""
    outcome: Outcome
    proposal: Proposal | None
    """What the step changed, unless that was merged into the run's files."""
    usage: Usage
    """What all the runs of the step have used."""
    unread: str | None = None
    """Which of the files that it had to read it did not, as a clause that can follow its name."""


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
    applied: Sequence[Proposal] = ()
    """The run's earlier proposals, which the user applied before it went on."""

    @classmethod
    def under(cls, parent: AgentSession) -> StepRunner:
        """Run the steps that an agent asks for. They have at most its authority, and their work goes into its files."""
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
        must_read: Sequence[str] = (),
    ) -> Step:
        """Make a step, which the caller closes. An `isolated` step's changes stay a proposal of their own."""
        job_agents, parent = self.job_agents, self.parent
        definition = job_agents.types.subagents.find(role or DEFAULT_TYPE)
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
        isolated = isolated or bool(definition.isolation)
        return Step(self, session, output, isolated, self.is_reviewer(role, label), must_read)

    def is_reviewer(self, role: str | None, label: str) -> bool:
        """An agent reviews if its name says so, or if its type only reads and is not for exploring or planning."""
        definition = self.job_agents.types.subagents.find(role or DEFAULT_TYPE)
        only_reads = self.job_agents.authority.writes and not self.job_agents.authority.narrowed(definition).writes
        named_so = re.search("review|verif", f"{definition.name} {label}", re.IGNORECASE)
        return bool(named_so) or (only_reads and definition.name.lower() not in ("explore", "plan"))

    def changed_files(self) -> list[FileChange]:
        return [file for proposal in (*self.applied, self.draft.proposal) for file in proposal.files]

    def patch(self) -> str:
        """Return all that the run has changed, with what the user has applied of it as long as that is kept."""
        repository = self.job_agents.context.repository
        kept = [work for work in (*self.applied, self.draft.proposal) if work.files and repository.info(work.head)]
        return "".join(proposals.patch(repository, work) for work in kept)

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
        """Merge what an isolated step left into the run's files. On a Conflict both stay as they are."""
        await self.draft.merge(Draft(self.job_agents.context, proposal), leave_markers=False)

    async def recover(self, pending_merge: PendingMerge) -> bool:
        """Finish a merge that was cut short, even if it was done already. Return False if the step must run again."""
        context, work = self.job_agents.context, pending_merge.work
        discarded = any(
            proposal.id == work.id and proposal.state == "discarded" for proposal in context.proposals.all()
        )
        if discarded or not context.repository.info(work.head):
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
    reviews: bool
    """Whether its agent is shown the patch of the run so far. Other agents are told only which files have changed."""
    must_read: Sequence[str]
    """The files and folders whose source code the agent has to read in full."""

    async def run(self, prompt: str, before_merge: Callable[[PendingMerge], None] = lambda _: None) -> StepResult:
        """Run the step, or send it back with a further prompt. This raises only if it is cancelled."""
        session, steps, output = self.session, self.steps, self.output
        if output:
            output.given.clear()
        if session.conversation.messages and not self.isolated and session.draft is not steps.draft:
            await session.draft.move_onto(steps.draft.proposal.head, unless_conflict=True)
        wanted = await self._files_to_read()
        prompt = "\n".join([prompt, *await self._describe_changes(), *_reading_list(coverage.unread(session, wanted))])
        for attempt in range(_TRIES):
            report = await run_subagent(session, session.draft.proposal.title, mask(prompt))
            if report.status == "complete" and not attempt and (unread := coverage.unread(session, wanted)):
                prompt = "\n".join([*_reading_list(unread), "Then hand in your whole result again."]).strip()
                continue
            if report.status != "complete" or not (trouble := await self._trouble(report, before_merge)):
                break
            why, prompt = trouble
        else:
            report = replace(report, status="failed", outcome=Outcome(kind="unusable", text=why))
        left = session.draft.proposal if session.draft is not steps.draft and session.draft.proposal.files else None
        return StepResult(
            report.status, self._value(report), report.outcome, left, session.events.usage, self._unread(wanted)
        )

    def close(self) -> None:
        self.session.release_name()

    async def _files_to_read(self) -> list[str]:
        context, head = self.steps.job_agents.context, self.steps.draft.proposal.head
        return await asyncio.to_thread(coverage.source_files, context, head, self.must_read) if self.must_read else []

    def _unread(self, wanted: Sequence[str]) -> str | None:
        if self.must_read and not wanted:
            return f"found no source code to read in {named(self.must_read)}"
        unread = coverage.unread(self.session, wanted)
        return f"did not read {len(unread):,} of {counted(len(wanted), 'file')}: {named(unread)}" if unread else None

    async def _describe_changes(self) -> list[str]:
        """Say what the run has changed as git has it, so that no agent depends on another's word for that."""
        if not (files := self.steps.changed_files()):
            return ["", "This run has changed no file so far."] if self.reviews else []
        listed = [f"{one_line(file.path)} +{file.added} -{file.removed}" for file in files]
        rows = ["", "The files that this run has changed so far, as git shows them:", *_at_most_some(listed)]
        if self.reviews:
            patch = await asyncio.to_thread(self.steps.patch)
            rows += ["Its diff:", *quoted(patch[:_PATCH_CHARS])]
            if len(patch) > _PATCH_CHARS:
                rows.append("The diff is cut short here. Read the remaining files yourself.")
        return rows

    def _value(self, report: SubagentReport) -> JsonValue:
        value: JsonValue = mask_all(next(reversed(self.output.given), None) if self.output else report.text)
        return value

    async def _trouble(
        self, report: SubagentReport, before_merge: Callable[[PendingMerge], None]
    ) -> tuple[str, str] | None:
        """Return why the step's work is not done and what to tell its agent, or else merge that work."""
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


def _reading_list(paths: Sequence[str]) -> list[str]:
    lead = "Read each of these files in full with the Read tool. The user is told of any that you do not:"
    return ["", lead, *_at_most_some([one_line(path) for path in paths])] if paths else []


def _at_most_some(rows: Sequence[str]) -> list[str]:
    more = [f"and {len(rows) - _LISTED_FILES:,} more"] if len(rows) > _LISTED_FILES else []
    return [f"- {row}" for row in (*rows[:_LISTED_FILES], *more)]


@asynccontextmanager
async def step_runner(
    job_agents: JobAgents,
    proposal: Proposal,
    request: str,
    extensions: Sequence[Extension] = (),
    applied: Sequence[Proposal] = (),
) -> AsyncIterator[StepRunner]:
    """Run the steps of a job without a main agent. What they write ends in `proposal`, which may be an earlier one.

    To have that marked as partial, store a `reason` in the runner's draft.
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
        baseline = await job_agents.baseline(proposal.base)
        yield StepRunner(job_agents, draft, [mask(request)], baseline, [Delegation(), *extensions], applied=applied)
        await draft.check()
        reason = None
    finally:
        try:
            await draft.release(keep=False)
        finally:
            draft.store(proposals.finished(draft.proposal, draft.proposal.reason if reason is None else reason))
