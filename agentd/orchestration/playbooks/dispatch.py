"""What a task's agent is told: paths, and never what they hold."""

from __future__ import annotations

import json
from collections.abc import Sequence

from agentd.agent.prompting import prompt_file, quoted
from agentd.orchestration.playbooks import prompts
from agentd.orchestration.playbooks.plan import Plan, PlanTask, Wave
from agentd.orchestration.playbooks.runs import PlaybookRun
from agentd.orchestration.playbooks.validation import output_schema_of
from agentd.protocol.results import GateError
from agentd.terminal import counted, one_line

PLAN = "_run/plan"
SYNTHESIS = "_synthesis"

_TEXTS = {"type": "array", "maxItems": 10, "items": {"type": "string", "pattern": r"\S", "maxLength": 2000}}
_LISTS = ("disagreements", "departures", "questions", "decisions", "constraints", "risks")
_SYNTHESIS_OUTPUT = {
    "type": "object",
    "properties": {"summary": {"type": "string", "pattern": r"\S", "maxLength": 4000}, **dict.fromkeys(_LISTS, _TEXTS)},
    "required": ["summary", "disagreements", "decisions", "constraints", "risks"],
}


def waves_of(plan: Plan) -> list[Wave]:
    """Its own, and the one with which every run ends."""
    prompt = prompt_file(prompts.__name__, "synthesis")
    task = PlanTask(id="s", prompt=prompt, consumes=list(plan.tasks), output=_SYNTHESIS_OUTPUT)
    return [*plan.waves, Wave(name="(synthesis)", tasks=[task.model_copy(update={"id": SYNTHESIS})])]


def dispatch(task: PlanTask, run: PlaybookRun, budget: int) -> str:
    plan = run.plan
    rows = ["The goal of the whole run, of which your task is one part:", *quoted(plan.goal)]
    rows += ["", f"# Your task: {task.id}", "", task.prompt, ""]
    if task.read:
        rows.append(f"Start from these paths in the repository: {', '.join(map(one_line, task.read))}")
    if task.consumes:
        rows.append(f"Build on these artifacts: {', '.join(f'{each}/output' for each in task.consumes)}")
    if plan.decisions:
        notes = counted(len(plan.decisions), "earlier decision")
        rows.append(f"The artifact {PLAN} lists {notes} from memory. Say so if your work departs from one.")
    if task.id == SYNTHESIS:
        rows += (row for each in task.consumes for row in (f"{each} replied:", *quoted(run.replies.get(each, ""))))
    schema = json.dumps(output_schema_of(task).schema, ensure_ascii=False)
    return "\n".join([*rows, "", prompt_file(prompts.__name__, "deliver").format(schema=schema, budget=budget)])


def sent_back(task: PlanTask, misses: Sequence[GateError]) -> str:
    rows = [row for each in misses for row in quoted(f"{each.problem}\n{each.output}".strip())]
    measured = dict.fromkeys(each.tasks[-1] for each in misses if each.tasks[-1] != task.id and not each.output)
    see = [f"For the details read {', '.join(f'{each}/output' for each in measured)}."] if measured else []
    return "\n".join([prompt_file(prompts.__name__, "sent_back").format(task=task.id), *rows, *see])
