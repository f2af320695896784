"""Show and pause the runs of playbooks, and let a main agent start one."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from agentd.definitions.agents import ORCHESTRATOR
from agentd.errors import UsageError
from agentd.findings.render import finding_rows
from agentd.findings.severity import blocks
from agentd.jobs.session import ClientSession
from agentd.orchestration.playbooks import render
from agentd.orchestration.playbooks.catalog import PlaybookFile
from agentd.orchestration.playbooks.firewall import Firewall
from agentd.orchestration.playbooks.orchestrator import Orchestration
from agentd.orchestration.playbooks.reading import LineNumbers
from agentd.orchestration.playbooks.runs import PlaybookRun, PlaybookRuns
from agentd.orchestration.runs import open_findings
from agentd.protocol import Answer, EditRequest, Nothing
from agentd.protocol.playbooks import PlaybookProgress, PlaybookRunBrief, PlaybookRunId, PlaybookRunRef, PlaybookStatus
from agentd.runner.extension import Extension, ExtensionResult
from agentd.runner.job_agents import JobAgents
from agentd.runner.session import AgentSession
from agentd.secrets import mask_all
from agentd.settings.schema import Settings
from agentd.style import dollars

_LISTED = 50


async def listed(client: ClientSession, _: Nothing) -> Answer[list[PlaybookRunBrief]]:
    runs = (await asyncio.to_thread(PlaybookRuns(client.daemon.folder).all))[:_LISTED]
    rows = [
        [run.id, run.playbook, state_of(client, run), dollars(run.usage.cost_usd), run.plan.goal[:50]] for run in runs
    ]
    text = client.style.table(["RUN", "PLAYBOOK", "STATE", "COST", "GOAL"], rows) if runs else "No playbook has run."
    return Answer(value=[_brief(client, run) for run in runs], text=text)


async def status(client: ClientSession, request: PlaybookRunRef) -> Answer[PlaybookStatus]:
    run = await asyncio.to_thread(PlaybookRuns(client.daemon.folder).find, request.run)
    told, said = await run_result(client, client.merged().settings, run), run.reason or run.summary
    rows = [*(client.style.paragraph(said) if said else ()), *told.rows]
    value = PlaybookStatus.model_validate(dict(_brief(client, run)) | dict(told.facts or ()))
    return Answer(value=value, text="\n".join(rows))


async def pause(client: ClientSession, request: PlaybookRunRef) -> Answer[PlaybookRunId]:
    runs = PlaybookRuns(client.daemon.folder)
    run = runs.find(request.run)
    if (state := state_of(client, run)) != "running":
        raise UsageError(f"the run {run.id} is {state}, not running", "`agentd playbook runs` lists the runs.")
    runs.ask_to_pause(run.id, True)
    return Answer(value=PlaybookRunId(run=run.id), text=f"{run.id} will pause when its next gate has passed.")


def extensions(job_agents: JobAgents, request: EditRequest) -> list[Extension[AgentSession]]:
    """Return the extensions for the conversation of a main agent."""
    context, main_type = job_agents.context, job_agents.context.main_type
    client, settings = context.client, context.settings.orchestration
    firewall = Firewall.of(client.daemon.folder, settings)
    if main_type and main_type.name.lower() == ORCHESTRATOR:
        return [firewall, Orchestration(firewall, request.allowed_tools, partial(run_result, client, context.settings))]
    return [firewall] if settings.enforcement in ("gate", "warn") else []


def state_of(client: ClientSession, run: PlaybookRun) -> str:
    if run.jobs and run.jobs[-1] in client.daemon.scheduler.jobs:
        return "running"
    return "interrupted" if run.state == "running" else run.state


def playbook_file_of(client: ClientSession, run: PlaybookRun) -> PlaybookFile:
    """Return the file in which the user can change a run's plan."""
    is_original = bool(run.file and os.path.isfile(run.file))
    path = Path(str(run.file)) if is_original else PlaybookRuns(client.daemon.folder).copy(run.id)
    root = client.root if client.root and path.is_relative_to(client.root) else None
    source = str(path.relative_to(root) if root else path)
    if is_original:
        return PlaybookFile(run.playbook, source, path, run.author, root)
    return PlaybookFile(run.playbook, source, path, run.author, schemas=run.schemas)


async def run_result(client: ClientSession, settings: Settings, run: PlaybookRun) -> ExtensionResult:
    style, playbook_file = client.style, playbook_file_of(client, run)
    state = state_of(client, run) if run.state == "running" else run.state
    findings = await open_findings(client, run.findings)
    rows = [row for finding in findings for row in ("", *finding_rows(finding, style))]
    rows += ["", *render.progress(run, state, style), *render.synthesis(run, style)]
    if state not in ("running", "complete"):
        lines = LineNumbers(playbook_file.source)
        with suppress(UsageError):  # The user may be editing it.
            lines = playbook_file.parsed()[1]
        rows += render.next_steps(run, lines, style)
    facts = run.model_dump(mode="json", by_alias=True, include={"plan", "replies", "failures", "synthesis", "notes"})
    facts |= {
        "run": run.id,
        "state": state,
        "passed": run.passed,
        "findings": [finding.model_dump() for finding in findings],
        "playbook_file": str(playbook_file.path),
        "blackboard": str(PlaybookRuns(client.daemon.folder).board(run.id).folder),
    }
    blocked = state == "failed" or any(blocks(finding, settings.review) for finding in findings)
    return ExtensionResult(PlaybookProgress.model_validate(mask_all(facts)), rows, blocks=blocked)


def _brief(client: ClientSession, run: PlaybookRun) -> PlaybookRunBrief:
    recorded = run.model_dump(include={"playbook", "reason", "jobs", "usage"})
    return PlaybookRunBrief(run=run.id, state=state_of(client, run), goal=run.plan.goal, **recorded)
