"""Offer a way on when a push or a commit is stopped, on the user's terminal."""

from __future__ import annotations

import os
import select
import sys
import termios
from tty import setcbreak
from typing import Any

from agentd import client, terminal
from agentd.errors import AgentdError
from agentd.paths import Location
from agentd.prompter import Prompter, open_terminal, read_line, show_prompt

# A build that runs under a terminal has nobody to answer, and must not wait for ever.
_ANSWER_SECONDS = 60
_QUESTIONS = {
    "amend": "Amend the commit that introduced it with this fix? [y/N] ",
    "commit": "Add the fix as a new commit instead? [y/N] ",
}
_AGAIN = {
    "push": "git would send the old commit, so this push stays stopped. Commit the fix, then push again.",
    "staged": "git would commit the old files, so this commit stays stopped. Stage the fix, then commit again.",
}


def offer_checks_only(scope: str) -> bool:
    """Ask whether to go on without a model. One key answers, without Enter."""
    tty = open_terminal()
    if tty is None:
        return False
    modes = termios.tcgetattr(tty)
    try:
        setcbreak(tty)
        show_prompt(tty, f"{'Push' if scope == 'push' else 'Commit'} now with the built-in checks only? [y/N] ")
        agrees = bool(select.select([tty], [], [], _ANSWER_SECONDS)[0]) and os.read(tty, 1) in (b"y", b"Y")
    finally:
        termios.tcsetattr(tty, termios.TCSAFLUSH, modes)
        os.close(tty)
    terminal.write(sys.stderr, "yes" if agrees else "no")
    return agrees


def offer_fix(location: Location, offer: dict[str, Any], scope: str) -> None:
    """Show the fix that is ready, or offer to have one made, and then offer to amend, commit or apply it."""
    tty = open_terminal()
    if tty is None:
        return
    connection = client.connect(location, color=terminal.wants_color(sys.stderr))
    if proposal := offer["proposal"]:
        for method in ("diff", "proposals"):
            terminal.write(sys.stderr, connection.call(method, {"id": proposal})["text"])
    elif _agrees(tty, "Have it fixed now, in a worktree? [y/N] "):
        connection.share_environment()
        answer = Prompter(connection).call("fix", {"ids": offer["findings"], "show_diff": True})
        terminal.write(sys.stderr, answer["text"])
        proposal = answer["value"]["proposal"]
    if not proposal:
        return
    is_ready = connection.call("proposals", {"id": proposal})["value"]["state"] == "ready"
    # Where one way is refused, the next is offered.
    for way in ("amend", "commit") if scope == "push" and is_ready else ():
        if not _agrees(tty, _QUESTIONS[way]):
            return
        try:
            terminal.write(sys.stderr, connection.call("apply", {"id": proposal, way: True})["text"])
        except AgentdError as error:
            terminal.say(error.message)
        else:
            terminal.say("git chose what to send before the fix, so this push stays stopped. Now push again.")
            return
    if _agrees(tty, "Apply this to your files? [y/N] "):
        terminal.write(sys.stderr, connection.call("apply", {"id": proposal})["text"])
        terminal.say(_AGAIN[scope])


def _agrees(tty: int, question: str) -> bool:
    show_prompt(tty, question)
    if not select.select([tty], [], [], _ANSWER_SECONDS)[0]:
        terminal.write(sys.stderr, "no")
        return False
    return (read_line(tty) or "").lower() in ("y", "yes")
