"""Start a team of agents, watch it and steer it."""

from __future__ import annotations

import sys
from typing import Annotated, Literal

from cyclopts import App, Parameter

from agentd import terminal
from agentd.cli.calls import TOOL_DEFAULTS, Format, Json, ToolOptions, call, call_and_wait, print_line, show
from agentd.errors import EXIT_OK


def _not_empty(_: type, name: str | None) -> None:
    if name == "":  # As from a shell variable that is not set. To the daemon it would mean the latest team.
        raise ValueError("A name is needed.")


_HELP = "A team's name, or the start of it."
_Name = Annotated[str, Parameter(validator=_not_empty)]
_Team = Annotated[_Name, Parameter(help=_HELP)]
_AnyTeam = Annotated[str, Parameter(help=f"{_HELP} By default the one that is running, or else the latest.")]

team = App(name="team", help="Have several agents work on one goal under a lead, and watch and steer them.")


@team.command(sort_key=0)
def run(goal: str, /, *, options: ToolOptions = TOOL_DEFAULTS) -> int:
    """Give a goal to a lead, who forms a team. The work ends in one proposal.

    Parameters
    ----------
    goal
        What to achieve, in quotes.
    """
    return call_and_wait("team_run", {"goal": goal}, options)


@team.command(name="list", sort_key=1)
def listed(*, format: Format = "text") -> int:
    """List the teams, newest first. Deep reviews are teams too."""
    return show(call("team_list", {}), format)


@team.command(sort_key=2)
def status(team: _AnyTeam = "", /, *, format: Format = "text") -> int:
    """Show a team's members, tasks, messages and cost."""
    return show(call("team_status", {"team": team}), format)


@team.command(sort_key=3)
def watch(team: _AnyTeam = "", /, *, format: Literal["text", "json", "stream-json"] = "text") -> int:
    """Show the same, live, until the team ends. Ctrl-C stops only the watching.

    Parameters
    ----------
    format
        How to print it: json is the team when it has ended, and stream-json the team after each change.
    """
    if format == "text" and terminal.is_screen(sys.stdout):
        from agentd.cli.live import live

        with live() as draw:
            answer = call("team_watch", {"team": team}, lambda frame: draw(frame["text"]))
        return show(answer, format)

    def print_frame(frame: Json) -> None:
        if format == "text":
            terminal.write(sys.stdout, frame["changes"])
        elif format == "stream-json":
            print_line(frame["team"])

    answer = call("team_watch", {"team": team}, print_frame)
    if answer["value"]["state"] == "deleted":  # No frame has said so.
        print_frame({"changes": answer["text"], "team": answer["value"]})
    return show(answer, format) if format == "json" else EXIT_OK


@team.command(sort_key=4)
def send(team: _Team, to: str, text: str | None = None, /, *, format: Format = "text") -> int:
    """Send a message to a member.

    Parameters
    ----------
    to
        A member's name or id, or "*" for all. Leave it out to write to the lead.
    text
        The message, in quotes.
    """
    message = {"to": "team-lead", "text": to} if text is None else {"to": to, "text": text}
    return show(call("team_send", {"team": team} | message), format)


@team.command(sort_key=5)
def stop(team: _Team, member: _Name | None = None, /, *, format: Format = "text") -> int:
    """Stop a member, or the whole team.

    Parameters
    ----------
    member
        A member's name. Without one the whole team stops.
    """
    return show(call("team_stop", {"team": team, "member": member}), format)


@team.command(sort_key=6)
def mode(team: _Team, member: str, mode: str, /, *, format: Format = "text") -> int:
    """Narrow what a member may do.

    Parameters
    ----------
    member
        A member's name.
    mode
        A permission mode that allows no more than its present one, such as default or plan.
    """
    return show(call("team_mode", {"team": team, "member": member, "mode": mode}), format)


@team.command(sort_key=7)
def resume(team: _Team, text: str = "", /, *, options: ToolOptions = TOOL_DEFAULTS) -> int:
    """Go on with a team that was stopped or interrupted.

    Parameters
    ----------
    text
        More words for the lead, in quotes.
    """
    return call_and_wait("team_resume", {"team": team, "text": text}, options)


@team.command(sort_key=8)
def delete(team: _Team, /, *, format: Format = "text") -> int:
    """Delete the files of a team that has ended. Its proposals are kept."""
    return show(call("team_delete", {"team": team}), format)
