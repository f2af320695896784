"""A review as the terminal shows it: the findings, what was not read, and what to type next."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from agentd.errors import EXIT_BLOCKED, EXIT_OK
from agentd.findings.render import disagreement_rows, finding_headline, finding_rows
from agentd.protocol import Coverage, Finding, Offer, Review
from agentd.review.checks.leaks import is_only_in_history
from agentd.review.spec import ReviewSpec
from agentd.style import Style, dollars
from agentd.terminal import counted, one_line

_FULL_FINDINGS = 25
_NAMED_FILES = 5
_SPECIALISTS = {"finished": "Specialists", "unfinished": "Not finished", "failed": "Failed", "not-chosen": "Not needed"}


def review(found: Review, spec: ReviewSpec, style: Style) -> str:
    if not found.coverage and not found.findings and found.status != "incomplete":
        return "\n".join([*_nothing_to_review(spec), *_remarks(found, style)])
    return "\n".join([*_body(found, spec, style, ""), *_next_step(found, spec)])


def gate(
    pairs: Sequence[tuple[Review, ReviewSpec]], action: str, exit_code: int, offer: Offer | None, style: Style
) -> str:
    """Return what a hook prints. A ref that passed takes only one line."""
    rows: list[str] = []
    for found, spec in pairs:
        if found.coverage or found.findings or found.status == "incomplete":
            rows += _body(found, spec, style, f"agentd: {one_line(spec.change.title)}: ")
        else:
            rows += (f"agentd: {one_line(spec.change.title)}: {one_line(note)}" for note in spec.change.notes)
    if exit_code != EXIT_OK:
        is_strict = any(spec.settings.review.on_incomplete == "block" for _, spec in pairs)
        why = ", as review.onIncomplete is block" if is_strict and exit_code != EXIT_BLOCKED else ""
        rows.append(style.colored("red", style.bold(f"agentd: {action} stopped{why}.")))
        if offer and offer.proposal:
            amend = " --amend" if action == "push" else ""
            rows.append(f"  A fix is ready: agentd diff {offer.proposal}, then agentd apply {offer.proposal}{amend}")
        elif offer and not offer.findings:
            way_on = "commit your fix, or switch to the branch that has it" if action == "push" else "stage your fix"
            rows.append(f"  Your files do not hold this code: {way_on}.")
        elif offer:
            lead = "A fix is being prepared. To wait for it" if offer.under_way else "To have it fixed"
            rows.append(f"  {lead}: agentd fix {' '.join(offer.findings)}")
        rows += next(([_how_to_dismiss(found)] for found, _ in pairs if found.blocking), [])
        if exit_code != EXIT_BLOCKED:
            rows.append(f"  To {action} now with the built-in checks only: AGENTD_CHECKS_ONLY=1 git {action}")
        else:
            rows.append(f"  To {action} this once without a review: AGENTD_SKIP=1 git {action}")
    return "\n".join(rows)


def late_findings(findings: Sequence[Finding], style: Style) -> Iterator[str]:
    count = counted(len(findings), "serious finding")
    yield style.colored("yellow", f"agentd: {count} in code that is already pushed, which does not stop this push:")
    yield from _findings(findings, style)


def not_read(found: Review) -> str | None:
    """Return a sentence on what no model has read, if there is any such thing."""
    if found.depth == "checks":
        lead = "Only the built-in checks ran; no model read the change"
        missed = [file for file in found.coverage if file.why and file.read == "none"]
        return f"{lead}, and {_listed(missed)} could not be checked as code." if missed else f"{lead}."
    missed = sorted((file for file in found.coverage if file.read != "full"), key=lambda file: file.read == "skipped")
    return f"Not read: {_listed(missed)}." if missed else None


def who_took_part(found: Review) -> Iterator[str]:
    """Yield sentences on who took part in a deep review, and why the others did not."""
    named: dict[str, list[str]] = {lead: [] for lead in _SPECIALISTS.values()}
    for specialist in found.specialists if found.coverage else ():
        named[_SPECIALISTS[specialist.state]].append(
            f"{specialist.name} ({one_line(specialist.failure or specialist.why)})"
        )
    yield from (f"{lead}: {', '.join(names)}." for lead, names in named.items() if names)


def _body(found: Review, spec: ReviewSpec, style: Style, prefix: str) -> Iterator[str]:
    yield from _findings(found.findings, style)
    for finding in found.refuted[:_FULL_FINDINGS]:
        yield from _set_aside(finding, style)
    if found.status == "incomplete":
        yield style.colored("yellow", f"{prefix}not reviewed: {one_line(found.reason or '')}")
        yield from style.paragraph(found.hint, "  ") if found.hint else ()
    if found.findings or found.status != "incomplete":
        yield f"{prefix}{_verdict(found, style)} in {one_line(spec.change.extent)}"
    elif not prefix:
        yield f"  The review was of {one_line(spec.change.extent)}."
    yield from style.paragraph(sentence, "  ") if (sentence := not_read(found)) else ()
    yield from (row for sentence in who_took_part(found) for row in style.paragraph(sentence, "  "))
    yield from _remarks(found, style)


def _findings(findings: Sequence[Finding], style: Style) -> Iterator[str]:
    for finding in findings[:_FULL_FINDINGS]:
        yield from (*finding_rows(finding, style), "")
    if rest := findings[_FULL_FINDINGS:]:
        yield from (*(finding_headline(finding, style) for finding in rest), "")


def _set_aside(finding: Finding, style: Style) -> Iterator[str]:
    yield style.dim(f"Set aside: {one_line(finding.path)}:{finding.line}: {one_line(finding.title)}")
    yield from disagreement_rows(finding, style)
    yield style.dim(f"    To read it: agentd findings {finding.id}. To overrule: agentd restore {finding.id}")


def _verdict(found: Review, style: Style) -> str:
    blocking = len(found.blocking_ids)
    if found.findings:
        count = f"{counted(len(found.findings), 'finding')}, {blocking or 'none'} blocking"
        verdict = style.colored("red" if blocking else "yellow", count)
    else:
        verdict = style.colored("green", "no findings") if found.status == "complete" else "no findings"
    read = sum(file.read == "full" for file in found.coverage)
    facts = [counted(len(found.coverage), "file") + " changed"]
    if found.depth != "checks":
        facts = [f"read {read} of {counted(len(found.coverage), 'file')}"]
        facts.append("reviewed before" if found.cached else dollars(found.usage.cost_usd))
    facts += [f"{len(found.dismissed)} dismissed"] if found.dismissed else []
    refuter = "advocate" if found.depth == "deep" else "verifier"
    facts += [f"{len(found.refuted)} refuted by the {refuter}"] if found.refuted else []
    return f"{verdict} {style.dim('(' + '; '.join(facts) + ')')}"


def _remarks(found: Review, style: Style) -> Iterator[str]:
    for note in found.notes:
        yield from style.paragraph(note, "  ")


def _next_step(found: Review, spec: ReviewSpec) -> Iterator[str]:
    if found.findings:
        fixable = [finding.id for finding in found.findings if not is_only_in_history(finding)]
        if fixable and spec.endpoint:
            yield f"  To have it fixed: agentd fix {fixable[0] if len(fixable) == 1 else '--all'}"
        yield _how_to_dismiss(found)
    elif found.status == "checks-only" and spec.settings.review.depth == "auto":
        yield "  Next: run `agentd login` for a full review."


def _how_to_dismiss(found: Review) -> str:
    return f'  If it is wrong: agentd dismiss {found.findings[0].id} --reason "..."'


def _nothing_to_review(spec: ReviewSpec) -> Iterator[str]:
    change = spec.change
    if change.snapshot:
        yield f"Nothing to review: there are no {change.title}."
    elif change.commits:
        yield f"Nothing to review: {one_line(change.title)} changes no files."
    else:
        yield f"Nothing to review: {one_line(change.title)} has no new commits."
        yield "  Next: agentd review HEAD, or agentd review --uncommitted"


def _listed(coverage: Sequence[Coverage]) -> str:
    def named(file: Coverage) -> str:
        why = file.why or ("in part" if file.read == "partial" else "")
        return one_line(file.path) + (f" ({why})" if why else "")

    more = len(coverage) - _NAMED_FILES
    return ", ".join(map(named, coverage[:_NAMED_FILES])) + (f" and {more:,} more" if more > 0 else "")
