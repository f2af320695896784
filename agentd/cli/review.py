"""Reviews and their findings."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from agentd import paths, terminal
from agentd.cli.calls import (
    NO_LIMITS,
    FindingId,
    Format,
    Json,
    LimitOptions,
    call,
    call_with_progress,
    connected,
    show,
)
from agentd.cli.setup import warn_of_displaced_gate
from agentd.errors import EXIT_INCOMPLETE, EXIT_OK, AgentdError, UsageError

if TYPE_CHECKING:
    from agentd.protocol import ReviewReport

Publish = Callable[["ReviewReport"], None]
_MoreIds = Annotated[str, Parameter(help="The ids of further findings.")]
_Severity = Literal["critical", "high", "medium", "low"]


def review(
    revision: str | None = None,
    /,
    *,
    branch: str | None = None,
    staged: bool = False,
    uncommitted: bool = False,
    depth: Literal["auto", "checks", "quick", "standard", "deep"] | None = None,
    description: str = "",
    format: Literal["text", "json", "markdown", "sarif", "stream-json"] = "text",
    post: bool = False,
    pr: int | None = None,
    dry_run: bool = False,
    no_cache: bool = False,
    limits: LimitOptions = NO_LIMITS,
) -> int:
    """Review a change; by default, what a push would send.

    Parameters
    ----------
    revision
        A commit, or a range such as main..HEAD.
    branch
        Review all that this branch adds to the default branch, without checking it out.
    staged
        Review what a commit would hold.
    uncommitted
        Review everything that is not committed, untracked files included.
    depth
        checks uses no model, quick one reviewer, standard a verifier too, and deep a team of specialists and proof.
    description
        What the change is meant to do, for the reviewer.
    format
        How to print the result.
    post
        Review the GitHub pull request and publish the result on it. This needs GITHUB_TOKEN.
    pr
        The pull request's number for --post. By default it is the workflow's, or else this branch's.
    dry_run
        Print what would go to the model, and send nothing.
    no_cache
        Review again what was reviewed before.
    """
    if (revision is not None) + (branch is not None) + staged + uncommitted > 1:
        raise UsageError("a revision, --branch, --staged and --uncommitted exclude each other", "Give one of them.")
    if dry_run and format in ("sarif", "markdown"):
        raise UsageError(f"--dry-run has no findings to print as {format}", "Use --format text or json.")
    if post and (dry_run or staged or uncommitted):
        raise UsageError(
            "--post publishes a review of pushed commits", "Leave out --dry-run, --staged and --uncommitted."
        )
    if pr is not None and not post:
        raise UsageError("--pr says where to publish", "Add --post.")
    publish = None
    if post:
        whole, publish = _pull_request(pr, revision or branch)
        revision = revision or whole
    scope: Json = {"kind": "uncommitted" if uncommitted else "unpushed"}
    if staged:  # A hook that runs this command has git's own index for the commit in its environment.
        index = os.environ.get("GIT_INDEX_FILE")
        scope = {"kind": "staged", "index": index and os.path.abspath(index)}
    elif revision is not None:
        scope = {"kind": "revision", "revision": revision}
    elif branch is not None:
        scope = {"kind": "branch", "name": branch}
    params = {
        "scope": scope,
        "depth": depth,
        "description": description,
        "dry_run": dry_run,
        "no_cache": no_cache,
        "sarif": format == "sarif",
        **limits.params(),
    }
    if publish or format == "markdown":
        return _report(params, format, publish)
    exit_code = show(call_with_progress("review", params, format), format)
    warn_of_displaced_gate()
    return exit_code


def _pull_request(number: int | None, revision: str | None) -> tuple[str | None, Publish]:
    """Return the range of the pull request unless a `revision` was chosen, and a function that publishes on it."""
    if find_spec("github") is None:
        raise UsageError("--post needs an extra that is not installed", "Install git-agentd[github].")
    from agentd.cli.github.comments import post
    from agentd.cli.github.pull_request import find_pull_request

    paths.locate()  # Outside a repository, that is the error to give.
    pull = find_pull_request(number, revision)
    return None if revision else pull.revision(), partial(post, pull)


def _report(params: Json, format: str, publish: Publish | None) -> int:
    """Print a review and then publish it, so that it is not lost if GitHub fails."""
    from agentd.cli import markdown  # These would slow the start of every other review.
    from agentd.protocol import ReviewReport

    answer = call_with_progress("review", params | {"report": True}, format)
    report = ReviewReport.model_validate(answer["value"])
    if format == "markdown":
        exit_code = show(answer | {"text": markdown.summary(report)}, "text")
    else:
        exit_code = show(answer | {"value": report.sarif or answer["value"]["review"]}, format)
    try:
        if publish:
            publish(report)
    except AgentdError as error:
        terminal.report(error, "the review was not posted in full: ")
        return exit_code or error.exit_code
    return exit_code


def findings(
    id: FindingId | None = None,
    /,
    *,
    all: bool = False,
    here: bool = False,
    severity: _Severity | None = None,
    path: str | None = None,
    format: Format = "text",
) -> int:
    """List the findings that are open on any branch, this checkout's first, or show one.

    Parameters
    ----------
    all
        List fixed, dismissed and refuted findings too.
    here
        List only those that this checkout holds.
    severity
        List only those of this severity or a graver one.
    path
        List only those in this file or folder.
    """
    if path is not None:
        path = paths.from_root(path, paths.locate())
    return show(call("findings", {"id": id, "all": all, "here": here, "severity": severity, "path": path}), format)


def dismiss(
    id: FindingId, /, *more_ids: _MoreIds, reason: str | None = None, share: bool = False, format: Format = "text"
) -> int:
    """Dismiss findings, so that they never block again.

    Parameters
    ----------
    reason
        Why. Later reviewers of the same work are told, and it is proposed as a note for all others.
    share
        Write a file to commit instead of that note, with which the dismissal holds in every clone and in CI.
    """
    return show(call("dismiss", {"id": id, "more_ids": more_ids, "reason": reason, "share": share}), format)


def restore(id: FindingId, /, *more_ids: _MoreIds, format: Format = "text") -> int:
    """Bring back findings that you dismissed, or that a verifier set aside."""
    return show(call("restore", {"id": id, "more_ids": more_ids}), format)


def triage(*, branch: str | None = None, severity: _Severity = "low") -> int:
    """Walk through the findings of every branch on one screen, and fix or dismiss each with a key.

    Parameters
    ----------
    branch
        Start with only those of this branch.
    severity
        Start with only those of this severity or a graver one.
    """
    if not (sys.stdin.isatty() and terminal.is_screen(sys.stdout) and sys.stderr.isatty()):
        raise UsageError("triage needs a terminal", "`agentd findings` lists the same findings.")
    with connected() as connection:  # If no daemon can start, the reason is printed before the screen is taken.
        location = connection.location
    from agentd.cli.triage.app import Triage  # Textual is slow to import.

    app = Triage(location, branch=branch, severity=severity)
    app.run()
    if app.state.fixing:
        terminal.say("the fixes that you started go on. `agentd jobs` lists them, and `agentd cancel` stops them.")
    return EXIT_INCOMPLETE if app.return_code else EXIT_OK
