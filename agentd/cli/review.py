"""Reviews and their findings."""

from __future__ import annotations

import os
from typing import Literal

from agentd import paths
from agentd.cli.calls import AgentOptions, Format, Json, call, call_and_wait, show
from agentd.errors import UsageError


def review(
    revision: str | None = None,
    /,
    *,
    branch: str | None = None,
    staged: bool = False,
    uncommitted: bool = False,
    depth: Literal["auto", "checks", "quick", "standard", "deep"] | None = None,
    description: str = "",
    format: Literal["text", "json", "sarif", "stream-json"] = "text",
    dry_run: bool = False,
    no_cache: bool = False,
    model: str | None = None,
    max_turns: int | None = None,
    max_cost: float | None = None,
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
    dry_run
        Print what would go to the model, and send nothing.
    no_cache
        Review again what was reviewed before.
    model
        A model id, or opus, sonnet or haiku.
    max_turns
        The most replies that one agent may ask for.
    max_cost
        The most that this review may spend, in dollars.
    """
    if (revision is not None) + (branch is not None) + staged + uncommitted > 1:
        raise UsageError("a revision, --branch, --staged and --uncommitted exclude each other", "Give one of them.")
    if dry_run and format == "sarif":
        raise UsageError("--dry-run has no findings to print as SARIF", "Use --format text or json.")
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
    }
    options = AgentOptions(
        format="json" if format == "sarif" else format, model=model, max_turns=max_turns, max_cost=max_cost
    )
    return call_and_wait("review", params, options)


def findings(
    id: str | None = None,
    /,
    *,
    all: bool = False,
    here: bool = False,
    severity: Literal["critical", "high", "medium", "low"] | None = None,
    path: str | None = None,
    format: Format = "text",
) -> int:
    """List the findings that are open on any branch, this checkout's first, or show one.

    Parameters
    ----------
    id
        A finding's id, or the start of it.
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


def dismiss(id: str, /, *more_ids: str, reason: str | None = None, share: bool = False, format: Format = "text") -> int:
    """Dismiss findings, so that they never block again.

    Parameters
    ----------
    id
        A finding's id, or the start of it.
    more_ids
        The ids of further findings.
    reason
        Why. Later reviewers of the same work are told, and it is proposed as a note for all others.
    share
        Write a file to commit instead of that note, with which the dismissal holds in every clone and in CI.
    """
    return show(call("dismiss", {"id": id, "more_ids": more_ids, "reason": reason, "share": share}), format)


def restore(id: str, /, *more_ids: str, format: Format = "text") -> int:
    """Bring back findings that you dismissed, or that a verifier set aside.

    Parameters
    ----------
    id
        A finding's id, or the start of it.
    more_ids
        The ids of further findings.
    """
    return show(call("restore", {"id": id, "more_ids": more_ids}), format)
