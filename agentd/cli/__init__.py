"""The `agentd` command."""

from __future__ import annotations

import sys


def main() -> int:
    # Hook managers call `agentd hook`, which must not pay for the argument parser.
    if sys.argv[1:2] == ["hook"]:
        from agentd_hooks.entry import main as hook

        return hook(sys.argv[2:])
    from agentd.cli.app import run

    return run(sys.argv[1:])
