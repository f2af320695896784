"""Put pydantic's account of invalid input into words. This is apart from errors.py, which git hooks import."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import ValidationError


def validation_text(error: ValidationError, *, within: Sequence[str] = (), limit: int = 5) -> str:
    """Return the first problems on one line, each after its place. The input is left out, as it may hold a secret."""
    problems = []
    for details in error.errors(include_url=False, include_context=False, include_input=False)[:limit]:
        place = ".".join(map(str, [*within, *details["loc"]]))
        problem = details["msg"].removeprefix("Value error, ")
        problems.append(f"{place}: {problem}" if place else problem)
    return "; ".join(problems)
