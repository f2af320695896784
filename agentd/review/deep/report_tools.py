"""ReportFindings and ReportVerdict with room for evidence, and the check of that evidence."""

from __future__ import annotations

from pydantic import Field

from agentd.protocol import Finding, Position, Quoted, Severity
from agentd.review.agents.report_tools import Reported, ReportFindings, ReportInput, ReportVerdict, VerdictInput
from agentd.review.deep.positions import overlap
from agentd.review.lenient_input import LenientInput
from agentd.review.tracker import Tracker
from agentd.secrets import mask

_SHORTEST_QUOTE = 8  # Anything shorter is in every file.
_EVIDENCE = "The code, other than the faulty lines, that best shows that you are right. It is checked."


class Evidence(LenientInput):
    path: str = Field(min_length=1, max_length=4096)
    line: int = 1
    quote: str = Field(max_length=4000, description="Consecutive lines, exactly as in the file.")


def position(by: str, severity: Severity | None, claim: str, evidence: Evidence | None) -> Position:
    cites = evidence and Quoted(path=evidence.path, line=evidence.line, quote=mask(evidence.quote))
    return Position(by=by, severity=severity, claim=mask(claim), cites=cites)


def checked(given: Position, finding: Finding, tracker: Tracker) -> Position:
    """Return a position with the support that its quote gives it."""
    if given.cites is None or len(given.cites.quote.strip()) < _SHORTEST_QUOTE:
        return given
    placed = tracker.placed(finding.model_copy(update=given.cites.model_dump() | {"removed": False}))
    if placed is None:
        return given.model_copy(update={"support": "misquote"})
    there = placed.finding
    further = not overlap(there, finding) or there.line < finding.line or there.end_line > finding.end_line
    cites = given.cites.model_copy(update={"path": there.path, "line": there.line})
    return given.model_copy(update={"cites": cites, "support": "code" if further else "argument"})


class DeepReported(Reported):
    evidence: Evidence | None = Field(default=None, description=_EVIDENCE)

    def as_finding(self) -> Finding:
        held = position("", self.severity, self.explanation, self.evidence)
        return super().as_finding().model_copy(update={"positions": [held]})


class DeepReportInput(ReportInput):
    findings: list[DeepReported] = Field(description="Empty if you found no defect.")  # type: ignore[assignment]


class DeepReportFindings(ReportFindings):
    report_form = DeepReportInput
    finding_form = DeepReported


class DeepVerdictInput(VerdictInput):
    evidence: Evidence | None = Field(default=None, description=_EVIDENCE)
    same_as: str | None = Field(default=None, description="The id of a listed finding that is this very defect.")
    settled_by: str | None = Field(default=None, description="The id of a dismissal or decision that refutes it.")


class DeepReportVerdict(ReportVerdict):
    input_model = DeepVerdictInput
