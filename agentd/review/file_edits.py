"""Describe a change by its content alone, so that it is recognised in other commits."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from agentd.git.diff import Entry, FileDiff, changes_between, diff_trees
from agentd.git.repository import Repository
from agentd.hashing import digest
from agentd.review.scope import Change
from agentd.store.ledger import FileEdit

_LATEST_COMMITS = 50


@lru_cache(maxsize=64)
def file_edits(repository: Repository, base: str | None, head: str) -> tuple[FileEdit, ...]:
    """Return what differs between two commits, which are given by their ids."""
    return tuple(_edit(repository, diff) for diff in diff_trees(repository, base or repository.empty_tree, head))


def edits_read_with(repository: Repository, change: Change) -> list[FileEdit]:
    """Return the edits that a complete review has read: the change's own, and what is left after any of its commits.

    The latter are what a push has to send once the earlier commits are on the remote, as in a stack of branches.
    """
    pairs = [(commit.id, change.head) for commit in change.commits[1:_LATEST_COMMITS]]
    remainders = changes_between(repository, pairs) if pairs else []
    return [*file_edits(repository, change.base, change.head), *(_edit(repository, diff) for diff in remainders)]


def as_skipped(edit: FileEdit) -> FileEdit:
    """Return the form in which an edit is recorded when a rule kept it from the model. It matches no real reading."""
    old, new, *parts = (digest("skipped", part) for part in (edit.old, edit.new, *edit.parts))
    return FileEdit(edit.path, old, new, tuple(parts))


def _edit(repository: Repository, diff: FileDiff) -> FileEdit:
    # Every new file starts from the same state, so that it is still known if it is renamed later.
    old, new = digest(diff.old), digest(diff.new or diff.path)
    names = digest(*(entry and (entry.path, entry.mode) for entry in (diff.old, diff.new)))
    if diff.hunks and diff.old and diff.new and diff.old.is_regular:
        return FileEdit(diff.path, old, new, (names, *_hunk_digests(repository, diff)))
    return FileEdit(diff.path, old, new, (names, digest(old, new)))


def _hunk_digests(repository: Repository, diff: FileDiff) -> Iterator[str]:
    """A hunk's place is told by the lines beside it, which no clean rebase changes, and by its outermost block."""
    old, new = _lines(repository, diff.old), _lines(repository, diff.new)
    block, searched = "", 0
    for hunk in diff.hunks or ():
        start, stop = hunk.new.start - 1, hunk.new.stop - 1
        block = next((line for line in reversed(new[searched:start]) if line[:1].strip()), block)
        searched = start
        removed = old[hunk.old.start - 1 : hunk.old.stop - 1]
        is_indented = next((line for line in (*new[start:stop], *removed) if line.strip()), "")[:1].isspace()
        yield digest(is_indented and block, removed, new[max(start - 1, 0) : stop + 1])


def _lines(repository: Repository, entry: Entry | None) -> list[str]:
    return repository.read(entry.blob).decode("latin-1").split("\n") if entry else []
