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

    @property
    def in_full(self) -> str:
        return f"{self.message}. {self.hint}".strip()


class UsageError(AgentdError):
    """Bad usage or bad settings."""

    exit_code = EXIT_USAGE


def exit_code_for(*, blocked: object, incomplete: object) -> int:
    return EXIT_BLOCKED if blocked else EXIT_INCOMPLETE if incomplete else EXIT_OK


def sole_match(noun: str, prefix: str, ids: list[str], hint: str) -> str:
    """The one of `ids`, which are all that start with what the user typed. `hint` says how to list them."""
    if not ids:
        raise UsageError(f"no {noun} has the id {prefix!r}", hint)
    if len(ids) > 1:
        raise UsageError(f"{prefix!r} fits several {noun}s: {', '.join(ids[:6])}", "Give more of the id.")
    return ids[0]
