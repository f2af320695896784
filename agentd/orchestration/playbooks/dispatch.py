"""What a task's agent is told. It is given the paths of artifacts, and never what they hold."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from agentd.agent.prompting import prompt_file, quoted
from agentd.orchestration.playbooks import prompts
from agentd.orchestration.playbooks.plan import Plan, PlanTask, Wave
from agentd.orchestration.playbooks.runs import SYNTHESIS, PlaybookRun
from agentd.orchestration.playbooks.validation import output_schema_of
from agentd.protocol.playbooks import GateError
from agentd.terminal import counted, one_line

PLAN = "_run/plan"

_TEXTS = {"type": "array", "maxItems": 10, "items": {"type": "string", "pattern": r"\S", "maxLength": 2000}}
_LISTS = ("disagreements", "departures", "questions", "decisions", "constraints", "risks")
_ANSWER = {
    "type": "string",
    "pattern": r"^(followed|not relevant|departed\W+\w)",
    "description": '"followed", "not relevant", or "departed: " and the reason.',
}


def waves_of(plan: Plan) -> list[Wave]:
    """Return the plan's own waves, and the synthesis with which every run ends."""
    prompt = prompt_file(prompts.__name__, "synthesis")
    task = PlanTask(id="s", prompt=prompt, consumes=list(plan.tasks), output=_synthesis_schema(plan))
    return [*plan.waves, Wave(name="(synthesis)", tasks=[task.model_copy(update={"id": SYNTHESIS})])]


def briefing(task: PlanTask, run: PlaybookRun, budget: int) -> str:
    plan = run.plan
    rows = ["The goal of the whole run, of which your task is one part:", *quoted(plan.goal)]
    for instruction in run.instructions:
        rows += ["The user has since added:", *quoted(instruction)]
    rows += ["", f"# Your task: {task.id}", "", task.prompt, ""]
    if task.read:
        rows.append(f"Start from these paths in the repository: {', '.join(map(one_line, task.read))}")
    if task.consumes:
        rows.append(f"Build on these artifacts: {_outputs(task.consumes)}")
    if plan.decisions:
        notes = counted(len(plan.decisions), "earlier decision")
        rows.append(f"The artifact {PLAN} lists {notes} from memory. Say so if your work departs from one.")
    for source in task.consumes if task.id == SYNTHESIS else ():
        rows += [f"{source} replied:", *quoted(run.replies.get(source, ""))]
        if source in run.fell_short:
            rows.append(f"agentd saw that {source} left a part of its task undone. Do not call its result complete.")
    schema = json.dumps(output_schema_of(task).schema, ensure_ascii=False)
    return "\n".join([*rows, "", prompt_file(prompts.__name__, "deliver").format(schema=schema, budget=budget)])


def sent_back(task: PlanTask, errors: Sequence[GateError]) -> str:
    rows = [prompt_file(prompts.__name__, "sent_back").format(task=task.id)]
    rows += [row for error in errors for row in quoted(f"{error.problem}\n{error.output}".strip())]
    if measured := [error.tasks[-1] for error in errors if error.tasks[-1] != task.id and not error.output]:
        rows.append(f"For the details read {_outputs(measured)}.")
    return "\n".join(rows)


def redone(task: PlanTask, sources: Sequence[str]) -> str:
    return (
        f"Work that yours built on has been done again since: {_outputs(sources)}. Read it anew, bring your own work "
        f"up to date, and write {task.id}/output again."
    )


def _outputs(tasks: Sequence[str]) -> str:
    return ", ".join(f"{task}/output" for task in dict.fromkeys(tasks))


def _synthesis_schema(plan: Plan) -> dict[str, Any]:
    """Return the schema of the synthesis, which must answer for each note in memory that the plan does not."""
    properties: dict[str, Any] = {"summary": {"type": "string", "pattern": r"\S", "maxLength": 4000}}
    properties |= dict.fromkeys(_LISTS, _TEXTS)
    required = ["summary", "disagreements", "decisions", "constraints", "risks"]
    if notes := [note.id for note in plan.unanswered]:
        properties["answers"] = {"type": "object", "properties": dict.fromkeys(notes, _ANSWER), "required": notes}
        required.append("answers")
    return {"type": "object", "properties": properties, "required": required}
