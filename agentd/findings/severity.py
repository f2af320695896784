"""Which findings block, and in which order they are shown."""

from __future__ import annotations

from collections.abc import Iterable

from agentd.protocol import SEVERITIES, Finding, Proof
from agentd.settings.schema import ReviewSettings
from agentd.store.store import Store

_PROOF_STRENGTH = {None: 0, "fix": 1, "base": 2}


def blocks(finding: Finding, settings: ReviewSettings) -> bool:
    return settings.block_on != "never" and SEVERITIES.index(finding.severity) <= SEVERITIES.index(settings.block_on)


def with_proof(finding: Finding, new: Proof | None, settings: ReviewSettings) -> Finding:
    """Return a finding with the better of its own proof and a new one, and the severity that follows from that."""
    proof = max(filter(None, (new, finding.proof)), key=lambda proof: _PROOF_STRENGTH[proof.passes], default=None)
    if proof is None:
        return finding
    held = "medium" if finding.raised else finding.severity
    raised = settings.block_regressions and proof.passes == "base" and held == proof.severity == "medium"
    changes = {"proof": proof, "severity": "high" if raised else held, "raised": raised}
    return finding.model_copy(update=changes | ({"evidence": "proven", "unproven": None} if proof.passes else {}))


def by_severity(finding: Finding) -> tuple[int, str, int]:
    return SEVERITIES.index(finding.severity), finding.path, finding.line


def still_open(ids: Iterable[str], store: Store) -> list[Finding]:
    """Return those of the findings that are not dismissed or refuted, with the gravest first."""
    known = (tracked.finding for tracked in map(store.known, ids) if tracked)
    return sorted((finding for finding in known if finding.state == "open"), key=by_severity)
