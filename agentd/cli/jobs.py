"""Watch jobs, stop them, and see what they cost."""

from __future__ import annotations

import sys
from typing import Literal

from agentd import terminal
from agentd.cli.calls import Format, JobId, Json, call, print_line, show
from agentd.errors import EXIT_OK, UsageError


def jobs(*, limit: int = 20, format: Format = "text") -> int:
    """List recent jobs.

    Parameters
    ----------
    limit
        How many to list, 20 unless given; 0 for all.
    """
    if limit < 0:
        raise UsageError("--limit cannot be negative", "Use 0 for all jobs.")
    return show(call("jobs", {"limit": limit}), format)


def log(job: JobId, /, *, follow: bool = False, format: Literal["text", "json", "stream-json"] = "text") -> int:
    """Show what a job did.

    Parameters
    ----------
    follow
        Keep printing until the job ends.
    format
        How to print it. The JSON forms hold every prompt and tool result in full.
    """

    def print_event(logged: Json) -> None:
        if format == "text":
            terminal.write(sys.stdout, logged["text"])
        elif format == "stream-json":
            print_line(logged)

    if follow:
        call("log", {"id": job, "follow": True}, print_event)
        if format != "json":
            return EXIT_OK
    answer = call("log", {"id": job})
    if format != "stream-json":
        return show(answer, format)
    for logged in answer["value"]:
        print_line(logged)
    return EXIT_OK


def cancel(job: JobId | None = None, /, *, all: bool = False, format: Format = "text") -> int:
    """Stop a job.

    Parameters
    ----------
    all
        Stop every job.
    """
    if (job is not None) == all:
        raise UsageError("name a job or give --all", "`agentd jobs` lists them.")
    return show(call("cancel", {"id": job}), format)


def cost(*, format: Format = "text") -> int:
    """Show what was spent, and what the prompt cache saved."""
    return show(call("cost", {}), format)
