"""What the daemon does for each of a script's calls."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, JsonValue, validate_call

from agentd.errors import AgentdError, UsageError
from agentd.orchestration import coverage
from agentd.orchestration.output_schema import OutputSchema
from agentd.orchestration.steps import PendingMerge, StepRunner
from agentd.proposals import proposals
from agentd.protocol import Proposal
from agentd.protocol.looks import Look
from agentd.review.filing import FINDING_SCHEMA, Filer

AT_ONCE = 8

Reply = dict[str, Any]

_checked = validate_call(config=ConfigDict(strict=True))
_OBJECTIONS = 2


class _FindingsSchema(OutputSchema):
    """A schema that also refuses findings whose quotes are not in the code, but only twice, so the rest are kept."""

    def __init__(self, schema: object, filer: Filer, commit: str) -> None:
        super().__init__(schema, "schema")
        self._filer, self._commit, self._objections = filer, commit, 0

    def problems(self, value: JsonValue) -> list[str]:
        if (problems := super().problems(value)) or self._objections == _OBJECTIONS:
            return problems
        listed = value.get("findings") if isinstance(value, dict) else value
        unplaced = self._filer.unplaced(listed if isinstance(listed, list) else [], self._commit)
        self._objections += bool(unplaced)
        return [f'"{finding.reported["title"]}": {finding.problem}' for finding in unplaced]


class Calls:
    """A method for each call that a script can make. Its reply has a `value`, or else a `failure`.

    A reply that depends on the run's files also has `looks`, which say on which.
    """

    def __init__(self, steps: StepRunner, spent_before: float, on_merge: Callable[[Proposal], None]) -> None:
        """`on_merge` is called before an isolated agent's work is merged."""
        self._steps, self._context, self._spent_before, self._on_merge = steps, steps.context, spent_before, on_merge
        self._filer = Filer(self._context.repository, self._context.checkout, self._context.store)
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._isolated: set[str] = set()
        """The proposals of this run's isolated agents."""

    @_checked
    async def agent(
        self,
        prompt: str,
        role: str | None,
        model: str | None,
        shape: Any,
        isolated: bool,
        label: str | None,
        before_merge: Callable[[PendingMerge], None],
        must_read: list[str] | None = None,
    ) -> Reply:
        if not prompt.strip():
            raise UsageError("the prompt is empty")
        async with self._slots:
            name = re.sub(r"[^A-Za-z0-9_]+", "-", label or role or "")[:48].strip("-") or "agent"
            step = self._steps.step(
                name,
                role=role,
                model=model,
                output_schema=self._output_schema(shape),
                isolated=isolated or None,
                must_read=must_read or (),
            )
            try:
                result = await step.run(prompt, before_merge)
            finally:
                step.close()
        if result.status != "complete":
            text = f"{step.session.name} did not finish: {result.outcome.text}"
            return {"failure": result.outcome.model_copy(update={"text": text}).model_dump()}
        shortfalls = [f"{step.session.name}: {shortfall.text}" for shortfall in result.shortfalls]
        if result.unread:
            shortfalls.append(f"{step.session.name} {result.unread}")
        proposal = step.own_work and step.own_work.id
        return {"value": result.value, "proposal": proposal, "shortfalls": shortfalls, "looks": result.looks}

    def take_over(self, proposal_id: str) -> None:
        """Make an isolated agent's proposal this job's own, so that it is checked even if an earlier job made it."""
        self._isolated.add(proposal_id)
        store, job = self._context.proposals, self._context.job.id
        if (work := store.get(proposal_id)) and work.waiting and job not in work.jobs:
            if work.awaits_checks:  # Its agent had finished, so it is partial only if its checks were cut short.
                work = proposals.finished(work, None)
            store.save(work, jobs=[*work.jobs, job])

    async def budget(self) -> Reply:
        budget = self._context.job.budget
        left = max(min(budget.job_usd - budget.usage.cost_usd, budget.day_usd - budget.account.today_usd()), 0)
        total, spent = self._spent_before + budget.job_usd, self._spent_before + budget.usage.cost_usd
        return {"value": {"total": total, "spent": spent, "remaining": left}}

    @_checked
    async def files(self, patterns: list[str], source: bool = False) -> Reply:
        context, head = self._context, self._steps.draft.proposal.head
        if source:
            listing = await asyncio.to_thread(coverage.source_files, context, head, patterns or ["."])
            shortfalls = [f"the run {listing.left_out}"] if listing.unfetched else []
            return {"value": listing.paths, "shortfalls": shortfalls, "looks": [Look()]}
        listing = await asyncio.to_thread(coverage.files_matching, context, head, patterns)
        if listing.unfetched:
            context.notice(f"the run {listing.left_out}")
        return {"value": listing.paths, "looks": [Look(at="names")]}

    @_checked
    async def diff(self, proposal: str | None, own: bool) -> Reply:
        if own:
            return {"value": await asyncio.to_thread(self._steps.patch), "looks": [Look(at="diff")]}
        work = self._isolated_work(proposal)
        return {"value": await asyncio.to_thread(proposals.patch, self._context.repository, work) if work else ""}

    @_checked
    async def merge(self, proposal: str | None) -> Reply:
        if work := self._isolated_work(proposal):
            self._on_merge(work)
            await self._steps.merge(work)
        return {"value": [file.path for file in work.files] if work else []}

    @_checked
    async def file_findings(self, findings: list[Any], verified: bool) -> Reply:
        work = self._steps.draft.proposal
        filed = self._filer.file(findings, work.head, verified=verified)
        shown = {"id", "path", "line", "severity", "title", "explanation"}
        unplaced = [f"a finding was not filed: {bad.problem} It was {bad.reported!r:.300}" for bad in filed.unplaced]
        return {"value": [finding.model_dump(include=shown) for finding in filed.findings], "unplaced": unplaced}

    def _output_schema(self, shape: Any) -> OutputSchema | None:
        match shape:
            case None:
                return None
            case {"properties": {"findings": {"items": item}}} | {"items": item} if item == FINDING_SCHEMA:
                return _FindingsSchema(shape, self._filer, self._steps.draft.proposal.head)
        return OutputSchema(shape, "schema")

    def _isolated_work(self, name: str | None) -> Proposal | None:
        """Return an isolated agent's proposal, or None if it changed nothing or that is merged already."""
        if name is not None and name not in self._isolated:
            raise UsageError(f"{name[:40]!r} is not from an agent of this run", 'Give it isolation="worktree".')
        work = self._context.proposals.get(name) if name else None
        if work and not work.waiting:
            raise AgentdError(f"the proposal {work.id} is {work.state}")
        return work
