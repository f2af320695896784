"""Notice what an agent writes where git does not look, since no proposal can hold it.

That is an ignored path, a submodule, a nested repository, or a file that a sparse clone has not fetched. Caches and
build output do not count as writes.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath

from agentd.files import path_inside
from agentd.git.diff import SUBMODULE, Entry, FileDiff
from agentd.git.repository import Repository
from agentd.git.run import Git
from agentd.proposals.merge import named

CACHES = (
    *("__pycache__/", "*.py[cod]", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".coverage"),
    *("*.egg-info/", "node_modules/"),
)
"""Running a project's tools leaves these, and not every project ignores them."""

# These count as build output only where the project ignores them.
_BUILD_OUTPUT = (
    *("build/", "dist/", "target/", "out/", "obj/", "bin/", "_build/", "coverage/", "htmlcov/", "venv/", ".venv/"),
    *(".tox/", ".nox/", ".next/", ".gradle/", "*cache/", "*.log", "*.[oa]", "*.so", "*.class", "*.tsbuildinfo"),
)
_ADVICE = "If it belongs to your change, use a path that git tracks, or change .gitignore first."


class Strays:
    """The files of one worktree that a proposal cannot hold, and the deletions that must not go ahead without them."""

    def __init__(self, repository: Repository, git: Git, lent: Collection[str], unfetched: Collection[str]) -> None:
        """`lent` names the user's ignored files and folders that were put in the worktree."""
        assert git.work_tree is not None
        self._repository, self._git, self._root = repository, git, git.work_tree
        self._known = set(lent)
        self._unfetched = unfetched
        self._written: dict[str, str] = {}
        """The files that commands wrote on purpose, with their blobs' ids."""
        self._typed: set[str] = set()
        """The written files whose content was in the command itself, and so did not come from another file."""
        self._refused: set[str] = set()
        self.rejected: dict[str, str] = {}
        """The files that git would track but that the agent may not change, with the blobs that it wrote there."""
        self._just_rejected: list[str] = []

    def reject(self, files: Iterable[FileDiff]) -> None:
        """Take note of the changes that a capture has left out."""
        written = [file.new for file in files if file.new]
        self._just_rejected = [entry.path for entry in written if self.rejected.get(entry.path) != entry.blob]
        self.rejected |= {entry.path: entry.blob for entry in written}
        if repositories := {entry.path for entry in written if entry.mode == SUBMODULE}:
            self._submodules.update(repositories)  # git no longer lists the files in them.

    def refusal_to_write(self, path: str) -> str | None:
        """Say why a tool may not write this file, if no proposal could hold it."""
        folders = map(str, PurePosixPath(path).parents[:-1])
        if inner := next((name for name in folders if self._is_repository(name)), None):
            why = f"{inner} is a submodule or a repository of its own. Tell the user what should change there."
        elif path in self._unfetched:
            why = "the file is outside the user's sparse checkout. Tell the user what should change there."
        elif rule := self._git.ignored([path]).get(path):
            why = f"git ignores it (by the pattern `{rule}`). {_ADVICE}"
        else:
            return None
        self._refused.add(path)
        return f"{path} was not written. Your change cannot hold it, because {why}"

    def refusal_of_move(self, changes: Sequence[FileDiff], command: str) -> str | None:
        """Object if a call moved files to where they are left out. The copies go, and the caller undoes the rest."""
        if not (removed := _removed_by(self._repository, changes)):
            return None
        found = [path for path in self.listed(with_caches=True) if path not in self._known or _mentions(command, path)]
        copies, names = self._copies_of(removed, found), {_name(entry.path) for entry in removed}
        targets = [path for path in found if path in copies or _looks_like_a_move(path, names, command)]
        if not (homes := [*targets, *self._just_rejected]):
            return None
        for path in targets:
            if path in self._known:  # It stays, and stands in the way only until the agent deletes it.
                self._written[path] = self._blob_of(path)
                continue
            self._refused.add(path)
            if path_inside(self._root, (self._root / path).parent):
                (self._root / path).unlink()
        return (
            f"What this call changed was undone. Your change cannot hold {named(homes)}, so the user would have lost "
            f"{named([entry.path for entry in removed])} and got nothing instead. {_ADVICE} "
            "If it is only a copy, such as a build's, delete it first."
        )

    def warning_after(self, command: str) -> str | None:
        """Say which files a command has just made that the proposal lacks."""
        new = [path for path in self.listed() if path not in self._known]
        self._known.update(new)
        if not (written := [path for path in new if _mentions(command, path) or not _matches(path, _BUILD_OUTPUT)]):
            return None
        self._written |= {path: self._blob_of(path) for path in written}
        self._typed.update(path for path in written if self._is_spelt_out(path, command))
        return (
            f"The command ran, but git does not track {named(written)}. "
            f"Neither the user nor the project's checks will get what is there. {_ADVICE} "
            "Otherwise delete it, or your work counts as incomplete."
        )

    def lost(self, proposed: Collection[str]) -> dict[str, str]:
        """Return the files that commands wrote, and that are still there but not among the `proposed` paths."""
        unproposed = sorted(self._written.keys() - proposed)
        return {path: self._written[path] for path in unproposed if os.path.lexists(self._root / path)}

    def unkept(self, proposed: Collection[str]) -> dict[str, str]:
        """Return the writes that came to nothing because git does not track their paths."""
        return dict.fromkeys(sorted(self._refused.difference(proposed)), "") | self.lost(proposed)

    def homeless(self, changes: Sequence[FileDiff], earlier: Mapping[str, str]) -> dict[str, Entry]:
        """Return the files that a proposal's changes delete or empty, and whose new home it may lack.

        While a file that a command produced is lost, that is all of them, as it may be an archive or a changed copy.
        Otherwise it is those with the name or the content of something that was left out, here or `earlier`.
        """
        if not (removed := _removed_by(self._repository, changes)):
            return {}
        proposed = {file.path for file in changes if file.new}
        self._written |= self._copies_of(removed, self.listed(with_caches=True))
        if any(path not in self._typed or self._blob_of(path) != blob for path, blob in self.lost(proposed).items()):
            return {entry.path: entry for entry in removed}
        left_out = {**self.unkept(proposed), **earlier, **self.rejected}
        added = [file.new for file in changes if file.new and not file.old]
        names = set(map(_name, left_out)) - {_name(entry.path) for entry in added}
        blobs = set(left_out.values()) - {file.new.blob for file in changes if file.new}
        return {entry.path: entry for entry in removed if _name(entry.path) in names or entry.blob in blobs}

    def listed(self, *, with_caches: bool = False) -> list[str]:
        excluded = [] if with_caches else [f"--exclude={pattern}" for pattern in CACHES]
        others = self._git.rows("ls-files", "-z", "--others", *excluded)
        others += [path for path in self._unfetched if os.path.lexists(f"{self._root}/{path}")]
        repositories = [*self._submodules, *(path for path in others if path.endswith("/"))]
        return [path for path in others if not path.endswith("/")] + list(self._files_in(repositories))

    def _files_in(self, repositories: Iterable[str]) -> Iterable[str]:
        for repository in repositories:
            for folder, folders, files in os.walk(self._root / repository):
                folders[:] = [name for name in folders if name != ".git"]
                yield from (str(Path(folder, name).relative_to(self._root)) for name in files)

    def _is_repository(self, folder: str) -> bool:
        return folder in self._submodules or os.path.lexists(self._root / folder / ".git")

    @cached_property
    def _submodules(self) -> set[str]:
        return {path for path, entry in self._git.staged().items() if entry.startswith(SUBMODULE)}

    def _copies_of(self, entries: Sequence[Entry], paths: Iterable[str]) -> dict[str, str]:
        """Return those of the paths that hold the content of one of the entries, with their blobs' ids."""
        blobs = {info.id: info.size for entry in entries if (info := self._repository.info(entry.blob)) and info.size}
        sizes = set(blobs.values())
        alike = (path for path in paths if self._size_of(path) in sizes)
        return {path: blob for path in alike if (blob := self._blob_of(path)) in blobs}

    def _is_spelt_out(self, path: str, command: str) -> bool:
        file, typed = self._root / path, command.encode(errors="replace")
        with suppress(OSError):
            if file.is_file() and file.stat().st_size <= len(typed) and path_inside(self._root, file):
                return file.read_bytes().strip() in typed
        return False

    def _size_of(self, path: str) -> int:
        file = self._root / path
        return file.stat().st_size if file.is_file() else 0

    def _blob_of(self, path: str) -> str:
        """Return the id that git would give a file, without storing it. It is empty if the file cannot be read."""
        file, algorithm = self._root / path, "sha256" if len(self._repository.empty_tree) == 64 else "sha1"
        with suppress(OSError):
            if (size := self._size_of(path)) and path_inside(self._root, file):
                with file.open("rb") as stream:
                    return hashlib.file_digest(stream, lambda: hashlib.new(algorithm, b"blob %d\0" % size)).hexdigest()
        return ""


def _removed_by(repository: Repository, changes: Iterable[FileDiff]) -> list[Entry]:
    """Return the files that these changes delete, empty or replace with a symlink."""

    def has_content(entry: Entry | None) -> bool:
        return bool(entry and entry.is_regular and (info := repository.info(entry.blob)) and info.size)

    return [file.old for file in changes if file.old and not has_content(file.new) and has_content(file.old)]


def _looks_like_a_move(path: str, names: Collection[str], command: str) -> bool:
    """Whether a new file has one of the removed files' names, or was written on purpose as they went."""
    file = PurePosixPath(path)
    is_meant = _mentions(command, path) and not _matches(path, _BUILD_OUTPUT)
    return not _matches(path, CACHES) and (is_meant or file.name in names or (file.stem in names and "." in file.stem))


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _mentions(command: str, path: str) -> bool:
    """Whether a command spells out a file's name, which shows that the agent meant to write it."""
    name = _name(path)
    return name in command and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w./-])", command))


def _matches(path: str, patterns: Sequence[str]) -> bool:
    *folders, name = path.split("/")
    parts = [*(f"{folder}/" for folder in folders), name]
    return any(fnmatchcase(part, pattern) for pattern in patterns for part in parts)
