"""The tools with which a reviewer and a verifier end their work."""

from __future__ import annotations

import posixpath
from typing import Literal

from pydantic import Field

from agentd.agent.tool import Done, Tool, ToolError, ToolInput
from agentd.protocol import Finding, Severity
from agentd.review.findings import Tracker
from agentd.secrets import MASK_PREFIX, mask
from agentd.store.records import Tracked

MAX_ATTEMPTS = 3


class Reported(ToolInput):
    path: str = Field(min_length=1, max_length=4096, description="Relative to the repository's root.")
    line: int = Field(description="Where the quote starts, in the new version.")
    end_line: int | None = None
    quote: str = Field(max_length=20_000, description="The faulty lines, exactly as in the file.")
    severity: Severity
    title: str = Field(min_length=1, max_length=300)
    explanation: str = Field(min_length=1, max_length=10_000)
    suggestion: str | None = Field(default=None, max_length=20_000, description="Code to replace the quoted lines.")

    def as_finding(self) -> Finding:
        suggestion = self.suggestion and mask(self.suggestion)
        return Finding(
            id="",
            path=posixpath.normpath(self.path),
            line=self.line,
            end_line=self.end_line or self.line,
            quote=mask(self.quote),
            severity=self.severity,
            title=mask(self.title),
            explanation=mask(self.explanation),
            # A mask must never be written into the user's code.
            suggestion=None if MASK_PREFIX in (suggestion or "") else suggestion,
            source="model",
        )


class ReportInput(ToolInput):
    findings: list[Reported] = Field(max_length=100, description="Empty if you found no defect.")
    fixed: list[str] = Field(default=[], description="Ids of earlier findings that no longer hold.")


class ReportFindings(Tool[ReportInput]):
    name = "ReportFindings"
    input_model = ReportInput

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._attempts = 0
        self.found: dict[str, Tracked] = {}
        self.fixed: set[str] = set()
        self.unplaced: list[Finding] = []
        """Those of the latest report whose code could not be found."""
        self.withdrawn: list[Finding] = []
        """Those that were sent back and never came again."""

    def describe(self) -> str:
        return "Report every defect that you found, or an empty list if there is none. This ends your review."

    async def run(self, arguments: ReportInput) -> Done:
        self._attempts += 1
        self.fixed.update(arguments.fixed)
        reported = [each.as_finding() for each in arguments.findings]
        titles = {finding.title for finding in reported}
        self.withdrawn += [finding for finding in self.unplaced if finding.title not in titles]
        self.unplaced = []
        for finding in reported:
            if tracked := self._tracker.from_report(finding):
                self.found[tracked.finding.id] = tracked
            else:
                self.unplaced.append(finding)
        if self.unplaced and self._attempts < MAX_ATTEMPTS:
            problems = "\n".join(f'- "{finding.title}": {self._problem(finding)}' for finding in self.unplaced)
            raise ToolError(
                f"These findings could not be placed:\n{problems}\nAny others are recorded. Read the code, then call "
                "ReportFindings again with these corrected under the same titles, or without any that were mistaken."
            )
        return Done("Recorded.")

    def _problem(self, finding: Finding) -> str:
        if not self._tracker.has(finding.path):
            return f"there is no text file {finding.path}."
        return f"the quote is not in {finding.path}. Copy consecutive lines exactly, with nothing left out."


class VerdictInput(ToolInput):
    reason: str = Field(min_length=1, max_length=10_000, description="What you traced, in two or three sentences.")
    verdict: Literal["confirmed", "refuted"]


class ReportVerdict(Tool[VerdictInput]):
    name = "ReportVerdict"
    input_model = VerdictInput

    def __init__(self) -> None:
        self.given: VerdictInput | None = None

    def describe(self) -> str:
        return "Give your verdict on the claim. This ends your work."

    async def run(self, arguments: VerdictInput) -> Done:
        self.given = arguments
        return Done("Recorded.")
