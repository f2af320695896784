"""An evaluation's result, as an answer that the command line prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from agentd.cli.evaluation.scores import CaseScore, PackSummary, ReviewSummary, sum_packs, sum_reviews
from agentd.errors import exit_code_for
from agentd.style import Style
from agentd.terminal import counted, one_line


def report(cases: Sequence[CaseScore], not_run: Sequence[str]) -> dict[str, Any]:
    pack, reviews = sum_packs(cases), sum_reviews(cases)
    failed = sum(case.failure is not None for case in cases)
    unfinished = bool(not_run) or any(summary.incomplete for summary in reviews)
    rows = [*(row for case in cases for row in _case(case)), "", *(_pack(pack) if pack else ()), *_table(reviews)]
    if not any(summary.model for summary in reviews):
        rows += ["No model's recall was measured."]
    if failed or not_run:
        rows += [f"Left out of every figure: {counted(failed, 'case')} that failed, and {len(not_run)} not run."]
    value = {
        "status": "incomplete" if failed or unfinished else "complete",
        "pack": pack and pack.model_dump(),
        "reviews": [summary.model_dump() for summary in reviews],
        "cases": [case.model_dump() for case in cases],
        "not_run": not_run,
    }
    code = exit_code_for(blocked=failed, incomplete=unfinished)
    return {"value": value, "text": "\n".join(map(one_line, rows)), "exit_code": code}


def _case(case: CaseScore) -> Iterator[str]:
    if case.pack is None:
        yield f"{case.id}: failed: {case.failure}"
        return
    missed = f", without {', '.join(case.pack.not_shown)}" if case.pack.not_shown else ""
    yield f"{case.id}: {case.pack.bytes / 1000:.1f} KB{missed}"
    for score in case.reviews:
        found = f"found {score.bugs_found} of {counted(score.bugs, 'bug')}, {counted(len(score.findings), 'finding')}"
        name = f"{score.depth}, {score.model}" if score.model else score.depth
        yield f"  {name}: {f'incomplete: {score.reason}' if score.bugs_found is None else found}"


def _pack(pack: PackSummary) -> Iterator[str]:
    yield f"The first request, over {counted(pack.cases, 'case')}:"
    yield f"  faulty lines  {_share(pack.faulty_lines_shown, pack.faulty_lines)}"
    yield f"  needs ranges  {_share(pack.needs_shown, pack.needs)}"
    yield f"  median size   {pack.median_bytes / 1000:.1f} KB"
    yield ""


def _table(reviews: Sequence[ReviewSummary]) -> Iterator[str]:
    if rows := list(map(_cells, reviews)):
        yield from Style().table(list(rows[0]), [list(row.values()) for row in rows]).split("\n")
    if any(summary.incomplete for summary in reviews):
        yield "An incomplete review counts only towards cost."


def _cells(summary: ReviewSummary) -> dict[str, str]:
    """Return one row of the table, by the title of each column."""
    return {
        "depth": summary.depth,
        "model": summary.model or "-",
        "complete": f"{summary.complete} of {summary.complete + summary.incomplete}",
        "recall": _share(summary.bugs_found, summary.bugs),
        "bad blocked": _share(summary.bad_changes_blocked, summary.bad_changes),
        "good blocked": _share(summary.good_changes_blocked, summary.good_changes),
        "proven": _share(summary.findings_proven, summary.findings),
        "findings per change": "-" if summary.findings_per_change is None else f"{summary.findings_per_change:.1f}",
        "cost": f"${summary.cost_usd:.2f}",
        "median time": "-" if summary.median_seconds is None else f"{summary.median_seconds:.1f}s",
    }


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "-"
