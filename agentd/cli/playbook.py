"""Run a large job in waves, with a gate after each."""

from __future__ import annotations

import os
from typing import Annotated

from cyclopts import App, Parameter

from agentd.cli.calls import TOOL_DEFAULTS, Format, ToolOptions, call, call_and_wait, show
from agentd.errors import UsageError

_Run = Annotated[str, Parameter(help="The id of a run or of its job, or the start of it. By default the latest.")]

playbook = App(name="playbook", help="Run a large job in waves of agents, with a gate after each.")


@playbook.command(name="list", sort_key=0)
def listed(*, format: Format = "text") -> int:
    """List the playbooks: the shipped ones, yours and the repository's."""
    return show(call("playbook_list", {}), format)


@playbook.command(sort_key=1)
def check(name: str = "", /, *, format: Format = "text") -> int:
    """Look for faults in a playbook. This costs nothing.

    Parameters
    ----------
    name
        A playbook's name or file. By default all that `list` shows.
    """
    return show(call("playbook_check", {"playbook": _located(name)}), format)


@playbook.command(sort_key=2)
def run(
    name: str,
    goal: str | None = None,
    /,
    *,
    input: list[str] | None = None,
    pause: bool = False,
    options: ToolOptions = TOOL_DEFAULTS,
) -> int:
    """Run a playbook. What its agents write ends in one proposal.

    Parameters
    ----------
    name
        A playbook's name or file.
    goal
        What to achieve, in quotes.
    input
        NAME=VALUE for one of its inputs. May be repeated.
    pause
        Stop after the first wave.
    """
    if bad := [pair for pair in input or () if "=" not in pair]:
        raise UsageError(f"--input {bad[0]} has no value", f"Write --input {bad[0]}=VALUE.")
    params = {"playbook": _located(name), "goal": goal, "inputs": dict(pair.split("=", 1) for pair in input or ())}
    return call_and_wait("playbook_run", params | {"pause": pause}, options)


@playbook.command(sort_key=3)
def resume(
    run: str = "", /, *, message: str | None = None, pause: bool = False, options: ToolOptions = TOOL_DEFAULTS
) -> int:
    """Go on with a run that has stopped, by its playbook as that is now.

    --allowed-tools replaces the rules that the run began with.

    Parameters
    ----------
    run
        The id of a run or of its job, or the start of it. By default the latest that is not complete.
    message
        An instruction for the orchestrator, which may replan the waves that have not begun. Later tasks get it too.
    pause
        Stop after the next wave.
    """
    return call_and_wait("playbook_resume", {"run": run, "message": message, "pause": pause}, options)


@playbook.command(sort_key=4)
def pause(run: _Run = "", /, *, format: Format = "text") -> int:
    """Have a run stop when its next gate has passed."""
    return show(call("playbook_pause", {"run": run}), format)


@playbook.command(sort_key=5)
def status(run: _Run = "", /, *, format: Format = "text") -> int:
    """Show a run's waves, and its synthesis or why it stopped."""
    return show(call("playbook_status", {"run": run}), format)


@playbook.command(sort_key=6)
def runs(*, format: Format = "text") -> int:
    """List the runs, the latest first."""
    return show(call("playbook_runs", {}), format)


def _located(name: str) -> str:
    """Make a playbook's path absolute, since the daemon runs in another folder."""
    return os.path.abspath(name) if os.sep in name or ("." in name and os.path.isfile(name)) else name
