"""Code as the model is shown it. Every line has a gutter, so nothing in a file can pass for part of the prompt."""

from __future__ import annotations

import json
from collections.abc import Container, Iterable, Iterator

from agentd.codebase.source import Source

RETURN_SIGN = "\u240d"
"""Stands for a carriage return inside a line, which some languages take for a line break."""

_WRAP = 2000
_CONTEXT_CHARS = 400
_BREAKS = str.maketrans({"\r": RETURN_SIGN} | dict.fromkeys("\v\f\x1c\x1d\x1e\x85\u2028\u2029", " "))


def path_label(path: str) -> str:
    return path if path.isprintable() else json.dumps(path)


def rows(number: int | None, mark: str, text: str) -> Iterator[str]:
    """Yield the row for one line of code, and further rows if the line is very long."""
    if not text.isprintable():
        text = text.translate(_BREAKS)
    yield f"{number or '':>5} {mark} {text[:_WRAP]}".rstrip()
    for start in range(_WRAP, len(text), _WRAP):
        yield f"  ... {mark} {text[start : start + _WRAP]}"


def context_row(source: Source, number: int, mark: str = " ") -> str:
    text = source.lines[number - 1]
    if len(text) <= _CONTEXT_CHARS and text.isprintable():  # Most lines, and a pack has hundreds.
        return f"{number:>5} {mark} {text}".rstrip()
    clipped = text if len(text) <= _CONTEXT_CHARS else f"{text[:_CONTEXT_CHARS]} [rest of the line not shown]"
    return next(rows(number, mark, clipped))


def gap(first: int, last: int, in_diff: Container[int] = ()) -> list[str]:
    if first > last:
        return []
    where = "in the diff" if all(line in in_diff for line in range(first, last + 1)) else "not shown"
    return [f"[line {first} {where}]" if first == last else f"[lines {first}-{last} {where}]"]


def excerpt(
    source: Source, numbers: Iterable[int], added: frozenset[int] = frozenset(), in_diff: Container[int] = ()
) -> list[str]:
    """Return the given lines, with each skipped range named."""
    listed, previous = [], 0
    for number in sorted(numbers):
        if number > previous + 1:
            listed += gap(previous + 1, number - 1, in_diff)
        listed.append(context_row(source, number, "+" if number in added else " "))
        previous = number
    return listed + gap(previous + 1, len(source.lines))


def within(source: Source, first: int, last: int) -> range:
    return range(max(first, 1), min(last, len(source.lines)) + 1)


def indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def block_end(source: Source, line: int, limit: int) -> int:
    """Return the last of up to `limit` lines that follow `line` and are indented more."""
    depth, last = indent(source.lines[line - 1]), line
    for number in within(source, line + 1, line + limit):
        if (text := source.lines[number - 1]).strip():
            if indent(text) <= depth:
                break
            last = number
    return last


def size(listed: Iterable[str]) -> int:
    return len("\n".join(listed).encode(errors="replace")) + 1
