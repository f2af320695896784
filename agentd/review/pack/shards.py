"""The diff as numbered rows, divided among reviewers so that none of it is ever cut."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from agentd.git.diff import SYMLINK
from agentd.review.files import ChangedFile
from agentd.review.pack import code_rows

CONTEXT_LINES = 3
MAX_FILES = 40
SMALLEST_BYTES = 2000


class Row(NamedTuple):
    text: str
    mark: str = ""
    """`+`, `-`, a space for context, or nothing for a remark."""
    line: int = 0
    """In the new version; for a removed line, where it stood."""


@dataclass(frozen=True)
class Part:
    """One file's diff, or a stretch of it."""

    file: ChangedFile
    rows: Sequence[Row]
    number: int = 1
    of: int = 1

    @property
    def heading(self) -> str:
        portion = f"; part {self.number} of {self.of}, the rest goes to other reviewers" if self.of > 1 else ""
        return f"## {code_rows.path_label(self.file.path)} ({_status(self.file)}{portion})"

    @cached_property
    def size(self) -> int:
        return code_rows.size([self.heading, *(row.text for row in self.rows)])


Shard = Sequence[Part]


def into_shards(files: Sequence[ChangedFile], limit: int) -> list[Shard]:
    """Divide files into shards, in path order to keep a folder together. Only a file over `limit` bytes is split."""
    shards: list[list[Part]] = []
    room = 0
    for part in (part for file in files for part in _parts(file, limit)):
        if (needed := part.size) > room or len(shards[-1]) >= MAX_FILES:
            shards.append([])
            room = limit
        shards[-1].append(part)
        room -= needed
    return list(shards)


def halved(whole: Shard) -> list[Shard]:
    """Return two shards for one that was too much for its reviewer, unless it is small already."""
    if len(whole) > 1:
        return [whole[: len(whole) // 2], whole[len(whole) // 2 :]]
    [part] = whole
    if part.size <= SMALLEST_BYTES or not (middle := len(part.rows) // 2):
        return [whole]
    halves = enumerate((part.rows[:middle], part.rows[middle:]), 2 * part.number - 1)
    return [[replace(part, rows=rows, number=number, of=2 * part.of)] for number, rows in halves]


def _parts(file: ChangedFile, limit: int) -> list[Part]:
    whole = Part(file, list(_rows(file)))
    if whole.size <= limit:
        return [whole]
    stretches: list[list[Row]] = [[]]
    used = 0
    for row in whole.rows:
        needed = code_rows.size([row.text])
        # Once most of the room is used, the start of a hunk is a better place to split than the last byte.
        if used and used + needed > (limit if row.mark else limit * 3 // 4):
            stretches.append([])
            used = 0
        stretches[-1].append(row)
        used += needed
    return [Part(file, rows, number, len(stretches)) for number, rows in enumerate(stretches, 1)]


def _rows(file: ChangedFile) -> Iterator[Row]:
    old, new = file.old.lines if file.old else [], file.new.lines if file.new else []

    def unchanged(first: int, last: int) -> Iterator[Row]:
        if source := file.new:
            yield from (
                Row(code_rows.context_row(source, number), " ", number)
                for number in code_rows.within(source, first, last)
            )

    def between(first: int, last: int, lead: int, tail: int) -> Iterator[Row]:
        if last - first <= lead + tail:
            yield from unchanged(first, last)
        else:
            yield from unchanged(first, first + lead - 1)
            yield from map(Row, code_rows.gap(first + lead, last - tail))
            yield from unchanged(last - tail + 1, last)

    following, lead = 1, 0
    for hunk in file.hunks:
        yield from between(following, hunk.new.start - 1, lead, CONTEXT_LINES)
        for number in hunk.old:
            # A deleted file has no other numbers to be confused with.
            for text in code_rows.rows(None if file.new else number, "-", _line(old, number)):
                yield Row(text, "-", hunk.new.start)
        for number in hunk.new:
            yield from (Row(text, "+", number) for text in code_rows.rows(number, "+", _line(new, number)))
        following, lead = hunk.new.stop, CONTEXT_LINES
    if file.hunks:
        yield from between(following, len(new), lead, 0)


def _line(lines: list[str], number: int) -> str:
    """A file that holds only a byte-order mark has a line for git and none as text."""
    return lines[number - 1] if number <= len(lines) else ""


def _status(file: ChangedFile) -> str:
    old, new = file.diff.old, file.diff.new
    facts = ["deleted" if new is None else "new file" if old is None else "modified" if file.hunks else ""]
    if old and new and old.path != new.path:
        facts.append(f"renamed from {code_rows.path_label(old.path)}")
    if old and new and old.mode != new.mode:
        facts.append(f"mode {old.mode} to {new.mode}")
    if new and new.mode == SYMLINK:
        facts.append("a symlink, shown as its target")
    if file.old and file.new and (b"\r\n" in file.old.data) != (b"\r\n" in file.new.data):
        facts.append("line endings now " + ("CRLF" if b"\r\n" in file.new.data else "LF"))
    return ", ".join(filter(None, facts))
