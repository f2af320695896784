"""The tools with which a reviewer and a verifier end their work. No claim is lost for the form that it came in."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import ConfigDict, Field, ValidationError, model_validator

from agentd.agent.tool import Done, Tool, ToolError, ToolInput, schema_of
from agentd.invalid import validation_text
from agentd.model.messages import Block
from agentd.protocol import Finding, Proof, Severity
from agentd.review.lenient_input import LenientInput, as_list, unwrapped
from agentd.review.tracker import Tracker
from agentd.secrets import MASK_PREFIX, mask
from agentd.store.records import Tracked

MAX_ATTEMPTS = 3

_CLAIM_CHARS = 500
_TITLE_CHARS = 100
_ALL_CLEAR = re.compile(
    r"(overall,? )?((i|we) (have )?(found|find|see|saw) |there (are|is|were) )?(no|nothing)( real| new| obvious)?"
    r"( (defect|bug|issue|problem|finding|error)s?)?( (were |was )?found| wrong| to report)?( here| in th\w+ \w+)?"
    r"|(overall,? )?(it |this |everything |th\w+ (changes?|code|diff) )?(looks?|is|are) (good|fine|correct)( to me)?"
    r"|lgtm|all good"
)


class Reported(LenientInput):
    path: str = Field(min_length=1, max_length=4096, description="Relative to the repository's root.")
    line: int = Field(description="Where the quote starts, in the new version.")
    end_line: int | None = None
    quote: str = Field(max_length=20_000, description="The faulty lines, exactly as in the file.")
    severity: Severity
    title: str = Field(min_length=1, max_length=300)
    explanation: str = Field(min_length=1, max_length=10_000)
    suggestion: str | None = Field(default=None, max_length=20_000, description="Code to replace the quoted lines.")

    @classmethod
    def fallbacks(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {
            "line": str(given.get("path")).partition(":")[2],
            "quote": "",
            "title": mask(str(given.get("explanation", "")))[:_TITLE_CHARS],
            "explanation": given.get("title", ""),
        }

    def as_finding(self) -> Finding:
        suggestion = self.suggestion and mask(self.suggestion)
        return Finding(
            id="",
            path=self.path,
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
    findings: list[Reported] = Field(description="Empty if you found no defect.")
    fixed: list[str] = Field(default=[], description="Ids of earlier findings that no longer hold.")


class UncheckedInput(ToolInput):
    """Any object at all, so that one bad finding does not get the others refused."""

    model_config = ConfigDict(extra="allow")


@dataclass(frozen=True)
class Refusal:
    """A part of a report that could not be made into a finding."""

    claim: str
    problem: str
    marks: set[str] = field(default_factory=set)
    """The title, explanation and quote by which its correction is recognised, as far as it had them."""


class ReportFindings(Tool[UncheckedInput]):
    name = "ReportFindings"
    input_model = UncheckedInput
    report_form: type[ToolInput] = ReportInput
    finding_form: type[Reported] = Reported

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._attempts = 0
        self.found: dict[str, Tracked] = {}
        self.fixed: set[str] = set()
        self.refused: list[Refusal] = []
        """The claims that were refused and have not been corrected since."""

    def describe(self) -> str:
        return "Report every defect that you found, or an empty list if there is none. This ends your review."

    def schema(self) -> Block:
        return schema_of(self.report_form)

    def on_broken_call(self) -> None:
        self._forget_refusal(set())
        self.refused.append(Refusal("a whole report", "it was cut off, or was not JSON"))

    def on_prose(self, text: str) -> None:
        """Prose may describe a defect, so an empty report after it counts only if it ended by saying there is none."""
        last_sentence = re.split(r"[.!]\s|\n", text.strip())[-1].lower().strip(" .!*")
        if not _ALL_CLEAR.fullmatch(last_sentence):
            self.refused.append(Refusal(mask(text)[:_CLAIM_CHARS], "it was prose, and no finding followed it"))

    async def run(self, arguments: UncheckedInput) -> Done:
        self._attempts += 1
        claims, fixed = _parts_of(arguments.model_dump())
        self.fixed.update(fixed)
        refusals = []
        for claim in claims:
            taken = self._take(claim)
            if isinstance(taken, Refusal):
                self._forget_refusal(taken.marks)
                refusals.append(taken)
            else:
                if taken.finding.id not in self.found:
                    self._forget_refusal(_marks(claim))
                self.found[taken.finding.id] = taken
        self.refused += refusals
        if refusals and self._attempts < MAX_ATTEMPTS:
            problems = "\n".join(f"- {refusal.claim}: {refusal.problem}." for refusal in refusals)
            raise ToolError(
                f"These could not be recorded:\n{problems}\nAny others are recorded. Call ReportFindings again with "
                "these corrected, under the same titles. Leaving one out makes the review fail."
            )
        return Done("Recorded.")

    def _take(self, claim: Any) -> Tracked | Refusal:
        try:
            finding = self.finding_form.model_validate(claim).as_finding()
        except ValidationError as error:
            problem = validation_text(error)
        else:
            if placed := self._tracker.placed(finding) or self._tracker.placed_roughly(finding):
                return self._tracker.identified(placed)
            problem = f"there is no code in a file named {mask(finding.path)}"
        return Refusal(mask(json.dumps(claim, ensure_ascii=False))[:_CLAIM_CHARS], problem, _marks(claim))

    def _forget_refusal(self, marks: set[str]) -> None:
        """Drop the one refusal that a new claim replaces. Any claim may replace one that had nothing to know it by."""
        candidates = [refusal for refusal in self.refused if refusal.marks & marks or not refusal.marks]
        if candidates:
            self.refused.remove(max(candidates, key=lambda refusal: len(refusal.marks & marks)))


def _parts_of(given: dict[str, Any]) -> tuple[list[Any], list[str]]:
    """Return the claims of a report, each as it was given, and the ids that it calls fixed."""
    report = {key.lower(): value for key, value in unwrapped(given).items()}
    ids = (entry.get("id") if isinstance(entry, dict) else entry for entry in _fixed_entries(report.get("fixed")))
    fixed = [str(name).strip().lower() for name in ids]
    others = {key: value for key, value in report.items() if key not in ("findings", "fixed")}
    # A finding may have been put under another key, or straight into the report.
    strays = [others] if _is_claim(others) else [item for value in others.values() for item in as_list(value)]
    claims = [*as_list(report.get("findings")), *filter(_is_claim, strays)]
    is_understood = claims or "findings" in report or report.keys() == {"fixed"}
    return claims if is_understood else [report], fixed


def _is_claim(given: Any) -> bool:
    return isinstance(given, dict) and "severity" in Reported.known_fields(given) and bool(_marks(given))


def _fixed_entries(given: Any) -> list[Any]:
    # An id such as 12e345 would be taken for a number if it were read as JSON.
    return given.replace(",", " ").split() if isinstance(given, str) and "[" not in given else as_list(given)


def _marks(claim: Any) -> set[str]:
    claim = unwrapped(claim)
    fields = Reported.known_fields(claim) if isinstance(claim, dict) else {}
    texts = (str(fields.get(name, "")) for name in ("title", "explanation", "quote"))
    return {" ".join(text.lower().split()) for text in texts} - {""}


class Reproduction(LenientInput):
    command: str = Field(min_length=1, description="It is run at the repository's root, with the files that you added.")

    @model_validator(mode="before")
    @classmethod
    def _read_bare_command(cls, given: Any) -> Any:
        return {"command": given} if isinstance(given, str) and not isinstance(unwrapped(given), dict) else given


class VerdictInput(LenientInput):
    reason: str = Field(min_length=1, max_length=10_000, description="What you traced, in two or three sentences.")
    verdict: Literal["confirmed", "refuted"]
    severity: Severity | None = Field(default=None, description="If you confirm it, but at another severity.")
    reproduction: Reproduction | None = None
    cannot_run: str | None = Field(default=None, max_length=500, description="Why the project cannot run here, if so.")

    @classmethod
    def fallbacks(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"reason": "No reason was given."}


class ReportVerdict(Tool[VerdictInput]):
    name = "ReportVerdict"
    input_model = VerdictInput

    def __init__(self, reproduce: Callable[[str], Awaitable[Proof]] | None = None) -> None:
        """`reproduce` runs a command, and raises ToolError if that does not show a failure on the change."""
        self._reproduce = reproduce
        self._attempts = 0
        self.given: VerdictInput | None = None
        self.proof: Proof | None = None
        self.unproven: str | None = None
        """Why the last reproduction that was tried did not count."""

    def describe(self) -> str:
        return "Give your verdict on the claim. This ends your work."

    async def run(self, arguments: VerdictInput) -> Done:
        self.given, self.proof = arguments, None
        if arguments.verdict == "confirmed" and arguments.reproduction and self._reproduce:
            self._attempts += 1
            try:
                self.proof, self.unproven = await self._reproduce(arguments.reproduction.command), None
            except ToolError as error:
                self.unproven = mask(re.split(r"(?<=\.)\s", str(error))[0])  # The rest is advice for the model.
                if self._attempts < MAX_ATTEMPTS:
                    advice = "Call ReportVerdict again: with a better reproduction, with none, or to refute the claim."
                    raise ToolError(f"{error}\n{advice}") from error
        return Done("Recorded.")
