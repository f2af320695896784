"""The rules files that an agent follows: those for all its work, and those for the files that it reads."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path

from pathspec import GitIgnoreSpec

from agentd.definitions.catalog import MAX_FILES, as_list, markdown_in
from agentd.definitions.front_matter import decoded, parse
from agentd.encoding import decode
from agentd.errors import UsageError
from agentd.files import path_inside
from agentd.git.diff import MAX_FILE_BYTES, SUBMODULE, SYMLINK
from agentd.git.repository import Repository, Unfetched
from agentd.secrets import mask

MAX_ALWAYS_CHARS = 100_000
MAX_PATH_CHARS = 40_000
_MAX_HOPS = 4
_MAX_IMPORTS = 100
_MAX_PATTERNS = 1000
_MAX_LINKS = 16
_FOLDER = "40000"

_CLAUDE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_RULE_FOLDERS = (".claude/rules", ".agentd/rules")
# Code blocks and inline code, in which `@name` is not an import.
_CODE = re.compile(
    r"^[ \t]*(`{3,}+(?!.*`)|~{3,}+)(?s:.*?)(?:^[ \t]*\1|\Z)|(?<!`)(`++)(?:.|\n(?!\n))+?(?<!`)\2(?!`)", re.M
)
_IMPORT = re.compile(r"(?<![^\s(*_])@((?:\\ |[^\s#])+)")


class Rules:
    """The rules files. Each mapping goes from a file's name to its masked text, with the most general first."""

    def __init__(
        self,
        repository: Repository,
        commit: str,
        *,
        checkout: Path | None = None,
        config_folder: Path | None = None,
        for_review: bool = False,
        hides: Callable[[str], bool] = lambda path: False,
    ) -> None:
        """Read a commit's rules. `checkout` adds the files that the commit lacks, which a review does not want."""
        if for_review:
            checkout = config_folder = None
        self._sources, self._for_review = _Sources(repository, commit, checkout, hides), for_review
        self._read, self._in_folder = cache(self._sources.read), cache(self._folder_files)
        self._loaded = cache(self._with_imports)
        self._scoped: list[tuple[GitIgnoreSpec, str]] = []
        self._bodies: dict[str, str] = {}
        names = ["REVIEW.md"] if for_review else []
        if config_folder:
            own = (str(config_folder.absolute() / name) for name in ("CLAUDE.md", "AGENTS.md"))
            names += [name for name in own if self._read(name)][:1]
            names += self._unscoped(str(config_folder.absolute() / "rules"))
        names += [*self._in_folder(""), *(name for folder in _RULE_FOLDERS for name in self._unscoped(folder))]
        self._general = self._gathered(names, set())
        self.always: Mapping[str, str] = self._fitted(self._general, MAX_ALWAYS_CHARS)
        """The rules that an agent follows in all its work."""
        self.cut = [name for name, text in self._general.items() if text != self.always[name]]
        """The names of those files that were too long to fit."""

    @property
    def remarks(self) -> tuple[str, ...]:
        """Notes on what has been left out so far."""
        return tuple(dict.fromkeys(self._sources.remarks))

    def for_path(self, *paths: str) -> Mapping[str, str]:
        """Return the rules for these files in addition to `always`. The paths are relative to the repository's root."""
        names: list[str] = []
        for path in map(posixpath.normpath, paths):
            *folders, _ = path.split("/")
            if not path.startswith(("/", "../")):
                names += [name for end in range(len(folders)) for name in self._in_folder("/".join(folders[: end + 1]))]
                names += [name for spec, name in self._scoped if spec.match_file(path)]
        return self._fitted(self._gathered(names, set(self._general.values())), MAX_PATH_CHARS) if names else {}

    def _folder_files(self, folder: str) -> list[str]:
        """Return a folder's CLAUDE.md files. AGENTS.md counts in a review, or if neither it nor the root has those."""

        def present(where: str, names: Iterable[str]) -> list[str]:
            return [path for name in names if self._read(path := posixpath.join(where, name))]

        claude = present(folder, _CLAUDE_FILES)
        if self._for_review or not (claude or present("", _CLAUDE_FILES)):
            return [*present(folder, ["AGENTS.md"]), *claude]
        return claude

    def _unscoped(self, folder: str) -> Iterator[str]:
        """Yield a rules folder's files that apply everywhere. Those with valid `paths` are kept for `for_path`."""
        for name in self._sources.markdown_in(folder):
            if not (found := self._read(name)):
                continue
            try:
                spec, self._bodies[name] = _scope(found[1], name)
            except UsageError as error:
                self._sources.remarks.append(f"{error.message}, so it holds for every file")
                spec = None
            if spec:
                self._scoped.append((spec, name))
            else:
                yield name

    def _with_imports(self, first: str) -> dict[str, str]:
        """Read files and their imports breadth first, so that each file is reached by its fewest hops."""
        texts: dict[str, str] = {}
        waiting = [(first, _MAX_HOPS if first == "REVIEW.md" else 0)]
        for name, hops in waiting:
            if name in texts or not (found := self._read(name)):
                continue
            if len(texts) > _MAX_IMPORTS:
                self._sources.remarks.append(f"{first}: left out: its imports after the first {_MAX_IMPORTS}")
                break
            real, text = found
            texts[name] = mask(self._bodies.get(name, text)).strip()
            if hops < _MAX_HOPS:
                waiting += [(imported, hops + 1) for imported in self._imports(real, texts[name])]
        return texts

    def _imports(self, importer: str, text: str) -> Iterator[str]:
        is_own = os.path.isabs(importer)
        prose = _CODE.sub(" ", text[:MAX_ALWAYS_CHARS]) if "@" in text else ""
        for written in dict.fromkeys(_IMPORT.findall(prose)):
            target = written.replace("\\ ", " ").rstrip(".,;:!?)*_\"'")
            target = os.path.expanduser(target) if target.startswith("~/") else target
            path = posixpath.normpath(posixpath.join(posixpath.dirname(importer), target))
            if is_own or not path.startswith(("/", "../")):
                yield path
            else:
                self._sources.remarks.append(f"{importer}: left out: @{written}, which is outside the repository")

    def _gathered(self, names: Iterable[str], known: set[str]) -> dict[str, str]:
        """Load files with their imports, and leave out each text that is empty or `known` already."""
        texts: dict[str, str] = {}
        for first in dict.fromkeys(names):
            for name, text in self._loaded(first).items():
                if text and text not in known:
                    known.add(text)
                    texts[name] = text
        return texts

    def _fitted(self, texts: dict[str, str], room: int) -> dict[str, str]:
        """Fit the texts into the room by cutting the longest, so that no one file crowds out the rest."""
        fitted = dict(texts)
        for done, name in enumerate(sorted(texts, key=lambda name: len(texts[name]))):
            share, text = room // (len(texts) - done), texts[name]
            room -= min(share, len(text))
            if len(text) > share:
                fitted[name] = (
                    f"{text[:share]}\n[Cut here: at least {len(text) - share:,} more characters did not fit.]"
                )
                self._sources.remarks.append(f"{name}: cut, since the rules are too long together")
        return fitted


