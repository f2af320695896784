"""What every part of the settings is built from: the strict base model and the checked value types."""

from __future__ import annotations

import ast
import inspect
import re
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any, cast
from urllib.parse import urlsplit

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from pydantic.alias_generators import to_camel

from agentd.settings.tool_names import usual_spelling

SMALLEST_WINDOW = 2048

_SIZE = r"^(\d+(?:\.\d+)?)([kKmM]?)$"
_UNITS = {"": 1, "k": 1000, "m": 1_000_000}


def describe_fields(schema: dict[str, Any], model: type[BaseModel]) -> None:
    """Put each field's docstring into a JSON schema. `use_attribute_docstrings` would do that slowly at every start."""
    for declaring in (base for base in model.__mro__ if BaseModel in base.__mro__[1:]):
        for statements in pairwise(cast(ast.ClassDef, ast.parse(inspect.getsource(declaring)).body[0]).body):
            match statements:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(docstring))):
                    field = schema["properties"].get(model.model_fields[name].alias, {})
                    field.setdefault("description", inspect.cleandoc(docstring))


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        alias_generator=to_camel,
        json_schema_extra=describe_fields,
        defer_build=True,
    )


def whole(number: object) -> object:
    """Take 40.0 for 40, as JSON schemas do, since JSON has only one kind of number."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _tokens(given: object) -> object:
    if not isinstance(given, str):
        return whole(given)
    if not (found := re.fullmatch(_SIZE, given.strip(), re.ASCII)):
        raise ValueError("should be a number of tokens, such as 200000 or 200k")
    return whole(round(float(found[1]) * _UNITS[found[2].lower()], 3))


def _pattern(pattern: str) -> str:
    try:
        GitIgnoreSpec.from_lines([pattern])
    except ValueError as error:
        raise ValueError("should be a gitignore pattern") from error
    return pattern


def _address(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url := url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError("should be an address such as http://localhost:8080")


def _model_name(name: str) -> str:
    name = name.strip()
    return name.lower() if name.lower() in ("opus", "sonnet", "haiku") else name


def split_rule(rule: str) -> tuple[str, str | None]:
    """Return a rule's tool as agentd spells it, and what its brackets hold without the spaces around that."""
    tool, opened, rest = rule.strip().partition("(")
    padded = rest.removesuffix(")").lstrip()
    spec = padded.rstrip()
    if spec.endswith("\\"):  # An escaped space is part of the pattern.
        spec = padded[: len(spec) + 1]
    return usual_spelling(tool.strip()), spec if opened else None


def _rule(rule: str) -> str:
    if not re.fullmatch(r"[\w*.-]+(\s*\(\s*\S.*\))?", rule.strip(), re.DOTALL):
        raise ValueError("should be a rule of the form Tool or Tool(spec)")
    tool, spec = split_rule(rule)
    return tool if spec is None else f"{tool}({spec})"


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name := name.strip(), re.ASCII):
        raise ValueError("should be the name of an environment variable")
    return name


Address = Annotated[str, AfterValidator(_address)]
Count = Annotated[int, Field(ge=1), BeforeValidator(whole)]
IgnorePattern = Annotated[str, AfterValidator(_pattern)]
ModelName = Annotated[str, Field(min_length=1), AfterValidator(_model_name)]
Rule = Annotated[str, AfterValidator(_rule)]
Text = Annotated[str, Field(min_length=1)]
Tokens = Annotated[
    int,
    Field(ge=SMALLEST_WINDOW),
    BeforeValidator(_tokens),
    WithJsonSchema({"anyOf": [{"type": "integer", "minimum": SMALLEST_WINDOW}, {"type": "string", "pattern": _SIZE}]}),
]
"""The size of a window: 200000, `200k` or `1m`."""
VariableName = Annotated[str, AfterValidator(_variable)]
