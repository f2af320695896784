"""Review a fix: is each finding gone, and is nothing new broken?"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

from agentd.codebase.source import Source
from agentd.findings.anchor import follow
from agentd.git.diff import MAX_FILE_BYTES
from agentd.git.repository import Repository
from agentd.protocol import Depth, Finding, Outcome
from agentd.review.run import Result
from agentd.store.records import Tracked

Run = Callable[[str, Depth, tuple[Finding, ...]], Awaitable[Result]]
"""Reviews the fix from a base, at a depth, with the findings that it is meant to fix in view."""


async def review_again(
    run: Run, repository: Repository, base: str, fixing: Sequence[Tracked], depth: Depth
) -> tuple[list[Finding], list[Finding], Outcome | None]:
    """The findings that remain (under their old ids), those that are new, and why the review is incomplete."""
    result = await run(base, depth, tuple(each.finding for each in fixing))
    found = _findings(result)
    # A check reports only what a change brings, so it must look from where its finding's change began.
    starts = {each.base for each in fixing if each.finding.source == "check" and repository.info(each.base)}
    from_checks = [finding for start in sorted(starts) for finding in _findings(await run(start, "checks", ()))]
    remaining = {
        now.id: now.model_copy(update={"id": old.finding.id})
        for old in fixing
        for now in (*found, *from_checks)
        if _is_still(old.finding, now)
    }
    failure = result.failure
    unread = not any(each.read == "full" for each in result.coverage)
    if unread and not failure and any(each.finding.source == "model" for each in fixing):
        failure = Outcome(kind="unusable", text="the fix changes only files that reviews skip, so nothing confirms it")
    return list(remaining.values()), [each for each in found if each.id not in remaining], failure


def still_there(tracked: Tracked, repository: Repository, commit: str) -> Tracked | None:
    """A finding with the lines that its code has in a commit, or None if that code is gone."""
    finding = tracked.finding
    if finding.removed:
        return tracked
    data = repository.file(commit, finding.path, MAX_FILE_BYTES)
    lines = None if data is None else follow(tracked.anchor, Source(finding.path, data))
    return tracked.with_finding(line=lines.start, end_line=lines[-1]) if lines else None


def _findings(result: Result) -> list[Finding]:
    return [each.finding for each in result.findings if not each.refuted]


def _is_still(old: Finding, now: Finding) -> bool:
    if now.id == old.id or (now.rule, now.path) != (old.rule, old.path):
        return now.id == old.id
    return old.rule == "syntax-error" or (old.source == "model" and now.title == old.title)
