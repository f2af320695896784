"""Read what a model plainly meant by a tool's input, even where that breaks the tool's schema."""

from __future__ import annotations

import json
import re
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError, ValidationInfo, ValidatorFunctionWrapHandler, field_validator, model_validator
from pydantic.fields import FieldInfo

from agentd.agent.tool import ToolInput

_FENCED = re.compile(r"\s*```[\w+-]*\s(.*)```\s*", re.DOTALL)
_NUMBER = re.compile(r"\d{1,9}")

_OTHER_KEYS = {
    "path": ("file", "filepath", "filename"),
    "line": ("lines", "linenumber", "startline", "linestart"),
    "quote": ("code", "snippet"),
    "title": ("summary",),
    "explanation": ("description", "message", "details", "reason"),
    "reason": ("reasoning", "explanation", "rationale"),
}
_OTHER_WORDS = {
    "blocker": "critical",
    "major": "high",
    "moderate": "medium",
    "minor": "low",
    "confirm": "confirmed",
    "refute": "refuted",
}


class LenientInput(ToolInput):
    # A docstring would become part of each schema. The model is shown the strict form, and is forgiven for JSON in a
    # string, letter case, unknown keys, numbers as strings, overlong text, and an optional field that makes no sense.

    @classmethod
    def fallbacks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Return values for the fields that the schema requires, but that are not worth a refusal."""
        return {}

    @classmethod
    def known_fields(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Return the values that were given for this model's fields, under whatever spelling of their names."""
        values = {_plain_key(key): value for key, value in given.items() if value is not None}
        fields = {}
        for name in cls.model_fields:
            if keys := [key for key in (_plain_key(name), *_OTHER_KEYS.get(name, ())) if key in values]:
                fields[name] = values[keys[0]]
        return fields

    @model_validator(mode="before")
    @classmethod
    def _read_object(cls, given: Any) -> Any:
        given = unwrapped(given)
        if not isinstance(given, dict):
            return given
        fields = cls.known_fields(given)
        return fields | {name: value for name, value in cls.fallbacks(fields).items() if not fields.get(name)}

    @field_validator("*", mode="wrap")
    @classmethod
    def _read_field(cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        field = cls.model_fields[info.field_name or ""]
        try:
            return validate(_as_meant(value, field))
        except ValidationError:
            if field.is_required():
                raise
            return field.get_default()


def unfenced(text: str) -> str:
    """Return the inside of a Markdown code block, or the text itself if it is not one."""
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text


def unwrapped(value: Any) -> Any:
    """Return a value that was sent as JSON in a string, or as the only member of a needless outer object."""
    if isinstance(value, str):
        try:
            return unwrapped(json.loads(unfenced(value), strict=False))
        except (ValueError, RecursionError):
            return value
    if isinstance(value, dict) and len(value) == 1 and isinstance(inner := unwrapped(*value.values()), dict):
        return inner
    return value


def as_list(value: Any) -> list[Any]:
    """Return the items of a list, which may have been sent in a string, as its only item, or as null."""
    value = unwrapped(value)
    return value if isinstance(value, list) else [] if value is None else [value]


def _plain_key(key: str) -> str:
    return re.sub(r"[\W_]", "", key).lower()


def _as_meant(value: Any, field: FieldInfo) -> Any:
    kinds = (field.annotation, *get_args(field.annotation))
    if any(get_origin(kind) is Literal for kind in kinds):
        word = str(value).strip(" \t\n.*`'\"").lower()
        return _OTHER_WORDS.get(word, word)
    if int in kinds:  # Of "L3", "3-5" or [3, 5], the first number is meant.
        return int(number[0]) if (number := _NUMBER.search(str(value))) else 0
    if str in kinds and isinstance(value, str | int | list):
        text = "\n".join(map(str, value)) if isinstance(value, list) else str(value)
        limit = next((rule.max_length for rule in field.metadata if hasattr(rule, "max_length")), None)
        return text[:limit] if field.is_required() else text  # Half of a suggestion would be worse than none.
    return value
