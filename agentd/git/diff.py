"""What differs between two trees, in a form that no user setting or odd path can distort."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from agentd.errors import UsageError
from agentd.git.repository import Repository
from agentd.git.run import NO_CONFIG, Git

MAX_FILE_BYTES = 4 << 20
MAX_DIFF_BYTES = 64 << 20
MAX_CHANGED_FILES = 100_000

SUBMODULE = "160000"
SYMLINK = "120000"

_RAW = ("diff-tree", "-r", "--raw", "-z", "--no-abbrev", "--ignore-submodules=none")
_PATCH = ("-p", "-U0", "--inter-hunk-context=0", "--no-ext-diff", "--no-textconv", "--no-color")
# A file's own lines cannot be taken for this, as git puts a sign before each.
_HUNK_HEADER = re.compile(rb"\n@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


class Hunk(NamedTuple):
    """The 1-based lines that were removed and those that took their place. Either may be empty."""

    old: range
    new: range


class Entry(NamedTuple):
    """One side of a changed file."""

    path: str
    mode: str
    blob: str

    @property
    def is_regular(self) -> bool:
        return self.mode not in (SUBMODULE, SYMLINK)


@dataclass(frozen=True)
class FileDiff:
    old: Entry | None
    new: Entry | None
    hunks: tuple[Hunk, ...] | None = None
    """None where git printed no lines: it took the file for binary, or the diff passed its size limit."""
    past_limit: bool = False

    @property
    def path(self) -> str:
        entry = self.new or self.old
        assert entry is not None
        return entry.path


def changed_entries(repository: Repository, base: str, head: str, *, renames: bool = False) -> list[FileDiff]:
    """Return the files that differ, without their lines."""
    if base == head:
        return []
    return _parse_raw(repository.git.run(*_RAW, "-M" if renames else "--no-renames", base, head))[0]


def changes_between(repository: Repository, pairs: Sequence[tuple[str, str]]) -> list[FileDiff]:
    """Return the files that differ in each pair of commits, in that order, with renames but without lines."""
    # To compare contents, a partial clone would have to fetch them.
    renames = "-M100%" if repository.is_partial else "-M"
    rows = "".join(f"{new} {old}\n" for old, new in pairs)
    return _parse_raw(repository.git.run(*_RAW, renames, "--stdin", "--no-commit-id", stdin=rows.encode()))[0]


def diff_trees(repository: Repository, base: str, head: str) -> list[FileDiff]:
    output, whole = repository.git.first_bytes(
        MAX_DIFF_BYTES, "-c", f"core.bigFileThreshold={MAX_FILE_BYTES}", *_RAW, *_PATCH, "-M", base, head
    )
    if not whole and b"\0\0" not in output:
        raise _too_many_files()
    files, patch = _parse_raw(output)
    if len(files) > MAX_CHANGED_FILES:
        raise _too_many_files()
    # Patches come in the order of the raw entries, so their headers, which quote odd paths, need no parsing.
    patches = (b"\n" + patch).split(b"\ndiff --git ")[1:]
    return list(_with_hunks(files, iter(patches if whole else patches[:-1])))


def diff_blobs(repository: Repository, old: str, new: str) -> tuple[Hunk, ...]:
    """Return the hunks of a text file that an attribute made git take for binary."""
    # Unlike diff-tree, this reads diff.orderFile, and fails if that path does not lead anywhere from here.
    return _hunks(repository.git.run("diff", *_PATCH, "--text", f"-O{os.devnull}", old, new)) or ()


def diff_bytes(old: bytes, new: bytes) -> tuple[Hunk, ...]:
    """Return the hunks between two texts in no repository. git does it, as difflib is slow where lines repeat."""
    with tempfile.TemporaryDirectory(prefix="agentd-") as folder:
        Path(folder, "old").write_bytes(old)
        Path(folder, "new").write_bytes(new)
        git = Git(Path(folder), env=NO_CONFIG)
        return _hunks(git.run("diff", "--no-index", *_PATCH, "--text", "old", "new", ok=(0, 1))) or ()


def _too_many_files() -> UsageError:
    return UsageError(f"the change touches more than {MAX_CHANGED_FILES:,} files", "Review a smaller range.")


def _parse_raw(output: bytes) -> tuple[list[FileDiff], bytes]:
    raw, _, patch = output.partition(b"\0\0")
    fields = iter(os.fsdecode(raw).rstrip("\0").split("\0") if raw else ())
    files = []
    for record in fields:
        old_mode, new_mode, old_blob, new_blob, status = record[1:].split()
        old_path = next(fields)
        new_path = next(fields) if status[0] in "RC" else old_path
        old = None if status == "A" else Entry(old_path, old_mode, old_blob)
        new = None if status == "D" else Entry(new_path, new_mode, new_blob)
        files.append(FileDiff(old, new))
    return files, patch


def _with_hunks(files: list[FileDiff], patches: Iterator[bytes]) -> Iterator[FileDiff]:
    for file in files:
        patch = next(patches, None)
        if patch is None:
            yield replace(file, past_limit=True)
        elif file.old and file.new and file.old.mode[:2] != file.new.mode[:2]:
            next(patches, None)  # A change of type is printed as a deletion and a creation.
            yield file
        else:
            yield replace(file, hunks=_hunks(patch))


def _hunks(patch: bytes) -> tuple[Hunk, ...] | None:
    headers = _HUNK_HEADER.findall(patch)
    if not headers and b"\nBinary files " in patch:
        return None
    return tuple(Hunk(_lines(*header[:2]), _lines(*header[2:])) for header in headers)


def _lines(first: bytes, count: bytes) -> range:
    """Return a hunk's lines. git numbers an empty range by the line before it; here it starts at the line after."""
    start, length = int(first), int(count or 1)
    return range(start, start + length) if length else range(start + 1, start + 1)
