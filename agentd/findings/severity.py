"""Which findings block, and in which order they are shown."""

from __future__ import annotations

from agentd.protocol import SEVERITIES, Finding, Proof, Severity
from agentd.settings.schema import ReviewSettings

_PROOF_STRENGTH = {None: 0, "fix": 1, "base": 2}


def is_graver(severity: Severity, other: Severity) -> bool:
    return SEVERITIES.index(severity) < SEVERITIES.index(other)


def blocks(finding: Finding, settings: ReviewSettings) -> bool:
    return settings.block_on != "never" and not is_graver(settings.block_on, finding.severity)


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
