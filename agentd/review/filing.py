"""File the findings that agents report outside a review, as in an audit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from agentd.errors import UsageError
from agentd.findings.evidence import introducing_commit, reopened, with_sighting
from agentd.git.checkout import Checkout
from agentd.git.repository import Repository
from agentd.invalid import validation_text
from agentd.protocol import SEVERITIES, Finding
from agentd.review.agents.report_tools import Reported
from agentd.review.scope import Change
from agentd.review.tracker import Tracker
from agentd.store.records import Tracked
from agentd.store.store import Store

FINDING_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "minLength": 1, "description": "Relative to the repository's root."},
        "line": {"type": "integer", "description": "Where the quote starts."},
        "quote": {"type": "string", "minLength": 1, "description": "The faulty lines, exactly as in the file."},
        "severity": {"enum": list(SEVERITIES)},
        "title": {"type": "string", "minLength": 1, "maxLength": 300},
        "explanation": {"type": "string", "minLength": 1, "maxLength": 10_000},
        "suggestion": {"type": ["string", "null"], "description": "Code to replace the quoted lines."},
    },
    "required": ["path", "line", "quote", "severity", "title", "explanation"],
}
"""The schema of one finding. Other properties are allowed, and ignored."""


@dataclass(frozen=True)
class Unplaced:
    reported: Any
    """The finding as the agent gave it."""
    problem: str
    """What is wrong with it, in words for that agent."""


@dataclass(frozen=True)
class Filed:
    findings: list[Finding]
    dismissed: list[Finding]
    """The findings that the user had dismissed before, and that stay dismissed."""
    unplaced: list[Unplaced]


class Filer:
    """Use one filer for a whole run, and from the event loop. It takes two titles on the same code for two faults."""

    def __init__(self, repository: Repository, checkout: Checkout, store: Store) -> None:
        self._repository, self._checkout, self._store = repository, checkout, store
        self._trackers: dict[str, Tracker] = {}

    def unplaced(self, reported: list[Any], commit: str) -> list[Unplaced]:
        """Return the findings that `file` would leave out. Nothing is stored."""
        placed = (_placed(given, self._tracker(commit)) for given in reported)
        return [result for result in placed if isinstance(result, Unplaced)]

    def file(self, reported: list[Any], commit: str, *, verified: bool = False) -> Filed:
        """Store findings. This is safe to repeat. `verified` says that a second agent confirmed them."""
        tracker = self._tracker(commit)
        placed = [_placed(given, tracker) for given in reported]
        stored = (self._save(result, tracker, verified=verified) for result in placed if isinstance(result, Tracked))
        findings = {finding.id: finding for finding in stored}.values()
        return Filed(
            findings=[finding for finding in findings if finding.state == "open"],
            dismissed=[finding for finding in findings if finding.state == "dismissed"],
            unplaced=[result for result in placed if isinstance(result, Unplaced)],
        )

    def _save(self, placed: Tracked, tracker: Tracker, *, verified: bool) -> Finding:
        tracked = tracker.identified(placed)
        known, sighting = self._store.known(tracked.finding.id), tracked.sightings[0]
        if known and known.finding.state == "dismissed":
            return known.finding
        if known and known.finding.state == "open" and tracker.head.holding([known]):
            return known.finding  # One that a review found goes on blocking, so its record stays.
        commit = introducing_commit(self._repository, sighting)
        tracked = tracked.with_finding(evidence="verified" if verified else "reported", commit=commit)
        if known:
            earlier = {"sightings": known.sightings, "clearings": known.clearings}
            tracked = with_sighting(reopened(tracked.model_copy(update=earlier), tracker.head), sighting)
        self._store.save_findings([tracked])
        return tracked.finding

    def _tracker(self, commit: str) -> Tracker:
        """Return a commit's tracker. Its findings have no base, so no review takes them for those of its change."""
        if commit not in self._trackers:
            if self._repository.peel(commit, "tree") is None:
                raise UsageError(f"git no longer has the commit {commit}")
            change = Change(commit, commit, "", self._checkout.branch())
            self._trackers[commit] = Tracker(change, "", self._repository, self._store)
        return self._trackers[commit]


def _placed(given: Any, tracker: Tracker) -> Tracked | Unplaced:
    if not isinstance(given, dict):
        return Unplaced(given, "a finding is an object.")
    try:
        finding = Reported.model_validate(given).as_finding()
    except ValidationError as error:
        return Unplaced(given, f"{validation_text(error)}.")
    if not tracker.paths_meant(finding.path):
        return Unplaced(given, f"there is no text file {finding.path}.")
    problem = f"the quote is not in {finding.path}. Copy consecutive lines exactly."
    return tracker.placed(finding) or Unplaced(given, problem)
