"""Find code that a formatter has rewritten. Such a change mends nothing, so it must not pass for an edit."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator, Sequence
from itertools import accumulate, product

_SCRIPTS = ("javascript", "typescript", "tsx")
_MAX_BRACKET_ROWS = 4
_MAX_JOINED_ROWS = 8
_NOT_WORD = re.compile(r"\W+")
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\S""")


class Formatting:
    """The rows of one file, searched without regard to spacing, line breaks and the style of quotes."""

    def __init__(self, rows: Sequence[str], language: str | None) -> None:
        """In a file of no known language, such as a shell script, any of those may have a meaning."""
        self._rows, self._language = rows, language
        words = [_NOT_WORD.sub("", row) for row in rows] if language else []
        self._words = "".join(words)
        self._offsets = [0, *accumulate(map(len, words))]

    def find(self, code: Sequence[str], except_at: Container[int]) -> Iterator[range]:
        """Yield the positions of the rows that are this code, unless they start at one of `except_at`."""
        words = _NOT_WORD.sub("", "".join(code))
        offset = -1
        while words and (offset := self._words.find(words, offset + 1)) >= 0:
            # Rows that hold only brackets have no words, so several may begin or end the code.
            starts = self._rows_at(offset)[::-1][:_MAX_BRACKET_ROWS]
            stops = self._rows_at(offset + len(words))[:_MAX_BRACKET_ROWS]
            if not any(start in except_at for start in starts):
                spans = (range(start, stop) for start, stop in product(starts, stops))
                if found := next((span for span in spans if self._is_same(span, code)), None):
                    yield found

    def find_joined(self, above: Sequence[str], code: Sequence[str], below: Sequence[str]) -> list[range]:
        """Find code that was part of a wrapped statement, and now shares rows with its nearest neighbours."""
        if (words := _NOT_WORD.sub("", "".join(code))) and words in self._words:
            for rows_above, rows_below in sorted(product(range(_MAX_JOINED_ROWS), repeat=2), key=sum):
                if found := list(self.find([*reversed(above[:rows_above]), *code, *below[:rows_below]], except_at=())):
                    return found
        return []

    def _rows_at(self, offset: int) -> range:
        return range(bisect_left(self._offsets, offset), bisect_right(self._offsets, offset))

    def _is_same(self, span: range, code: Sequence[str]) -> bool:
        found, wanted = self._tokens(self._rows[span.start : span.stop]), self._tokens(code)
        if len(span) == len(code):
            return found == wanted
        return found.count("(") - found.count(")") == wanted.count("(") - wanted.count(")") and (
            _unwrapped(found) == _unwrapped(wanted)
        )

    def _tokens(self, rows: Sequence[str]) -> list[str]:
        if self._language in _SCRIPTS:
            rows = [row.removesuffix(";") for row in rows]
        tokens = [token for row in rows for token in _TOKEN.findall(row)]
        if self._language in ("python", *_SCRIPTS):
            return [re.sub(r"""\\?['"]""", "'", token) for token in tokens]
        return tokens


def _unwrapped(tokens: Sequence[str]) -> list[str]:
    """Leave out what wrapping a line adds: parentheses, backslashes, and a comma before a closing bracket."""
    return [
        token
        for token, following in zip(tokens, [*tokens[1:], ""], strict=True)
        if token not in ("(", ")", "\\") and not (token == "," and following in (")", "]", "}"))
    ]
