"""The errors that a user can meet: each has a cause, a next step and an exit code."""

from __future__ import annotations

TYPE_CHECKING = False  # Importing typing would slow the start of every command.
if TYPE_CHECKING:
    from collections.abc import Iterable

EXIT_OK = 0
EXIT_BLOCKED = 1
EXIT_USAGE = 2
EXIT_INCOMPLETE = 3


class AgentdError(Exception):
    """Work that could not be finished. `hint` is the next step."""

    exit_code = EXIT_INCOMPLETE

    def __init__(self, message: str, hint: str = "", *, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        if exit_code is not None:
            self.exit_code = exit_code

    @property
    def in_full(self) -> str:
        return f"{self.message}. {self.hint}".strip()


class UsageError(AgentdError):
    """Bad usage or bad settings."""

    exit_code = EXIT_USAGE


def exit_code_for(*, blocked: object, incomplete: object) -> int:
    return EXIT_BLOCKED if blocked else EXIT_INCOMPLETE if incomplete else EXIT_OK


def sole_match(noun: str, prefix: str, ids: Iterable[str], hint: str, *, called: str = "id") -> str:
    """Return the id that the user typed, in whole or by its start. `hint` says how to list the ids."""
    matches = [id for id in ids if prefix and id.startswith((prefix, prefix.lower()))]
    if prefix in matches:
        return prefix
    if not matches:
        raise UsageError(f"no {noun} has the {called} {prefix!r}", hint)
    if len(matches) > 1:
        raise UsageError(f"{prefix!r} fits several {noun}s: {', '.join(matches[:6])}", f"Give more of the {called}.")
    return matches[0]
