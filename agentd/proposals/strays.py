"""Notice what an agent writes where git does not look, since no proposal can hold it.

That is an ignored path, a submodule, a nested repository, or a file that a sparse clone has not fetched. Caches and
build output do not count as writes.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath

from agentd.files import path_inside
from agentd.git.diff import SUBMODULE, Entry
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
    """The files of one worktree that its index lacks after everything was added."""

    def __init__(self, repository: Repository, git: Git, lent: Collection[str], unfetched: Collection[str]) -> None:
        """`lent` names the user's ignored files and folders that were put in the worktree."""
        assert git.work_tree is not None
        self._repository, self._git, self._root = repository, git, git.work_tree
        self._known = set(lent)
        self._unfetched = unfetched
        self._written: set[str] = set()
        self._refused: set[str] = set()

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

    def refusal_of_move(self, removed: Sequence[Entry], command: str) -> str | None:
        """Object if removed files went where git does not look. The new copies go, and the caller undoes the rest."""
        found = [path for path in self.listed(with_caches=True) if path not in self._known or _names(command, path)]
        removed_files = _RemovedFiles(self._repository, removed)
        targets = [path for path in found if removed_files.may_be_in(self._root, path, command)]
        if not targets:
            return None
        for path in set(targets) - self._known:
            if path_inside(self._root, (self._root / path).parent):
                (self._root / path).unlink()
        self._refused.update(targets)
        return (
            f"What this call changed was undone. git does not track {named(targets)}, so the user would have lost "
            f"{named([entry.path for entry in removed])} and got nothing instead. {_ADVICE}"
        )

    def warning_after(self, command: str) -> str | None:
        """Say which files a command has just made that the proposal lacks."""
        new = [path for path in self.listed() if path not in self._known]
        self._known.update(new)
        if not (written := [path for path in new if _names(command, path) or not _matches(path, _BUILD_OUTPUT)]):
            return None
        self._written.update(written)
        return (
            f"The command ran, but git does not track {named(written)}. "
            f"Neither the user nor the project's checks will get what is there. {_ADVICE} "
            "Otherwise delete it, or your work counts as incomplete."
        )

    def lost(self, proposed: Collection[str]) -> list[str]:
        """Return the files that commands wrote, and that are still there but not among the `proposed` paths."""
        return sorted(path for path in self._written.difference(proposed) if os.path.lexists(self._root / path))

    def notes(self, proposed: Collection[str]) -> list[str]:
        """Tell the user of the writes that came to nothing. `proposed` has the paths that the proposal changes."""
        paths = sorted({*self.lost(proposed), *self._refused.difference(proposed)})
        return [f"What the agent wrote to {named(paths)} was not kept: git does not track it."] if paths else []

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
    def _submodules(self) -> list[str]:
        return [path for path, entry in self._git.staged().items() if entry.startswith(SUBMODULE)]


class _RemovedFiles:
    def __init__(self, repository: Repository, entries: Sequence[Entry]) -> None:
        self._repository = repository
        self._names = {PurePosixPath(entry.path).name for entry in entries}
        self._blobs_by_size: dict[int, list[str]] = {}
        for entry in entries:
            if (info := repository.info(entry.blob)) and info.size:
                self._blobs_by_size.setdefault(info.size, []).append(entry.blob)

    def may_be_in(self, root: Path, path: str, command: str) -> bool:
        """Whether a file has the content or the name of one of them, or was written on purpose as they went."""
        file = root / path
        blobs = self._blobs_by_size.get(file.stat().st_size) if path_inside(root, file) and file.is_file() else None
        if blobs and file.read_bytes() in map(self._repository.read, blobs):
            return True
        if _matches(path, CACHES):
            return False
        is_meant = _names(command, path) and not _matches(path, _BUILD_OUTPUT)
        return is_meant or file.name in self._names or (file.stem in self._names and "." in file.stem)


def _names(command: str, path: str) -> bool:
    """Whether a command spells out a file's name, which shows that the agent meant to write it."""
    name = PurePosixPath(path).name
    return name in command and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w./-])", command))


def _matches(path: str, patterns: Sequence[str]) -> bool:
    *folders, name = path.split("/")
    parts = [*(f"{folder}/" for folder in folders), name]
    return any(fnmatchcase(part, pattern) for pattern in patterns for part in parts)
