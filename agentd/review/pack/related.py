"""Choose the code outside a shard's hunks that its reviewer most needs: callees, callers and other users.

Matching is by name, so most of the rules here keep namesakes out: more context makes a review worse, not better.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple

from agentd.codebase.codebase import Codebase
from agentd.codebase.outline import CodeDefinition
from agentd.codebase.source import Source, is_comment
from agentd.review.pack import code_rows
from agentd.review.pack.symbols import (
    COMMON_LINES,
    CONSTRUCTORS,
    CodeEdit,
    Names,
    comment_lines,
    definitions_of,
    inline_tests,
    is_declarations,
    is_distinctive,
    is_prose,
    is_secondary,
    main_edits,
    names_on,
    only_code,
)
from agentd.review.skips import Skips, has_long_lines

_NAMES_OF_A_KIND = 20
_LEADS = 80
_FOLLOWED_CANDIDATES = 8
_FILES_PER_NAME = 4
_OTHER_FILES = 16
_COMMON_IN_FILES = 25
_COMMON_DEFINITIONS = 3
_USES_PER_NAME = 12
_BODY_LINES = 70
_TYPE_LINES = 15
_COMMENT_LINES = 8
_SMALL_FUNCTION_LINES = 20
_AROUND_A_USE = 2
_BLOCK_LINES = 20
_BUILD_OUTPUT = re.compile(r"(?:^|/)dist/|\.min\.")
_STRING = re.compile(r"""(?<!\w)(["'])(?:(?!\1).)*\s(?:(?!\1).)*\1""")
"""A string of several words, which is a message and names nothing."""


@dataclass(frozen=True)
class Candidate:
    rank: float
    """Lower is shown sooner."""
    source: Source
    lines: frozenset[int]
    why: str
    focus: range
    """The lines whose own names are worth following one step further."""


class Callee(NamedTuple):
    """A definition that changed lines call."""

    path: str
    name: str


class _Lead(NamedTuple):
    rank: float
    want: Literal["uses", "defines"]
    name: str
    home: Source
    far: bool
    """Whether to look beyond the changed files."""
    is_call: bool = False
    is_member: bool = False


class Related:
    def __init__(self, codebase: Codebase, skips: Skips) -> None:
        self._codebase = codebase
        self._is_code = cache(lambda path: not (is_prose(path) or _BUILD_OUTPUT.search(path) or skips.by_name(path)))
        self._is_minified = cache(lambda source: has_long_lines(source.data))
        self._opened: set[str] = set()
        self._changed: dict[str, Source] = {}
        self._followed: set[tuple[str, str]] = set()
        self._callees: set[Callee] = set()
        self.too_common: list[str] = []
        """Changed definitions whose users are too many to choose from."""

    def candidates(self, edits: Sequence[CodeEdit]) -> list[Candidate]:
        self._changed = {source.path: source for edit in edits if (source := edit.part.file.new)}
        main = [(edit, source) for edit in main_edits(edits) if (source := edit.part.file.new or edit.part.file.old)]
        found = self._follow(lead for edit, source in main for lead in _leads(edit.names, source))
        close = [candidate for candidate in found if candidate.focus and not is_secondary(candidate.source.path)]
        found += self._follow(lead for candidate in close[:_FOLLOWED_CANDIDATES] for lead in _further_leads(candidate))
        return sorted(found, key=lambda candidate: candidate.rank)

    def callees_of(self, edit: CodeEdit) -> set[Callee]:
        """Return the definitions that `candidates` has found for the calls of an edit."""
        return {callee for callee in self._callees if callee.name in edit.names.called}

    def _follow(self, leads: Iterable[_Lead]) -> list[Candidate]:
        fresh: list[_Lead] = []
        for lead in sorted(leads, key=lambda lead: lead.rank):
            if (lead.want, lead.name) not in self._followed and len(fresh) < _LEADS:
                self._followed.add((lead.want, lead.name))
                fresh.append(lead)
        self._codebase.expect({lead.name: None for lead in fresh if lead.far})
        found = [
            candidate
            for lead in fresh
            for candidate in (self._uses if lead.want == "uses" else self._definitions)(lead)
        ]
        return sorted(found, key=lambda candidate: candidate.rank)

    def _definitions(self, lead: _Lead) -> Iterator[Candidate]:
        name, home = lead.name, lead.home
        deleted = self._codebase.source(home.path) is not home
        found = [] if deleted else [(home, definition) for definition in definitions_of(name, home)]
        if not found and lead.far:
            paths = [path for path in self._nearest(name, home, defining=bool(home.language)) if not is_secondary(path)]
            sources = self._open(paths) if len(paths) <= _FILES_PER_NAME else ()
            found = [(source, definition) for source in sources for definition in definitions_of(name, source)]
            # A method with a plain name belongs here only if this file knows its type.
            known = [pair for pair in found if not pair[1].parent or pair[1].parent in home.text]
            found = known or (found if is_distinctive(name) else [])
        if len(found) <= _COMMON_DEFINITIONS:
            for source, definition in found:
                if lead.is_call:
                    self._callees.add(Callee(source.path, name))
                body = _body(source, definition)
                rank = lead.rank + 0.3 * (len(found) - 1) + len(body) / 100
                focus = body if definition.kind == "function" and len(body) <= _SMALL_FUNCTION_LINES else range(0)
                yield Candidate(rank, source, _owners(source, definition.line).union(body), f"defines {name}", focus)
                if definition.kind == "type" and source is not home:  # Its methods are what using it means.
                    whole = code_rows.within(
                        source, definition.start, min(definition.end, definition.start + _BODY_LINES)
                    )
                    yield Candidate(rank + 1, source, frozenset(whole), f"defines {name}", range(0))
                for constructor in _constructors(source, definition) if lead.is_call else ():
                    lines = frozenset([definition.line, *_body(source, constructor)])
                    yield Candidate(rank - 0.1, source, lines, f"constructs {name}", range(0))

    def _uses(self, lead: _Lead) -> Iterator[Candidate]:
        name, home = lead.name, lead.home
        paths = self._nearest(name, home, defining=False) if lead.far else [home.path]
        if len(paths) > _COMMON_IN_FILES:
            paths = [path for path in paths if path in self._changed]
            self.too_common += [name] if lead.rank == 1 else []
        if lead.rank == 1 and not is_distinctive(name):
            paths = self._knowing_owner(paths, name, home)
        # Tests show how a changed definition is used, unless the diff has tests that do.
        wants_tests = lead.rank == 1 and not any(map(is_secondary, self._changed))
        paths = [path for path in paths if wants_tests or is_declarations(path) or not is_secondary(path)]
        every = ((source, line) for source in self._open(paths) for line in _lines_using(source, name))
        if lead.is_member and not is_distinctive(name):  # A variable with such a name is a namesake.
            access = re.compile(rf"[.>:@]{name}\b")
            every = ((source, line) for source, line in every if access.search(source.lines[line - 1]))
        uses = list(islice(every, 2 * _USES_PER_NAME))
        crowd = sum(not is_secondary(source.path) for source, _ in uses) / _USES_PER_NAME
        for count, (source, line) in enumerate(uses[:_USES_PER_NAME] if crowd < 2 or lead.rank == 1 else ()):
            is_test = (is_secondary(source.path) and not is_declarations(source.path)) or line in inline_tests(source)
            elsewhere = 2 if is_test else 0.2 * (source.path != home.path)
            rank = lead.rank + min(crowd, 2) / 2 + elsewhere + count / 30
            yield Candidate(
                rank, source, _around(source, line), f"uses {name}", code_rows.within(source, line - 1, line)
            )

    def _knowing_owner(self, paths: list[str], name: str, home: Source) -> list[str]:
        """If `name` is a method in `home`, keep only the files that name its class. The others mean another method."""
        owners = {definition.parent for definition in home.named(name)}
        if not owners or not all(owners):
            return paths
        knowing = {path for owner in owners for path in self._codebase.paths_naming(owner, wanted=self._is_code)}
        return [path for path in paths if path == home.path or path in knowing]

    def _nearest(self, name: str, home: Source, *, defining: bool) -> list[str]:
        """Return the files that have a name: `home` first, then code before tests, and near folders before far ones."""
        folders = set(enumerate(home.path.split("/")[:-1]))

        def distance(path: str) -> tuple[bool, bool, int]:
            shared = folders.intersection(enumerate(path.split("/")[:-1]))
            return path != home.path, is_secondary(path) and not is_declarations(path), -len(shared)

        return sorted(self._codebase.paths_naming(name, defining=defining, wanted=self._is_code), key=distance)

    def _open(self, paths: list[str]) -> Iterator[Source]:
        """Each file costs about a millisecond before the first request can go, so their number is bounded."""
        for path in paths[:_FILES_PER_NAME]:
            if path not in self._changed and path not in self._opened:
                if len(self._opened) >= _OTHER_FILES:
                    continue
                self._opened.add(path)
            source = self._codebase.source(path)
            if source and not self._is_minified(source):
                yield source


def _leads(names: Names, home: Source) -> Iterator[_Lead]:
    for name in islice(names.defined, _NAMES_OF_A_KIND):
        yield _Lead(1.0, "uses", name, home, True)
    for name in islice(names.called, _NAMES_OF_A_KIND):
        yield _Lead(1.01, "defines", name, home, True, is_call=True)
    for name in islice(names.assigned, _NAMES_OF_A_KIND):
        if name in names.members or any(not found.parent for found in home.named(name)):  # It is not a local.
            yield _Lead(1.1, "uses", name, home, is_distinctive(name))
    for name in islice(names.members, _NAMES_OF_A_KIND):
        yield _Lead(1.3, "uses", name, home, is_distinctive(name), is_member=True)
        yield _Lead(1.5, "defines", name, home, is_distinctive(name))
    for name in islice(filter(is_distinctive, names.constants), _NAMES_OF_A_KIND):
        yield _Lead(1.4, "uses", name, home, True)
    for name in islice(names.other, _NAMES_OF_A_KIND):
        yield _Lead(1.8, "defines", name, home, name[0].isupper())


def _further_leads(candidate: Candidate) -> Iterator[_Lead]:
    """Yield leads to what a small callee, or the line of a use, itself depends on."""
    source = candidate.source
    names = names_on(source.lines[line - 1] for line in candidate.focus)
    for name in islice(filter(is_distinctive, names.called), 4):
        yield _Lead(candidate.rank + 1, "defines", name, source, True)
    for name in islice(names.members, 3) if candidate.why.startswith("defines") else ():
        yield _Lead(candidate.rank + 1, "uses", name, source, False, is_member=True)


def _lines_using(source: Source, name: str) -> Iterator[int]:
    definitions = [] if is_declarations(source.path) else source.named(name)
    defining = {definition.line for definition in definitions if definition.kind != "variable"}
    for line in source.lines_naming(name, COMMON_LINES):
        code = _STRING.sub("", only_code(source.lines[line - 1]))
        if name in code and line not in defining and line not in comment_lines(source):
            yield line


def _constructors(source: Source, definition: CodeDefinition) -> list[CodeDefinition]:
    named = (found for name in (*CONSTRUCTORS, definition.name) for found in source.named(name))
    return [found for found in named if found.kind == "function" and found.parent == definition.name]


def _body(source: Source, definition: CodeDefinition) -> range:
    """Return a definition's lines with the comment above it, which often states its contract."""
    limit = _TYPE_LINES if definition.kind == "type" else _BODY_LINES
    first = definition.start
    while first > max(definition.start - _COMMENT_LINES, 1) and is_comment(source.lines[first - 2]):
        first -= 1
    return code_rows.within(source, first, min(definition.end, definition.start + limit))


def _around(source: Source, line: int) -> frozenset[int]:
    """Return the lines to show for a use: all of a small function, or those nearby and the block that it opens."""
    enclosing = source.enclosing(line)
    owners = frozenset(outer.line for outer in enclosing)
    function = next((outer for outer in reversed(enclosing) if outer.kind == "function"), None)
    if function and function.end - function.start < _SMALL_FUNCTION_LINES:
        return owners.union(_body(source, function))
    reach = _AROUND_A_USE if function or source.language is None else 0
    last = max(line + reach, code_rows.block_end(source, line, _BLOCK_LINES))
    return owners.union(code_rows.within(source, line - reach, last))


def _owners(source: Source, line: int) -> frozenset[int]:
    return frozenset(outer.line for outer in source.enclosing(line))
