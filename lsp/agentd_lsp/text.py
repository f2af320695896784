"""Count lines and positions as LSP does, and find the smallest edits from one text to another."""

from __future__ import annotations

import io
from difflib import SequenceMatcher
from functools import cached_property

from lsprotocol import types
from pygls.workspace import PositionCodec


class DocumentText:
    def __init__(self, source: str, encoding: str) -> None:
        """`encoding` is the one in which the client counts positions."""
        self.source = source
        self._units = PositionCodec(encoding).client_num_units

    @cached_property
    def lines(self) -> list[str]:
        """The lines with their ends. `str.splitlines` would also split at a form feed, which no editor does."""
        return list(io.StringIO(self.source, newline=""))

    def span(self, line: int, end_line: int) -> types.Range:
        """Return the range from the first word of some lines, counted from 1, to the end of the last."""
        lines = self.lines or [""]
        first, last = (min(max(number, 1), len(lines)) - 1 for number in (line, end_line))
        opening, closing = lines[first].rstrip("\r\n"), lines[last].rstrip("\r\n")
        indent = opening[: len(opening) - len(opening.lstrip())]
        return types.Range(types.Position(first, self._units(indent)), types.Position(last, self._units(closing)))

    def reads(self, other: str) -> bool:
        """Tell whether another text differs only in line ends or a byte-order mark, which an editor chooses."""
        return self.source.removeprefix("\ufeff").splitlines() == other.removeprefix("\ufeff").splitlines()

    def edits_to(self, wanted: str) -> list[types.TextEdit]:
        """Return edits of whole lines, which use the line ends that this text has."""
        ending = "\r\n" if "\r\n" in self.source else "\n"
        if self.source.startswith("\ufeff"):  # Some clients count the byte-order mark as text.
            wanted = "\ufeff" + wanted.removeprefix("\ufeff")
        new = list(io.StringIO(wanted.replace("\r\n", "\n"), newline=""))
        old = [line.replace("\r\n", "\n") for line in self.lines]
        return [
            types.TextEdit(
                types.Range(self._start(start), self._start(end)), "".join(new[new_start:new_end]).replace("\n", ending)
            )
            for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes()
            if kind != "equal"
        ]

    def _start(self, line: int) -> types.Position:
        if line == len(self.lines) and line and not self.source.endswith("\n"):
            return types.Position(line - 1, self._units(self.lines[-1]))
        return types.Position(line, 0)
