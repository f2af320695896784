"""What clones of one repository must agree on: their task queue, and the commit that items run on."""

from __future__ import annotations

from collections.abc import Mapping

from agentd.errors import AgentdError, UsageError
from agentd.git.checkout import Checkout
from agentd.git.diff import changed_entries
from agentd.git.repository import Repository
from agentd.git.run import GitError
from agentd.proposals.merge import named

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-maintenance")
_FETCH_SECONDS = 300


def task_queue(checkout: Checkout) -> str:
    """Name the queue after the root commit, so that a worker of another repository takes none of the items."""
    if not checkout.resolve("HEAD") or checkout.git.text("rev-parse", "--is-shallow-repository") == "true":
        hint = "Give the sender and its workers the same --task-queue."
        raise UsageError("this clone is shallow or empty, and lacks the root commit that names its task queue", hint)
    return f"agentd-{checkout.git.text('rev-list', '--first-parent', '--max-parents=0', 'HEAD', '--')[:16]}"


def to_send(repository: Repository, checkout: Checkout, revision: str) -> tuple[str, list[str]]:
    """Return the commit that the items will run on, and warnings for the sender."""
    if not (commit := checkout.resolve(revision)):
        raise UsageError(f"{revision} names no commit", "Workers run items on a commit: make one, or give --commit.")
    warnings = []
    if checkout.root and revision == "HEAD" and (left := changed_entries(repository, commit, checkout.working_tree())):
        paths = named([file.path for file in left])
        warnings.append(f"items run on the commit {commit[:12]}, so uncommitted work is not included: {paths}")
    if not checkout.git.text("for-each-ref", "--count=1", "--contains", commit, "refs/remotes"):
        warnings.append(f"{commit[:12]} is on no remote branch. Push it, unless the workers can get it otherwise")
    return commit, warnings


def obtain(repository: Repository, checkout: Checkout, commit: str, env: Mapping[str, str]) -> None:
    """Fetch the commit if need be, from this clone's own remotes. No ref moves."""
    if repository.peel(commit, "commit"):
        return
    git = checkout.git.with_env(**{name: value for name, value in env.items() if name.lower().endswith("_proxy")})
    failures = []
    for remote in git.text("remote").split():
        try:
            git.run(*_FETCH, "--", remote, commit, timeout=_FETCH_SECONDS)
            return
        except GitError as error:
            failures.append(f"{remote}: {error.message}")
    why = "; ".join(failures) or "it has no remote"
    raise AgentdError(f"its clone lacks the commit {commit[:12]} ({why})", "Push the commit.")
