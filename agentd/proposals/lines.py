"""Carry a change from one text to another that differs from it in some lines, or in its line endings."""

from __future__ import annotations

import io
import re
from typing import NamedTuple

from agentd.git.diff import diff_bytes

_LINE_END = re.compile(rb"\r?\n")


class _Edit(NamedTuple):
    """A slice of a text's lines, and what takes its place."""

    start: int
    stop: int
    text: bytes


def carry_change(base: bytes, changed: bytes, current: bytes, *, overrules: bool = False) -> bytes | None:
    """Return `current` with the change from `base` to `changed`, or None if both alter the same line of `base`.

    A change that `overrules` takes the place of what `current` did to those lines.
    """
    if b"\n" not in current or b"\0" in current + changed:
        return changed if current == base else None
    old, new, other = (data.replace(b"\r\n", b"\n") for data in (base, changed, current))
    merged = new if other == old else _merged(old, new, other, overrules=overrules)
    return None if merged is None else _with_endings_of(current, merged)


def _merged(base: bytes, changed: bytes, current: bytes, *, overrules: bool) -> bytes | None:
    """Merge by lines. `git merge-file` lacks the indent heuristic, and would move a cell's outputs to a new cell."""
    wanted, others = _edits(base, changed), _edits(base, current)
    if overrules:
        others = {edit for edit in others if not any(edit.start < own.stop and own.start < edit.stop for own in wanted)}
    base_lines = io.BytesIO(base).readlines()
    parts: list[bytes] = []
    done = 0
    for start, stop, text in sorted(wanted | others):
        if start < done:
            return None
        parts += *base_lines[done:start], text
        done = stop
    return b"".join(parts + base_lines[done:])


def _edits(old: bytes, new: bytes) -> set[_Edit]:
    lines = io.BytesIO(new).readlines()
    return {
        _Edit(removed.start - 1, removed.stop - 1, b"".join(lines[added.start - 1 : added.stop - 1]))
        for removed, added in diff_bytes(old, new)
    }


def _with_endings_of(old: bytes, new: bytes) -> bytes:
    """Replace each line feed in `new` by the ending that its line had in `old`, or that of the line it replaces."""
    endings = _LINE_END.findall(old)
    if len(set(endings)) == 1:
        return new.replace(b"\n", endings[0])
    taken: list[bytes] = []
    done = 0
    for removed, added in diff_bytes(old.replace(b"\r\n", b"\n"), new):
        first, last = removed.start - 1, min(removed.stop - 2, len(endings) - 1)
        taken += endings[done:first]
        taken += (endings[max(min(at, last), 0)] for at in range(first, first + len(added)))
        done = removed.stop - 1
    *lines, unended = new.split(b"\n")
    return b"".join(map(b"".join, zip(lines, taken + endings[done:], strict=False))) + unended
