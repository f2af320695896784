"""What a change removed, and the questions about the rest of the tree that decide whether it is missed."""

from __future__ import annotations

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, cached_property, lru_cache
from heapq import nsmallest
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from agentd.codebase.codebase import Codebase
from agentd.codebase.outline import CodeDefinition
from agentd.codebase.source import Source
from agentd.review.checks.missing.built_in import is_built_in
from agentd.review.checks.missing.code import Code, family
from agentd.review.checks.places import is_inert
from agentd.review.files import ChangedFile, paths_of

_KEPT_TREES = 64
_COMPARED_DEFINITIONS = 8


class Removal:
    """A definition that a file no longer has."""

    def __init__(self, file: ChangedFile, old: Source, definition: CodeDefinition, *, only_moved: bool) -> None:
        self.file, self.old, self.definition = file, old, definition
        self.name, self.family = definition.name, family(old.path)
        self.is_built_in = is_built_in(self.family, self.name)
        self.only_moved = only_moved
        """Whether the file has a new path, and still defines the name."""
        self.exported_from = set() if definition.parent else {old.path} if only_moved else {old.path, file.path}
        """The files from which other code may import it."""

    @cached_property
    def is_member(self) -> bool:
        """Whether the definition belonged to a type or an object, and not to the file or a function."""
        gone = self.definition
        holders = (outer for outer in self.old.enclosing(gone.line) if outer.name == gone.parent and outer != gone)
        return bool(gone.parent) and not any(outer.kind == "function" for outer in holders)

    @cached_property
    def successor(self) -> str | None:
        """The new definition that most resembles this one, if any does."""
        new, gone = self.file.new, self.definition
        if new is None:
            return None
        added = _added_definitions(self.old, new, gone.kind, gone.parent)
        middle = bisect_left(added, gone.line, key=lambda other: other.line)
        nearby = added[max(middle - _COMPARED_DEFINITIONS, 0) : middle + _COMPARED_DEFINITIONS]
        nearest = nsmallest(_COMPARED_DEFINITIONS, nearby, key=lambda other: abs(other.line - gone.line))
        names: dict[Sequence[str], str] = {_words(new, other): other.name for other in reversed(nearest)}
        return next((names[words] for words in get_close_matches(_words(self.old, gone), names, cutoff=0.7)), None)


@lru_cache(maxsize=32)
def _added_definitions(old: Source, new: Source, kind: str, parent: str) -> list[CodeDefinition]:
    peers = (found for found in new.definitions if (found.kind, found.parent) == (kind, parent))
    return sorted((found for found in peers if not old.named(found.name)), key=lambda found: found.line)


def _words(source: Source, definition: CodeDefinition) -> tuple[str, ...]:
    text = " ".join(source.lines[definition.start - 1 : definition.end])
    return tuple(text.replace(definition.name, " ").split()[:150])


class Project:
    def __init__(self, files: Sequence[ChangedFile], codebase: Codebase) -> None:
        self.codebase = codebase
        self.changed = {file.path: file for file in files}
        self.left = {file.old.path for file in files if file.old and (not file.diff.new or file.old.path != file.path)}
        """The paths that the change deleted or renamed."""
        self.code = lru_cache(_KEPT_TREES)(self._code)
        self.exists = cache(self._exists)
        self._info = cache(lambda path: codebase.repository.info(f"{codebase.tree}:{path}"))
        self.changes_a_line = cache(self._changes_a_line)
        self.definers = cache(self._definers)
        self.is_supplied = cache(self._is_supplied)

    def removals(self) -> Iterator[Removal]:
        for file in self.changed.values():
            old, new = file.old, file.new
            if not (old and old.language) or file.skipped or is_inert(old.path) or (file.diff.new and not new):
                continue
            has_left = old.path in self.left
            kept = {(definition.name, definition.parent) for definition in new.definitions} if new else set()
            gone: dict[tuple[str, str], Removal] = {}
            for definition in filter(_can_be_named, old.definitions):
                key = definition.name, definition.parent
                if key not in kept or (has_left and not definition.parent):
                    gone.setdefault(key, Removal(file, old, definition, only_moved=key in kept))
            if gone and not (self.is_git_ignored(old.path) if has_left else _is_newly_broken(old, new)):
                yield from gone.values()

    def naming(self, removal: Removal) -> list[str]:
        """Return the files of the same family of languages that may hold the name."""
        return self.codebase.paths_naming(removal.name, wanted=lambda path: family(path) == removal.family)

    def users(self, removal: Removal) -> Iterator[Code]:
        return filter(None, map(self.code, self.naming(removal)))

    def added_lines(self, path: str) -> frozenset[int]:
        return self.changed[path].added if path in self.changed else frozenset()

    def _changes_a_line(self, path: str, pattern: re.Pattern[str]) -> bool:
        file = self.changed[path]
        old, new = (set(source.lines if source else ()) for source in (file.old, file.new))
        return any(map(pattern.search, old ^ new))

    def text(self, path: str) -> str:
        source = self.codebase.source(path)
        return source.text if source else ""

    def _definers(self, name: str) -> set[Source]:
        """Return the files that define a name. A search for a common one is cut short, and may miss where it went."""
        written = (file.new for file in self.changed.values() if file.new and file.new.named(name))
        return {*written, *(source for source, _ in self.codebase.definitions(name))}

    def _is_supplied(self, removal: Removal) -> bool:
        """Return whether anything in the tree defines the name, or sets it on some object."""
        if any(family(source.path) == removal.family for source in self.definers(removal.name)):
            return True
        return any(user.sets_member(removal.name) for user in self.users(removal))

    @cached_property
    def package_roots(self) -> dict[str, set[str]]:
        """The folders that hold the changed Python packages, by the package's name."""
        roots = defaultdict(set)
        for path in paths_of(self.changed.values()):
            folders = folders_above(path)[:-1] if path.endswith(".py") else []
            for package in [folder for folder in folders if self.exists(f"{folder}/__init__.py")][-1:]:
                roots[posixpath.basename(package)].add(posixpath.dirname(package))
        return roots

    def _code(self, path: str) -> Code | None:
        source = self.codebase.source(path)
        return Code(source) if source and source.language else None

    def _exists(self, path: str) -> bool:
        # Most of the paths that an import could mean lie in a folder that is already known to be absent.
        return bool(self._info(posixpath.dirname(path)) and self._info(path))

    def is_git_ignored(self, path: str) -> bool:
        """Return whether git ignores a path. Such a file was only untracked, and a build still makes it."""
        for folder in folders_above(path):
            with suppress(ValueError):
                rules = GitIgnoreSpec.from_lines(self.text(posixpath.join(folder, ".gitignore")).splitlines())
                if rules.match_file(path.removeprefix(f"{folder}/")):
                    return True
        return False


def _can_be_named(definition: CodeDefinition) -> bool:
    is_field = definition.parent and definition.kind == "variable"
    return not is_field and definition.name.rstrip("?!").replace("$", "_").isidentifier()


def _is_newly_broken(old: Source, new: Source | None) -> bool:
    """Return whether the change added a syntax error, which can hide definitions from the outline."""
    return bool(new and Code(new).root.has_error and not Code(old).root.has_error)


def folders_above(path: str) -> list[str]:
    """Return the folders that hold a path, nearest first. The root is the empty string."""
    return ["/".join(folder.parts) for folder in PurePosixPath(path).parents]
