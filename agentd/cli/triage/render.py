"""What the view shows, as Rich text. Nothing here is parsed as markup, and control characters are made visible."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.syntax import Syntax
from rich.text import Text

from agentd.evidence import PASSES, remarks
from agentd.protocol import Finding, Proposal
from agentd.terminal import one_line, visible

_SEVERITY_STYLES = {"critical": "bold red", "high": "red", "medium": "yellow", "low": "cyan"}
_PROOF_LINES = 40


def keys(**meanings: str) -> Text:
    """Return a line of keys, each with what it does."""
    return Text("  ").join(Text.assemble((key, "bold yellow"), f" {meaning}") for key, meaning in meanings.items())


def from_daemon(text: str) -> Text:
    """Return the text of an answer, in which the daemon has left no escapes but its own colours."""
    return Text.from_ansi(text.replace("\r", ""))  # Rich would let the CR of a CRLF wipe out its line.


def heading(branches: list[str]) -> Text:
    return Text(one_line(", ".join(branches) or "on no branch"), "bold")


def row(finding: Finding, proposal: Proposal | None, *, is_fixing: bool) -> Text:
    title = one_line(finding.title)
    if finding.state != "open":
        return Text(f" {finding.state:<8} {title}", "dim")
    progress = "fixing" if is_fixing else proposal.state if proposal else ""
    severity = f"{finding.severity:<8} ", _SEVERITY_STYLES[finding.severity]
    return Text.assemble(" ", severity, (f"[{progress}] " if progress else "", "green"), title)


def details(finding: Finding, proposal: Proposal | None) -> Group:
    return Group(*_parts(finding, proposal))


def _parts(finding: Finding, proposal: Proposal | None) -> Iterator[RenderableType]:
    evidence = "built-in check" if finding.source == "check" and not finding.proof else finding.evidence
    yield Text(one_line(finding.title), "bold")
    yield Text.assemble(
        f"{one_line(finding.path)}:{finding.line}  ",
        (finding.severity, _SEVERITY_STYLES[finding.severity]),
        (f"  {evidence}  {finding.id}", "dim"),
    )
    for remark in _remarks(finding, proposal):
        yield Text(visible(remark), "yellow")
    if excerpt := finding.excerpt:
        first = excerpt.start + excerpt.before
        marked = set(range(first, first + finding.quote.count("\n") + 1))
        yield from _section("Removed code" if finding.removed else "")
        yield _code(finding.path, "\n".join(excerpt.lines), excerpt.start, marked)
    yield from _section("", finding.explanation)
    for disagreement in finding.disagreements:
        yield from _section(f"Disagreement on {disagreement.about}", disagreement.summary)
    if finding.suggestion is not None:
        yield from _section("Suggestion", "" if finding.suggestion.strip() else "Remove the marked lines.")
        if finding.suggestion.strip():
            yield _code(finding.path, finding.suggestion.removesuffix("\n"), finding.line, set())
    if proof := finding.proof:
        yield from _section("Proof", f"This fails on the change, and {PASSES[proof.passes]}:\n$ {proof.command}")
        yield Text(visible("\n".join(proof.output.strip().splitlines()[-_PROOF_LINES:])), "dim")
    elif finding.unproven:
        yield from _section("Not proven", finding.unproven)
    if finding.commit:
        yield Text(f"\nIntroduced by commit {finding.commit[:10]}.", "dim")


def _remarks(finding: Finding, proposal: Proposal | None) -> Iterator[str]:
    if finding.state != "open":
        yield f"{finding.state.capitalize()}{f': {finding.reason}' if finding.reason else '.'}"
    elif proposal and proposal.waiting:
        yield f"A fix is waiting ({proposal.state}). Press p."
    elif proposal and finding.changed:
        yield "A fix was applied, and no reviewer has cleared it yet."
    elif proposal:
        yield "A fix was applied to the files, but a branch or a checkout still has this code."
    elif finding.changed:
        yield "This code has changed since, and no reviewer has cleared it."
    yield from remarks(finding)


def _section(title: str, text: str = "") -> Iterator[Text]:
    yield Text(f"\n{title}" if title else "", "bold")
    if text:
        yield Text(visible(text.replace("\r\n", "\n")))


def _code(path: str, code: str, start: int, marked: set[int]) -> Syntax:
    code = visible(code.replace("\r\n", "\n").removesuffix("\r"))
    return Syntax(
        code,
        Syntax.guess_lexer(path, code),
        theme="ansi_dark",
        line_numbers=True,
        start_line=start,
        highlight_lines=marked,
        word_wrap=True,
    )
