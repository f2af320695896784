"""Read a playbook's YAML, and name the line of whatever is wrong with it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from agentd.definitions.front_matter import MAX_BYTES, FrontMatterError, check_nodes, decoded
from agentd.errors import UsageError
from agentd.orchestration.playbooks.plan import (
    Criterion,
    DecisionAnswer,
    DeclaredInput,
    Departure,
    Fault,
    Place,
    PlanTask,
    Playbook,
    Wave,
)
from agentd.secrets import mask
from agentd.settings.parse import nearest
from agentd.terminal import one_line

if TYPE_CHECKING:
    import yaml

_SHOWN_FAULTS = 20
_PARTS: dict[str, type[BaseModel]] = {
    "waves": Wave,
    "tasks": PlanTask,
    "exit": Criterion,
    "inputs": DeclaredInput,
    "departures": Departure,
    "answers": DecisionAnswer,
}
# Other common names for keys, by the list that holds the part. Case, `-` and `_` do not count.
_SYNONYMS = {
    "waves": {"exit": "exitCriteria criteria gate", "name": "id"},
    "tasks": {
        "id": "name",
        "prompt": "task instructions",
        "agent": "agentType subagentType type role",
        "read": "reads paths readPaths pathsToRead files",
        "consumes": "dependsOn needs inputs",
        "output": "outputContract outputSchema contract schema",
    },
    "exit": {"value": "threshold", "command": "run"},
}
_MAY_BE_ONE = {"read": "scalar", "consumes": "scalar", "sendBack": "scalar", "mayChange": "scalar", "exit": "mapping"}
_CRITERIA = (
    "A criterion is {count: TASK.FIELD, min: 1}, {value: TASK.FIELD, min: 0.8}, {command: pytest}, {checks: true} "
    "or {changes: true}."
)
_NULL = ("", "~", "null", "Null", "NULL")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")


@dataclass(frozen=True)
class LineNumbers:
    source: str
    of: dict[Place, int] = field(default_factory=dict)

    def at(self, place: Sequence[str | int]) -> str:
        """Return FILE:LINE of the value, or of the nearest one around it."""
        around = (tuple(map(str, place[:length])) for length in range(len(place), -1, -1))
        return f"{self.source}:{next((self.of[outer] for outer in around if outer in self.of), 1)}"

    def refuse(self, faults: Iterable[Fault]) -> None:
        if faults := list(faults)[:_SHOWN_FAULTS]:
            rows = (one_line(mask(f"{self.at(place)}: {text}")) for place, text in faults)
            of_criteria = any(place[2:3] == ("exit",) for place, _ in faults)
            hint = _CRITERIA if of_criteria else "Correct it; `agentd playbook check` costs nothing."
            raise UsageError("\n".join(rows), hint)


def parse(data: bytes, source: str, find_schema: Callable[[str], Any] = lambda _: None) -> tuple[Playbook, LineNumbers]:
    """Read a playbook. `find_schema` returns the schema that a name or a file's path stands for, or None."""
    lines = LineNumbers(source)
    values = _load(data, lines)
    with suppress(AttributeError, TypeError, LookupError):  # Validation names what has the wrong shape.
        _resolve_schemas(values, find_schema, lines)
    try:
        return Playbook.model_validate(values), lines
    except ValidationError as error:
        lines.refuse((details["loc"], _problem(details)) for details in error.errors() if not _is_side_effect(details))
        raise


def parse_schema(data: bytes, source: str) -> Any:
    """Read a file that holds one JSON Schema, as JSON or as YAML."""
    with suppress(ValueError, RecursionError):  # JSON may be indented with tabs, which YAML does not allow.
        return json.loads(data, parse_constant=int)
    return _load(data, LineNumbers(source), ("schemas", source))


def _resolve_schemas(values: Any, find_schema: Callable[[str], Any], lines: LineNumbers) -> None:
    """Put each schema that a task names in the place of its name, and list it under `schemas`."""
    schemas = values.setdefault("schemas", {})

    def resolved(name: str, place: Place) -> Any:
        if not isinstance(schemas.get(name), dict):
            schemas[name] = find_schema(schemas.get(name, name)) or find_schema(name)
        if schemas[name] is None:
            where = f"under `schemas`, as schemas/{name}.json beside the playbook, or as a file's path from there"
            lines.refuse([(place, f'the schema "{name}" was not found {where}')])
        return schemas[name]

    for name in list(schemas):
        resolved(name, ("schemas", name))
    for wave_index, wave in enumerate(values["waves"]):
        for task_index, task in enumerate(wave["tasks"]):
            output = task.get("output")
            name = output["$ref"] if isinstance(output, dict) and list(output) == ["$ref"] else output
            if isinstance(name, str):
                task["output"] = resolved(name, ("waves", wave_index, "tasks", task_index, "output"))


