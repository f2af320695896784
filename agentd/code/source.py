"""One version of one text file, with its secrets masked. Nothing above this sees the raw text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from agentd.code.languages import language_of, parse
from agentd.code.outline import Definition, outline
from agentd.secrets import Secret, find_secrets, mask

_WORD = re.compile(r"[\w$]")


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]


class Source:
    def __init__(self, path: str, data: bytes, definitions: tuple[Definition, ...] | None = None) -> None:
        """`definitions` saves a parse when the index already has them."""
        self.path = path
        self.language = language_of(path)
        self.data = data
        """The unmasked bytes, for parsers. Never send, store or print them."""
        if definitions is not None:
            self.definitions = definitions

    @cached_property
    def _raw(self) -> str:
        return self.data.decode("utf-8-sig", errors="replace")

    @cached_property
    def _secrets(self) -> list[Secret]:
        return find_secrets(self._raw)

    @cached_property
    def text(self) -> str:
        return mask(self._raw, self._secrets)

    @cached_property
    def lines(self) -> list[str]:
        """Split as git splits them, at line feeds only, and without their line ends."""
        lines = self.text.replace("\r\n", "\n").split("\n")
        return lines[:-1] if lines[-1] == "" else lines

    @cached_property
    def definitions(self) -> tuple[Definition, ...]:
        return outline(self.language, parse(self.language, self.data)) if self.language else ()

    def secrets(self) -> Iterator[tuple[range, Secret]]:
        """Each secret with the lines that it covers."""
        line, position = 1, 0
        for secret in self._secrets:
            line += self._raw.count("\n", position, secret.start)
            position = secret.start
            yield range(line, line + self._raw.count("\n", secret.start, secret.end - 1) + 1), secret

    def enclosing(self, line: int) -> list[Definition]:
        """The definitions around a line, outermost first."""
        return [each for each in self.definitions if each.start <= line <= each.end]

    def lines_naming(self, name: str) -> list[int]:
        """The lines on which `name` stands as a whole word."""
        text, found, line, counted = self.text, list[int](), 1, 0
        start = text.find(name)
        while start >= 0:
            if not (start and _WORD.match(text, start - 1)) and not _WORD.match(text, start + len(name)):
                line += text.count("\n", counted, start)
                counted = start
                if not found or found[-1] != line:
                    found.append(line)
            start = text.find(name, start + len(name))
        return found
