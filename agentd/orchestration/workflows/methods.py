"""List, run and resume workflows."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import Any

from agentd.errors import UsageError
from agentd.findings.render import finding_rows
from agentd.findings.severity import blocks
from agentd.jobs.context import JobContext
from agentd.jobs.session import ClientSession
from agentd.orchestration.runs import open_findings
from agentd.orchestration.steps import step_runner
from agentd.orchestration.workflows.attempt import AttemptRunner, WorkflowAttempt
from agentd.orchestration.workflows.journal import WorkflowRun, WorkflowRuns
from agentd.orchestration.workflows.scripts import read_scripts
from agentd.protocol import Answer, Nothing, Outcome
from agentd.protocol.workflows import (
    WorkflowBrief,
    WorkflowProgress,
    WorkflowRequest,
    WorkflowResult,
    WorkflowResumeRequest,
    WorkflowRunRequest,
)
from agentd.runner.extension import ExtensionResult
from agentd.runner.job_agents import JobAgents
from agentd.runner.start import job_answer, start_job, wait_for_job
from agentd.secrets import mask, mask_all
from agentd.secrets.secret import MASK_PREFIX
from agentd.style import dollars
from agentd.terminal import counted, one_line, visible

_SHOWN = 20


async def listed(client: ClientSession, _: Nothing) -> Answer[list[WorkflowBrief]]:
    scripts, style = read_scripts(client), client.style
    briefs: list[WorkflowBrief] = []
    rows: list[str] = []
    for script in sorted(scripts.by_name.values(), key=lambda script: script.name):
        trusted = not scripts.awaits_trust(script)
        fields: dict[str, Any] = {"name": script.name, "source": script.source, "trusted": trusted}
        try:
            fields |= script.meta.model_dump()
            notes = [script.meta.description]
            for name, argument in script.meta.args.items():
                notes.append(f"{name}={' (required)' * argument.required} {argument.description}")
        except UsageError as error:
            fields["error"], notes = error.message, [f"Cannot be used: {error.message}"]
        briefs.append(WorkflowBrief.model_validate(mask_all(fields)))
        origin = ("shipped" if script.shipped else script.source) + ", awaits `agentd trust`" * (not trusted)
        rows.append(f"{style.bold(one_line(script.name))} {style.dim(f'({one_line(origin)})')}")
        rows += [
            row for index, note in enumerate(notes) for row in style.paragraph(mask(note), "    " if index else "  ")
        ]
    return Answer(value=briefs, text="\n".join(rows))


async def run(client: ClientSession, request: WorkflowRunRequest) -> Answer[WorkflowResult]:
    return await _attempt(client, request, WorkflowRun(id=os.urandom(4).hex(), script=request.workflow))


async def resume(client: ClientSession, request: WorkflowResumeRequest) -> Answer[WorkflowResult]:
    daemon = client.daemon
    earlier = WorkflowRuns(daemon.folder).find(request.id, lambda run: not (run.complete or run.by_tool))
    job = earlier.jobs[-1]
    if job in daemon.scheduler.jobs:
        raise UsageError(f"the run {earlier.id} is still going", f"`agentd log {job} --follow` shows it.")
    if earlier.by_tool:
        raise UsageError(f"an agent started the run {earlier.id}", f"Have it go on: agentd run --resume {job} PROMPT")
    if MASK_PREFIX in json.dumps(earlier.args if request.args is None else request.args):
        hint = f"Give all of them again with --args, with the secret in place of its mask: {json.dumps(earlier.args)}"
        raise UsageError(f"the args of the run {earlier.id} held a secret, which agentd does not store", hint)
    with suppress(UsageError):  # The job's record may have been pruned.
        earlier.spent_usd += daemon.store.job(job).usage.cost_usd
    return await _attempt(client, request, earlier)


async def _attempt(client: ClientSession, request: WorkflowRequest, record: WorkflowRun) -> Answer[WorkflowResult]:
    """Run the script. Nothing is awaited before its job is on record, so a run is never resumed twice at once."""
    request = record.keep_flags(request)
    scripts, runs = read_scripts(client), WorkflowRuns(client.daemon.folder)
    script = scripts.find(record.script, may_be_path=True)
    script.called_with(record.args)
    attempt, earlier = WorkflowAttempt(record), record.work_so_far(client.daemon.repository, client.daemon.proposals)

    async def perform(job_agents: JobAgents) -> Outcome | None:
        proposal = earlier or await record.new_proposal(client, request, f"Workflow {script.name}")
        record.proposal = proposal.id
        asked = f"Run the workflow {script.name} ({script.meta.description}) with {json.dumps(record.args or {})}"
        async with step_runner(job_agents, proposal, asked, applied=record.applied) as steps:
            stop = await AttemptRunner(attempt, scripts, runs, steps).play(script)
            steps.draft.store(reason=stop and stop.text)
        return stop

    started = start_job(client, request, perform, kind="workflow", title=script.name)
    runs.begin(record, started.job)
    await wait_for_job(client, request, started.job)
    return await _answer(client, started, attempt, script.name)


async def _answer(
    client: ClientSession, started: JobContext, attempt: WorkflowAttempt, name: str
) -> Answer[WorkflowResult]:
    daemon, style, record, result = client.daemon, client.style, attempt.run, attempt.result
    made = (proposal for proposal in daemon.proposals.all() if set(proposal.jobs) & set(record.jobs))
    ready = sorted((proposal for proposal in made if proposal.waiting), key=lambda proposal: proposal.agent is not None)
    findings = await open_findings(client, attempt.findings)
    facts = WorkflowProgress(
        run=record.id,
        workflow=name,
        proposal=next((proposal.id for proposal in ready if proposal.id == record.proposal), None),
        findings=findings,
        failures=[outcome.text for outcome in attempt.failures],
        phases=attempt.phases,
        agents=dict(attempt.agents),
    )
    shown = result if isinstance(result, str) else json.dumps(result, indent=2, ensure_ascii=False)
    rows = [] if result is None else [*map(visible, shown.split("\n")), ""]
    rows += [row for finding in findings[:_SHOWN] for row in (*finding_rows(finding, style), "")]
    rows += [f"{counted(len(findings), 'finding')} filed. Next: agentd findings, agentd fix ID"] if findings else []
    footer = []
    if started.account.unresolved():
        footer.append(f"To go on without repeating finished calls: agentd workflow resume {record.id}")
    agents = ", ".join(f"{count} {how}" for how, count in attempt.agents.items() if count) or "none"
    footer.append(style.dim(f"Run {record.id}. Agents: {agents}. Cost: {dollars(started.job.budget.usage.cost_usd)}."))
    blocked = any(blocks(finding, started.settings.review) for finding in findings)
    additions = [ExtensionResult(facts, footer, blocks=blocked)]
    return job_answer(WorkflowResult, client, started.job, made=ready, result=result, heading=rows, additions=additions)
