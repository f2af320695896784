"""Read one settings file, and say exactly what is wrong with a bad one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import json5
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from agentd.errors import UsageError
from agentd.settings.schema import Settings

MAX_SETTINGS_BYTES = 256 << 10

Values = dict[str, Any]
"""Settings as they are written in a file: camel-case keys, and only those that it sets."""

_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_SUBJECT = re.compile("^(Input|String|Value error,) ")


def read_file(path: Path) -> Values:
    try:
        with path.open("rb") as file:
            return parse(file.read(MAX_SETTINGS_BYTES + 1), str(path))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "Make it a readable file, or remove it.") from error


@lru_cache(maxsize=32)
def parse(data: bytes, name: str) -> Values:
    """The result is shared: do not change it."""
    if len(data) > MAX_SETTINGS_BYTES:
        raise UsageError(f"{name} is over {MAX_SETTINGS_BYTES >> 10} KiB", "Is it really a settings file?")
    try:
        text = data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
        values = _loads(text) if _COMMENT.sub("", text).strip() else {}
    except UnicodeError as error:
        raise UsageError(f"{name} is not UTF-8 text", "Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise UsageError(f"{name} is not valid JSON: {cause}", "Comments and trailing commas are fine.") from error
    if not isinstance(values, dict):
        raise UsageError(f"{name} must hold one JSON object", 'For example: {"review": {"depth": "quick"}}')
    validate(values, name)
    return values


def validate(values: Values, name: str) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = "; ".join(map(_problem, error.errors()[:5]))
        raise UsageError(f"{name}: {problems}", "Correct it; `agentd schema` lists every setting.") from error


def _loads(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=_unique)  # Far faster, where it will do.
    except json.JSONDecodeError:
        # json5 leaves an escaped surrogate pair as two characters, and the round trip joins them.
        return json.loads(json.dumps(json5.loads(text, object_pairs_hook=_unique)))


def _unique(pairs: Iterable[tuple[str, Any]]) -> Values:
    values: Values = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f'the key "{key}" appears twice')
        values[key] = value
    return values


def _problem(error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden" and "." in str(error["loc"][-1]):
        section, _, name = _nearest(key).rpartition(".")
        written = f'"{section}": {{"{name}": ...}}' if section else f'"{name}": ...'
        return f'unknown key "{key}" (a key has no dots: write {written})'
    if error["type"] == "extra_forbidden":
        return f'unknown key "{key}" (the nearest valid one is "{_nearest(key)}")'
    if error["type"] == "missing":
        return f'"{key}" is missing'
    wanted = "should be an object" if error["type"] == "model_type" else _SUBJECT.sub("", error["msg"])
    return f'"{key}" {wanted}, not {json.dumps(error["input"])[:60]}'


def _nearest(key: str) -> str:
    keys = list(_keys(Settings, ""))
    section, _, name = re.sub(r"\.\d+(?=\.)", "", key).rpartition(".")
    # A key that is spelt right may be in the wrong section.
    if misplaced := [each for each in keys if each.rpartition(".")[2].lower() == name.lower()]:
        return misplaced[0]
    siblings = {each.rpartition(".")[2].lower(): each for each in keys if each.rpartition(".")[0] == section}
    choices = siblings or {each.rpartition(".")[2].lower(): each for each in keys}
    return choices[get_close_matches(name.lower(), choices, n=1, cutoff=0)[0]]


def _keys(model: type[BaseModel], prefix: str) -> Iterator[str]:
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        yield key
        for inner in _models(field.annotation):
            yield from _keys(inner, f"{key}.")


def _models(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)
