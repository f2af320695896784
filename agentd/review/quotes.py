"""Find the code that a reviewer quoted."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Collection
from itertools import accumulate
from weakref import WeakKeyDictionary

from agentd.codebase.source import Source
from agentd.review.listing import RETURN_SIGN

_GUTTER = re.compile(r"^(?:\s*\d+(?:\t| [-+ ]| *$)|\s*[-+])", re.MULTILINE)

_flattened: WeakKeyDictionary[Source, tuple[str, list[int]]] = WeakKeyDictionary()


def collapsed(text: str) -> str:
    return " ".join(text.replace(RETURN_SIGN, " ").split())


def find_quote(source: Source, quote: str, near: int, among: Collection[int] | None = None) -> range | None:
    """The lines of the copy nearest to line `near`. White space and a copied gutter do not count."""
    for text in (quote, _GUTTER.sub("", quote)):
        copies = [
            lines for lines in _copies(source, collapsed(text)) if among is None or any(n in among for n in lines)
        ]
        if copies:
            return min(copies, key=lambda lines: 0 if near in lines else abs(lines.start - near))
    return None


def _copies(source: Source, code: str) -> list[range]:
    if source not in _flattened:
        lines = [f"{text} " if (text := collapsed(line)) else "" for line in source.lines]
        _flattened[source] = "".join(lines), list(accumulate(map(len, lines)))
    flat, ends = _flattened[source]
    found = []
    start = flat.find(code) if code else -1
    while start >= 0:
        first = bisect_right(ends, start)
        found.append(range(first + 1, bisect_right(ends, start + len(code) - 1) + 2))
        start = flat.find(code, ends[first])  # From the next line, as copies may overlap.
    return found
