"""The Workflow tool, by which a main agent runs a workflow."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import filterfalse

from pydantic import Field, JsonValue

from agentd.agent.prompting import prompt_file, quoted
from agentd.agent.tool import AnyTool, Tool, ToolInput
from agentd.errors import UsageError
from agentd.hashing import digest
from agentd.orchestration.function_tool import told_to_model
from agentd.orchestration.steps import StepRunner
from agentd.orchestration.workflows.attempt import AttemptRunner, WorkflowAttempt, account_key
from agentd.orchestration.workflows.journal import WorkflowRun, WorkflowRuns
from agentd.orchestration.workflows.scripts import Scripts, read_scripts
from agentd.protocol import EditRequest, Outcome
from agentd.protocol.workflows import IncompleteWorkflows
from agentd.runner.extension import Extension, ExtensionResult
from agentd.runner.job_agents import JobAgents
from agentd.runner.session import AgentSession
from agentd.secrets import mask
from agentd.terminal import one_line

_LISTED = 50
_DESCRIPTION_CHARS = 1000


class Workflows(Extension[AgentSession]):
    def __init__(self, scripts: Scripts, runs: WorkflowRuns) -> None:
        self.scripts, self.runs = scripts, runs
        self.failures: dict[str, tuple[str, list[Outcome]]] = {}
        """The workflow's name and the failures of the latest attempt, for each run of this job."""

    def tools(self, session: AgentSession) -> Sequence[AnyTool]:
        allowed = not session.config.depth and session.may_delegate and session.authority().offers(WorkflowTool.name)
        return [WorkflowTool(self, session)] if allowed else []

    async def end(self, main: AgentSession) -> ExtensionResult:
        unfinished = {name: failures[0].text for name, failures in self.failures.values() if failures}
        return ExtensionResult(IncompleteWorkflows(incomplete_workflows=unfinished) if unfinished else None)


class WorkflowInput(ToolInput):
    name: str = Field(description="The name of one of the listed workflows.")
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
        for script in filterfalse(scripts.awaits_trust, scripts.by_name.values()):
            with suppress(UsageError):
                meta = script.meta
                args = (f"{name}{' (required)' * arg.required}: {arg.description}" for name, arg in meta.args.items())
                row = f"- {meta.name}: {meta.description}" + f" Arguments: {' '.join(args)}" * bool(meta.args)
                rows.append(one_line(mask(row))[:_DESCRIPTION_CHARS])
        return "\n".join([prompt_file("agentd.orchestration.workflows", "tool"), *rows[:_LISTED]])

    async def run(self, arguments: WorkflowInput) -> str:
        extension, main = self._extension, self._session
        with told_to_model():
            script = extension.scripts.find(arguments.name)
            script.called_with(arguments.args)
            attempt = WorkflowAttempt(self._run_of(script.name, arguments.args))
        await main.draft.keep()
        main.save()
        account, key = main.job_agents.context.account, account_key(attempt.run)
        for shortfall in account.under(key):  # This attempt records again whatever it does not mend.
            account.resolve(shortfall.key)
        stop = await AttemptRunner(attempt, extension.scripts, extension.runs, StepRunner.under(main)).play(script)
        extension.runs.save(attempt.run)
        if stop:
            text = f"the workflow {script.name} stopped: {stop.text}"
            account.record(key, text, stop.hint, proposal=main.draft.proposal.id)
        failures = [stop, *attempt.failures] if stop else attempt.failures
        extension.failures[key] = script.name, failures
        rows = [f"status: {'incomplete' if failures else 'complete'}"]
        rows += [row for failure in failures[:_LISTED] for row in quoted(failure.text)]
        rows += [f"Findings filed: {', '.join(attempt.findings)}"] if attempt.findings else []
        result = attempt.result if isinstance(attempt.result, str) else json.dumps(attempt.result, ensure_ascii=False)
        return "\n".join([*rows, "Its result:", *quoted(result)])

    def _run_of(self, name: str, args: JsonValue) -> WorkflowRun:
        """Return the run for a call. It is an unfinished one if the same call was made on the same proposal."""
        main, runs = self._session, self._extension.runs
        proposal = main.draft.proposal
        run = WorkflowRun(id=digest(proposal.id, proposal.base, name, args)[:12], script=name, args=args, by_tool=True)
        if runs.exists(run.id) and runs.read(run.id).complete:
            runs.remove(run.id)
        return run.model_copy(update={"jobs": [main.context.job.id], "proposal": proposal.id})


def extensions(job_agents: JobAgents, request: EditRequest) -> list[Extension[AgentSession]]:
    client = job_agents.context.client
    return [Workflows(read_scripts(client), WorkflowRuns(client.daemon.folder))]
