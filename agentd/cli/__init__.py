"""The `agentd` command."""

from __future__ import annotations

import os
import sys


def main() -> int:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # It was closed, as by `agentd review >&-`.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    # Hook managers call `agentd hook`, which must not pay for the argument parser.
    if sys.argv[1:] == ["hook", "claude-stop"]:
        from agentd.cli.claude_code import stop

        return stop.main()
    if sys.argv[1:2] == ["hook"]:
        from agentd_hooks.entry import main as hook

        return hook(sys.argv[2:])
    from agentd.cli.app import run

    return run(sys.argv[1:])
