"""Wait for a job at a terminal: show its progress, and put its agents' requests to the user.

Git hooks import this, so it uses only modules that cost nothing to load.
"""

from __future__ import annotations

import os
import sys

from agentd import terminal
from agentd.client import Client, find
from agentd.errors import AgentdError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERDICTS = {"y": "once", "yes": "once", "a": "always", "always": "always", "n": "deny", "no": "deny"}


def open_terminal() -> int | None:
    """Open the user's terminal if this process is in its foreground. A hook's standard input belongs to git."""
    # The pre-commit framework gives hooks a terminal whose output it holds back until they end.
    if not sys.stderr.isatty() or "PRE_COMMIT" in os.environ:
        return None
    try:
        tty = os.open("/dev/tty", os.O_RDONLY | os.O_NOCTTY)
    except OSError:
        return None
    if os.tcgetpgrp(tty) == os.getpgrp():
        return tty
    os.close(tty)
    return None


def show_prompt(tty: int, text: str) -> None:
    import termios

    termios.tcflush(tty, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
    sys.stderr.write(text)
    sys.stderr.flush()


def read_line(tty: int) -> str | None:
    """Return the line that was typed, or None at the end of input."""
    typed = os.read(tty, 4096)
    return typed.decode(errors="replace").strip() if typed else None


def question(approval: dict[str, Any]) -> str:
    choices = "[y]es, [a]lways, [n]o" if approval["rules"] else "[y]es, [n]o"
    return "Your answer: " if approval["kind"] == "question" else f"Allow? {choices}: "


def waiting_for(approval: dict[str, Any]) -> str:
    """Return the commands that answer a request, for a user who cannot be asked on this terminal."""
    name = approval["id"]
    how = f"answer {name} TEXT" if approval["kind"] == "question" else f"approve {name}"
    return f"  Waiting for: agentd {how}, or agentd deny {name}"


class Prompter:
    def __init__(self, connection: Client, status: terminal.StatusLine | None = None) -> None:
        self._connection = connection
        self._status = status or terminal.StatusLine()
        self._waiting: dict[str, dict[str, Any]] = {}
        self._showing: str | None = None
        self._tty: int | None = None

    @property
    def job(self) -> str | None:
        return self._status.job

    def call(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._connection.call(method, params, self._on_event)
        finally:
            self._status.clear()
            self._connection.also_watch = None
            if self._tty is not None:
                os.close(self._tty)
                self._tty = None

    def _on_event(self, logged: dict[str, Any]) -> None:
        event = logged["event"]
        if event["type"] == "approval":
            self._waiting[event["approval"]["id"]] = logged
        elif event["type"] == "approval_ended":
            self._waiting.pop(event["id"], None)
            if self._showing == event["id"]:
                timed_out = event["response"]["verdict"] == "timeout"
                self._say("\nagentd: " + ("no answer came in time." if timed_out else "answered elsewhere."))
                self._showing = self._connection.also_watch = None
        elif event["type"] == "notice":
            self._say(f"agentd: {terminal.one_line(event['message'])}")
        elif event["type"] == "output":
            self._status.clear()
            terminal.write(sys.stdout, event["text"])
        elif self._showing is None:
            self._status.show(logged)
        self._show_next()

    def _show_next(self) -> None:
        while self._showing is None and self._waiting:
            name, logged = next(iter(self._waiting.items()))
            self._say(logged["text"])
            self._tty = open_terminal() if self._tty is None else self._tty
            if self._tty is not None:
                self._showing = name
                self._connection.also_watch = self._tty, self._on_typing
                self._ask()
            else:
                self._say(waiting_for(logged["event"]["approval"]))
                del self._waiting[name]

    def _ask(self) -> None:
        assert self._showing and self._tty is not None
        show_prompt(self._tty, question(self._waiting[self._showing]["event"]["approval"]))

    def _on_typing(self) -> None:
        assert self._showing and self._tty is not None
        typed = read_line(self._tty)
        if typed is None:
            response = {"verdict": "deny"}
        elif typed and self._waiting[self._showing]["event"]["approval"]["kind"] == "question":
            response = {"verdict": "answer", "text": typed}
        elif typed.lower() in VERDICTS:
            response = {"verdict": VERDICTS[typed.lower()]}
        else:
            return self._ask()
        try:
            self._respond({"id": self._showing, "response": response})
        except AgentdError as error:
            terminal.report(error)
            return self._ask()
        del self._waiting[self._showing]
        self._showing = self._connection.also_watch = None
        return self._show_next()

    def _respond(self, params: dict[str, Any]) -> None:
        """Send the user's answer on a second connection, as the first is in the middle of a call."""
        if other := find(self._connection.location):
            try:
                other.call("respond", params)
            finally:
                other.close()

    def _say(self, text: str) -> None:
        self._status.clear()
        terminal.write(sys.stderr, text)
