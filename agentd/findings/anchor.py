"""Find quoted code in a file, and find it again after the file has changed."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Collection
from itertools import accumulate
from weakref import WeakKeyDictionary

from agentd.codebase.source import Source
from agentd.store.records import Anchor

RETURN_SIGN = "\u240d"
"""This stands for a carriage return in the code that a model is shown, and so in its quotes."""

_MAX_ANCHOR_CHARS = 4000
_NEIGHBOURS = 3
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


def anchor_at(source: Source, lines: range) -> Anchor:
    code = collapsed("\n".join(source.lines[lines.start - 1 : lines.stop - 1]))[:_MAX_ANCHOR_CHARS]
    copies = _whole_copies(source, code)
    position = sum(copy.start < lines.start for copy in copies)
    return Anchor(code=code, copies=len(copies), position=position, neighbours=_neighbours(source, lines))


def copies_in(source: Source, anchor: Anchor) -> int:
    return len(_whole_copies(_as_anchored(source, anchor), anchor.code))


def follow(anchor: Anchor, source: Source) -> range | None:
    """Where anchored code is now, or None if it is gone."""
    source = _as_anchored(source, anchor)
    copies = _whole_copies(source, anchor.code)
    if len(copies) == anchor.copies > anchor.position:
        return copies[anchor.position]

    def likeness(lines: range) -> int:
        return sum(old == new for old, new in zip(anchor.neighbours, _neighbours(source, lines), strict=True))

    best = max(copies, key=likeness, default=None)
    # With fewer copies than before, the one that went may well be ours.
    return best if best and (len(copies) > anchor.copies or likeness(best) == 2 * _NEIGHBOURS) else None


def _as_anchored(source: Source, anchor: Anchor) -> Source:
    """Anchors that 0.2.0 and earlier stored have U+FFFD for each byte that was not UTF-8."""
    if "\ufffd" not in anchor.code:
        return source
    return Source(source.path, source.data.decode(errors="replace").encode())


def _neighbours(source: Source, lines: range) -> list[str]:
    numbers = [*range(lines.start - _NEIGHBOURS, lines.start), *range(lines.stop, lines.stop + _NEIGHBOURS)]
    return [collapsed(source.lines[n - 1][:200]) if 1 <= n <= len(source.lines) else "" for n in numbers]


def _whole_copies(source: Source, code: str) -> list[range]:
    """`return total` is not found again in `return total + tax`."""

    def is_whole(lines: range) -> bool:
        return collapsed("\n".join(source.lines[lines.start - 1 : lines.stop - 1]))[:_MAX_ANCHOR_CHARS] == code

    return list(filter(is_whole, _copies(source, code)))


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
