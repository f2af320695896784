"""Find the file that a reviewer named and the code that it quoted, however it spelled them."""

from __future__ import annotations

import posixpath
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Collection
from difflib import get_close_matches
from itertools import accumulate
from weakref import WeakKeyDictionary

from agentd.codebase.source import Source
from agentd.review.lenient_input import unfenced
from agentd.review.pack.code_rows import RETURN_SIGN

_GUTTER = re.compile(r"^(?:\s*\d+(?:\t| [-+ ]| *$)|\s*[-+])", re.MULTILINE)
_LINE_SUFFIX = re.compile(r"(:|#L)\d[\d:L-]*$")
_PLAIN_MARKS = str.maketrans("‘’‚‛′“”„‟‐‒–—−", "'''''" + '""""' + "-----", f"{RETURN_SIGN}\u200b\ufeff")  # noqa: RUF001
_COMPARED_CHARS = 200
_COMPARED_LINES = 2000

_flattened: WeakKeyDictionary[Source, tuple[str, list[int]]] = WeakKeyDictionary()


def path_spellings(given: str) -> list[str]:
    """Return the paths that may be meant, likeliest first. It may start with `b/` or a checkout's folder."""
    tidied = _LINE_SUFFIX.sub("", given.strip(" \t\n`'\"")).replace("\\", "/")
    parts = [part for part in posixpath.normpath(tidied).split("/") if part not in ("", ".", "..")]
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    return list(dict.fromkeys([posixpath.normpath(given), *endings]))


def find_quote(source: Source, quote: str, near: int, among: Collection[int] | None = None) -> range | None:
    """Return the lines of the copy nearest to line `near`. White space, typography and a copied gutter do not count."""
    bare = unfenced(quote).strip("`")
    for text in dict.fromkeys((quote, bare, _GUTTER.sub("", bare))):
        copies = [
            lines
            for lines in _copies(source, _squeezed(text))
            if among is None or any(number in among for number in lines)
        ]
        if copies:
            return min(copies, key=lambda lines: 0 if near in lines else abs(lines.start - near))
    return None


def likeliest_line(source: Source, quote: str, near: int, added: Collection[int]) -> range | None:
    """Choose a line for a quote that is not there: line `near` if it has code, else one like the quote or close by."""
    every_line = range(1, len(source.lines) + 1)
    wanted = _squeezed(quote.strip().partition("\n")[0])[:_COMPARED_CHARS]
    for among in ([near] if near in every_line else [], added, every_line):
        by_text: dict[str, int] = {}
        for number in sorted(among, key=lambda number: abs(number - near))[:_COMPARED_LINES]:
            if text := _squeezed("".join(source.lines[number - 1 : number]))[:_COMPARED_CHARS]:
                by_text.setdefault(text, number)
        if by_text:
            line = by_text[next(iter(get_close_matches(wanted, by_text, n=1) or by_text))]
            return range(line, line + 1)
    return None


def _squeezed(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS).split())


def _copies(source: Source, code: str) -> list[range]:
    if source not in _flattened:
        lines = [_squeezed(line) for line in source.lines]
        _flattened[source] = "".join(lines), list(accumulate(map(len, lines)))
    flat, ends = _flattened[source]
    found = []
    start = flat.find(code) if code else -1
    while start >= 0:
        first = bisect_right(ends, start)
        found.append(range(first + 1, bisect_right(ends, start + len(code) - 1) + 2))
        start = flat.find(code, ends[first])  # From the next line, as copies may overlap.
    return found
