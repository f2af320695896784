"""Take a snapshot of the user's files for agents to start from, and find it again under their commits."""

from __future__ import annotations

import json
from typing import NamedTuple

from agentd.errors import UsageError
from agentd.git import history, redacted
from agentd.git.buffers import Buffers
from agentd.git.checkout import Checkout
from agentd.git.repository import Repository

_SUBJECT = "Uncommitted work"


class Origin(NamedTuple):
    """What lies under agentd's own commits."""

    head: str | None
    """The user's commit, if there is one."""
    snapshot: str | None
    """The commit of the user's uncommitted work, if they had any."""
    left_out: dict[str, str]
    """The paths that the snapshot lacks, each with the reason."""

    @property
    def start(self) -> str | None:
        """The commit of the user's files as the job found them."""
        return self.snapshot or self.head


def snapshot(repository: Repository, checkout: Checkout, buffers: Buffers | None = None, *, at: str = "") -> str:
    """Commit the user's files as they are now, or as they were `at` a commit, but none under a Read deny rule."""
    if not (at or checkout.root):
        raise UsageError("a bare repository has no files to change", "Run this in a checkout.")
    files, left_out = (repository.tree(at), {}) if at else checkout.files_to_edit(buffers)
    head = at or checkout.resolve("HEAD")
    tree = redacted.without(repository, files, checkout.read_denied())
    if head and repository.tree(head) == tree and not left_out:
        return head
    parents = [head] if head else []
    commit = repository.commit_tree(tree, parents, f"{_SUBJECT}\n\n{json.dumps(left_out)}")
    repository.objects.adopt([commit], except_in=parents)  # What is staged now may be pruned while the job runs.
    return commit


def origin_of(repository: Repository, commit: str) -> Origin:
    """Follow first parents down to the user's own history, which they may have rewritten and pruned since."""
    found, left_out = None, {}
    while repository.is_private(commit):
        subject, _, body = history.message(repository, commit).partition("\n\n")
        if subject == _SUBJECT:
            found, left_out = commit, json.loads(body or "{}")
        if not (parents := repository.parents(commit)) or not repository.info(parents[0]):
            return Origin(None, found, left_out)
        commit = parents[0]
    return Origin(commit, found, left_out)
