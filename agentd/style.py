"""Colour, wrapping and tables for one client's terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from agentd.terminal import one_line, visible

_COLORS = {"red": "31", "green": "32", "yellow": "33", "cyan": "36"}


@dataclass(frozen=True)
class Style:
    color: bool = False
    columns: int = 100

    def bold(self, text: str) -> str:
        return self._paint("1", text)

    def dim(self, text: str) -> str:
        return self._paint("2", text)

    def colored(self, color: str, text: str) -> str:
        return self._paint(_COLORS[color], text)

    def paragraph(self, text: str, indent: str = "") -> list[str]:
        """Wrap text only between words, so that a path or a command can still be copied."""
        width = min(max(self.columns, 40), 120) - 1
        wrapper = textwrap.TextWrapper(width, indent, indent, break_long_words=False, break_on_hyphens=False)
        return [row for line in visible(text.replace("\r\n", "\n")).split("\n") for row in wrapper.wrap(line) or [""]]

    def output(self, text: str, lines: int) -> list[str]:
        """Return the last lines of a command's output, dimmed and indented."""
        return [
            self.dim(f"    | {line}".rstrip())
            for line in visible(text.replace("\r\n", "\n")).strip().split("\n")[-lines:]
        ]

    def table(self, heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        cells = [list(map(one_line, row)) for row in (heading, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        first, *rest = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        return "\n".join([self.dim(first), *rest])

    def _paint(self, code: str, text: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.color and text else text


def dollars(amount: float) -> str:
    places = 2 if amount == 0 or abs(amount) >= 0.1 else 4
    return f"{'-' * (amount < 0)}${abs(amount):.{places}f}"
