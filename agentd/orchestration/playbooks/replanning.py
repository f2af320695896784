"""Give the orchestrator the user's instruction between waves, and let it replan the waves that have not begun."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic import Field

from agentd.agent.prompting import prompt_file, quoted
from agentd.agent.tool import Done, ToolError, ToolInput
from agentd.definitions.agents import ORCHESTRATOR
from agentd.errors import AgentdError
from agentd.orchestration.function_tool import FunctionTool
from agentd.orchestration.playbooks import prompts
from agentd.orchestration.playbooks.gate import may_run_commands
from agentd.orchestration.playbooks.plan import Fault, Outline, Plan, Wave
from agentd.orchestration.playbooks.reading import parse
from agentd.orchestration.playbooks.runs import PlaybookRun, PlaybookRuns
from agentd.orchestration.playbooks.validation import faults_in
from agentd.orchestration.steps import StepRunner
from agentd.protocol import Outcome
from agentd.runner.session import AgentSession
from agentd.runner.subagent_run import run_subagent
from agentd.secrets import mask_all

_SHOWN_FAULTS = 30
_REPLAN = "Replace the waves that have not begun. A faulty plan comes back, and a valid one ends your work."


class ReplanInput(ToolInput):
    waves: list[Wave] = Field(max_length=12, description="All the waves that are to follow those that have begun.")


async def replan(run: PlaybookRun, runs: PlaybookRuns, steps: StepRunner) -> Outcome | None:
    """Put the run's pending message to an orchestrator. Return why that did not finish, or None."""
    job_agents, plan, begun = steps.job_agents, run.plan, run.begun_waves()
    names = ", ".join(wave.name for wave in plan.waves[len(begun) :])
    old_commands = {criterion.command for wave in plan.waves for criterion in wave.exit if criterion.command}

    async def adopt(arguments: ReplanInput) -> Done:
        waves = arguments.waves
        if not 1 <= len(begun) + len(waves) <= 12:
            raise ToolError("A plan has from 1 to 12 waves, counting those that have begun.")
        revised = plan.model_copy(update={"waves": [*begun, *waves]})
        text = as_playbook(revised, faults_of_planner(session, revised, plan.waves, sorted(old_commands)))
        # The run follows its own copy from now on, in which only the commands that the user wrote need no permission.
        if run.author != "other":
            run.users_commands = sorted(old_commands)
        run.author, run.file, run.goal, run.inputs = "other", None, plan.goal, {}
        run.revise(Plan.model_validate(mask_all(revised.model_dump())))
        runs.save_copy(run.id, text)
        runs.save(run)
        now = ", ".join(wave.name for wave in waves)
        job_agents.context.notice(f"the orchestrator replanned what had not begun: {now or 'nothing'} now follows")
        return Done("The run follows the new plan.")

    base_prompt = prompt_file(prompts.__name__, "replanning").format(
        types=", ".join(job_agents.types.subagents.by_name), rules=prompt_file(prompts.__name__, "plan_rules")
    )
    name, tool = job_agents.names.choose(ORCHESTRATOR), FunctionTool("Replan", _REPLAN, ReplanInput, adopt)
    session = steps.session(name, steps.draft, base_prompt, tools=[tool], restraints={ORCHESTRATOR: "plan"})
    briefing = [
        "The goal:",
        *quoted(plan.goal),
        f"The plan: {json.dumps(_written(plan), ensure_ascii=False)}",
        f"The waves that have not begun: {names or 'none'}.",
        "The user's instruction:",
        *quoted(run.message or ""),
    ]
    try:
        report = await run_subagent(session, "Replan", "\n".join(briefing))
    finally:
        session.release_name()
    if report.status != "complete":
        return report.outcome.model_copy(update={"text": f"the orchestrator did not finish: {report.outcome.text}"})
    if run.plan is plan:
        job_agents.context.notice(f"the orchestrator kept the plan: {' '.join(report.text.split())[:500]}")
    return None


def as_playbook(outline: Outline, faults: Iterable[Fault]) -> bytes:
    """Return an orchestrator's plan as a file that `resume` can read, or raise ToolError with its faults."""
    import yaml

    text = yaml.safe_dump(_written(outline), sort_keys=False, allow_unicode=True, width=120).encode()
    problems = [f"{'.'.join(map(str, place))}: {problem}" for place, problem in faults]
    try:
        parse(text, "the plan")
    except AgentdError as error:
        problems.append(error.message)
    if problems:
        raise ToolError("\n".join(["The plan was refused, and nothing was run:", *problems[:_SHOWN_FAULTS]]))
    return text


def faults_of_planner(
    planner: AgentSession, outline: Outline, accepted: Sequence[Wave] = (), commands: Sequence[str] = ()
) -> Iterator[Fault]:
    """Yield the faults of a plan that an agent wrote. The user has `accepted` some waves and `commands` already."""
    yield from faults_in(outline, planner.job_agents.types)
    for wave_index, wave in enumerate(outline.waves):
        if wave in accepted:
            continue
        place = "waves", wave_index
        if not wave.exit:
            yield place, "a wave needs an exit criterion"
        has_new_command = any(criterion.command not in (None, *commands) for criterion in wave.exit)
        if has_new_command and not may_run_commands(planner):
            yield (*place, "exit"), "this run may not use Bash, so no criterion can be a command"
        for task_index, task in enumerate(wave.tasks):
            if not planner.authority().may_start(task.agent):
                yield (*place, "tasks", task_index), f"you may not start an agent of the type {task.agent}"


def _written(outline: Outline) -> Any:
    return mask_all(outline.model_dump(by_alias=True, exclude_defaults=True, exclude={"decisions"}))
