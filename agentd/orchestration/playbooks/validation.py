"""Find what is wrong with a plan that has the right shape, before anything is spent on it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from agentd.definitions.agents import Agents
from agentd.errors import UsageError
from agentd.orchestration.output_schema import BadSchema, OutputSchema
from agentd.orchestration.playbooks.plan import Criterion, Fault, Outline, PlanTask, Playbook
from agentd.review.filing import FINDING_SCHEMA

PLACEHOLDER = re.compile(r"\{\{ *([A-Za-z][\w-]*) *\}\}")


def output_schema_of(task: PlanTask) -> OutputSchema:
    output_schema = OutputSchema(schema := task.output, "output")
    if not task.findings:
        return output_schema
    own = schema.get("properties", {})
    listed = {"type": "array", "items": FINDING_SCHEMA, "maxItems": 100} | (own.get("findings") or {})
    required = list(dict.fromkeys([*schema.get("required", ()), "findings"]))
    return OutputSchema(
        {"type": "object", **schema, "properties": own | {"findings": listed}, "required": required}, "it"
    )


def faults_in(plan: Outline, agents: Agents) -> Iterator[Fault]:
    earlier: dict[str, PlanTask] = {}
    for w, wave in enumerate(plan.waves):
        if any(each.name == wave.name for each in plan.waves[:w]):
            yield ("waves", w, "name"), f'two waves are named "{wave.name}"'
        own: dict[str, PlanTask] = {}
        for t, task in enumerate(wave.tasks):
            here = "waves", w, "tasks", t
            if task.id.lower() in map(str.lower, earlier | own):
                yield (*here, "id"), f'two tasks have the id "{task.id}"'
            own[task.id] = task
            yield from (((*here, *place), text) for place, text in _in_task(task, agents))
            for c, name in enumerate(task.consumes):
                if name not in earlier:
                    where = "its own" if any(each.id == name for each in wave.tasks) else "a later"
                    why = f"in {where} wave" if name in plan.tasks else "no task"
                    choices = f"it can consume only from earlier waves: {', '.join(earlier) or 'there are none'}"
                    yield (*here, "consumes", c), f'{task.id} consumes "{name}", which is {why}; {choices}'
        earlier |= own
        for c, criterion in enumerate(wave.exit):
            yield from ((("waves", w, "exit", c, *place), text) for place, text in _in_criterion(criterion, earlier))


def faults_in_inputs(playbook: Playbook) -> Iterator[Fault]:
    known = {"goal", *playbook.inputs}
    if "goal" in playbook.inputs:
        yield ("inputs", "goal"), "the goal is always an input; give its default as `goal:` at the top"
    for w, wave in enumerate(playbook.waves):
        for t, task in enumerate(wave.tasks):
            for key, text in (("prompt", task.prompt), *(("read", each) for each in task.read)):
                # With spaces inside it may well be meant as text, about a template.
                for found in PLACEHOLDER.finditer(text):
                    if found[1] not in known and " " not in found[0]:
                        yield ("waves", w, "tasks", t, key), f"{found[0]} is not among the inputs"
        for c, criterion in enumerate(wave.exit):
            if known & set(PLACEHOLDER.findall(criterion.command or "")):
                yield ("waves", w, "exit", c, "command"), "a command takes no inputs, as it is trusted word for word"


def _in_task(task: PlanTask, agents: Agents) -> Iterator[Fault]:
    try:
        agents.subagents.find(task.agent)
    except UsageError as error:
        yield ("agent",), error.message
    try:
        output_schema_of(task)
    except BadSchema as error:
        yield ("output", *error.place), error.message
    if task.findings and task.output.get("type", "object") != "object":
        yield ("findings",), "a task that reports findings needs an output of the type object"
    for r, path in enumerate(task.read):
        if path.startswith(("/", "~")) or ".." in path.split("/"):
            yield ("read", r), f"{path} is not a path within the repository"


def _in_criterion(criterion: Criterion, tasks: Mapping[str, PlanTask]) -> Iterator[Fault]:
    low, high, measured = criterion.min, criterion.max, criterion.measured
    if sum(map(bool, (criterion.count, criterion.value, criterion.command, criterion.checks))) != 1:
        yield (), "a criterion has exactly one of count, value, command and checks"
    elif bool(measured) == (low is None and high is None):
        yield (), "count and value need a min or a max, and command and checks take neither"
    elif low is not None and high is not None and low > high:
        yield ("min",), "min is above max, so this can never hold"
    elif criterion.where and not criterion.count:
        yield ("where",), "only a count takes a where"
    elif "\0" in (criterion.command or ""):
        yield ("command",), "a command cannot hold a NUL character"
    for key, names in (("sendBack", criterion.send_back), ("count" if criterion.count else "value", measured[:1])):
        yield from (
            ((key,), f'"{each}" is no task of this wave or an earlier one') for each in names if each not in tasks
        )
    if measured and measured[0] in tasks:
        try:
            schema = output_schema_of(tasks[measured[0]]).schema
        except UsageError:  # Its task has been blamed for that.
            return
        yield from _against(schema, criterion)


def _against(schema: Any, criterion: Criterion) -> Iterator[Fault]:
    """A misspelt field or value would fail a gate late, or make `max: 0` hold for ever."""
    key, wanted = ("count", ["array"]) if criterion.count else ("value", ["number", "integer"])
    for name in criterion.measured[1:]:
        if (schema := _field(schema, name)) is None:
            yield (key,), f'the output of {criterion.measured[0]} has no field "{name}" there'
            return
    if isinstance(kind := schema.get("type"), str) and kind not in wanted:
        yield (key,), f"a {key} needs the type {wanted[0]}, and {'.'.join(criterion.measured)} has the type {kind}"
    for name, values in criterion.where.items():
        if (field := _field(schema.get("items"), name)) is None:
            yield ("where", name), f'the items of {criterion.count} have no field "{name}"'
            continue
        choices = field.get("enum") or ([True, False] if field.get("type") == "boolean" else None)
        if choices and any(each not in choices for each in (values if isinstance(values, list) else [values])):
            yield ("where", name), f"{name} can only be one of {json.dumps(choices, ensure_ascii=False)}"


def _field(schema: Any, name: str) -> dict[str, Any] | None:
    """Empty if the schema says nothing of it, and None if the schema lists only others."""
    found = schema["properties"].get(name) if isinstance(schema, dict) and "properties" in schema else {}
    return {} if isinstance(found, bool) else found
