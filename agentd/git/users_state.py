"""Make git in an agent's worktree show the user's branch, history and staged changes, and no commit of agentd's."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress

from agentd.errors import UsageError
from agentd.git import redacted
from agentd.git.checkout import Checkout, PathTest
from agentd.git.diff import Entry
from agentd.git.pool import CHECKED_OUT, Worktree
from agentd.git.repository import Repository
from agentd.git.sparse import list_as_skipped
from agentd.git.trees import with_entries


def show_users_state(
    repository: Repository,
    checkout: Checkout,
    worktree: Worktree,
    head: str | None,
    *,
    with_staged: bool,
    denied: PathTest | None,
) -> None:
    """Point HEAD at `head`, the user's commit under the worktree's own, and fill the index. No file changes.

    If the user has left that commit since, HEAD is detached there and nothing is staged.
    """
    own, git = worktree.root / ".git", worktree.git
    shutil.copy2(own / "index", own / CHECKED_OUT)
    refs = ("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
    (own / "packed-refs").write_bytes(repository.git.run(*refs))
    is_current = head == checkout.resolve("HEAD")
    if head is None and not is_current:
        return
    branch = checkout.branch() if is_current else "HEAD"
    (own / "HEAD").write_bytes(os.fsencode(f"{head}\n" if branch == "HEAD" else f"ref: {branch}\n"))
    if branch != "HEAD" and (upstream := repository.git.text("for-each-ref", "--format=%(upstream)", branch)):
        # The worktree has no remotes, so the branch follows its copy of the upstream's ref.
        for key, value in (("remote", "."), ("merge", upstream)):
            git.run("config", f"branch.{branch.removeprefix('refs/heads/')}.{key}", value)
    if head == worktree.commit:
        return

    staged = committed = repository.tree(head or repository.empty_tree)
    if is_current and with_staged:
        with suppress(UsageError):  # An index with conflicts has no tree.
            staged = checkout.staged_tree()
    # A denied file is not on disk. It is listed as committed, so that git shows neither a deletion nor its content.
    hidden = redacted.denied_entries(repository, committed, denied)
    entries: Mapping[str, Entry | None] = dict.fromkeys(redacted.denied_entries(repository, staged, denied)) | hidden
    git.run("read-tree", "--reset", "-i", with_entries(repository.git, staged, entries))
    list_as_skipped(git, hidden)
