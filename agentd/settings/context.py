"""The settings that say when a conversation is cleared out and summarised."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

from agentd.settings.section import ModelName, Section, whole

SMALLEST_WINDOW = 2048

_COUNT = r"^(\d+(?:\.\d+)?)([kKmM]?)$"
_UNITS = {"": 1, "k": 1000, "m": 1_000_000}


def _tokens(given: object) -> object:
    if not isinstance(given, str):
        return whole(given)
    if not (found := re.fullmatch(_COUNT, given.strip(), re.ASCII)):
        raise ValueError("should be a number of tokens, such as 200000 or 200k")
    return whole(round(float(found[1]) * _UNITS[found[2].lower()], 3))


Tokens = Annotated[
    int,
    Field(ge=SMALLEST_WINDOW),
    BeforeValidator(_tokens),
    WithJsonSchema({"anyOf": [{"type": "integer", "minimum": SMALLEST_WINDOW}, {"type": "string", "pattern": _COUNT}]}),
]
"""The size of a window: 200000, `200k` or `1m`."""


class ModelContext(Section):
    model: ModelName
    """A model id, or one of the aliases opus, sonnet and haiku."""
    auto_compact_window: Tokens


class ContextSettings(Section):
    auto_compact_window: Tokens | None = None
    """Clear and summarise as if the window were this small. A summary begins at 80% of it."""
    models: list[ModelContext] = []
    """Such a window for single models. The first entry that fits wins."""
    idle_summary: bool = True
    """Summarise a large idle chat just before its prompt cache expires."""
