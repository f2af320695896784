"""The changed files of a change, each either readable or left out for a stated reason."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from agentd.codebase.codebase import Codebase
from agentd.codebase.languages import language_of
from agentd.codebase.source import Source, is_binary
from agentd.git.diff import (
    MAX_DIFF_BYTES,
    MAX_FILE_BYTES,
    SUBMODULE,
    Entry,
    FileDiff,
    Hunk,
    diff_blobs,
    diff_trees,
)
from agentd.git.repository import Repository
from agentd.review.skips import HIDDEN, IGNORED, Skips, skipped_by_content

_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# A .ts file may be an MPEG transport stream, whose 188-byte packets each start with "G".
_VIDEO = re.compile(rb"(?:G.{187}){3}", re.DOTALL)


@dataclass(frozen=True)
class ChangedFile:
    diff: FileDiff
    old: Source | None = None
    new: Source | None = None
    hunks: tuple[Hunk, ...] = ()
    skipped: str | None = None
    """Why no model needs to read it. A skipped text file still has its sources, for the built-in checks."""
    unreadable: str | None = None
    """Why no model can read it, though one should."""

    @property
    def path(self) -> str:
        return self.diff.path

    @property
    def readable(self) -> bool:
        return not (self.skipped or self.unreadable)

    @cached_property
    def added(self) -> frozenset[int]:
        return frozenset(line for hunk in self.hunks for line in hunk.new)

    @cached_property
    def removed(self) -> frozenset[int]:
        return frozenset(line for hunk in self.hunks for line in hunk.old)


@lru_cache(maxsize=2)
def diff_of(repository: Repository, base: str, head: str) -> Sequence[FileDiff]:
    """Return the diff between two object ids. It is cached, since a hook's estimate and its review both need it."""
    return diff_trees(repository, base, head)


def changed_files(base: str, codebase: Codebase, skips: Skips) -> list[ChangedFile]:
    """Return the files that differ between the commit or tree `base` and the codebase."""
    files = [_load(diff, codebase, skips) for diff in diff_of(codebase.repository, base, codebase.tree)]
    for file in files:
        if file.new:
            codebase.remember(file.new)
    return files


def _load(diff: FileDiff, codebase: Codebase, skips: Skips) -> ChangedFile:
    file = _read(diff, codebase, skips)
    if file.unreadable and diff.old and diff.new and diff.old.blob == diff.new.blob:
        return ChangedFile(diff)  # Only its name or mode changed, which a model can be told.
    return file


def _read(diff: FileDiff, codebase: Codebase, skips: Skips) -> ChangedFile:
    repository = codebase.repository
    skipped = skips.by_name(diff.path)
    if skipped == IGNORED:
        return ChangedFile(diff, skipped=skipped)
    if skipped != HIDDEN and diff.old and not skips.by_name(diff.old.path):
        skipped = None  # A new name does not hide the edits that come with it.
    entries = [entry for entry in (diff.old, diff.new) if entry and entry.mode != SUBMODULE]
    if entries[-1:] != [diff.new or diff.old]:
        return ChangedFile(diff, skipped="submodule")
    if diff.past_limit:
        return _left_out(diff, skipped, f"past the {MAX_DIFF_BYTES >> 20} MiB limit on a diff")
    if any(_is_large(codebase, entry) for entry in entries):
        start, _ = repository.git.first_bytes(8000, "cat-file", "blob", entries[-1].blob)
        return _not_text(diff, skipped, start) or _left_out(diff, skipped, f"over {MAX_FILE_BYTES >> 20} MiB")

    contents = {entry: repository.read(entry.blob) for entry in entries}
    if left_out := _not_text(diff, skipped, contents[entries[-1]]):
        return left_out
    sources = {
        entry: codebase.load(entry.path, entry.blob, data) for entry, data in contents.items() if not is_binary(data)
    }
    old, new = (sources.get(entry) if entry else None for entry in (diff.old, diff.new))
    hunks = diff.hunks
    if hunks is None and diff.old and diff.new and old and new:
        hunks = diff_blobs(repository, diff.old.blob, diff.new.blob)
    elif hunks is None or bool(old) != bool(diff.old):
        hunks = (Hunk(_all_lines(old), _all_lines(new)),)
    if old and new:
        new.derives_from(old, hunks)
    return ChangedFile(diff, old, new, hunks, skipped or skipped_by_content(diff.path, list(contents.values())))


def _is_large(codebase: Codebase, entry: Entry) -> bool:
    info = codebase.repository.info(entry.blob)
    return info is not None and info.size > MAX_FILE_BYTES


def _not_text(diff: FileDiff, skipped: str | None, data: bytes) -> ChangedFile | None:
    if data.startswith(_UTF16_MARKS):
        return _left_out(diff, skipped, "UTF-16 text")
    if not is_binary(data):
        return None
    if language_of(diff.path) and not _VIDEO.match(data):
        return _left_out(diff, skipped, "source file with NUL bytes")
    return ChangedFile(diff, skipped=skipped or "binary")


def _left_out(diff: FileDiff, skipped: str | None, why: str) -> ChangedFile:
    if skipped or diff.new is None:
        return ChangedFile(diff, skipped=skipped or f"deleted, {why}")
    return ChangedFile(diff, unreadable=why)


def _all_lines(source: Source | None) -> range:
    return range(1, len(source.lines) + 1 if source else 1)


def paths_of(files: Iterable[ChangedFile]) -> set[str]:
    """Return the paths of some changed files, including their names from before a rename."""
    return {entry.path for file in files for entry in (file.diff.old, file.diff.new) if entry}
