"""Enter a result in the store's findings, and make the review that the user sees."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentd.codebase.source import Source
from agentd.findings.anchor import follow
from agentd.findings.standing import blocks, by_severity
from agentd.git.diff import MAX_FILE_BYTES
from agentd.git.repository import Repository
from agentd.protocol import Coverage, Finding, Outcome, Review
from agentd.review.earlier import earlier_findings
from agentd.review.findings import Tracker
from agentd.review.run import Result
from agentd.review.skips import HIDDEN
from agentd.review.spec import ReviewSpec
from agentd.store.proposals import Proposals
from agentd.store.records import Tracked
from agentd.store.store import Store


def record_findings(
    result: Result, spec: ReviewSpec, repository: Repository, store: Store, root: Path | None
) -> Review:
    """Safe to repeat, and to call with a result that was stored for the same content on another branch."""
    change = spec.change
    shown: list[Finding] = []
    updates: list[Tracked] = []
    tracker = Tracker(spec, repository, store)
    result = result.model_copy(update={"findings": [*result.findings, *_still_standing(result, spec, tracker, store)]})
    for tracked in (each for each in result.findings if not each.refuted):
        known = store.known(tracked.finding.id)
        tracked = tracked.with_finding(state="open", reason=None)
        if known and known.finding.state == "dismissed":
            tracked = tracked.with_finding(state="dismissed", reason=known.finding.reason)
        if known and (proof := known.finding.proof):
            tracked = tracked.with_finding(proof=proof, evidence="proven" if proof.passes else tracked.finding.evidence)
            tracked = tracked.with_finding(unproven=None) if proof.passes else tracked
        shown.append(tracked.finding)
        # A look at an old commit says nothing about where a finding is now, or whether it was fixed since.
        if known is None or change.current:
            tracked = tracked.model_copy(update={"branch": change.branch, "snapshot": change.snapshot})
            updates += [tracked] if tracked != known else []
    if change.current:
        updates += _closed_or_moved(result, spec, tracker, repository, store, root)
    store.save_findings(updates)

    shown.sort(key=by_severity)
    findings = [finding for finding in shown if finding.state == "open"]
    listed = {row.path for row in result.coverage}
    withheld = [Coverage(path=path, read="skipped", why=HIDDEN) for path in change.withheld if path not in listed]
    coverage, failure = [*result.coverage, *withheld], result.failure
    if hidden := spec.hidden_without_trust(coverage):
        text = f"a Read rule that awaits your trust covers {hidden[0]}"
        failure = Outcome(kind="unusable", text=text, hint="Run `agentd trust` to leave it unread, or remove the rule.")
    return Review(
        status="incomplete" if failure else "checks-only" if spec.depth == "checks" else "complete",
        blocking=any(blocks(finding, spec.settings.review) for finding in findings),
        reason=failure and failure.text,
        hint=(failure and failure.hint) or None,
        base=change.base or spec.base_tree,
        head=change.head,
        depth=spec.depth,
        findings=findings,
        dismissed=[finding for finding in shown if finding.state == "dismissed"],
        refuted=[each.finding for each in result.findings if each.refuted],
        coverage=coverage,
        notes=[*spec.notes, *result.notes],
        specialists=result.specialists,
        team=result.team,
    )


def _still_standing(result: Result, spec: ReviewSpec, tracker: Tracker, store: Store) -> list[Tracked]:
    """Open findings about this change that no reviewer has cleared. An outage or a missing key must not lift them."""
    if spec.settings.review.depth == "checks":
        return []
    settled = {*result.resolved, *(each.finding.id for each in result.findings)}
    changed = {each.path for each in result.coverage if each.read != "skipped"}
    earlier = earlier_findings((each for each in store.findings() if each.finding.id not in settled), changed, tracker)
    return [each.now for each in earlier if each.standing == "open" and each.untouched]


def _closed_or_moved(
    result: Result, spec: ReviewSpec, tracker: Tracker, repository: Repository, store: Store, root: Path | None
) -> Iterator[Tracked]:
    """The branch's open findings that this review did not report."""
    change = spec.change
    reported = {each.finding.id for each in result.findings if not each.refuted}
    resolved = {*result.resolved, *(each.finding.id for each in result.findings if each.refuted)}
    for old in store.findings():
        finding = old.finding
        if finding.id in reported or not (finding.id in resolved or tracker.is_same_work(old)):
            continue
        # A fix that is not committed closes nothing that is; nor does a commit close what is only in the user's files.
        if old.snapshot != change.snapshot and (change.snapshot or _still_in_checkout(old, root)):
            continue
        judged = result.failure is None and (finding.source == "check" or spec.depth != "checks")
        if finding.id in resolved or (judged and old.branch == change.branch and tracker.has_same_base(old)):
            yield old.with_finding(state="fixed")
        elif old.tree != spec.head_tree and not finding.removed:
            now = tracker.moved(old)
            kept = {"base", "branch", "snapshot", "surroundings"}
            if now:
                yield now.model_copy(update=old.model_dump(include=kept))
            elif not _is_in_a_proposal(old, store):
                yield old.with_finding(state="fixed")


def _is_in_a_proposal(tracked: Tracked, store: Store) -> bool:
    name = tracked.proposal_ref.rpartition("/")[2]
    proposals = Proposals(store.folder / "proposals").all() if name else []
    return any(proposal.id == name and proposal.files for proposal in proposals)


def _still_in_checkout(tracked: Tracked, root: Path | None) -> bool:
    with suppress(OSError):
        if root and (file := root / tracked.finding.path).is_file() and file.stat().st_size <= MAX_FILE_BYTES:
            return follow(tracked.anchor, Source(tracked.finding.path, file.read_bytes())) is not None
    return False
