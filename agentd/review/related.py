"""Choose the code outside a shard's hunks that its reviewer most needs: callees, callers and other users."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from posixpath import commonpath

from agentd.code.codebase import Codebase
from agentd.code.outline import Definition
from agentd.code.source import Source
from agentd.review import listing
from agentd.review.shards import Shard
from agentd.review.skips import Skips
from agentd.review.symbols import is_prose, names_in, without_comment

_NAMES_OF_A_KIND = 25
_FILES_PER_NAME = 4
_OTHER_FILES = 30
_COMMON_IN_FILES = 25
_COMMON_DEFINITIONS = 4
_USES_PER_NAME = 8
_BODY_LINES = 70
_SMALL_FUNCTION_LINES = 25
_AROUND_A_USE = 4

_TEST = re.compile(r"(?:^|/)(?:tests?|spec|__tests__|examples?|benches)/|(?:^|/)test_|[._](?:test|spec)\.|Test\.")


@dataclass(frozen=True)
class Candidate:
    rank: float
    """Lower is shown sooner."""
    source: Source
    lines: frozenset[int]
    why: str


class Related:
    def __init__(self, codebase: Codebase, skips: Skips) -> None:
        self._codebase = codebase
        self._skips = skips
        self._opened: set[str] = set()
        self._changed: set[str] = set()
        self.too_common: list[str] = []
        """Changed definitions whose users are too many to choose from."""

    def candidates(self, shard: Shard) -> list[Candidate]:
        self._changed = {part.file.path for part in shard}
        wanted: dict[tuple[str, str], tuple[float, str]] = {}
        for part in shard:
            names, home = names_in(part), part.file.path
            kinds = [
                ("uses", names.defined, 1.0),
                ("definitions", names.called, 1.0),
                ("uses", names.members, 1.3),
                ("uses", names.constants, 1.3),
                ("definitions", names.members, 1.6),
                ("definitions", names.other, 1.8),
            ]
            for kind, group, rank in kinds:
                rank += 3 * bool(_TEST.search(home))
                for name in islice(group, _NAMES_OF_A_KIND):
                    wanted[kind, name] = min((rank, home), wanted.get((kind, name), (rank, home)))
        chosen = sorted(wanted.items(), key=lambda item: item[1][0])[: 4 * _NAMES_OF_A_KIND]
        self._codebase.expect({name: None for (_, name), _ in chosen})
        found = [
            candidate
            for (kind, name), (rank, home) in chosen
            for candidate in (self._uses if kind == "uses" else self._definitions)(name, rank, home)
        ]
        return sorted(found, key=lambda candidate: candidate.rank)

    def _definitions(self, name: str, rank: float, home: str) -> Iterator[Candidate]:
        paths = self._nearest(self._codebase.paths_naming(name, defining=True), home)
        found = [
            (source, each)
            for source in self._open(paths)
            for each in source.definitions
            if each.name == name and (source.path == home or not _TEST.search(source.path))
        ]
        at_home = [pair for pair in found if pair[0].path == home]
        if len(found := at_home or found) <= _COMMON_DEFINITIONS:
            for source, each in found:
                lines = _body(source, each) | _owners(source, each.start)
                yield Candidate(rank + 0.3 * (len(found) - 1) + len(lines) / 100, source, lines, f"defines {name}")

    def _uses(self, name: str, rank: float, home: str) -> Iterator[Candidate]:
        paths = self._nearest(self._codebase.paths_naming(name), home)
        if len(paths) > _COMMON_IN_FILES:
            paths = [path for path in paths if path in self._changed]
            if rank == 1:
                self.too_common.append(name)
        uses = [(source, line) for source in self._open(paths) for line in _lines_using(source, name)]
        for count, (source, line) in enumerate(uses[: 2 * _USES_PER_NAME]):
            crowd = len(uses) / _USES_PER_NAME / 2
            elsewhere = 2 * bool(_TEST.search(source.path)) + 0.2 * (source.path != home)
            yield Candidate(rank + crowd + elsewhere + count / 20, source, _around(source, line), f"uses {name}")

    def _nearest(self, paths: list[str], home: str) -> list[str]:
        """Code before tests, and the more of its path a file shares with `home`, the sooner."""
        code = [path for path in paths if not is_prose(path) and not self._skips.by_name(path)]
        return sorted(code, key=lambda p: (p != home, bool(_TEST.search(p)), -len(commonpath([p, home]))))

    def _open(self, paths: list[str]) -> Iterator[Source]:
        """Each file costs about a millisecond before the first request can go, so their number is bounded."""
        for path in paths[:_FILES_PER_NAME]:
            if path not in self._changed and path not in self._opened:
                if len(self._opened) >= _OTHER_FILES:
                    continue
                self._opened.add(path)
            source = self._codebase.source(path)
            if source and not self._skips.by_content(path, [source.data]):
                yield source


def _lines_using(source: Source, name: str) -> list[int]:
    defining = {each.line for each in source.definitions if each.name == name and each.kind != "variable"}
    lines = [line for line in source.lines_naming(name) if line not in defining]
    return [line for line in lines[:100] if name in without_comment(source.lines[line - 1][:500])]


def _body(source: Source, definition: Definition) -> frozenset[int]:
    limit = _BODY_LINES if definition.kind != "type" else _BODY_LINES // 3
    return frozenset(listing.within(source, definition.start, min(definition.end, definition.start + limit)))


def _around(source: Source, line: int) -> frozenset[int]:
    function = next((each for each in reversed(source.enclosing(line)) if each.kind == "function"), None)
    if function and function.end - function.start < _SMALL_FUNCTION_LINES:
        return _body(source, function) | _owners(source, line)
    reach = _AROUND_A_USE if function or source.language is None else 1
    return frozenset(listing.within(source, line - reach, line + reach)) | _owners(source, line)


def _owners(source: Source, line: int) -> frozenset[int]:
    return frozenset(each.line for each in source.enclosing(line))
