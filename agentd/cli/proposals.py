"""Look at proposals, and bring them into your files."""

from __future__ import annotations

import os
import shlex
import sys
from typing import Annotated

from cyclopts import Parameter

from agentd.cli.calls import (
    AGENT_DEFAULTS,
    AgentOptions,
    Format,
    call,
    call_and_wait,
    call_with_progress,
    show,
)
from agentd.paths import locate

_Id = Annotated[str, Parameter(help="A proposal's id, or the start of it.")]


def proposals(proposal: _Id | None = None, /, *, all: bool = False, format: Format = "text") -> int:
    """List the proposals, or show one with its check results.

    Parameters
    ----------
    all
        List discarded ones too.
    """
    return show(call("proposals", {"id": proposal, "all": all}), format)


def diff(proposal: _Id, other: str | None = None, /, *, format: Format = "text") -> int:
    """Print a proposal's patch. If a secret is masked in it, it is piped as comments, which `git apply` refuses.

    Parameters
    ----------
    other
        A second proposal. The patch then leads from the first one's result to this one's.
    """
    answer = call("diff", {"id": proposal, "other": other})
    if format == "json" or sys.stdout.isatty():
        return show(answer, format)
    sys.stdout.buffer.write(os.fsencode(answer["value"]["patch"]))  # `git apply` needs every byte as it is.
    return 0


def apply(
    proposal: _Id,
    /,
    *paths: str,
    commit: bool = False,
    amend: bool = False,
    message: Annotated[str | None, Parameter(alias="-m")] = None,
    merge: bool = False,
    force: bool = False,
    format: Format = "text",
) -> int:
    """Merge a proposal into your files: all of it, or on a conflict none.

    Parameters
    ----------
    paths
        Take only these files or folders. The rest stays in the proposal.
    commit
        Also commit it, without any other work of yours. The proposal must be ready.
    amend
        Also fold it into the unpushed commit that introduced its finding, and replay the later commits.
    message
        The message of the new or the amended commit.
    merge
        Write conflict markers where it conflicts with your files.
    force
        Apply it on another branch, in another checkout or during a rebase, and commit it even if it is not ready.
    """
    params = {"id": proposal, "paths": list(map(_from_root, paths)), "merge": merge, "force": force}
    return show(call("apply", params | {"commit": commit, "amend": amend, "message": message}), format)


def open(proposal: _Id, /, *, format: Format = "text") -> int:
    """Print the path of a lasting checkout of a proposal. What you save there becomes part of the proposal."""
    return show(call("open", {"id": proposal}), format)


def exec(proposal: _Id, /, *command: str, format: Format = "text") -> int:
    """Run a command on a proposal's code, as the checks would, and exit with its status.

    Parameters
    ----------
    command
        The command, after `--`. A single word goes to the shell as it is. Without one, the project's checks run.
    """
    text = command[0] if len(command) == 1 else shlex.join(command)
    params = {"id": proposal, "command": text if command else None, "stream": format == "text"}
    return show(call_with_progress("exec", params), format)


def branch(
    proposal: _Id,
    name: str,
    /,
    *,
    message: Annotated[str | None, Parameter(alias="-m")] = None,
    format: Format = "text",
) -> int:
    """Make a branch with a proposal's changes and none of your uncommitted work. Your checkout stays as it is.

    Parameters
    ----------
    name
        The new branch.
    message
        The commit's message.
    """
    return show(call("branch", {"id": proposal, "name": name, "message": message}), format)


def undo(proposal: _Id, /, *, format: Format = "text") -> int:
    """Take an applied proposal back out of your files and the commits that it amended, keeping your later edits."""
    return show(call("undo", {"id": proposal}), format)


def revise(proposal: _Id, instruction: str, /, *, options: AgentOptions = AGENT_DEFAULTS) -> int:
    """Have a proposal's agent go on with a further instruction, on your files as they are now.

    Parameters
    ----------
    instruction
        What to do differently, in quotes.
    """
    return call_and_wait("edit", {"proposal": proposal, "instruction": instruction}, options)


def retry(proposal: _Id, /, *, options: AgentOptions = AGENT_DEFAULTS) -> int:
    """Make another attempt at a proposal's task, from the same snapshot. `agentd diff A B` compares the two."""
    return call_and_wait("retry", {"id": proposal}, options)


def discard(proposal: _Id, /, *, format: Format = "text") -> int:
    """Throw a proposal away."""
    return show(call("discard", {"id": proposal}), format)


def _from_root(path: str) -> str:
    """Turn a path that the user typed into one from the checkout's root. The file itself may be a symlink."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.relpath(os.path.join(os.path.realpath(folder), name), locate().root)
