"""A JSON Schema that an agent's result must fit, and the tool by which it hands that in."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic import ConfigDict, JsonValue

from agentd.agent.tool import Done, Tool, ToolError, ToolInput
from agentd.errors import UsageError
from agentd.model.messages import Block

_FENCED = re.compile(r"```(?:json)?\s*\n(.*?)\n\s*```", re.DOTALL)


class BadSchema(UsageError):
    def __init__(self, message: str, hint: str = "", place: Iterable[str | int] = ()) -> None:
        super().__init__(message, hint)
        self.place = tuple(map(str, place))
        """The keys that lead to the mistake within the schema."""


class OutputSchema:
    def __init__(self, schema: object, where: str) -> None:
        """`where` names the schema in an error."""
        # jsonschema is slow to load, and most jobs have no schema.
        from jsonschema import Draft202012Validator, SchemaError
        from jsonschema.validators import validator_for
        from referencing import Registry

        from agentd.mcp.schemas import shape_of

        if not isinstance(schema, dict):
            raise BadSchema(f"{where} should be a JSON Schema, which is an object", 'For example: {"type": "object"}')
        dialect, written = validator_for(schema, Draft202012Validator), json.dumps(schema, ensure_ascii=False)
        try:
            dialect.check_schema(schema)
        except SchemaError as error:
            place = "".join(f".{key}" for key in error.absolute_path)
            raise BadSchema(
                f"{where}{place} is no valid JSON Schema: {error.message[:300]}", place=error.absolute_path
            ) from error
        if re.search(r'"\$ref": "[^#]', written):
            raise BadSchema(f"{where} refers to another document", "Put what it refers to under $defs.")
        self.schema: Block = schema
        self.wrapped = schema.get("type") != "object"
        """Whether the tool takes the value under `result`, since a tool's input is always an object."""
        self._validator = dialect(schema, registry=Registry())
        definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
        outer = {"type": "object", "properties": {"result": schema}, "required": ["result"], **definitions}
        self.shape = shape_of(json.dumps(outer, ensure_ascii=False) if self.wrapped else written)

    def problems(self, value: JsonValue) -> list[str]:
        from referencing.exceptions import Unresolvable

        try:
            errors = list(islice(self._validator.iter_errors(value), 20))
        except (Unresolvable, RecursionError) as error:
            return [f"the schema cannot be applied: {str(error)[:200]}"]
        return [f"{error.json_path}: {error.message[:300]}" for error in errors]


class _Anything(ToolInput):
    model_config = ConfigDict(extra="allow")


class StructuredOutput(Tool[_Anything]):
    name = "StructuredOutput"
    input_model = _Anything

    def __init__(self, output_schema: OutputSchema) -> None:
        self.output_schema = output_schema
        self.given: list[JsonValue] = []
        self.problems: list[str] = []
        """What was wrong with the last attempt."""

    def describe(self) -> str:
        return f"Hand in your result. This ends your work. {self.output_schema.shape.note}".strip()

    def schema(self) -> Block:
        return self.output_schema.shape.schema

    async def run(self, arguments: _Anything) -> Done:
        fields: dict[str, Any] = arguments.model_extra or {}
        if not self._take(fields.get("result") if self.output_schema.wrapped else fields):
            raise ToolError("\n".join(["That does not fit the schema:", *self.problems]))
        return Done("Recorded.")

    def take_from(self, reply: str) -> None:
        """Take the result from a reply, since some models write the JSON and do not call the tool."""
        for text in (reply, *_FENCED.findall(reply)[-1:]):
            with suppress(ValueError, RecursionError):
                self._take(json.loads(text, parse_constant=int))  # `int` refuses NaN, as JSON does.
                return

    def _take(self, value: JsonValue) -> bool:
        self.problems = self.output_schema.problems(value)
        if not self.problems:
            self.given.append(value)
        return not self.problems
