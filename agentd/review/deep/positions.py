"""Make one finding of what several agents said about a defect.

A disagreement is decided by what the daemon has checked, and never by a vote.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from agentd.protocol import SEVERITIES, Disagreement, Finding, Position, Support
from agentd.review.deep.roster import words
from agentd.store.records import Tracked

ADVOCATE = "advocate"

# The strongest first.
_SUPPORT: dict[Support, str] = {
    "decision": "rests on a decision that the maintainers recorded",
    "proof": "has a reproduction that proves it",
    "code": "quotes further code, which is there",
    "argument": "quotes no further code",
    "misquote": "quotes code that is not there",
}
_TIES = {"validity": "a finding must survive its challenge", "severity": "the graver severity stands"}
_CLAIM_CHARS = 300
_SAME_TITLE = 0.75
_SAME_EXPLANATION = 0.5
_STEM_LETTERS = 5
_FILLER = words("a an and are as at be by can for from if in instead is it its of on or so that the this to when with")


def rank(position: Position) -> tuple[int, int]:
    """Return a sort key that puts the better supported position first, then a denial, and then the graver one."""
    return list(_SUPPORT).index(position.support), SEVERITIES.index(position.severity) if position.severity else -1


def weighed(tracked: Tracked) -> Tracked:
    """Return a finding with the severity and verdict that its positions and proof give. This is safe to repeat."""
    finding = tracked.finding
    proven = bool(finding.proof and finding.proof.passes)
    holding = sorted((position for position in finding.positions if position.severity), key=rank)
    denial = next((position for position in finding.positions if position.severity is None), None)
    best, disagreements, refuted = holding[0], [], False
    if others := [position for position in holding if position.severity != best.severity]:
        disagreements.append(_decided("severity", best, others[0], holding))
    if denial:
        # A proof shows that a defect is there, and not how grave it is.
        claim = best.model_copy(update={"support": "proof"}) if proven else best
        winner, loser = sorted([claim, denial], key=rank)
        disagreements.append(_decided("validity", winner, loser, [*holding, denial]))
        refuted = winner is denial
    confirmed = any(position.by == ADVOCATE for position in holding)
    return tracked.with_finding(
        severity=best.severity,
        raised=False,
        evidence="proven" if proven else "verified" if confirmed else "reported",
        found_by=[position.by for position in finding.positions if position.by != ADVOCATE],
        disagreements=disagreements,
        reason=denial.claim if denial and refuted else None,
    ).model_copy(update={"refuted": refuted})


def _decided(
    about: Literal["validity", "severity"], winner: Position, loser: Position, positions: Sequence[Position]
) -> Disagreement:
    if winner.support == loser.support:
        why = f"each {_SUPPORT[winner.support]}, and in a tie {_TIES[about]}"
    else:
        why = f"{winner.by} {_SUPPORT[winner.support]}, while {loser.by} {_SUPPORT[loser.support]}"
    said = "; ".join(map(_said, positions))
    summary = f"Disagreement on {about}: {said}. Better supported: {winner.by} ({why})."
    return Disagreement(about=about, positions=list(positions), better_supported=winner.by, why=why, summary=summary)


def _said(position: Position) -> str:
    claim = " ".join(position.claim.split())
    claim = claim if len(claim) <= _CLAIM_CHARS else f"{claim[:_CLAIM_CHARS]}..."
    cites = f", citing {position.cites.path}:{position.cites.line}" if position.cites else ""
    return f'{position.by} says {position.severity or "no defect"}{cites} ("{claim}")'


def merged(reports: Iterable[Tracked], known_titles: Collection[str]) -> list[Tracked]:
    """Merge the reports of the same defect. An earlier review's title wins, so that the finding keeps its id."""

    def precedence(tracked: Tracked) -> tuple[bool, tuple[int, int]]:
        return tracked.finding.title not in known_titles, rank(tracked.finding.positions[0])

    found: list[Tracked] = []
    for report in sorted(reports, key=precedence):
        same = next((number for number, tracked in enumerate(found) if _is_same(tracked.finding, report.finding)), None)
        if same is None:
            found.append(report)
        else:
            found[same] = joined(found[same], report)
    return [weighed(tracked) for tracked in found]


def joined(kept: Tracked, duplicate: Tracked) -> Tracked:
    reporters = {position.by for position in kept.finding.positions}
    more = [position for position in duplicate.finding.positions if position.by not in reporters]
    return kept.with_finding(positions=[*kept.finding.positions, *more])


def overlap(a: Finding, b: Finding) -> bool:
    return (a.path, a.removed) == (b.path, b.removed) and a.line <= b.end_line and b.line <= a.end_line


def _is_same(a: Finding, b: Finding) -> bool:
    """A wrong merge would hide a defect, so only plain cases merge here. The advocate is asked about the rest."""
    if not overlap(a, b):
        return False
    if a.title.lower() == b.title.lower():
        return True
    if any(position.by == b.positions[0].by for position in a.positions):  # Nobody rewords their own finding.
        return False
    titles = _likeness(a.title, b.title)
    explanations = _likeness(a.explanation, b.explanation, but=f"{a.quote} {b.quote}")
    return titles >= _SAME_TITLE or min(titles, explanations) >= _SAME_EXPLANATION


def _likeness(a: str, b: str, but: str = "") -> float:
    """Return the share of words in common, leaving out those in `but`: any two defects of a line share its names."""
    first, second = ({word[:_STEM_LETTERS] for word in words(text) - _FILLER - words(but)} for text in (a, b))
    return 2 * len(first & second) / max(len(first) + len(second), 1)
