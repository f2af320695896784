"""Store what a review found, and make the review that the user sees."""

from __future__ import annotations

from agentd.findings.evidence import introducing_commit, reopened, sighted_again, with_sighting
from agentd.findings.severity import blocks, by_severity, with_proof
from agentd.findings.shared_dismissals import SharedDismissals
from agentd.findings.traces import MASK
from agentd.findings.versions import Version
from agentd.git.repository import Repository
from agentd.protocol import Coverage, Finding, Outcome, Review
from agentd.review.earlier_findings import EarlierFinding, EarlierFindings
from agentd.review.run import Result
from agentd.review.skips import HIDDEN
from agentd.review.spec import ReviewSpec
from agentd.store.records import Sighting, Tracked
from agentd.store.store import Store


def record_findings(result: Result, spec: ReviewSpec, repository: Repository, store: Store) -> Review:
    """Store a result's findings, and return the review that the user sees.

    That has what was reported, and every earlier finding that its head holds and its base does not. This is safe to
    repeat, and to call with a result that was stored for the same content in other commits.
    """
    change, earlier = spec.change, EarlierFindings(spec, repository, store)
    reported = [tracked for tracked in result.findings if not earlier.was_cleared_since(tracked)]
    by_id = {tracked.finding.id: _record_report(tracked, spec, earlier, store) for tracked in reported}
    for old in earlier.held():
        if old.finding.id in by_id:
            continue
        if old.finding.source == "check" and result.checked and _checks_show_it_gone(old):
            earlier.clear(old.finding.id)
            continue
        finding = _record_move(old, spec, earlier.head, store)
        # The built-in checks have just run again, and asking for only those is the way past a model's findings.
        if old.standing == "open" and finding.source == "model" and spec.settings.review.depth != "checks":
            by_id[finding.id] = finding

    dismissals = SharedDismissals(change.base, earlier.head, store, accepted=spec.settings.review.accept_dismissals)
    by_id = {name: dismissals.applied_to(finding) for name, finding in by_id.items()}
    branches = (
        [change.branch.removeprefix("refs/heads/")]
        if change.current and change.branch.startswith("refs/heads/")
        else []
    )
    shown = sorted((finding.model_copy(update={"branches": branches}) for finding in by_id.values()), key=by_severity)
    findings = [finding for finding in shown if finding.state == "open"]
    listed = {row.path for row in result.coverage}
    withheld = [Coverage(path=path, read="skipped", why=HIDDEN) for path in change.withheld if path not in listed]
    coverage, failure = [*result.coverage, *withheld], result.failure
    if hidden := spec.hidden_without_trust(coverage):
        text = f"a Read rule that awaits your trust covers {hidden[0]}"
        failure = Outcome(kind="unusable", text=text, hint="Run `agentd trust` to leave it unread, or remove the rule.")
    blocking_ids = [finding.id for finding in findings if blocks(finding, spec.settings.review)]
    return Review(
        status="incomplete" if failure else "checks-only" if spec.depth == "checks" else "complete",
        blocking=bool(blocking_ids),
        blocking_ids=blocking_ids,
        reason=failure and failure.text,
        hint=(failure and failure.hint) or None,
        base=change.base or spec.base_tree,
        head=change.head,
        depth=spec.depth,
        findings=findings,
        dismissed=[finding for finding in shown if finding.state == "dismissed"],
        refuted=[finding for finding in shown if finding.state == "refuted"],
        coverage=coverage,
        notes=[*spec.notes, *result.notes, *dismissals.notes],
        specialists=result.specialists,
        team=result.team,
    )


def _record_report(reported: Tracked, spec: ReviewSpec, earlier: EarlierFindings, store: Store) -> Finding:
    """Merge a report with what is known of its finding, and return the finding as this review shows it."""
    known, head, sighting = store.known(reported.finding.id), earlier.head, reported.sightings[0]
    if sighting.commit != head.commit and (found := head.locate(reported)):  # The result was stored for other commits.
        sighting = sighted_again(found, head)
    is_refuted = reported.refuted and not (known and known.overruled)
    tracked = reported.with_finding(state="refuted") if is_refuted else reported.with_finding(state="open", reason=None)
    if (
        known
        and is_refuted
        and known.finding.state == "open"
        and (found := head.locate(known))
        and found.condition != "same"
    ):
        earlier.clear(known.finding.id)  # It may still hold where its code is as it was.
        return tracked.finding
    if known:
        kept = {"sightings": known.sightings, "clearings": known.clearings, "overruled": known.overruled}
        tracked = reopened(tracked.model_copy(update=kept), head)
        if known.finding.state == "dismissed":
            tracked = tracked.with_finding(**known.finding.model_dump(include={"state", "reason", "shared_in"}))
        tracked = tracked.with_finding(proof=known.finding.proof)
    tracked = tracked.model_copy(
        update={"finding": with_proof(tracked.finding, reported.finding.proof, spec.settings.review)}
    )
    tracked = with_sighting(tracked.model_copy(update={"refuted": False}), sighting)
    tracked = tracked.with_finding(commit=_commit_of(known, sighting, spec, head))
    if tracked != known:
        store.save_findings([tracked])
    return tracked.finding


def _record_move(old: EarlierFinding, spec: ReviewSpec, head: Version, store: Store) -> Finding:
    """Note that a finding's code is in another file or in rewritten commits, so that its next edit can be followed."""
    found, finding = old.found, old.finding
    is_new_place = found.has_moved or not head.descends_from(found.sighting.commit)
    if is_new_place and not spec.change.snapshot and found.condition in ("same", "nearby"):
        sighting = sighted_again(found, head)
        finding = finding.model_copy(update={"commit": _commit_of(found.tracked, sighting, spec, head)})
        stored = with_sighting(found.tracked, sighting)
        store.save_findings([stored.model_copy(update={"finding": finding.model_copy(update={"changed": False})})])
    return finding


def _commit_of(known: Tracked | None, sighting: Sighting, spec: ReviewSpec, head: Version) -> str | None:
    """Keep the commit that introduced a finding, unless an amend or a rebase has replaced it."""
    commit = known.finding.commit if known else None
    if commit and (spec.change.snapshot or head.descends_from(commit)):
        return commit
    return introducing_commit(head.repository, sighting) or commit


def _checks_show_it_gone(old: EarlierFinding) -> bool:
    """The checks report only what a change adds, so their silence on older code counts only if that was edited."""
    secrets = MASK.findall(old.found.tracked.finding.quote)
    if old.standing == "pushed" and secrets and set(secrets) <= set(MASK.findall(old.finding.quote)):
        return False
    return old.standing == "open" or (old.standing == "pushed" and bool(old.edited_paths))
