"""Which files are left unread on purpose. A folder's name or a comment is never a reason: anyone may write those."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate
from pathlib import PurePosixPath
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from agentd.findings import shared_dismissals
from agentd.git.diff import MAX_FILE_BYTES
from agentd.git.repository import Repository

IGNORED = "ignored by review.ignore"
HIDDEN = "covered by a Read rule"
BY_RULE = (IGNORED, HIDDEN, "generated", "vendored")
"""The reasons that come from settings or attributes, and so may end while the file stays as it is."""

_LOCK_FILE = re.compile(
    r"(bun|Berksfile|Brewfile|Cargo|Chart|composer|conan|deno|flake|Gemfile|gems|glide|Gopkg|mix|MODULE\.bazel|paket"
    r"|pdm|Pipfile|pixi|Podfile|poetry|pubspec|rebar|renv|shard|stack\.yaml|uv|yarn)\.lock"
    r"|go(\.work)?\.sum|package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|bun\.lockb|Package\.resolved"
    r"|packages\.lock\.json|([\w-]+-)?gradle\.lockfile|\.terraform\.lock\.hcl"
)
_DISMISSAL = re.compile(rf"{re.escape(shared_dismissals.FOLDER)}/[^/]+\.json")
_BUNDLE_ENDINGS = (".min.js", ".min.mjs", ".min.cjs", ".min.css", ".js.map", ".css.map", ".min.map")
_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\n(?:ext-.*\n)*oid \S+\nsize \d+\n")
_ATTRIBUTE_LINE = re.compile(r'^[ \t]*(?:"([^"\n]+)"|([^\s#!]\S*))(.*)', re.MULTILINE)
_LINGUIST = re.compile(r"([-!]?)linguist-(generated|vendored)(?:=(true|false))?")
# Unlike a pattern in .gitignore, one in .gitattributes does not match a file by matching its folder. With this at the
# end of both the pattern and the path, no folder matches.
_END = "\0"


class _Mark(NamedTuple):
    pattern: GitIgnoreSpec
    kind: str
    is_set: bool | None


class Linguist:
    """The `linguist-generated` and `linguist-vendored` attributes in all the .gitattributes files of one tree."""

    def __init__(self, repository: Repository, tree: str) -> None:
        self.tree = tree
        self._repository = repository
        self._marks_in = cache(lambda folder: list(self._read(folder)))

    def of(self, path: str) -> dict[str, bool | None]:
        """Say whether the path is `generated` or `vendored`. As in git, the last line of the nearest file decides."""
        folders = accumulate((f"{name}/" for name in path.split("/")[:-1]), initial="")
        return {
            mark.kind: mark.is_set
            for folder in folders
            for mark in self._marks_in(folder)
            if mark.pattern.match_file(path.removeprefix(folder) + _END)
        }

    def _read(self, folder: str) -> Iterator[_Mark]:
        data = self._repository.file(self.tree, f"{folder}.gitattributes", MAX_FILE_BYTES) or b""
        for quoted, plain, words in _ATTRIBUTE_LINE.findall(data.decode("utf-8-sig", "replace")):
            pattern = re.sub(r"/\*\*$", "/**/*", quoted or plain) + _END
            for mark in filter(None, map(_LINGUIST.fullmatch, words.split())):
                with suppress(ValueError):  # git ignores a malformed pattern too.
                    is_set = None if mark[1] == "!" else not mark[1] and mark[3] != "false"
                    yield _Mark(GitIgnoreSpec.from_lines([pattern]), mark[2], is_set)


class Skips:
    """The rules by which files are skipped. They are never the branch's own, so a branch cannot hide itself."""

    def __init__(
        self,
        ignore: Sequence[str] = (),
        attributes: Linguist | None = None,
        hides: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._ignore = GitIgnoreSpec.from_lines(ignore)
        self._attributes = attributes
        self._hides = hides

    def by_name(self, path: str) -> str | None:
        """Return why a path is skipped, or None if it is to be read."""
        if self._ignore.match_file(path):
            return IGNORED
        if self._hides(path):
            return HIDDEN
        if _LOCK_FILE.fullmatch(PurePosixPath(path).name):
            return "lock file"
        if _DISMISSAL.fullmatch(path):  # Reading it could talk a reviewer out of a finding before the dismissal counts.
            return "shared dismissal"
        marks = self._attributes.of(path) if self._attributes else {}
        if kind := next((kind for kind, is_set in marks.items() if is_set), None):
            return kind
        return "minified" if path.endswith(_BUNDLE_ENDINGS) and marks.get("generated") is None else None


def skipped_by_content(path: str, versions: Sequence[bytes]) -> str | None:
    """Say why a text is not source code at all. Every version of it must agree."""
    if all(map(_LFS_POINTER.fullmatch, versions)):
        return "Git LFS pointer"
    return "image" if path.endswith(".svg") and all(map(has_long_lines, versions)) else None


def has_long_lines(data: bytes) -> bool:
    return len(data) > 1000 * (data.count(b"\n") + 1)