def is_rules_file(path: str) -> bool:
    """Tell by its name whether a file holds rules. A file that is only imported is not recognised."""
    in_folder = path.startswith(tuple(f"{folder}/" for folder in _RULE_FOLDERS)) and path.endswith(".md")
    return in_folder or posixpath.basename(path) in (*_CLAUDE_FILES, "AGENTS.md")


@lru_cache(maxsize=256)
def _scope(text: str, name: str) -> tuple[GitIgnoreSpec | None, str]:
    """Return the patterns of a rules file's `paths`, or None if it has none, and the file's body."""
    fields, body = parse(text.encode(errors="replace"), name)
    patterns = as_list(fields.get("paths") or [])
    if not isinstance(patterns, list) or not all(isinstance(pattern, str) for pattern in patterns):
        raise UsageError(f'{name}: "paths" should be a list of patterns')
    patterns = [re.sub(r"^\./", "/", pattern.strip()) for pattern in patterns]
    for index, pattern in enumerate(patterns):  # The list grows as each `{a,b}` is spelt out.
        if len(patterns) > _MAX_PATTERNS:
            raise UsageError(f'{name}: "paths" stands for over {_MAX_PATTERNS:,} patterns')
        while choice := re.search(r"\{([^{}]*,[^{}]*)\}", pattern):
            pattern, *others = (
                pattern[: choice.start()] + option.strip() + pattern[choice.end() :] for option in choice[1].split(",")
            )
            patterns[index : index + 1] = [pattern, *others]
    try:
        return GitIgnoreSpec.from_lines(patterns) if patterns else None, body
    except (ValueError, re.error) as error:
        raise UsageError(f'{name}: "paths" should hold gitignore patterns') from error


class _Sources:
    """Reads rules files. A relative path is in the repository and cannot leave it; an absolute one is the user's."""

    def __init__(
        self, repository: Repository, commit: str, checkout: Path | None, hides: Callable[[str], bool]
    ) -> None:
        self._repository, self._checkout, self._hides = repository, checkout, hides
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
