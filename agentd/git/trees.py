"""List the files of a tree, and make a tree or a file that differs from another in chosen places."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping

from agentd.git.diff import Entry, Hunk, changed_entries
from agentd.git.repository import Repository
from agentd.git.run import Git


def files_of(repository: Repository, tree: str) -> list[Entry]:
    return [file.new for file in changed_entries(repository, repository.empty_tree, tree) if file.new]


def index_entry(entry: Entry | None) -> str:
    """Return a file's mode and blob in the form that `Git.stage` takes."""
    return f"{entry.mode} {entry.blob}" if entry else ""


def with_entries(git: Git, tree: str, entries: Mapping[str, Entry | None]) -> str:
    """Return a tree with some files replaced, or for None removed. It is written to the store that `git` writes to."""
    if not entries:
        return tree
    with git.temporary_index() as indexed:
        indexed.run("-c", "core.sparseCheckout=false", "read-tree", tree)
        indexed.stage({path: index_entry(entry) for path, entry in entries.items()}, len(tree))
        return indexed.write_tree()


def with_hunks(repository: Repository, old: Entry, new: Entry, hunks: Iterable[Hunk]) -> Entry:
    """Return the old file with only these of the hunks that lead to the new one. They must be in the file's order."""
    lines, new_lines = (io.BytesIO(repository.read(entry.blob)).readlines() for entry in (old, new))
    for removed, added in reversed(list(hunks)):
        lines[removed.start - 1 : removed.stop - 1] = new_lines[added.start - 1 : added.stop - 1]
    return old._replace(blob=repository.write_blob(b"".join(lines)))
