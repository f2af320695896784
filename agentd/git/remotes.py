"""The default branch of a repository's remote, as the clone last saw it."""

from __future__ import annotations

from agentd.git.repository import Repository


def default_branch(repository: Repository) -> str | None:
    """Its commit, or None if that cannot be told. The remote is `origin`, or else the only one.

    Only `git clone` and recent versions of `git fetch` record the remote's HEAD. Without it, the default branch is
    `main` or `master`, if the remote has just one of them.
    """
    if tip := _default_of("origin", repository):  # Without starting a process.
        return tip
    remotes = repository.git.text("remote").split()
    return _default_of(remotes[0], repository) if len(remotes) == 1 else None


def _default_of(remote: str, repository: Repository) -> str | None:
    if head := _tip(f"refs/remotes/{remote}/HEAD", repository):
        return head
    usual = {_tip(f"refs/remotes/{remote}/{name}", repository) for name in ("main", "master")} - {None}
    return usual.pop() if len(usual) == 1 else None


def _tip(ref: str, repository: Repository) -> str | None:
    """Where a ref is missing, git would take a tag or a branch that has the ref's full name."""
    tip = repository.peel(ref, "commit")
    has_namesake = tip and any(repository.info(f"refs/{kind}/{ref}") for kind in ("tags", "heads"))
    return None if has_namesake else tip