def _load(data: bytes, lines: LineNumbers, place: Place = ()) -> Any:
    import yaml

    if len(data) > MAX_BYTES:
        raise UsageError(f"{lines.source}:1: the file is over {MAX_BYTES >> 10} KiB", "Is it really a playbook?")
    hint = "Indent with spaces, and put quotes around a value that holds `: ` or starts with a sign."
    try:
        text = decoded(data).replace("\N{NO-BREAK SPACE}", " ")  # As in text from a web page.
        if fence := re.search(r"^```", text, re.MULTILINE):
            raise FrontMatterError(text.count("\n", 0, fence.start()), "remove the lines of ``` around the playbook")
        loader = yaml.SafeLoader(text)  # The C loader overflows the stack on deep nesting.
        if (root := loader.get_single_node()) is None:
            raise FrontMatterError(0, "the file is empty; a playbook needs waves")
        check_nodes(root)
        return _value(root, place, loader, text, lines)
    except UnicodeDecodeError as error:
        line, cause, hint = data.count(b"\n", 0, error.start), "this is not UTF-8 text", "Save the file as UTF-8."
    except yaml.reader.ReaderError as error:
        line, cause = text.count("\n", 0, error.position), f"the character {chr(error.character)!r} is not allowed"
        hint = "Remove it, and save the file as UTF-8."
    except yaml.MarkedYAMLError as error:
        # What was never closed is noticed only further on.
        unclosed = re.search("quoted|flow|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        line, cause = mark.line if mark else 0, ", ".join(filter(None, (error.context, error.problem)))
    except RecursionError:
        line, cause, hint = 0, "the values are nested too deeply", "Flatten them."
    except FrontMatterError as error:
        (line, cause), hint = error.args, "Correct it."
    raise UsageError(one_line(mask(f"{lines.source}:{line + 1}: {cause}")), hint)


def _value(node: yaml.Node, place: Place, loader: yaml.SafeLoader, text: str, lines: LineNumbers) -> Any:
    """Convert a node. Scalars stay text for pydantic, as YAML would make False of `off` and 3.1 of `3.10`."""
    import yaml

    line = node.start_mark.line
    is_json = place[:1] == ("schemas",) or (place[:1] == ("waves",) and place[4:5] in (("output",), ("where",)))
    lines.of.setdefault(place, line + 1)
    if text.startswith("!", node.start_mark.index):  # YAML would drop the `!` of `! grep TODO`.
        raise FrontMatterError(line, "a value that starts with ! needs quotes")
    if len(place) > 40:
        raise FrontMatterError(line, "the values are nested too deeply")
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, (*place, str(index)), loader, text, lines) for index, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        loader.flatten_mapping(node)
        values: dict[str, Any] = {}
        spelt: dict[str, str] = {}
        part = place[-2] if len(place) in (2, 4) and place[0] == "waves" else ""
        for key, child in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise FrontMatterError(key.start_mark.line, "a value that starts with {{ needs quotes")
            name = _meant(key.value, str(part))
            if spelt.setdefault(name, key.value) != key.value:
                raise FrontMatterError(
                    key.start_mark.line, f'"{key.value}" and "{spelt[name]}" mean the same; keep one'
                )
            lines.of[*place, name] = key.start_mark.line + 1
            if part and child.id == _MAY_BE_ONE.get(name) and child.value not in _NULL:
                child = yaml.SequenceNode("", [child], child.start_mark)
            values[name] = _value(child, (*place, name), loader, text, lines)
        if part == "waves":
            values.setdefault("name", f"wave {int(place[1]) + 1}")
        if part == "tasks" and "prompt" not in values and "description" in values:
            values["prompt"] = values.pop("description")
        if place == ("inputs",):
            return {name: value or {} for name, value in values.items()}
        return {name: value for name, value in values.items() if is_json or value is not None}
    word = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # This joins \u pairs.
    if isinstance(node, yaml.ScalarNode) and node.style is None:
        if word in _NULL:
            return None
        if is_json and (word.lower() in ("true", "false") or _NUMBER.fullmatch(word)):
            return json.loads(word.lower())
    return word


def _meant(key: str, part: str) -> str:
    bare = re.sub(r"[-_ ]", "", key).lower()
    return next((name for name, others in _SYNONYMS.get(part, {}).items() if bare in others.lower().split()), key)


def _is_side_effect(error: ErrorDetails) -> bool:
    """Say whether pydantic calls a list too short only because its items are bad."""
    return error["type"] == "too_short" and bool(error["input"])


def _problem(error: ErrorDetails) -> str:
    place, kind = error["loc"], error["type"]
    key = next((step for step in reversed(place) if isinstance(step, str) and step != "[key]"), "a playbook")
    if kind == "extra_forbidden":
        part = _PARTS[str(place[-3])] if len(place) > 2 else Playbook
        keys = [info.alias or name for name, info in part.model_fields.items()]
        near = nearest(key, keys, cutoff=0.7)
        choices = f'the nearest valid one is "{near}"' if near else f"the valid ones are {', '.join(keys)}"
        return f'unknown key "{key}" ({choices})'
    if kind == "missing":
        return f'"{key}" is missing' + ": the JSON Schema of its result, such as {type: object}" * (key == "output")
    if kind == "string_pattern_mismatch":
        if not error["input"].strip():
            return f"{key} is empty"
        return f'"{error["input"]}" should be a letter and up to 47 letters, digits, - or _'
    wanted = "should be keys with values" if kind in ("model_type", "dict_type") else error["msg"].partition(" ")[2]
    given = "" if kind in ("too_short", "too_long") else f", not {json.dumps(error['input'], ensure_ascii=False)[:80]}"
    return f"{key} {wanted}{given}"
