"""Run a command. This is the one handler that turns errors into exit codes."""

from __future__ import annotations

import os
import shlex
import sys
from contextlib import suppress
from itertools import pairwise

from cyclopts import CycloptsError, UnusedCliTokensError

from agentd import terminal
from agentd.cli.calls import print_line
from agentd.cli.commands import build_app
from agentd.errors import EXIT_OK, AgentdError, UsageError

_BROKEN_PIPE = 141


class _Interrupted(AgentdError):
    exit_code = 130


def run(arguments: list[str]) -> int:
    try:
        while arguments[:1] == ["-C"]:
            _change_folder(arguments[1:2])
            arguments = arguments[2:]
        return int(build_app(arguments[0] if arguments else None)(arguments) or EXIT_OK)
    except CycloptsError as error:
        command = " ".join(["agentd", *(error.command_chain or ()), "--help"])
        unused = error.unused_tokens if isinstance(error, UnusedCliTokensError) else None
        message = f"too many arguments: {shlex.join(unused)}" if unused else str(error)
        return _fail(UsageError(message, f"See `{command}`."), arguments)
    except AgentdError as error:
        return _fail(error, arguments)
    except KeyboardInterrupt:
        return _fail(_Interrupted("interrupted"), arguments)
    except BrokenPipeError:  # As after `agentd review | head`, where 0 would say that nothing blocks.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except OSError as error:
        return _fail(AgentdError(str(error), "Check the permissions, and that the disk has room."), arguments)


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
