"""Commit a proposal's changes, and none of the user's uncommitted work, on the current branch."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from agentd.errors import UsageError
from agentd.git.checkout import Checkout
from agentd.git.diff import changed_entries, index_entry
from agentd.git.repository import Repository
from agentd.git.run import Git, GitError
from agentd.proposals.conversion import Conversion, Loss
from agentd.proposals.merge import Conflict, merge_trees

_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or `git am`",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
}
_WITHOUT = "apply it without --commit."


class PreparedCommit(NamedTuple):
    """A commit that is written, but not yet on the branch."""

    id: str
    parent: str
    """Empty before the first commit."""
    subject: str
    entries: dict[str, tuple[str, str]]
    """Each path's index entry before and after, as `mode blob`, or empty for none."""


def prepare(
    repository: Repository, checkout: Checkout, conversion: Conversion, base: str, head: str, message: str
) -> PreparedCommit | None:
    """Write the commit without changing anything that the user sees. Return None if the branch has it all already."""
    git = checkout.git
    for name, operation in _UNDER_WAY.items():
        if (git.git_dir / name).exists():
            raise UsageError(f"cannot commit while a {operation} is in progress", f"Finish it first, or {_WITHOUT}")
    if checkout.branch() == "HEAD":
        raise UsageError("cannot commit: no branch is checked out", f"Switch to a branch, or {_WITHOUT}")
    if not (message := message.strip()):
        raise UsageError("cannot commit with an empty message")
    parent = checkout.resolve("HEAD") or ""
    committed, staged = repository.tree(parent or repository.empty_tree), checkout.staged_tree()
    try:
        tree = conversion.stored_tree(committed, merge_trees(repository, base, committed, head))
        restaged = merge_trees(repository, committed, staged, tree)
    except Loss:
        raise
    except Conflict as conflict:
        cause = "the proposal cannot be committed apart from your own work"
        raise Conflict(conflict.paths, f"Commit your work first, or {_WITHOUT}", cause=cause) from None
    if tree == committed:
        return None
    repository.objects.publish([tree, restaged], except_in=[committed])
    # Unlike `git commit`, commit-tree does not read this setting.
    signs = git.text("config", "--type=bool", "commit.gpgSign", ok=(0, 1)) == "true"
    flags = (["-S"] if signs else []) + (["-p", parent] if parent else [])
    text = f"{message}\n".encode(errors="replace")
    commit = git.text("-c", "i18n.commitEncoding=UTF-8", "commit-tree", *flags, tree, stdin=text)
    entries = {
        file.path: (index_entry(file.old), index_entry(file.new))
        for file in changed_entries(repository, staged, restaged)
    }
    return PreparedCommit(commit, parent, text.decode().partition("\n")[0][:200], entries)


def land(git: Git, commit: PreparedCommit) -> None:
    """Update the index and then the branch. Moving the branch comes last, because it is never taken back."""
    now = _index(git)
    if moved := [path for path, (before, _) in commit.entries.items() if now.get(path, "") != before]:
        raise Conflict(moved, "Try again.", cause="the index changed meanwhile")
    git.stage({path: after for path, (_, after) in commit.entries.items()}, len(commit.id))
    with suppress(GitError):  # Until then, plumbing commands take the new entries for modified.
        git.run("update-index", "-q", "--refresh")
    git.run("update-ref", "-m", f"commit: {commit.subject}", "HEAD", commit.id, commit.parent)


def has_landed(git: Git, commit: PreparedCommit) -> bool:
    """Whether the commit reached its branch, even if the user has since amended it or left the branch."""
    return _exists(git, commit.id) and not git.run("rev-list", "-1", commit.id, "--not", "--all", "--reflog", "--")


def withdraw(git: Git, commit: PreparedCommit) -> None:
    """Put back the index entries that are still as `land` left them."""
    now = _index(git)
    rows = {path: before for path, (before, after) in commit.entries.items() if now.get(path, "") == after}
    git.stage({path: row for path, row in rows.items() if not row or _exists(git, row.split()[1])}, len(commit.id))


def _index(git: Git) -> dict[str, str]:
    rows = (row.partition("\t") for row in git.text("ls-files", "--stage", "-z").split("\0"))
    return {path: entry.removesuffix(" 0") for entry, _, path in rows}


def _exists(git: Git, name: str) -> bool:
    return bool(git.run("rev-parse", "--verify", "--quiet", f"{name}^{{object}}", ok=(0, 1)))
