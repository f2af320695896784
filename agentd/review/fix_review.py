"""Review a fix: is each finding gone, and is nothing new broken?"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentd.findings.evidence import cleared
from agentd.findings.versions import Version
from agentd.jobs.context import JobContext
from agentd.protocol import Depth, Finding, Outcome, ReviewRequest, Uncommitted
from agentd.review import readings
from agentd.review.backlog import backlog_of
from agentd.review.run import Result, ReviewRun
from agentd.review.scope import Change
from agentd.review.spec import ReviewSpec, spec_for
from agentd.store.records import Tracked


@dataclass(frozen=True)
class SecondReview:
    remaining: Sequence[Finding]
    """The findings that the fix did not remove, under their old ids."""
    new: Sequence[Finding]
    failure: Outcome | None


async def review_fix(context: JobContext, base: str, head: str, fixing: Sequence[Tracked]) -> SecondReview:
    client, repository = context.client, context.repository
    depth: Depth = "quick" if context.settings.review.depth == "quick" else "standard"

    async def run(start: str, depth: Depth, in_view: tuple[Finding, ...]) -> tuple[ReviewSpec, Result]:
        request = ReviewRequest(scope=Uncommitted(), depth=depth, model=context.settings.model, no_cache=True)
        spec = await asyncio.to_thread(spec_for, client, Change(start, head, "the fix", branch=""), request)
        spec = replace(spec, fixing=in_view)
        return spec, await ReviewRun(spec, client).run(context.job)

    spec, result = await run(base, depth, tuple(tracked.finding for tracked in fixing))
    found = _findings(result)
    # A check reports only what a change brings, so it must look from where its finding's change began.
    starts = {tracked.base for tracked in fixing if tracked.finding.source == "check" and repository.info(tracked.base)}
    checked = [await run(start, "checks", ()) for start in sorted(starts)]
    from_checks = [finding for _, outcome in checked for finding in _findings(outcome)]
    remaining = {
        now.id: now.model_copy(update={"id": old.finding.id})
        for old in fixing
        for now in (*found, *from_checks)
        if _is_same_defect(old.finding, now)
    }
    failure = result.failure
    unread = not any(file.read == "full" for file in result.coverage)
    if unread and not failure and any(tracked.finding.source == "model" for tracked in fixing):
        failure = Outcome(kind="unusable", text="the fix changes only files that reviews skip, so nothing confirms it")
    if failure is None:
        fixed = Version(repository, head)
        known = [context.store.known(tracked.finding.id) for tracked in fixing if tracked.finding.id not in remaining]
        context.store.save_findings(cleared(found, fixed) for found in fixed.holding(list(filter(None, known))))
    if failure is None and not remaining:  # Once the fix is committed, a push need not have it read again.
        read = [file.path for file in result.coverage if file.read == "full"]
        by_model = (tracked for tracked in result.findings if tracked.finding.source == "model")
        readings.save_fix_review(spec, read, by_model, context.store, repository)
        if not found:  # What a second review finds is on record only when a later review takes it over.
            await backlog_of(client.daemon).mark_read(spec.change, result.coverage)
    return SecondReview(
        list(remaining.values()), [finding for finding in found if finding.id not in remaining], failure
    )


def _findings(result: Result) -> list[Finding]:
    return [tracked.finding for tracked in result.findings if not tracked.refuted]


def _is_same_defect(old: Finding, now: Finding) -> bool:
    if now.id == old.id or (now.rule, now.path) != (old.rule, old.path):
        return now.id == old.id
    return old.rule == "syntax-error" or (old.source == "model" and now.title == old.title)
