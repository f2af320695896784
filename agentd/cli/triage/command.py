"""The `triage` command. Textual is slow to import, so it is loaded only when this runs."""

from __future__ import annotations

import sys
from typing import Literal

from agentd import terminal
from agentd.cli.calls import connected
from agentd.errors import EXIT_INCOMPLETE, EXIT_OK, UsageError


def triage(*, branch: str | None = None, severity: Literal["critical", "high", "medium", "low"] = "low") -> int:
    """Walk through the findings of every branch on one screen, and fix or dismiss each with a key.

    Parameters
    ----------
    branch
        Start with only those of this branch.
    severity
        Start with only those of this severity or a graver one.
    """
    if not (sys.stdin.isatty() and terminal.is_screen(sys.stdout) and sys.stderr.isatty()):
        raise UsageError("triage needs a terminal", "`agentd findings` lists the same findings.")
    with connected() as connection:  # If no daemon can start, the reason is printed before the screen is taken.
        location = connection.location
    from agentd.cli.triage.app import Triage

    app = Triage(location, branch=branch, severity=severity)
    app.run()
    if app.state.fixing:
        terminal.say("the fixes that you started go on. `agentd jobs` lists them, and `agentd cancel` stops them.")
    return EXIT_INCOMPLETE if app.return_code else EXIT_OK
