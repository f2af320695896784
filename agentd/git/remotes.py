"""The default branch of a repository's remote, as the clone last saw it."""

from __future__ import annotations

from agentd.git.repository import Repository


def default_branch(repository: Repository) -> str | None:
    """Give the commit of the default branch, or None if that cannot be told."""
    ref = default_ref(repository)
    return ref and repository.peel(ref, "commit")


def default_ref(repository: Repository) -> str | None:
    """Give the default branch's tracking ref, or None if that cannot be told. The remote is `origin`, or the only one.

    Only `git clone` and recent versions of `git fetch` record the remote's HEAD. Without it, the default branch is
    `main` or `master`, if the remote has just one of them.
    """
    if ref := _default_of("origin", repository):  # Without starting a process.
        return ref
    remotes = repository.git.text("remote").split()
    return _default_of(remotes[0], repository) if len(remotes) == 1 else None


def _default_of(remote: str, repository: Repository) -> str | None:
    usual = {
        tip: ref for name in ("master", "main") if (tip := _tip(ref := f"refs/remotes/{remote}/{name}", repository))
    }
    if head := _tip(f"refs/remotes/{remote}/HEAD", repository):
        return usual.get(head, f"refs/remotes/{remote}/HEAD")
    return next(iter(usual.values())) if len(usual) == 1 else None


def _tip(ref: str, repository: Repository) -> str | None:
    """Return the commit of exactly this ref. If it is missing, git would take a tag or a branch of that name."""
    tip = repository.peel(ref, "commit")
    has_namesake = tip and any(repository.info(f"refs/{kind}/{ref}") for kind in ("tags", "heads"))
    return None if has_namesake else tip
