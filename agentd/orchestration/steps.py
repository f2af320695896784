"""Agents that code starts: the steps of a playbook or a workflow, and the items of a fan-out."""

from __future__ import annotations

import asyncio
import posixpath
import re
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import JsonValue

from agentd.agent.prompting import prompt_file, quoted
from agentd.definitions.agents import DEFAULT_TYPE
from agentd.errors import UsageError
from agentd.git.checkout import PathTest
from agentd.git.trees import with_entries
from agentd.jobs.context import JobContext
from agentd.orchestration import coverage
from agentd.orchestration.output_schema import OutputSchema, StructuredOutput
from agentd.orchestration.staleness import Changes, LookRecorder, files_changed_by
from agentd.policy.paths import below
from agentd.proposals import proposals
from agentd.proposals.draft import Draft
from agentd.proposals.merge import Conflict, named
from agentd.protocol import Data, FileChange, Outcome, Proposal, Shortfall
from agentd.protocol.looks import Look
from agentd.runner import prompts
from agentd.runner.delegation import Delegation
from agentd.runner.extension import Extension
from agentd.runner.job_agents import Baseline, JobAgents
from agentd.runner.merging import conflict_notice
from agentd.runner.session import AgentConfig, AgentSession
from agentd.runner.shortfalls import shortfalls_below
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
    whole: bool = True
    """Whether nothing fell short in the step. One that is not whole has to run again."""
    looks: list[Look] = [Look()]


@dataclass(frozen=True)
class StepResult:
    status: Literal["complete", "partial", "failed"]
    value: JsonValue
    """The value that fits the step's output schema, or without a schema its last reply."""
    outcome: Outcome
    unread: str | None
    """Which of the files that it had to read it did not, as a clause that can follow its name."""
    shortfalls: Sequence[Shortfall]
    """What else is missing from its work, such as a sub-agent's part or a file that could not be kept."""
    looks: list[Look]
    """What its answer depends on."""


@dataclass(frozen=True)
class StepRunner:
    job_agents: JobAgents
    draft: Draft
    """The files that steps start from, and that their work is merged into."""
    requests: list[str]
    """The user's own words, for the classifier."""
    baseline: Baseline
    extensions: Sequence[Extension[AgentSession]]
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

    @property
    def context(self) -> JobContext:
        return self.job_agents.context

    def step(
        self,
        label: str,
        *,
        name: str | None = None,
        role: str | None = None,
        model: str | None = None,
        output_schema: OutputSchema | None = None,
        isolated: bool | None = None,
        restraints: dict[str, Mode] | None = None,
        must_read: Sequence[str] = (),
    ) -> Step:
        """Make a step, which the caller closes.

        An `isolated` step's changes stay a proposal of their own. By default, its agent's type decides that.
        """
        job_agents, parent = self.job_agents, self.parent
        definition = job_agents.types.subagents.find(role or DEFAULT_TYPE)
        authority = parent.authority() if parent else job_agents.authority
        if parent and not authority.may_start(definition.name):
            raise UsageError(f"{parent.name} may not start an agent of the type {definition.name}")
        name, draft, output = name or job_agents.names.choose(label), self.draft, None
        base_prompt = prompt_file(prompts.__name__, "subagent")
        if (narrowed := authority.narrowed(definition)).writes:  # It gets a worktree only if it does write.
            draft = draft.branch(name, label, narrowed.permissions.deny, share_worktree=True)
        if output_schema:
            output = StructuredOutput(output_schema)
            base_prompt += f"\n\n{prompt_file(prompts.__name__, 'output_schema')}"
        tools = [output] if output else []
        session = self.session(
            name, draft, base_prompt, definition=definition, model=model, tools=tools, restraints=restraints or {}
        )
        isolated = bool(definition.isolation) if isolated is None else isolated
        recorder = LookRecorder(session.events, self.context.client.folder)
        return Step(self, session, output, isolated, self._is_reviewer(role, label), must_read, recorder)

    def _is_reviewer(self, role: str | None, label: str) -> bool:
        """An agent reviews if its name says so, or if its type only reads and is not for exploring or planning."""
        definition = self.job_agents.types.subagents.find(role or DEFAULT_TYPE)
        only_reads = self.job_agents.authority.writes and not self.job_agents.authority.narrowed(definition).writes
        named_so = re.search("review|verif", f"{definition.name} {label}", re.IGNORECASE)
        return bool(named_so) or (only_reads and definition.name.lower() not in ("explore", "plan"))

    def changed_files(self) -> list[FileChange]:
        return [file for proposal in (*self.applied, self.draft.proposal) for file in proposal.files]

    def changes_since(self, old: str, own_work: Iterable[Proposal], script: str) -> Changes:
        """Return what others have changed since the run left its files as `old`, apart from its script or playbook."""
        repository, head = self.context.repository, self.draft.proposal.head
        in_diff = {file.path for file in self.changed_files()}
        return Changes(repository, old, head, in_diff=in_diff, own_work=own_work, ignored=[script])

    def changes_by(self, work: Proposal) -> Changes:
        """Return what merging a step's work will change."""
        return Changes(self.context.repository, work.base, work.head, in_diff={file.path for file in work.files})

    def patch(self, hides: PathTest = lambda _: False) -> str:
        """Return the diff of each file that the run has changed, from before its first change to what it is now.

        That includes what the user has applied, as long as it is kept, and their own later edits to those files.
        """
        repository, proposal = self.context.repository, self.draft.proposal
        changed = files_changed_by(repository, [*self.applied, proposal])
        before = {file.path: file.old for file in reversed(changed) if not hides(file.path)}
        return proposals.patch(repository, proposal.changed(base=with_entries(repository.git, proposal.head, before)))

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
        await self.draft.merge(Draft(self.context, proposal), leave_markers=False)

    async def recover(self, pending_merge: PendingMerge) -> bool:
        """Finish a merge that was cut short, even if it was done already. Return False if the step must run again."""
        work = pending_merge.work
        stored = self.context.proposals.get(work.id)
        is_discarded = stored and stored.state == "discarded"
        if is_discarded or not (pending_merge.whole and self.context.repository.info(work.head)):
            return False
        try:
            await self.merge(work)
        except Conflict:
            return False
        return True


