"""The one rule by which disagreements about a finding are decided: by what the daemon checked, never by a vote."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from agentd.protocol import SEVERITIES, Disagreement, Position, Support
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
