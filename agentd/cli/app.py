"""The list of commands, and the one handler that turns errors into exit codes."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib import import_module
from itertools import pairwise

from cyclopts import App, CycloptsError, Group, Parameter

from agentd import __version__, terminal
from agentd.cli.calls import print_line
from agentd.errors import EXIT_OK, AgentdError, UsageError

_BROKEN_PIPE = 141
# A title for the help, a module, and its commands. The modules import nothing heavy until a command runs.
_GROUPS = (
    ("Review", "review", "review findings dismiss restore"),
    ("Change", "edits", "fix edit run prove agents checkpoints"),
    ("Chat", "chat", "chat"),
    ("Teams", "team", "team"),
    ("Fan-out", "fanout", "fanout"),
    ("Proposals", "proposals", "proposals diff apply undo revise discard"),
    ("Memory", "memory", "memory"),
    ("Permissions", "permissions", "approvals approve deny answer permissions"),
    ("Jobs", "jobs", "jobs log cancel cost"),
    ("Set-up", "setup", "init uninstall trust doctor schema"),
    ("Upkeep", "daemon", "gc daemon lsp"),
)


class _Interrupted(AgentdError):
    exit_code = 130


def run(arguments: list[str]) -> int:
    try:
        while arguments[:1] == ["-C"]:
            _change_folder(arguments[1:2])
            arguments = arguments[2:]
        return int(_app()(arguments) or EXIT_OK)
    except CycloptsError as error:
        command = " ".join(["agentd", *(error.command_chain or ()), "--help"])
        return _fail(UsageError(str(error), f"See `{command}`."), arguments)
    except AgentdError as error:
        return _fail(error, arguments)
    except KeyboardInterrupt:
        return _fail(_Interrupted("interrupted"), arguments)
    except BrokenPipeError:  # As after `agentd review | head`, where 0 would say that nothing blocks.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except OSError as error:
        return _fail(AgentdError(str(error), "Check the permissions, and that the disk has room."), arguments)


def _app() -> App:
    app = App(
        name="agentd",
        help="Reviews your commits while you work and stops a bad push.",
        usage="Usage: agentd [-C FOLDER] COMMAND [OPTIONS]",
        version=__version__,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    for title, module, names in _GROUPS:
        group = Group.create_ordered(title)
        for position, name in enumerate(names.split()):
            command = getattr(import_module(f"agentd.cli.{module}"), name)
            if isinstance(command, App):
                command.group = group
                app.command(command)
            else:
                app.command(command, name=name, group=group, sort_key=position)
    return app


def _change_folder(folder: list[str]) -> None:
    if not folder:
        raise UsageError("-C needs a folder", "For example: agentd -C ~/project review")
    try:
        os.chdir(folder[0])
    except OSError as error:
        raise UsageError(f"cannot change to {folder[0]}: {error.strerror}", "Give -C a repository's folder.") from error


def _fail(error: AgentdError, arguments: list[str]) -> int:
    terminal.report(error)
    # The arguments may not have parsed, so they are searched.
    if {"--format=json", "--format=stream-json"} & {*arguments, *map("=".join, pairwise(arguments))}:
        with suppress(OSError):
            print_line({"error": {"message": error.message, "hint": error.hint, "exit_code": error.exit_code}})
    return error.exit_code
