"""Find out which commits the remote of a push has.

Tracking refs are no proof: the remote's address may have changed, or a branch may have been deleted there. The hook
asks, and not the daemon, because only the hook has the push's environment and credentials.
"""

from __future__ import annotations

import os

from agentd.errors import AgentdError
from agentd.paths import run_git

_WAIT_SECONDS = 10
_MAX_ARGUMENTS = 1000
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "0"}


def commits_on_remote(name: str, address: str, refs: list[dict[str, str]]) -> list[str] | None:
    """Return the commits that the remote has beside those that git reported, or None if it does not answer."""
    try:
        return [] if _report_is_enough(refs) else _ask(name, address)
    except (AgentdError, OSError):
        return None


def has_all(name: str, address: str, revisions: list[str]) -> bool:
    """Return whether the remote is known to have every commit that `git rev-list REVISIONS` lists."""
    try:
        excluded = "".join(f"^{commit}\n" for commit in _ask(name, address))
        return not _git("rev-list", "-1", "--stdin", *revisions, stdin=excluded)
    except (AgentdError, OSError):
        return False


def _report_is_enough(refs: list[dict[str, str]]) -> bool:
    """Return whether no tracking ref has an outgoing commit, as in the usual push. Finding out needs no connection."""
    new, old = {ref["local_id"] for ref in refs}, {ref["remote_id"] for ref in refs}
    if len(refs) > _MAX_ARGUMENTS or not all(commit.strip("0") for commit in old):
        return False
    listing = ["rev-list", "--missing=allow-any", *(f"^{commit}" for commit in old)]
    status, output = run_git([*listing, "--boundary", *new, "--not", "--remotes", "--"])
    if status:  # The remote is at a commit that this clone lacks.
        return False
    # The walk stops at commits that the remote reported, or that a tracking ref has. Only the second kind is in doubt.
    rows = output.split()
    doubtful = {*new.difference(rows), *(row[1:] for row in rows if row.startswith("-"))} - old
    return not doubtful or run_git([*listing, "--max-count=1", *doubtful, "--"]) == (0, "")


def _ask(name: str, address: str) -> list[str]:
    listed = _git("ls-remote", "--heads", "--tags", "--", address)
    tips = dict(zip(listed[1::2], listed[::2], strict=True))
    # Objects that this clone lacks are passed over, and a partial clone does not fetch them.
    lookup = ("rev-list", "--no-walk", "--missing=allow-any", "--ignore-missing", "--stdin")
    known = set(_git(*lookup, stdin="".join(f"{tip}\n" for tip in tips.values())))
    moved = {ref.removeprefix("refs/heads/") for ref, tip in tips.items() if tip not in known}
    # Where a branch has moved on since the last fetch, its tracking ref is the last commit of it that this clone has.
    # A fork that was never fetched has no tracking refs, and shares commits with the other remotes.
    listing = ("for-each-ref", "--format=%(refname:lstrip=3) %(objectname)")
    rows = _git(*listing, f"refs/remotes/{name}/") or _git(*listing, "refs/remotes/")
    earlier = [tip for branch, tip in zip(rows[::2], rows[1::2], strict=True) if branch in moved]
    if known or not earlier:
        return [*known, *earlier]
    # Nothing shows yet that this is the repository that the tracking refs came from.
    try:
        return _git("fetch", "--negotiate-only", *(f"--negotiation-tip={tip}" for tip in earlier), "--", address)
    except AgentdError:  # git 2.39 fails where the two have no commit in common.
        return []


def _git(*arguments: str, stdin: str = "") -> list[str]:
    """Return the words that git prints. It gets its own session, so that ssh cannot ask for a passphrase."""
    import signal  # The usual push does not wait for these imports.
    import subprocess

    with subprocess.Popen(
        ["git", *arguments],
        env=os.environ | _NO_PROMPTS,
        start_new_session=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as git:
        try:
            output, _ = git.communicate(os.fsencode(stdin), _WAIT_SECONDS)
        except subprocess.TimeoutExpired:
            raise TimeoutError from None
        finally:
            if git.poll() is None:
                os.killpg(git.pid, signal.SIGKILL)
    if git.returncode:
        raise AgentdError(f"git {arguments[0]} failed")
    return [os.fsdecode(word) for word in output.split()]
