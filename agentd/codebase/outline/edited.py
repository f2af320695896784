"""The outline of an edited file, from the outline before and a parse of only the stretches that changed."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

from agentd.codebase.languages import parse
from agentd.codebase.outline import CodeDefinition, outline

# In these, a top-level definition that starts in the first column means the same wherever it stands.
_LANGUAGES = ("python", "go", "rust", "javascript", "typescript", "tsx")


def outline_after(
    language: str, data: bytes, before: Sequence[CodeDefinition], hunks: Sequence[tuple[range, range]]
) -> tuple[CodeDefinition, ...] | None:
    """Return the new outline, or None if only a whole parse can tell. `hunks` pairs old lines with new ones."""
    if language not in _LANGUAGES or not before:
        return None
    lines = data.split(b"\n")
    old_ends = [old.stop for old, _ in hunks]
    starts = list(accumulate((definition.start for definition in before), max))
    shifts = [0, *accumulate(len(new) - len(old) for old, new in hunks)]

    def shift(line: int) -> int:
        return shifts[bisect_right(old_ends, line)]

    def is_touched(first: int, last: int) -> bool:
        following = bisect_left(old_ends, first)
        return following < len(hunks) and hunks[following][0].start <= last + 1

    # An untouched top-level definition is a fence: no edit on one side changes how the other side parses,
    # provided that each stretch between fences parses cleanly by itself.
    found: list[CodeDefinition] = []
    stretch_start, dirty, reached = 1, False, 0
    for position, top in enumerate(before):
        if top.start <= reached:
            continue
        dirty |= is_touched(reached + 1, top.end)
        reached = top.end
        first = top.start + shift(top.start)
        if is_touched(top.start, top.end) or not lines[first - 1][:1].strip():
            dirty = True
            continue
        if dirty:
            if (inside := _parsed(language, lines, stretch_start, first - 1)) is None:
                return None
            found += inside
        inner = before[position : bisect_right(starts, top.end, position)]
        found += inner if first == top.start else [_moved(definition, first - top.start) for definition in inner]
        stretch_start, dirty = top.end + first - top.start + 1, False
    rest = _parsed(language, lines, stretch_start, len(lines))
    return None if rest is None else (*found, *rest)


def _parsed(language: str, lines: list[bytes], first: int, last: int) -> list[CodeDefinition] | None:
    text = b"\n".join(lines[first - 1 : last]) + b"\n"
    tree = parse(language, text)
    starts_indented = text.lstrip(b"\r\n")[:1] in (b" ", b"\t")
    if tree.root_node.has_error or starts_indented:
        return None
    return [_moved(definition, first - 1) for definition in outline(language, tree)]


def _moved(definition: CodeDefinition, by: int) -> CodeDefinition:
    return CodeDefinition(
        definition.name,
        definition.kind,
        definition.line + by,
        definition.start + by,
        definition.end + by,
        definition.parent,
    )
