"""Take from a .claude settings file what agentd can use, and remark on the rest."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from agentd.settings.parse import Values, load, location, problem
from agentd.settings.schema import Settings

_READ = ("permissions", "hooks")

_Place = tuple[str | int, ...]


@lru_cache(maxsize=32)
def parse_claude(data: bytes, name: str) -> tuple[Values, tuple[str, ...]]:
    """Only a file that does not parse is an error, since its deny rules would be lost. The result is shared."""
    written = load(data, name)
    values = {key: value for key, value in written.items() if key in _READ}
    others = ", ".join(key for key in written if key not in (*_READ, "$schema"))
    remarks = [f"{name}: only permissions and hooks are applied, not {others}"] if others else []
    while True:  # Leaving one thing out can bring the next fault to light.
        try:
            Settings.model_validate(values)
            return values, tuple(remarks)
        except ValidationError as error:
            remarks += [f"{name}: left out: {problem(each)}" for each in error.errors()]
            values = _without(values, {_spoiled(each) for each in error.errors()}, ())


def _spoiled(error: ErrorDetails) -> _Place:
    """The smallest part that can go without changing what the rest means: a key, a rule, a handler or a group."""
    place = location(error)
    if error["type"] == "extra_forbidden":
        return place
    return place[:5] if len(place) >= 5 else place[:3]


def _without(value: Any, spoiled: set[_Place], here: _Place) -> Any:
    if not any(place[: len(here)] == here for place in spoiled):
        return value
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    kept = {key: _without(each, spoiled, (*here, key)) for key, each in pairs if (*here, key) not in spoiled}
    return kept if isinstance(value, dict) else list(kept.values())
