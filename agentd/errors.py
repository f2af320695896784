"""The errors that a user can meet: each has a cause, a next step and an exit code."""

from __future__ import annotations

EXIT_OK = 0
EXIT_BLOCKED = 1
EXIT_USAGE = 2
EXIT_INCOMPLETE = 3


class AgentdError(Exception):
    """Work that could not be finished. `hint` is the next step."""

    exit_code = EXIT_INCOMPLETE

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class UsageError(AgentdError):
    """Bad usage or bad settings."""

    exit_code = EXIT_USAGE
