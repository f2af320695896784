"""What a change removed, and the questions about the rest of the tree that decide whether it is missed."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, lru_cache
from heapq import nsmallest
from pathlib import PurePosixPath
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from agentd.codebase.codebase import Codebase
from agentd.codebase.outline import CodeDefinition
from agentd.codebase.source import Source
from agentd.review.checks.missing.built_in import is_built_in
from agentd.review.checks.missing.code import Code, family
from agentd.review.checks.places import is_inert
from agentd.review.files import ChangedFile

_KEPT_TREES = 64
_COMPARED_DEFINITIONS = 8


@dataclass(frozen=True, eq=False)
class Removal:
    file: ChangedFile
    old: Source
    definition: CodeDefinition
    only_moved: bool
    """The file has a new path, and still defines the name."""

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def family(self) -> str:
        return family(self.old.path)

    @property
    def is_built_in(self) -> bool:
        return is_built_in(self.family, self.name)

    @property
    def is_member(self) -> bool:
        """Whether the definition belonged to a type or an object, and not to the file or a function."""
        gone = self.definition
        holders = (outer for outer in self.old.enclosing(gone.line) if outer.name == gone.parent and outer != gone)
        return bool(gone.parent) and not any(outer.kind == "function" for outer in holders)

    @property
    def head(self) -> str:
        """The definition's text up to the line of its name."""
        return " ".join(self.old.lines[self.definition.start - 1 : self.definition.line])

    @property
    def paths(self) -> list[str]:
        """The files in which other code may expect the definition."""
        return [self.old.path] if self.only_moved else list(dict.fromkeys([self.old.path, self.file.path]))

    def successor(self) -> str | None:
        """Return the new definition that most resembles this one, if any does."""
        new = self.file.new
        if new is None:
            return None
        known, gone = {definition.name for definition in self.old.definitions}, self.definition
        words = _words(self.old, gone)
        added = [
            definition
            for definition in new.definitions
            if definition.name not in known and (definition.kind, definition.parent) == (gone.kind, gone.parent)
        ]
        scores = [
            (SequenceMatcher(None, words, _words(new, definition), autojunk=False).ratio(), definition.name)
            for definition in nsmallest(_COMPARED_DEFINITIONS, added, key=lambda other: abs(other.line - gone.line))
        ]
        score, name = max(scores, default=(0, ""))
        return name if score > 0.7 else None


class Unresolved(NamedTuple):
    """An added import of a module that the tree lacks or, with `name`, of a name that its module lacks."""

    line: int
    module: str
    paths: list[str]
    """The files that would supply it."""
    name: str = ""
    is_own: bool = True
    """Whether the module would have to be the project's, and not a library's or a product of the build."""


def _words(source: Source, definition: CodeDefinition) -> list[str]:
    text = " ".join(source.lines[definition.start - 1 : definition.end])
    return text.replace(definition.name, " ").split()[:200]


class Project:
    def __init__(self, files: Sequence[ChangedFile], codebase: Codebase) -> None:
        self.codebase = codebase
        self.changed = {file.path: file for file in files}
        self.code = lru_cache(_KEPT_TREES)(self._code)
        self.exists = cache(self._exists)
        self.is_supplied = cache(self._is_supplied)

    def removals(self) -> Iterator[Removal]:
        for file in self.changed.values():
            old, new = file.old, file.new
            if not (old and old.language) or file.skipped or is_inert(old.path) or (file.diff.new and not new):
                continue
            has_left = not new or new.path != old.path
            kept = {(definition.name, definition.parent) for definition in new.definitions} if new else set()
            gone = {
                (definition.name, definition.parent): Removal(
                    file, old, definition, (definition.name, definition.parent) in kept
                )
                for definition in reversed(old.definitions)
                if definition.name.rstrip("?!").replace("$", "_").isidentifier()
                and not (definition.parent and definition.kind == "variable")
                and ((definition.name, definition.parent) not in kept or (has_left and not definition.parent))
            }
            if gone and not (self.is_git_ignored(old.path) if has_left else _is_newly_broken(old, new)):
                yield from reversed(gone.values())

    def naming(self, removal: Removal) -> list[str]:
        """Return the files of the same family of languages that may hold the name."""
        return self.codebase.paths_naming(removal.name, wanted=lambda path: family(path) == removal.family)

    def text(self, path: str) -> str:
        source = self.codebase.source(path)
        return source.text if source else ""

    def _is_supplied(self, removal: Removal) -> bool:
        """Return whether anything in the tree defines the name, or sets it on some object."""
        if any(family(source.path) == removal.family for source, _ in self.codebase.definitions(removal.name)):
            return True
        users = filter(None, map(self.code, self.naming(removal)))
        return any(
            mention.qualifier and not mention.is_use for user in users for mention in user.mentions(removal.name)
        )

    def _code(self, path: str) -> Code | None:
        source = self.codebase.source(path)
        return Code(source) if source and source.language else None

    def _exists(self, path: str) -> bool:
        return self.codebase.repository.info(f"{self.codebase.tree}:{path}") is not None

    def is_git_ignored(self, path: str) -> bool:
        """Return whether git ignores a path. Such a file was only untracked, and a build still makes it."""
        for folder in folders_above(path):
            with suppress(ValueError):
                rules = GitIgnoreSpec.from_lines(self.text(posixpath.join(folder, ".gitignore")).splitlines())
                if rules.match_file(path.removeprefix(f"{folder}/")):
                    return True
        return False


def _is_newly_broken(old: Source, new: Source | None) -> bool:
    """Return whether the change added a syntax error, which can hide definitions from the outline."""
    return bool(new and Code(new).root.has_error and not Code(old).root.has_error)


def folders_above(path: str) -> list[str]:
    """Return the folders that hold a path, nearest first. The root is the empty string."""
    return ["/".join(folder.parts) for folder in PurePosixPath(path).parents]
