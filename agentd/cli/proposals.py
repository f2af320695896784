"""Look at proposals, and bring them into your files."""

from __future__ import annotations

import os
import sys
from typing import Annotated

from cyclopts import Parameter

from agentd.cli.calls import (
    AGENT_DEFAULTS,
    AgentOptions,
    Format,
    call,
    call_and_wait,
    show,
)

_Id = Annotated[str, Parameter(help="A proposal's id, or the start of it.")]


def proposals(proposal: _Id | None = None, /, *, all: bool = False, format: Format = "text") -> int:
    """List the proposals, or show one with its check results.

    Parameters
    ----------
    all
        List discarded ones too.
    """
    return show(call("proposals", {"id": proposal, "all": all}), format)


def diff(proposal: _Id, /, *, format: Format = "text") -> int:
    """Print a proposal's patch. If a secret is masked in it, it is piped as comments, which `git apply` refuses."""
    answer = call("diff", {"id": proposal})
    if format == "json" or sys.stdout.isatty():
        return show(answer, format)
    sys.stdout.buffer.write(os.fsencode(answer["value"]["patch"]))  # `git apply` needs every byte as it is.
    return 0


def apply(
    proposal: _Id,
    /,
    *,
    commit: bool = False,
    amend: bool = False,
    message: Annotated[str | None, Parameter(alias="-m")] = None,
    force: bool = False,
    format: Format = "text",
) -> int:
    """Merge a proposal into your files: all of it, or on a conflict none.

    Parameters
    ----------
    commit
        Also commit it, without any other work of yours. The proposal must be ready.
    amend
        Also fold it into the unpushed commit that introduced its finding, and replay the later commits.
    message
        The message of the new or the amended commit.
    force
        Commit it even if it is partial, failing or unchecked.
    """
    params = {"id": proposal, "commit": commit, "amend": amend, "message": message, "force": force}
    return show(call("apply", params), format)


def undo(proposal: _Id, /, *, format: Format = "text") -> int:
    """Take an applied proposal back out of your files and the commits that it amended, keeping your later edits."""
    return show(call("undo", {"id": proposal}), format)


def revise(proposal: _Id, instruction: str, /, *, options: AgentOptions = AGENT_DEFAULTS) -> int:
    """Have a proposal's agent go on with a further instruction.

    Parameters
    ----------
    instruction
        What to do differently, in quotes.
    """
    return call_and_wait("edit", {"proposal": proposal, "instruction": instruction}, options, writes=True)


def discard(proposal: _Id, /, *, format: Format = "text") -> int:
    """Throw a proposal away."""
    return show(call("discard", {"id": proposal}), format)
