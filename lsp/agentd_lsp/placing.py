"""Find a finding's code in a file as the user has it now. Where it is not, the finding is not shown."""

from __future__ import annotations

import re

from agentd.protocol import Finding
from agentd_lsp.text import Text

_MASK = re.compile(r"\[masked:[0-9a-f]+\]")
_EXCERPT_CHARS = 200


def place(finding: Finding, text: Text) -> range | None:
    """Lines counted from 0."""
    quote = [line.strip() for line in finding.quote.split("\n")]
    starts = [n for n in _lines_like(quote[0], text) if _holds(text, n, quote)]
    if finding.removed:  # It is about code that is missing, and so holds until that is back.
        line = min(finding.line, len(text.lines)) - 1
        return None if line < 0 or any(abs(n - line) <= len(quote) for n in starts) else range(line, line + 1)

    around: dict[int, str] = {}
    if excerpt := finding.excerpt:
        lines = enumerate((line.strip() for line in excerpt.lines), -excerpt.before)
        around = {offset: line for offset, line in lines if line and not 0 <= offset < len(quote)}

    def likeness(start: int) -> int:
        near = {line[:_EXCERPT_CHARS] for line in text.stripped[max(start - 5, 0) : start + len(quote) + 5]}
        exact = sum(_holds(text, start + offset, [line]) for offset, line in around.items())
        return exact + sum(line in near for line in around.values())

    best = max(starts, key=lambda start: (likeness(start), -abs(start + 1 - finding.line)), default=None)
    # A twin of a line that has been fixed is in other company.
    if best is None or (around and not likeness(best) and best + 1 != finding.line):
        return None
    return range(best, best + len(quote))


def _lines_like(wanted: str, text: Text) -> list[int]:
    if "[masked:" not in wanted:
        return [number for number, line in enumerate(text.stripped) if line == wanted]
    return [number for number, line in enumerate(text.stripped) if _is(line, wanted)]


def _holds(text: Text, start: int, quote: list[str]) -> bool:
    lines = text.stripped[start : start + len(quote)] if start >= 0 else []
    return len(lines) == len(quote) and all(map(_is, lines, quote))


def _is(line: str, wanted: str) -> bool:
    """A mask stands for the secret that the file holds."""
    if "[masked:" not in wanted:
        return line == wanted
    return re.fullmatch(r"[^\s\"']{6,}".join(map(re.escape, _MASK.split(wanted))), line[:10_000]) is not None
