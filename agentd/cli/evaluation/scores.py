"""Score a pack or a review against a case, and sum the scores up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import median

from agentd.cli.evaluation.cases import Case, KnownBug, LineRange
from agentd.protocol import Data, Finding, Review

_TELLING_CHARS = 12
_SHOWN_SHARE = 0.8


class PackScore(Data):
    bytes: int
    faulty_lines: int
    faulty_lines_shown: int
    needs: int
    needs_shown: int
    not_shown: list[str]


class ReviewScore(Data):
    depth: str
    model: str | None
    """The model that reviewed, or None at the depth `checks`."""
    status: str
    reason: str | None = None
    bugs: int
    bugs_found: int | None = None
    """The number of known bugs that were found, or None for an incomplete review."""
    blocked: bool = False
    findings: list[Finding] = []
    cost_usd: float = 0.0
    seconds: float = 0.0


class CaseScore(Data):
    id: str
    failure: str | None = None
    """Why the case could not be set up."""
    pack: PackScore | None = None
    reviews: list[ReviewScore] = []


class PackSummary(Data):
    cases: int
    faulty_lines: int
    faulty_lines_shown: int
    needs: int
    needs_shown: int
    median_bytes: int


class ReviewSummary(Data):
    """Totals for one depth and model. The cost counts every review, and the other figures only the complete ones."""

    depth: str
    model: str | None
    complete: int
    incomplete: int
    bugs: int
    bugs_found: int
    recall: float | None
    bad_changes: int
    bad_changes_blocked: int
    good_changes: int
    good_changes_blocked: int
    findings: int
    findings_proven: int
    findings_per_change: float | None
    cost_usd: float
    median_seconds: float | None


def score_pack(case: Case, requests: Sequence[dict[str, str]], text_of: Callable[[LineRange], list[str]]) -> PackScore:
    """Score what reviewers are sent. `requests` holds the first request of each, and most changes have only one."""
    sent = "".join(request["system"] + request["prompt"] for request in requests)

    def shown(lines: LineRange, least_chars: int) -> list[bool]:
        return [row in sent for row in map(str.strip, text_of(lines)) if len(row) >= least_chars]

    def is_shown(lines: LineRange) -> bool:
        rows = shown(lines, _TELLING_CHARS) or shown(lines, 1)
        return sum(rows) >= _SHOWN_SHARE * len(rows)

    faulty = {lines: shown(lines, 1) for known in case.bugs for lines in known.bug}
    missed = [lines for lines in case.needs if not is_shown(lines)]
    return PackScore(
        bytes=len(sent.encode(errors="replace")),
        faulty_lines=sum(map(len, faulty.values())),
        faulty_lines_shown=sum(map(sum, faulty.values())),
        needs=len(case.needs),
        needs_shown=len(case.needs) - len(missed),
        not_shown=[str(lines) for lines in (*(lines for lines, rows in faulty.items() if not all(rows)), *missed)],
    )


def score_review(
    case: Case, review: Review, model: str | None, seconds: float, is_about: Callable[[str, list[Finding]], bool]
) -> ReviewScore:
    """Score a review. With a model, `is_about` judges whether one of some findings is the described defect."""

    def is_found(known: KnownBug) -> bool:
        on_its_lines = [
            finding
            for finding in review.findings
            if any(
                finding.path == lines.path and finding.line <= lines.end and finding.end_line >= lines.start
                for lines in known.bug
            )
        ]
        if on_its_lines and model and known.description:
            return is_about(known.description, on_its_lines)
        return bool(on_its_lines)

    return ReviewScore(
        depth=review.depth,
        model=model,
        status=review.status,
        reason=review.reason,
        bugs=len(case.bugs),
        bugs_found=None if review.status == "incomplete" else sum(map(is_found, case.bugs)),
        blocked=review.blocking,
        findings=review.findings,
        cost_usd=review.usage.cost_usd,
        seconds=round(seconds, 2),
    )


def sum_packs(cases: Sequence[CaseScore]) -> PackSummary | None:
    if not (packs := [case.pack for case in cases if case.pack]):
        return None
    names = ("faulty_lines", "faulty_lines_shown", "needs", "needs_shown")
    sums = {name: sum(getattr(pack, name) for pack in packs) for name in names}
    return PackSummary(cases=len(packs), median_bytes=round(median(pack.bytes for pack in packs)), **sums)


def sum_reviews(cases: Sequence[CaseScore]) -> list[ReviewSummary]:
    groups: dict[tuple[str, str | None], list[ReviewScore]] = {}
    for review in (review for case in cases for review in case.reviews):
        groups.setdefault((review.depth, review.model), []).append(review)
    return [_sum_group(depth, model, reviews) for (depth, model), reviews in groups.items()]


def _sum_group(depth: str, model: str | None, reviews: list[ReviewScore]) -> ReviewSummary:
    done = [review for review in reviews if review.bugs_found is not None]
    bugs, found = sum(review.bugs for review in done), sum(review.bugs_found or 0 for review in done)
    bad, good = [review for review in done if review.bugs], [review for review in done if not review.bugs]
    findings = [finding for review in done for finding in review.findings]
    return ReviewSummary(
        depth=depth,
        model=model,
        complete=len(done),
        incomplete=len(reviews) - len(done),
        bugs=bugs,
        bugs_found=found,
        recall=found / bugs if bugs else None,
        bad_changes=len(bad),
        bad_changes_blocked=sum(review.blocked for review in bad),
        good_changes=len(good),
        good_changes_blocked=sum(review.blocked for review in good),
        findings=len(findings),
        findings_proven=sum(finding.evidence == "proven" for finding in findings),
        findings_per_change=len(findings) / len(done) if done else None,
        cost_usd=sum(review.cost_usd for review in reviews),
        median_seconds=median(review.seconds for review in done) if done else None,
    )
