"""Find what is wrong with a plan that has the right shape, before anything is spent on it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pathspec import GitIgnoreSpec

from agentd.definitions.agents import Agents
from agentd.errors import UsageError
from agentd.orchestration.output_schema import BadSchema, OutputSchema
from agentd.orchestration.playbooks.plan import Criterion, Fault, Outline, Place, PlanTask, Playbook
from agentd.review.filing import FINDING_SCHEMA

PLACEHOLDER = re.compile(r"\{\{ *([A-Za-z][\w-]*) *\}\}")


def output_schema_of(task: PlanTask) -> OutputSchema:
    output_schema = OutputSchema(schema := task.output, "output")
    if not task.findings:
        return output_schema
    own = schema.get("properties", {})
    listed = {"type": "array", "items": FINDING_SCHEMA, "maxItems": 100} | (own.get("findings") or {})
    required = list(dict.fromkeys([*schema.get("required", ()), "findings"]))
    with_findings = {"type": "object", **schema, "properties": own | {"findings": listed}, "required": required}
    return OutputSchema(with_findings, "it")


def faults_in(plan: Outline, agents: Agents) -> Iterator[Fault]:
    for position, answer in enumerate(plan.answers):
        if answer.verdict == "departed" and not answer.why.strip():
            yield ("answers", position), f"say why the plan departs from {answer.decision}"
    earlier: dict[str, PlanTask] = {}
    for wave_index, wave in enumerate(plan.waves):
        if any(other.name == wave.name for other in plan.waves[:wave_index]):
            yield ("waves", wave_index, "name"), f'two waves are named "{wave.name}"'
        own: dict[str, PlanTask] = {}
        for task_index, task in enumerate(wave.tasks):
            here = "waves", wave_index, "tasks", task_index
            if task.id.lower() in map(str.lower, earlier | own):
                yield (*here, "id"), f'two tasks have the id "{task.id}"'
            own[task.id] = task
            yield from _within(here, _in_task(task, agents))
            for position, name in enumerate(task.consumes):
                if name not in earlier:
                    where = "its own" if any(other.id == name for other in wave.tasks) else "a later"
                    why = f"in {where} wave" if name in plan.tasks else "no task"
                    choices = f"it can consume only from earlier waves: {', '.join(earlier) or 'there are none'}"
                    yield (*here, "consumes", position), f'{task.id} consumes "{name}", which is {why}; {choices}'
        earlier |= own
        for position, criterion in enumerate(wave.exit):
            yield from _within(("waves", wave_index, "exit", position), _in_criterion(criterion, earlier))


def faults_in_inputs(playbook: Playbook) -> Iterator[Fault]:
    known = {"goal", *playbook.inputs}
    if "goal" in playbook.inputs:
        yield ("inputs", "goal"), "the goal is always an input; give its default as `goal:` at the top"
    for wave_index, wave in enumerate(playbook.waves):
        for task_index, task in enumerate(wave.tasks):
            for key, text in (("prompt", task.prompt), *(("read", path) for path in task.read)):
                # With spaces inside it may well be meant as text, about a template.
                for found in PLACEHOLDER.finditer(text):
                    if found[1] not in known and " " not in found[0]:
                        yield ("waves", wave_index, "tasks", task_index, key), f"{found[0]} is not among the inputs"
        for position, criterion in enumerate(wave.exit):
            if known & set(PLACEHOLDER.findall(criterion.command or "")):
                place = "waves", wave_index, "exit", position, "command"
                yield place, "a command takes no inputs, as it is trusted word for word"


def _within(outer: Place, faults: Iterator[Fault]) -> Iterator[Fault]:
    return (((*outer, *place), text) for place, text in faults)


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
    for position, path in enumerate(task.read):
        if path.startswith(("/", "~")) or ".." in path.split("/"):
            yield ("read", position), f"{path} is not a path within the repository"


def _in_criterion(criterion: Criterion, tasks: Mapping[str, PlanTask]) -> Iterator[Fault]:
    low, high, measured = criterion.min, criterion.max, criterion.measured
    if sum(map(bool, (criterion.count, criterion.value, criterion.command, criterion.checks, criterion.changes))) != 1:
        yield (), "a criterion has exactly one of count, value, command, checks and changes"
    elif bool(measured) == (low is None and high is None):
        yield (), "count and value need a min or a max, and the other criteria take neither"
    elif low is not None and high is not None and low > high:
        yield ("min",), "min is above max, so this can never hold"
    elif criterion.where and not criterion.count:
        yield ("where",), "only a count takes a where"
    elif criterion.may_change and not (criterion.command or criterion.checks):
        yield ("mayChange",), "only a command or checks takes a mayChange"
    elif "\0" in (criterion.command or ""):
        yield ("command",), "a command cannot hold a NUL character"
    try:
        GitIgnoreSpec.from_lines(criterion.may_change)
    except ValueError as error:
        yield ("mayChange",), str(error)
    for key, names in (("sendBack", criterion.send_back), ("count" if criterion.count else "value", measured[:1])):
        for name in names:
            if name not in tasks:
                yield (key,), f'"{name}" is no task of this wave or an earlier one'
    if measured and measured[0] in tasks:
        try:
            schema = output_schema_of(tasks[measured[0]]).schema
        except UsageError:  # Its task has been blamed for that.
            return
        yield from _against_schema(schema, criterion)


def _against_schema(schema: Any, criterion: Criterion) -> Iterator[Fault]:
    """Check a criterion against its schema. A typo would fail a gate late, or make `max: 0` hold for ever."""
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
        if choices and any(value not in choices for value in (values if isinstance(values, list) else [values])):
            yield ("where", name), f"{name} can only be one of {json.dumps(choices, ensure_ascii=False)}"


def _field(schema: Any, name: str) -> dict[str, Any] | None:
    """Return a field's schema. It is empty if `schema` lists no fields, and None if that lists only other fields."""
    found = schema["properties"].get(name) if isinstance(schema, dict) and "properties" in schema else {}
    return {} if isinstance(found, bool) else found
