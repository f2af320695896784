"""Put a server's input schema into a form that the API accepts, and check the model's input against it."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Self

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from pydantic import ConfigDict, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError
from referencing import Registry

from agentd.agent.tool import ToolInput
from agentd.mcp.listing import capped
from agentd.model.messages import Block

MAX_SCHEMA_CHARS = 32_000
_COMBINERS = ("allOf", "anyOf", "oneOf")
_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# The API refuses a reference to another document, and half of a surrogate pair.
_UNSENDABLE = re.compile(r'"\$ref": "[^#]|[\ud800-\udfff]')


@dataclass(frozen=True)
class Shape:
    """A tool's input, as the model is shown it and as its calls are checked."""

    schema: Block
    note: str
    """This goes into the tool's description, and says what `schema` could not."""
    input_model: type[ToolInput]


@lru_cache(maxsize=2048)
def shape_of(written: str) -> Shape:
    """Turn a schema's JSON into one that the API accepts, since a refused one would fail every request of the job."""
    original = json.loads(written)
    schema = {key: value for key, value in original.items() if key != "$schema"} | {"type": "object"}
    declared = schema.setdefault("properties", {})
    sound = len(written) <= MAX_SCHEMA_CHARS and not _UNSENDABLE.search(written) and _is_valid(schema)
    if sound and not any(key in schema for key in _COMBINERS) and all(map(_PROPERTY.fullmatch, declared)):
        return Shape(schema, "", _input_model(original))
    names = filter(_PROPERTY.fullmatch, declared if isinstance(declared, dict) else ())
    loose = {"type": "object", "properties": {name: {} for name in islice(names, 100)}}
    return Shape(loose, f"The input must fit this JSON Schema: {capped(written, 8000)}", _input_model(original))


def _is_valid(schema: Block, dialect: type[Validator] = Draft202012Validator) -> bool:
    try:
        dialect.check_schema(schema, format_checker=None)  # type: ignore[call-arg]
    except (SchemaError, RecursionError):
        return False
    return True


def _input_model(schema: Block) -> type[ToolInput]:
    class Input(ToolInput):
        model_config = ConfigDict(extra="allow")

        @model_validator(mode="after")
        def fits(self) -> Self:
            if problems := _problems(schema, self.model_extra or {}):
                raise ValidationError.from_exception_data("input", problems)
            return self

    return Input


def _problems(schema: Block, given: Block) -> list[InitErrorDetails]:
    # A broken schema, a remote reference and a pattern that Python cannot read all leave the check to the server.
    with suppress(Exception):
        dialect = validator_for(schema, Draft202012Validator)
        # Without an empty registry, the validator would fetch remote references.
        errors = list(islice(dialect(schema, registry=Registry()).iter_errors(given), 20))
        if errors and _is_valid(schema, dialect):
            return [
                InitErrorDetails(
                    type=PydanticCustomError("schema", "{why}", {"why": capped(error.message, 300)}),
                    loc=tuple(error.absolute_path) or ("input",),
                    input=None,
                )
                for error in errors
            ]
    return []
