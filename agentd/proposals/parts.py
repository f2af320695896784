"""Take some files or hunks out of a proposal, and put them back.

A part is a commit on the proposal's base. Once it is applied it becomes the base, so the proposal shows only the rest.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from agentd.errors import UsageError
from agentd.git.diff import MAX_FILE_BYTES, Entry, FileDiff, Hunk, changed_entries, diff_trees
from agentd.git.repository import Repository
from agentd.git.trees import with_entries, with_hunks
from agentd.hashing import digest
from agentd.proposals import proposals
from agentd.proposals.merge import carry_change, merge_marking, named
from agentd.protocol import Proposal


def hunks_of(file: FileDiff) -> dict[str, Hunk]:
    """Return the hunks that can be taken alone, by id. An id stays the same when the file's other hunks are taken."""
    old, new = file.old, file.new
    if not (old and new and old.path == new.path and old.is_regular and new.is_regular):
        return {}
    return {
        digest(new.path, new.blob, hunk.new.start, len(hunk.new), len(hunk.old))[:12]: hunk for hunk in file.hunks or ()
    }


def chosen_part(
    repository: Repository, proposal: Proposal, paths: Sequence[str], hunk_ids: Collection[str]
) -> str | None:
    """Commit these paths and hunks on the proposal's base. Return None if that is all of the proposal."""
    if not (paths or hunk_ids):
        return None
    files = diff_trees(repository, proposal.base, proposal.head)
    if unknown := [path for path in paths if not any(_is_under(file, path) for file in files)]:
        changed = named([file.path for file in proposal.files])
        raise UsageError(f"{proposal.id} does not change {named(unknown)}", f"It changes {changed}.")
    entries: dict[str, Entry | None] = {}
    missing = set(hunk_ids)
    for file in files:
        hunks = hunks_of(file)
        chosen = [hunk for hunk_id, hunk in hunks.items() if hunk_id in missing]
        missing -= hunks.keys()
        if any(_is_under(file, path) for path in paths) or (chosen and len(chosen) == len(hunks)):
            entries |= {file.old.path: None} if file.old else {}
            entries[file.path] = file.new
        elif chosen and file.old and file.new:
            entries[file.path] = with_hunks(repository, file.old, file.new, chosen)
    if missing:
        raise UsageError(f"{proposal.id} has no hunk {named(sorted(missing))}", "It has changed. Preview it again.")
    tree = with_entries(repository.git, repository.tree(proposal.base), entries)
    if tree == repository.tree(proposal.head):
        return None
    return repository.commit_tree(tree, [proposal.base], "The part that was taken")


def paths_of(repository: Repository, part: str) -> list[str]:
    [start] = repository.parents(part)
    return [file.path for file in changed_entries(repository, start, part)]


def without_part(repository: Repository, proposal: Proposal, part: str) -> Proposal:
    """Return the rest of a proposal, once a part of it is in the user's files."""
    [start] = repository.parents(part)
    base = part if start == proposal.base else _changed(repository, proposal.base, start, part)
    return _on_base(repository, proposal, base)


def whole(repository: Repository, proposal: Proposal) -> Proposal:
    """Return the proposal as if no part of it had been taken."""
    base = proposal.base
    if proposal.state != "applied":  # An applied one shows all of its change already.
        for part in filter(None, (landing.part for landing in reversed(proposal.taken))):
            [start] = repository.parents(part)
            base = start if base == part else _changed(repository, base, part, start)
    return _on_base(repository, proposal, base).changed(taken=[])


def as_one_change(repository: Repository, first: Proposal, second: Proposal) -> Proposal:
    """Return a proposal whose change leads from one result to another, without what the user changed between them."""
    first, second = (whole(repository, proposal) for proposal in (first, second))
    base = _changed(repository, second.base, first.base, first.head)
    counted = proposals.counted_files(repository, base, second.head)
    return second.model_copy(update={"base": base, "files": counted, "title": f"From {first.id} to {second.id}"})


def _on_base(repository: Repository, proposal: Proposal, base: str) -> Proposal:
    if base == proposal.base:
        return proposal
    return proposals.with_tree(repository, proposal.changed(base=base), repository.tree(proposal.head))


def _changed(repository: Repository, commit: str, before: str, after: str) -> str:
    """Make a change on top of a commit. Where they conflict, the lines or else the file are taken from `after`."""
    tree, conflicts = merge_marking(repository, before, commit, after)
    entries = {file.path: file.new for file in changed_entries(repository, tree, after) if file.path in conflicts}
    for path, entry in entries.items():
        old, new, current = (repository.file(side, path, MAX_FILE_BYTES) for side in (before, after, commit))
        if entry and entry.is_regular and old and new and current:
            merged = carry_change(old, new, current, overrules=True)
            entries[path] = entry if merged is None else entry._replace(blob=repository.write_blob(merged))
    return repository.commit_tree(with_entries(repository.git, tree, entries), [commit], "A part of a proposal")


def _is_under(file: FileDiff, path: str) -> bool:
    """Whether a path names a file or its folder. Either name of a renamed file does, so no move is half taken."""
    return any(PurePosixPath(entry.path).is_relative_to(path) for entry in (file.old, file.new) if entry)
