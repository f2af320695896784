"""List, run and resume workflows."""

from __future__ import annotations

import json
import os
from typing import Annotated, Any

from cyclopts import App, Parameter

from agentd.cli.calls import TOOL_DEFAULTS, Format, ToolOptions, call, call_and_wait, show
from agentd.errors import UsageError

_Args = Annotated[str | None, Parameter(help="The script's `args`, as JSON.")]

workflow = App(name="workflow", help="Run scripts that put many agents to work, repeatably.")


@workflow.command(name="list", sort_key=0)
def listed(*, format: Format = "text") -> int:
    """List the workflows and their arguments, without running any."""
    return show(call("workflow_list", {}), format)


@workflow.command(sort_key=1)
def run(name: str, /, *words: str, args: _Args = None, options: ToolOptions = TOOL_DEFAULTS) -> int:
    """Run a workflow. What its agents write ends in a proposal.

    Parameters
    ----------
    name
        A workflow's name, or the path of a script.
    words
        Arguments, as key=value. A value that is JSON is read as that.
    """
    is_path = os.sep in name or (name.endswith(".py") and os.path.exists(name))
    params = {"workflow": os.path.abspath(name) if is_path else name, "args": _arguments(args, words)}
    return call_and_wait("workflow_run", params, options)


@workflow.command(sort_key=2)
def resume(run: str = "", /, *, args: _Args = None, options: ToolOptions = TOOL_DEFAULTS) -> int:
    """Go on with a run. No finished call is repeated, even if the script has been edited.

    Parameters
    ----------
    run
        The id of a run, or of one of its jobs. By default the latest that is not complete.
    """
    return call_and_wait("workflow_resume", {"id": run, "args": _arguments(args, ())}, options)


def _arguments(written: str | None, words: tuple[str, ...]) -> Any:
    try:
        args = None if written is None else _parsed(written)
    except ValueError as error:
        raise UsageError(f"--args is not JSON: {error}", """For example: --args '{"scope": "src"}'""") from error
    if words and not isinstance(args, dict | None):
        raise UsageError("key=value words need --args to be an object", "Use one or the other.")
    for word in words:
        key, equals, value = word.partition("=")
        if not (key and equals):
            raise UsageError(f"{word!r} is not of the form key=value", "`agentd workflow list` shows the keys.")
        try:
            args = (args or {}) | {key: _parsed(value)}
        except ValueError:
            args = (args or {}) | {key: value}
    return args


def _parsed(text: str) -> Any:
    value = json.loads(text)
    json.dumps(value, allow_nan=False)  # A commit id such as 123e4567 would be read as infinity.
    return value
