"""Find a finding's code in a file as the user has it now. Where it is not, the finding is not shown."""

from __future__ import annotations

import re
from hashlib import sha256

from agentd.protocol import Finding
from agentd_lsp.text import DocumentText

_MASK = re.compile(r"\[masked:([0-9a-f]+)\]")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_WESTERN = re.compile("[\x80-\xff\ufffd]")
_QUOTE_CHARS = 8000
_MAX_SECRET_CHARS = 10_000
_AND_MORE = "\0"
_EXCERPT_CHARS = 200


def is_cut(finding: Finding) -> bool:
    """Whether its quote is only the start of its code."""
    return len(finding.quote) >= _QUOTE_CHARS


def place(finding: Finding, text: DocumentText) -> range | None:
    """Lines counted from 0."""
    quote = [line.strip() for line in finding.quote.split("\n")]
    if is_cut(finding):  # Perhaps in the middle of a mask.
        quote[-1] = re.sub(r"\[[\w:]*$", "", quote[-1]) + _AND_MORE
    starts = [n for n in _lines_like(quote[0], text) if _holds(text, n, quote)]
    if finding.removed:  # It is about code that is missing, and so holds until that is back.
        line = _gap(finding, text)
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
    count = finding.end_line - finding.line + 1 if is_cut(finding) else len(quote)
    return range(best, min(best + count, len(text.lines)))


def _gap(finding: Finding, text: DocumentText) -> int:
    """Where removed code stood: under the last line that came before it, if that is still there."""
    line = finding.line - 1
    above = finding.excerpt.lines[: finding.excerpt.before] if finding.excerpt else []
    for distance, neighbour in enumerate(map(str.strip, reversed(above)), 1):
        if neighbour and (found := _lines_like(neighbour, text)):
            line = min((n + distance for n in found), key=lambda n: abs(n + 1 - finding.line))
            break
    return min(line, len(text.lines) - 1)


def _lines_like(wanted: str, text: DocumentText) -> list[int]:
    if _is_exact(wanted):
        return [number for number, line in enumerate(text.stripped) if line == wanted]
    return [number for number, line in enumerate(text.lines) if _is(line, wanted)]


def _holds(text: DocumentText, start: int, quote: list[str]) -> bool:
    lines = text.lines[start : start + len(quote)] if start >= 0 else []
    return len(lines) == len(quote) and all(map(_is, lines, quote))


def _is_exact(wanted: str) -> bool:
    return "[masked:" not in wanted and not _may_be_misread(wanted) and _AND_MORE not in wanted


def _may_be_misread(wanted: str) -> bool:
    """The daemon takes a file that is not Unicode for Western text, and the editor may know better."""
    return bool(_WESTERN.search(wanted))


def _is(line: str, wanted: str) -> bool:
    if (stripped := line.strip()) == wanted or _is_exact(wanted):
        return stripped == wanted
    if _may_be_misread(wanted) and not line.isascii():
        line, wanted = _NOT_ASCII.sub("", line), _NOT_ASCII.sub("", wanted).strip()
    # The mask of a secret that spans lines covers their indentation too.
    return any(_fits(each, _MASK.split(wanted)) for each in {line.strip(), line.rstrip("\r\n")})


def _fits(line: str, parts: list[str]) -> bool:
    """`parts` are literal text and, between, the start of the hash of each secret."""
    literal, *rest = parts
    if not rest:
        return line.startswith(literal[:-1]) if literal.endswith(_AND_MORE) else line == literal
    if not line.startswith(literal):
        return False
    line, (digest, *rest) = line[len(literal) :], rest
    follows = rest[0].removesuffix(_AND_MORE)
    ends = [len(line)] if rest == [""] else range(1, min(len(line), _MAX_SECRET_CHARS) + 1)
    return any(
        line.startswith(follows, end)
        and sha256(line[:end].encode(errors="replace")).hexdigest().startswith(digest)
        and _fits(line[end:], rest)
        for end in ends
    )
