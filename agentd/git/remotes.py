"""The default branch of a repository's remote, as the clone last saw it."""

from __future__ import annotations

from agentd.git.repository import Repository

_PREFIX = "refs/remotes/"


def default_branch(repository: Repository) -> str | None:
    """Its commit, or None if that cannot be told. The remote is `origin`, or else the only one.

    Only `git clone` and recent versions of `git fetch` record the remote's HEAD. Without it, the default branch is
    `main` or `master`, if the remote has just one of them.
    """
    patterns = (f"{_PREFIX}*/{name}" for name in ("HEAD", "main", "master"))
    rows = repository.git.text("for-each-ref", "--format=%(refname) %(objectname)", *patterns).splitlines()
    tips = dict(row.removeprefix(_PREFIX).rsplit(" ", 1) for row in rows)
    remote = "origin"
    if tips and not any(name.startswith("origin/") for name in tips):
        remotes = repository.git.text("remote").split()
        remote = remotes[0] if len(remotes) == 1 else remote
    usual = [tips[name] for name in (f"{remote}/main", f"{remote}/master") if name in tips]
    return tips.get(f"{remote}/HEAD") or (usual[0] if len(set(usual)) == 1 else None)
