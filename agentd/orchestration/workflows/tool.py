"""The Workflow tool, by which a main agent runs a workflow."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress

from pydantic import Field, JsonValue

from agentd.agent.prompting import prompt_file, quoted
from agentd.agent.tool import AnyTool, Tool, ToolError, ToolInput
from agentd.errors import AgentdError, UsageError
from agentd.hashing import digest
from agentd.orchestration.steps import StepRunner
from agentd.orchestration.workflows.attempt import AttemptRunner, WorkflowAttempt
from agentd.orchestration.workflows.journal import WorkflowRun, WorkflowRuns
from agentd.orchestration.workflows.scripts import Scripts, read_scripts
from agentd.protocol import EditRequest, Outcome
from agentd.protocol.results import IncompleteWorkflows
from agentd.runner.job_agents import JobAgents
from agentd.runner.session import AgentSession, Extension, ExtensionResult
from agentd.secrets import mask
from agentd.terminal import one_line

_LISTED = 50
_DESCRIPTION_CHARS = 1000


class Workflows(Extension):
    def __init__(self, scripts: Scripts, runs: WorkflowRuns) -> None:
        self.scripts, self.runs = scripts, runs
        self.endings: dict[str, Outcome | None] = {}
        """The latest of each workflow."""

    def tools(self, session: AgentSession) -> Sequence[AnyTool]:
        allowed = not session.config.depth and session.may_delegate and session.authority().offers(WorkflowTool.name)
        return [WorkflowTool(self, session)] if allowed else []

    async def end(self, main: AgentSession) -> ExtensionResult:
        """Whatever the agent makes of an incomplete run, the user hears of it."""
        unfinished = {name: each.text for name, each in self.endings.items() if each}
        rows = [one_line(f"The workflow {name} is incomplete: {why}") for name, why in unfinished.items()]
        return ExtensionResult(IncompleteWorkflows(incomplete_workflows=unfinished) if unfinished else None, rows)


class WorkflowInput(ToolInput):
    name: str = Field(description="Of one of the listed workflows.")
    args: JsonValue = Field(default=None, description="An object with its arguments.")


class WorkflowTool(Tool[WorkflowInput]):
    name = "Workflow"
    input_model = WorkflowInput
    deferred = True
    search_hint = "audit compliance sweep feature delivery script"

    def __init__(self, extension: Workflows, session: AgentSession) -> None:
        self._extension, self._session = extension, session

    def describe(self) -> str:
        scripts, rows = self._extension.scripts, []
        for script in (each for each in scripts.by_name.values() if not scripts.awaits_trust(each)):
            with suppress(UsageError):
                meta = script.meta
                args = (f"{name}{' (required)' * e.required}: {e.description}" for name, e in meta.args.items())
                row = f"- {meta.name}: {meta.description}" + f" Arguments: {' '.join(args)}" * bool(meta.args)
                rows.append(one_line(mask(row))[:_DESCRIPTION_CHARS])
        return "\n".join([prompt_file("agentd.orchestration.workflows", "tool"), *rows[:_LISTED]])

    async def run(self, arguments: WorkflowInput) -> str:
        extension, main = self._extension, self._session
        try:
            script = extension.scripts.find(arguments.name)
            script.called_with(arguments.args)
            attempt = WorkflowAttempt(self._run_of(script.name, arguments.args))
        except AgentdError as error:
            raise ToolError.of(error) from error
        await main.draft.keep()
        main.save()
        runner = AttemptRunner(attempt, extension.scripts, extension.runs, StepRunner.under(main))
        failure = extension.endings[script.name] = await runner.play(script)
        rows = [f"status: {'incomplete' if failure else 'complete'}"]
        for each in (failure, *attempt.failures[1:_LISTED]) if failure else ():
            rows += quoted(each.text)
        rows += [f"Findings filed: {', '.join(attempt.findings)}"] if attempt.findings else []
        result = attempt.result if isinstance(attempt.result, str) else json.dumps(attempt.result, ensure_ascii=False)
        return "\n".join([*rows, "Its result:", *quoted(result)])

    def _run_of(self, name: str, args: JsonValue) -> WorkflowRun:
        """The same call goes on with an unfinished run, if that worked on the same proposal."""
        main, runs = self._session, self._extension.runs
        proposal = main.draft.proposal
        run = WorkflowRun(id=digest(proposal.id, proposal.base, name, args)[:12], script=name, args=args, by_tool=True)
        if runs.exists(run.id) and runs.read(run.id).complete:
            runs.remove(run.id)
        return run.model_copy(update={"jobs": [main.events.id], "proposal": proposal.id})


def extensions(job_agents: JobAgents, request: EditRequest) -> list[Extension]:
    client = job_agents.context.client
    return [Workflows(read_scripts(client), WorkflowRuns(client.daemon.folder))]