@dataclass
class Step:
    steps: StepRunner
    session: AgentSession
    output: StructuredOutput | None
    isolated: bool
    reviews: bool
    """Whether its agent is shown the patch of the run so far. Other agents are told only which files have changed."""
    must_read: Sequence[str]
    """The files and folders whose source code the agent has to read in full."""
    recorder: LookRecorder
    _shortfalls: Sequence[Shortfall] = ()

    async def run(self, prompt: str, before_merge: Callable[[PendingMerge], None] = lambda _: None) -> StepResult:
        """Run the step. A later call sends the same agent back with a further prompt."""
        session, steps, output = self.session, self.steps, self.output
        if output:
            output.given.clear()
        if session.conversation.messages and self._merges:
            await session.draft.move_onto(steps.draft.proposal.head, unless_conflict=True)
        wanted = await self._files_to_read()
        prompt = "\n".join([prompt, *await self._describe_changes(), *self._reading_list(wanted)])
        for attempt in range(_TRIES):
            report = await run_subagent(session, session.draft.proposal.title, mask(prompt))
            self._note_shortfalls()
            if report.status == "complete" and not attempt and (reading_list := self._reading_list(wanted)):
                prompt = "\n".join([*reading_list, "Then hand in your whole result again."]).strip()
                continue
            if report.status != "complete" or not (trouble := await self._trouble(report, wanted, before_merge)):
                break
            why, prompt = trouble
        else:
            report = replace(report, status="failed", outcome=Outcome(kind="unusable", text=why))
        value, unread = self._value(report), self._unread(wanted)
        return StepResult(report.status, value, report.outcome, unread, self._shortfalls, self._looks(wanted))

    @property
    def own_work(self) -> Proposal | None:
        """What the step has changed, unless that was merged into the run's files."""
        draft = self.session.draft
        return draft.proposal if draft is not self.steps.draft and draft.proposal.files else None

    def close(self) -> None:
        """Free the agent's name, and take the step's shortfalls off the job's account. The caller answers for them."""
        self.session.release_name()
        for shortfall in (*self._shortfalls, *shortfalls_below(self.session)):
            self.steps.context.account.resolve(shortfall.key)

    def _note_shortfalls(self) -> None:
        """Find what the job's account holds against the step, and mark its own proposal if that is affected."""
        draft = self.session.draft
        in_files = [] if draft is self.steps.draft else self.steps.context.account.unresolved(draft.proposal.id)
        if in_files and not draft.proposal.partial:
            draft.store(proposals.finished(draft.proposal, "; ".join(shortfall.text for shortfall in in_files)))
        self._shortfalls = list({found.key: found for found in (*shortfalls_below(self.session), *in_files)}.values())

    @property
    def _merges(self) -> bool:
        return not self.isolated and self.session.draft is not self.steps.draft

    def _looks(self, wanted: coverage.Listing) -> list[Look]:
        """Return what the agent's tools looked at, with the diff and the list of files that it was given."""
        looks = [*self.recorder.looks, *([Look(at="diff")] if self.reviews else [])]
        for place in map(posixpath.normpath, self.must_read):
            is_path = any(below(path, place) is not None for path in wanted.paths)
            looks.append(Look(at="names", path=place if is_path else "."))
        return looks

    async def _files_to_read(self) -> coverage.Listing:
        if not self.must_read:
            return coverage.Listing([], [])
        head = self.steps.draft.proposal.head
        return await asyncio.to_thread(coverage.source_files, self.steps.context, head, self.must_read)

    def _reading_list(self, wanted: coverage.Listing) -> list[str]:
        lead = "Read each of these files in full with the Read tool. The user is told of any that you do not:"
        unread = coverage.unread(self.session, wanted.paths)
        return ["", lead, *_bullets([one_line(path) for path in unread])] if unread else []

    def _unread(self, wanted: coverage.Listing) -> str | None:
        if self.must_read and not (wanted.paths or wanted.unfetched):
            return f"found no source code to read in {named(self.must_read)}"
        unread = coverage.unread(self.session, wanted.paths)
        skipped = f"did not read {len(unread):,} of {counted(len(wanted.paths), 'file')}: {named(unread)}"
        return ", and ".join(filter(None, [skipped if unread else None, wanted.left_out])) or None

    async def _describe_changes(self) -> list[str]:
        """Say what the run has changed as git has it, so that no agent depends on another's word for that."""
        if not (files := self.steps.changed_files()):
            return ["", "This run has changed no file so far."] if self.reviews else []
        listed = [f"{one_line(file.path)} +{file.added} -{file.removed}" for file in files]
        rows = ["", "The files that this run has changed so far, as git shows them:", *_bullets(listed)]
        if self.reviews:
            patch = await asyncio.to_thread(self.steps.patch, self.session.permissions.hides)
            rows += ["Its diff:", *quoted(patch[:_PATCH_CHARS])]
            if len(patch) > _PATCH_CHARS:
                rows.append("The diff is cut short here. Read the remaining files yourself.")
        return rows

    def _value(self, report: SubagentReport) -> JsonValue:
        value: JsonValue = mask_all(next(reversed(self.output.given), None) if self.output else report.text)
        return value

    async def _trouble(
        self, report: SubagentReport, wanted: coverage.Listing, before_merge: Callable[[PendingMerge], None]
    ) -> tuple[str, str] | None:
        """Return why the step's work is not done and what to tell its agent, or else merge that work."""
        if (output := self.output) and not output.given:
            output.take_from(report.text)
            if not output.given:
                problems = output.problems or ["it was not handed in"]
                told = "\n".join([f"Hand in your result with {output.name}. What is wrong so far:", *problems])
                return f"its result does not fit the schema: {'; '.join(problems)}", told
        if self._merges:
            if report.proposal:
                whole = not (self._shortfalls or self._unread(wanted))
                value, work = self._value(report), self.session.draft.proposal
                before_merge(PendingMerge(value=value, work=work, whole=whole, looks=self._looks(wanted)))
            try:
                await self.steps.draft.merge(self.session.draft)
            except Conflict as conflict:
                return conflict.message, conflict_notice(conflict)
        return None


def _bullets(rows: Sequence[str]) -> list[str]:
    more = [f"and {len(rows) - _LISTED_FILES:,} more"] if len(rows) > _LISTED_FILES else []
    return [f"- {row}" for row in (*rows[:_LISTED_FILES], *more)]


@asynccontextmanager
async def step_runner(
    job_agents: JobAgents,
    proposal: Proposal,
    request: str,
    extensions: Sequence[Extension[AgentSession]] = (),
    applied: Sequence[Proposal] = (),
) -> AsyncIterator[StepRunner]:
    """Run the steps of a job without a main agent. What they write ends in `proposal`, which may be an earlier one.

    To have that marked as partial, store a `reason` in the runner's draft.
    """
    context = job_agents.context
    facts = {"jobs": [*proposal.jobs, context.job.id], "conversation": proposal.conversation or proposal.id}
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
