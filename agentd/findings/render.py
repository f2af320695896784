"""Findings as the terminal shows them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from agentd.evidence import PASSES, remarks
from agentd.failure_lines import failure_lines
from agentd.protocol import Finding
from agentd.style import Style
from agentd.terminal import one_line, visible

_NAMED_BRANCHES = 2
_SEVERITY_COLORS = {"critical": "red", "high": "red", "medium": "yellow", "low": "cyan"}


def finding_rows(found: Finding, style: Style) -> Iterator[str]:
    yield finding_headline(found, style)
    if excerpt := found.excerpt:
        quoted = found.quote.count("\n") + 1
        first = excerpt.start + excerpt.before
        width = len(str(excerpt.start + len(excerpt.lines)))
        for number, line in enumerate(excerpt.lines, excerpt.start):
            code = f"{number:>{width}} | {visible(line).expandtabs(4)}".rstrip()
            mark = "-" if found.removed else ">"
            yield f"  {style.colored('red', mark)} {code}" if 0 <= number - first < quoted else style.dim(f"    {code}")
    yield from style.paragraph(found.explanation, "    ")
    if found.found_by:
        yield f"    Found by: {', '.join(found.found_by)}"
    yield from disagreement_rows(found, style)
    if found.suggestion is not None:
        yield "    Suggested:" if found.suggestion.strip() else "    Suggested: remove the marked lines."
        yield from (style.colored("green", f"    + {visible(line)}") for line in found.suggestion.splitlines())
    if proof := found.proof:
        yield f"    Reproduction (fails on the change, {PASSES[proof.passes]}): {one_line(proof.command)}"
        yield from (style.dim(f"    | {line}") for line in failure_lines(proof.output))
    for remark in remarks(found):
        yield from style.paragraph(remark, "    ")
    if found.unproven and found.evidence != "proven":
        yield from style.paragraph(f"Not proven: {found.unproven}", "    ")
        yield f"    To try again: agentd prove {found.id}"
    if found.state in ("dismissed", "refuted") and found.reason:
        yield from style.paragraph(f"{found.state.capitalize()}: {found.reason}", "    ")
    elif found.changed and found.state == "open":
        yield "    This code has changed since the finding was made, and no reviewer has cleared it."


def finding_headline(found: Finding, style: Style) -> str:
    severity = style.colored(_SEVERITY_COLORS[found.severity], found.severity)
    tags = [found.id, "check" if found.source == "check" and not found.proof else found.evidence]
    tags += [found.state] if found.state != "open" else ["changed"] if found.changed else []
    place = style.bold(f"{one_line(found.path)}:{found.line}")
    return f"{place}: {severity}: {style.bold(one_line(found.title))} {style.dim('[' + ', '.join(tags) + ']')}"


def disagreement_rows(found: Finding, style: Style) -> Iterator[str]:
    for disagreement in found.disagreements:
        yield f"    Disagreement on {disagreement.about}:"
        for held in disagreement.positions:
            cites = f" (cites {one_line(held.cites.path)}:{held.cites.line})" if held.cites else ""
            said = f"{held.by} says {held.severity or 'no defect'}: {one_line(held.claim)}{cites}"
            yield from style.paragraph(said, "      ")
        yield from style.paragraph(f"Better supported: {disagreement.better_supported} ({disagreement.why}).", "      ")


def whereabouts(finding: Finding) -> Iterator[str]:
    if finding.commit:
        yield f"    Introduced by commit {finding.commit[:10]}."
    if finding.state == "open":
        yield f"    Open on: {one_line(_places(finding, limit=None))}"


def findings_table(findings: Sequence[Finding], style: Style, *, with_state: bool) -> str:
    heading = ("ID", "SEVERITY", *(["STATE"] if with_state else []), "BRANCHES", "PLACE", "TITLE")
    rows = [
        (
            finding.id,
            finding.severity,
            *([finding.state] if with_state else []),
            "-" if finding.state == "fixed" else _places(finding, limit=_NAMED_BRANCHES),
            f"{finding.path}:{finding.line}",
            f"{finding.title} (changed since it was reviewed)" if finding.changed else finding.title,
        )
        for finding in findings
    ]
    return style.table(heading, rows)


def _places(finding: Finding, *, limit: int | None) -> str:
    if not finding.branches:
        return "(no branch)" if finding.commit else "(uncommitted)"
    named = finding.branches[:limit]
    more = len(finding.branches) - len(named)
    return ", ".join(named) + (f" +{more}" if more else "")
