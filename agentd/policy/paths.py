"""Resolve paths as an agent sees them, with its worktree in the place of the user's checkout."""

from __future__ import annotations

import errno
import fnmatch
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agentd.policy.patterns import path_pattern
from agentd.policy.shell.words import GLOB, HOLE, plain

PROTECTED = (
    ".agentd/settings.json",
    ".agentd/settings.local.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".mcp.json",
)

_MAX_LINKS = 40
_MAX_MATCHES = 500
_MAX_PATH = 4096


@dataclass(frozen=True)
class Places:
    root: Path
    """The agent's worktree."""
    checkout: Path
    home: Path
    protected: tuple[str, ...] = ()
    """Files that may not be written, besides PROTECTED, relative to the root."""


@dataclass(frozen=True)
class Target:
    """A path that a call names. Both of its forms are absolute, and under the checkout if they are in the worktree."""

    written: str
    resolved: str | None
    """The path with its symlinks followed, or None if that cannot be known before the call runs."""
    is_folder: bool = False

    @property
    def names(self) -> set[str]:
        return {self.written, self.resolved or self.written}


def below(path: str, folder: str) -> str | None:
    """Return the rest of `path` if it is in `folder`. That is empty for the folder itself."""
    prefix = folder.rstrip("/") + "/"
    return path[len(prefix) :] if f"{path}/".startswith(prefix) else None


class PathView:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._root, self.checkout, self.home = map(os.path.realpath, (places.root, places.checkout, places.home))
        self._aliases = {self._root: self.checkout, str(places.root): self.checkout}
        self._aliases |= {str(places.checkout): self.checkout, str(places.home): self.home}

    def locate(self, path: str) -> Target:
        path = os.path.join(self.checkout, path)
        written = self._seen(os.path.normpath("/" + path.lstrip("/")))
        resolved = self._resolve(path) if len(path) < _MAX_PATH else None
        return Target(written, resolved, resolved is not None and os.path.isdir(self._on_disk(resolved)))

    def locate_input(self, path: str) -> Target:
        """Locate the path in a file tool's input, which may start with `~/`."""
        return self.locate(self.home + path[1:] if path.startswith("~/") else path)

    def targets(self, word: str) -> list[Target]:
        """Return what an absolute path in a shell command may name, with the present matches of its globs."""
        if HOLE in word:  # An unknown start, as in `$PWD/.git`, most likely stands for the checkout.
            tail = plain(word).rpartition(HOLE)[2]
            return [Target(os.path.normpath(self.checkout + (tail if tail.startswith("/") else "/$?")), None)]
        written = self.locate(plain(word))
        if not GLOB.search(word):
            return [written]
        paths = [""]
        for name in word.split("/")[1:]:
            paths = [f"{path}/{match}" for path in paths for match in self._matches(path, name)]
            if len(paths) > _MAX_MATCHES:
                return [Target(written.written, None)]
        return [written, *map(self.locate, paths)]

    def inside(self, path: str | None) -> str | None:
        """Return an absolute path as a path from the repository's root, or None if it is outside."""
        return None if path is None else below(path, self.checkout)

    def in_temp(self, path: str | None) -> bool:
        if path is None or below(path, "/tmp") is None:
            return False
        return self.inside(path) is None and below(path, self.home) is None

    def shown(self, target: Target) -> str:
        inside = self.inside(target.written)
        return target.written if inside is None else inside or "."

    def covers(self, spec: str | None, path: str, *, is_folder: bool, any_case: bool) -> bool:
        """Return whether a rule's path pattern matches. A rule without one covers every path.

        `any_case` is for deny and ask rules, which also hold where an absolute path was written with one slash.
        """
        if spec is None:
            return True
        is_absolute = re.match("/[^/]", spec) and self.inside(self._seen(spec)) is not None
        if any_case and is_absolute and self.covers(f"/{spec}", path, is_folder=is_folder, any_case=True):
            return True
        base = self.checkout
        if spec.startswith("//"):
            base, spec = "/", self._seen(spec[1:]) + "/" * spec.endswith("/")
        elif spec.startswith("~/"):
            base, spec = self.home, spec[1:]
        rest = below(path, base)
        return rest is not None and bool(path_pattern(spec, any_case).search((rest or ".") + "/" * is_folder))

    def protects(self, target: Target, *, with_contents: bool) -> bool:
        """Return whether the target is in .git or is protected. `with_contents` counts the files below a folder too."""
        for path in target.names:
            inside = self.inside(path)
            if ".git" in (path if inside is None else inside).lower().split("/") and not self.in_temp(path):
                return True
            for file in self._protected:
                holds = with_contents and target.resolved is not None and below(file, path.casefold()) is not None
                if holds or below(path.casefold(), file) is not None:
                    return True
        return False

    @cached_property
    def _protected(self) -> set[str]:
        files = (*PROTECTED, *self._places.protected)
        return {name.casefold() for file in files for name in self.locate(file).names}

    def _seen(self, path: str) -> str:
        """Spell a path in the worktree, the checkout or the home folder in the one way that rules are matched in."""
        for alias, name in self._aliases.items():
            if (rest := below(path, alias)) is not None:
                return os.path.normpath(os.path.join(name, rest))
        return path

    def _on_disk(self, path: str) -> str:
        inside = self.inside(path)
        return path if inside is None else os.path.join(self._root, inside)

    def _resolve(self, path: str) -> str | None:
        """Resolve a path like realpath, except that a link into the checkout leads into the worktree."""
        done, names, links = "/", path.split("/")[::-1], 0
        while names:
            done = self._seen(os.path.normpath(os.path.join(done, names.pop())))
            if links > _MAX_LINKS or done in ("/proc", "/dev/fd"):  # Those depend on the process that asks.
                return None
            try:
                link = os.readlink(self._on_disk(done))
            except UnicodeError:
                return None
            except OSError as error:
                if error.errno == errno.ENAMETOOLONG and len(os.path.basename(done)) < 256:
                    return None
                continue
            done, links = "/" if link.startswith("/") else os.path.dirname(done), links + 1
            names += link.split("/")[::-1]
        return done

    def _matches(self, folder: str, name: str) -> list[str]:
        """Expand one name of a glob in a folder, as the shell would."""
        if not GLOB.search(name):
            return [name]
        resolved = self._resolve(folder)
        try:
            entries = os.listdir(self._on_disk(resolved)) if resolved else []
        except OSError:
            return []
        pattern = re.sub(r"\[\[:\w+:\]\]", "?", plain(name)).replace("[^", "[!")
        return [entry for entry in fnmatch.filter(entries, pattern) if name[0] == "." or entry[0] != "."]
