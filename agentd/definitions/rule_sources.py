"""Read rules files from a commit, from the checkout's files that the commit lacks, and from the user's folder."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from agentd.definitions.catalog import MAX_FILES, markdown_in
from agentd.definitions.front_matter import decoded
from agentd.encoding import decode
from agentd.files import path_inside
from agentd.git.diff import MAX_FILE_BYTES, SUBMODULE, SYMLINK
from agentd.git.repository import Repository, Unfetched

_FOLDER = "40000"
_MAX_LINKS = 16


class Sources:
    """Reads rules files. A relative path is in the repository and cannot leave it; an absolute one is the user's."""

    def __init__(
        self, repository: Repository, commit: str, checkout: Path | None, hides: Callable[[str], bool]
    ) -> None:
        self._repository, self._hides = repository, hides
        self._checkout = checkout
        self._root = repository.tree(commit)
        self._entries = cache(repository.entries)
        self.remarks: list[str] = []

    def read(self, path: str) -> tuple[str, str] | None:
        """Return the path that a file's links lead to, and its unmasked text."""
        try:
            return _on_disk(path, path) if os.path.isabs(path) else self._in_project(path)
        except Unfetched:
            self.remarks.append(f"{path}: left out: this partial clone lacks it, and git could not fetch it")
            return None

    def _in_project(self, path: str) -> tuple[str, str] | None:
        real, mode, blob = self._look_up(path)
        if not mode and self._checkout and os.path.lexists(self._checkout / path):
            # An ignored file may hold secrets, so an import or a link can only bring in one that is Markdown.
            target = path_inside(self._checkout, self._checkout / path)
            real, mode = (str(target), "file") if target and target.suffix.lower() == ".md" else ("", "")
        if not real:
            self.remarks.append(f"{path}: left out: it does not lead to a rules file in the repository")
        elif mode and (self._hides(path) or self._hides(real)):
            self.remarks.append(f"{path}: left out: a Read rule covers it")
        elif mode == "file" and self._checkout:
            return _on_disk(real, self._checkout / real)
        elif mode not in ("", _FOLDER, SUBMODULE):
            info = self._repository.info(blob)
            if info and info.size <= MAX_FILE_BYTES:
                return _text(real, self._repository.read(blob))
            return _text(real, self._repository.git.first_bytes(MAX_FILE_BYTES, "cat-file", "blob", blob)[0])
        return None

    def markdown_in(self, folder: str) -> list[str]:
        if os.path.isabs(folder):
            return [file.source for file in markdown_in(Path(folder), None, self.remarks)]
        paths = set(islice(self._committed(folder, set()), MAX_FILES))
        if self._checkout:
            paths |= {file.source for file in markdown_in(self._checkout / folder, self._checkout, self.remarks)}
        return sorted(paths)

    def _committed(self, folder: str, seen: set[str]) -> Iterator[str]:
        """Yield the commit's Markdown files below a folder. `seen` stops a circle of links."""
        real, mode, tree = self._look_up(folder)
        if mode != _FOLDER or real in seen or len(seen) > MAX_FILES:
            return
        seen.add(real)
        for name in self._entries(tree):
            if not name.lower().endswith(".md"):
                yield from self._committed(f"{folder}/{name}", seen)
            elif name.lower() != "readme.md" and not name.startswith("."):
                yield f"{folder}/{name}"

    def _look_up(self, path: str) -> tuple[str, str, str]:
        """Follow a path and its links in the commit, and return the real path, the mode and the object's id.

        The mode is empty if the file is missing. The path is empty too if it leaves the repository.
        """
        waiting, links = path.split("/"), 0
        trail = [("", _FOLDER, self._root)]
        while waiting:
            name, (folder, mode, tree) = waiting.pop(0), trail[-1]
            if name in ("", "."):
                continue
            if name == "..":
                trail.pop()
                if not trail:
                    return "", "", ""
            elif not (entry := self._entries(tree).get(name) if mode == _FOLDER else None):
                return path, "", ""
            elif entry[0] != SYMLINK:
                trail.append((posixpath.join(folder, name), *entry))
            else:
                target = os.fsdecode(self._repository.read(entry[1])[:4096])
                if (links := links + 1) > _MAX_LINKS or target.startswith("/"):
                    return "", "", ""
                waiting[:0] = target.split("/")
        real, mode, found = trail[-1]
        return real or ".", mode, found


def _on_disk(name: str, file: str | Path) -> tuple[str, str] | None:
    if not os.path.isfile(file):
        return None
    try:
        with open(file, "rb") as opened:
            return _text(name, opened.read(MAX_FILE_BYTES))
    except OSError as error:
        return name, f"[This file was left out: {error.strerror}.]"


def _text(name: str, data: bytes) -> tuple[str, str] | None:
    """Decode a file. For a huge one, `data` is only its start, which is still more than the rules have room for."""
    if len(data) == MAX_FILE_BYTES:  # It may end in the middle of a character.
        data = next((start for cut in range(4) if not decode(start := data[: len(data) - cut]).is_guess), data)
    return None if "\0" in (text := decoded(data, guess=True)) else (name, text)
