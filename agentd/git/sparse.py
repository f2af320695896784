"""Work without the files that a sparse, partial clone has never fetched, since reading them would download them all."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from agentd.git.diff import Entry
from agentd.git.repository import Repository
from agentd.git.run import Git
from agentd.git.trees import files_of, index_entry


class LocalFiles(NamedTuple):
    """The part of a tree that is worked with."""

    tree: str
    unfetched: Mapping[str, Entry]
    """The files that this tree lacks: they are outside the user's sparse checkout, and the clone has no content."""


def local_files(repository: Repository, tree: str) -> LocalFiles:
    """Leave the unfetched files out of a tree or commit. In any other kind of clone, it is returned as it is."""
    if not (outside := _outside_checkouts(repository)):
        return LocalFiles(tree, {})
    entries = files_of(repository, tree)
    listed = repository.git.text("rev-list", "--objects", "--no-object-names", "--missing=print", f"{tree}^{{tree}}")
    missing = {name[1:] for name in listed.split() if name.startswith("?")}
    unfetched = {entry.path: entry for entry in entries if entry.blob in missing and entry.path in outside}
    if not unfetched:
        return LocalFiles(tree, {})
    with repository.git.temporary_index() as git:
        git.stage({entry.path: index_entry(entry) for entry in entries if entry.path not in unfetched}, len(tree))
        return LocalFiles(git.write_tree(), unfetched)


def list_as_skipped(git: Git, entries: Mapping[str, Entry]) -> None:
    """Put files in an index without their being on disk, as a sparse checkout does."""
    if entries:
        id_length = len(next(iter(entries.values())).blob)
        git.stage({path: index_entry(entry) for path, entry in entries.items()}, id_length)
        git.rows("update-index", "--skip-worktree", "-z", "--stdin", paths=entries)


def forget_skipped(repository: Repository, git: Git) -> None:
    """Undo `list_as_skipped` before other files are checked out, since some may have been fetched by now."""
    if repository.is_partial and (skipped := git.skipped_paths()):
        git.rows("update-index", "--force-remove", "-z", "--stdin", paths=skipped)


def _outside_checkouts(repository: Repository) -> set[str]:
    """Return the paths that any sparse checkout of a partial clone leaves out."""
    if not repository.is_partial:
        return set()
    git_dirs = [repository.common_dir, *repository.common_dir.glob("worktrees/*")]
    sparse = [git_dir for git_dir in git_dirs if (git_dir / "info/sparse-checkout").exists()]
    return {path for git_dir in sparse for path in Git(git_dir).skipped_paths()}
