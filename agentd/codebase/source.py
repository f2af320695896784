"""One version of one text file, with its secrets masked. Nothing above this sees the raw text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from agentd.codebase.languages import language_of, parse
from agentd.codebase.outline import CodeDefinition, outline
from agentd.codebase.outline.edited import outline_after
from agentd.encoding import decode
from agentd.secrets import Secret, find_secrets, holds_credentials, mask, with_known

_BLOCK_LINES = 200
_WORD = re.compile(r"[\w$]")
COMMENT = re.compile(r"^\s*(?:#(?!\s*(?:define|if|elif|\[))|//|/\*|\*(?:\s|/|$)|--\s|<!--)|\s(?:#|//)\s")


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]


def with_lines(text: str, secrets: Sequence[Secret], line: int = 1) -> Iterator[tuple[range, Secret]]:
    """Give each secret with the lines that it covers. `line` is the number of the text's first line."""
    position = 0
    for secret in secrets:
        line += text.count("\n", position, secret.start)
        position = secret.start
        yield range(line, line + text.count("\n", secret.start, secret.end - 1) + 1), secret


class Known(NamedTuple):
    """What the index has on a blob, which saves a parse and a scan."""

    definitions: tuple[CodeDefinition, ...]
    has_secrets: bool


class Source:
    def __init__(self, path: str, data: bytes, known: Known | None = None) -> None:
        self.path = path
        self.language = language_of(path)
        self.data = data
        """The unmasked bytes, for parsers. Never send, store or print them."""
        self._known = known
        self._searched: dict[tuple[str, int], list[int]] = {}
        self._edit: tuple[Known, Sequence[tuple[range, range]]] | None = None

    def derives_from(self, old: Source, hunks: Sequence[tuple[range, range]]) -> None:
        """Say how this version came from another, so that only what changed need be parsed."""
        if old._known and old.language == self.language:
            self._edit = old._known, hunks

    @cached_property
    def _raw(self) -> str:
        return decode(self.data).text

    @cached_property
    def _secrets(self) -> list[Secret]:
        # The index knows a blob by its content, and whether that is a credential file depends on its path.
        is_clean = self._known and not self._known.has_secrets and not holds_credentials(self.path)
        return [] if is_clean else find_secrets(self._raw, self.path)

    @cached_property
    def text(self) -> str:
        return mask(self._raw, with_known(self._raw, self._secrets))

    @cached_property
    def lines(self) -> list[str]:
        """Return the lines without their ends, split as git splits them: at line feeds only."""
        lines = self.text.replace("\r\n", "\n").split("\n")
        return lines[:-1] if lines[-1] == "" else lines

    @cached_property
    def definitions(self) -> tuple[CodeDefinition, ...]:
        if self._known or not self.language:
            return self._known.definitions if self._known else ()
        quick = self._edit and outline_after(self.language, self.data, self._edit[0].definitions, self._edit[1])
        return quick or outline(self.language, parse(self.language, self.data))

    def secrets(self) -> Iterator[tuple[range, Secret]]:
        """Yield each secret with the lines that it covers."""
        return with_lines(self._raw, self._secrets)

    def named(self, name: str) -> list[CodeDefinition]:
        return self._by_name.get(name, [])

    @cached_property
    def _by_name(self) -> dict[str, list[CodeDefinition]]:
        found: dict[str, list[CodeDefinition]] = {}
        for definition in self.definitions:
            found.setdefault(definition.name, []).append(definition)
        return found

    def enclosing(self, line: int) -> list[CodeDefinition]:
        """Return the definitions around a line, outermost first."""
        near = self._by_block.get(line // _BLOCK_LINES, ())
        return [definition for definition in near if definition.start <= line <= definition.end]

    @cached_property
    def _by_block(self) -> dict[int, list[CodeDefinition]]:
        """The definitions that reach into each block of lines, so that a long file is not searched for every line."""
        found: dict[int, list[CodeDefinition]] = {}
        for definition in self.definitions:
            for block in range(definition.start // _BLOCK_LINES, definition.end // _BLOCK_LINES + 1):
                found.setdefault(block, []).append(definition)
        return found

    def lines_naming(self, name: str, limit: int = -1) -> list[int]:
        """Return the first lines on which `name` stands as a whole word."""
        if (name, limit) not in self._searched:
            self._searched[name, limit] = self._search(name, limit)
        return self._searched[name, limit]

    def _search(self, name: str, limit: int) -> list[int]:
        text, length = self.text, len(name)
        found: list[int] = []
        line, counted = 1, 0
        start = text.find(name)
        while start >= 0 and limit:
            end = start + length
            if not _WORD.search(text[start - 1 : start] + text[end : end + 1]):
                line += text.count("\n", counted, start)
                found.append(line)
                counted, limit = start, limit - 1
                if (end := text.find("\n", end)) < 0:
                    break
            start = text.find(name, end)
        return found


def is_comment(line: str) -> bool:
    return bool(line.strip() and COMMENT.match(line))
