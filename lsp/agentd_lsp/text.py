"""Lines and positions as LSP counts them, and the smallest edits from one text to another."""

from __future__ import annotations

import io
from difflib import SequenceMatcher
from functools import cached_property

from lsprotocol import types
from pygls.workspace import PositionCodec


class DocumentText:
    def __init__(self, source: str, encoding: str) -> None:
        """`encoding` is the one agreed for positions."""
        self.source = source
        self._units = PositionCodec(encoding).client_num_units

    @cached_property
    def lines(self) -> list[str]:
        """With their ends. `str.splitlines` would also split at a form feed, which no editor does."""
        return list(io.StringIO(self.source, newline=""))

    @cached_property
    def stripped(self) -> list[str]:
        return [line.strip() for line in self.lines]

    def span(self, lines: range) -> types.Range:
        """From the first word of some lines, counted from 0, to the end of the last."""
        first, last = self.lines[lines[0]].rstrip("\r\n"), self.lines[lines[-1]].rstrip("\r\n")
        indent = first[: len(first) - len(first.lstrip())]
        return types.Range(types.Position(lines[0], self._units(indent)), types.Position(lines[-1], self._units(last)))

    def reads(self, other: str) -> bool:
        """The same but for line ends, which an editor chooses for itself."""
        return self.source.splitlines() == other.splitlines()

    def edits_to(self, wanted: str) -> list[types.TextEdit]:
        """Whole lines, with the line ends that this text has."""
        ending = "\r\n" if "\r\n" in self.source else "\n"
        if self.source.startswith("\ufeff"):  # Some clients count the byte-order mark as text.
            wanted = "\ufeff" + wanted.removeprefix("\ufeff")
        new = list(io.StringIO(wanted.replace("\r\n", "\n"), newline=""))
        old = [line.replace("\r\n", "\n") for line in self.lines]
        return [
            types.TextEdit(types.Range(self._start(a), self._start(b)), "".join(new[c:d]).replace("\n", ending))
            for kind, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes()
            if kind != "equal"
        ]

    def _start(self, line: int) -> types.Position:
        if line == len(self.lines) and line and not self.source.endswith("\n"):
            return types.Position(line - 1, self._units(self.lines[-1]))
        return types.Position(line, 0)
