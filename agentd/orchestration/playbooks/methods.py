"""List and check playbooks, and start, resume, pause and show their runs."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from agentd.definitions.agents import BUILT_IN, Agents
from agentd.edits.conversations import check_instruction
from agentd.errors import EXIT_OK, EXIT_USAGE, UsageError
from agentd.jobs.session import ClientSession
from agentd.orchestration.playbooks import catalog
from agentd.orchestration.playbooks.firewall import Firewall
from agentd.orchestration.playbooks.plan import Playbook
from agentd.orchestration.playbooks.report import playbook_file_of, run_result, state_of
from agentd.orchestration.playbooks.runner import Runner
from agentd.orchestration.playbooks.runs import PlaybookRun, PlaybookRuns, run_id
from agentd.orchestration.steps import step_runner
from agentd.proposals import proposals
from agentd.protocol import Answer, Nothing, Outcome
from agentd.protocol.playbooks import (
    PlaybookBrief,
    PlaybookRequest,
    PlaybookResult,
    PlaybookResumeRequest,
    PlaybookRunBrief,
    PlaybookRunId,
    PlaybookRunRef,
    PlaybookRunRequest,
    PlaybookStatus,
    PlaybookWork,
)
from agentd.runner.definitions import read_definitions
from agentd.runner.job_agents import JobAgents
from agentd.runner.start import job_answer, made_by, start_job, wait_for_job
from agentd.secrets import mask, mask_all
from agentd.style import dollars
from agentd.terminal import counted, one_line, visible

_LISTED_RUNS = 50


async def listed(client: ClientSession, _: Nothing) -> Answer[list[PlaybookBrief]]:
    found, rows = await asyncio.to_thread(_examined, client, ""), []
    for brief in found:
        inputs = [f"--input {name}=..." for name in brief.inputs]
        rows.append(" ".join([client.style.bold(one_line(brief.name)), *inputs, f"({one_line(brief.source)})"]))
        rows += client.style.paragraph(brief.error or brief.description or "No description.", "  ")
    return Answer(value=found, text="\n".join(rows))


async def check(client: ClientSession, request: PlaybookRequest) -> Answer[PlaybookBrief | list[PlaybookBrief]]:
    found, rows = await asyncio.to_thread(_examined, client, request.playbook), []
    for brief in found:
        size = f"{counted(brief.waves, 'wave')}, {counted(brief.tasks, 'task')}"
        trust = " Its commands await `agentd trust`." * brief.needs_trust
        rows.append(visible(brief.error or f"{one_line(brief.name)} is valid: {size}.{trust}"))
    code = EXIT_USAGE if any(brief.error for brief in found) else EXIT_OK
    return Answer(value=found[0] if request.playbook else found, text="\n".join(rows), exit_code=code)


async def run(client: ClientSession, request: PlaybookRunRequest) -> Answer[PlaybookResult]:
    if request.goal is not None:
        check_instruction(request.goal)
    for text in filter(str.strip, request.inputs.values()):
        check_instruction(text)
    playbook_file = catalog.find(request.playbook, client.root, client.config_folder)
    playbook = await asyncio.to_thread(_runnable, client, playbook_file)
    plan = catalog.plan_for(playbook, playbook_file.name, request.goal, request.inputs)
    conversation = proposals.draft("run", "", "").id
    record = PlaybookRun(
        id=run_id(conversation),
        conversation=conversation,
        plan=plan,
        playbook=playbook_file.name,
        author=playbook_file.author,
        file=None if playbook_file.source == BUILT_IN else str(playbook_file.path),
        goal=mask_all(request.goal),
        inputs=mask_all(request.inputs),
        schemas=playbook.schemas,
    )
    return await _carry_out(client, request, record, playbook_file)


async def resume(client: ClientSession, request: PlaybookResumeRequest) -> Answer[PlaybookResult]:
    """Go on with a run. Nothing is awaited before its job is on record, so two clients cannot both resume it."""
    record = PlaybookRuns(client.daemon.folder).find(request.run, lambda run: run.state != "complete")
    if (state := state_of(client, record)) in ("running", "complete"):
        raise UsageError(f"the run {record.id} is {state}", f"See `agentd playbook status {record.id}`.")
    playbook_file, old = playbook_file_of(client, record), record.plan
    playbook = _runnable(client, playbook_file)
    plan = catalog.plan_for(playbook, record.playbook, record.goal, record.inputs)
    if request.message is not None:
        check_instruction(request.message)
    record.resume(plan, playbook.schemas, mask(request.message or ""))
    news = f"{playbook_file.source} has changed, and the run follows it" if plan.waves != old.waves else None
    return await _carry_out(client, request, record, playbook_file, news)


async def list_runs(client: ClientSession, _: Nothing) -> Answer[list[PlaybookRunBrief]]:
    runs = (await asyncio.to_thread(PlaybookRuns(client.daemon.folder).all))[:_LISTED_RUNS]
    rows = [
        [run.id, run.playbook, state_of(client, run), dollars(run.usage.cost_usd), run.plan.goal[:50]] for run in runs
    ]
    text = client.style.table(["RUN", "PLAYBOOK", "STATE", "COST", "GOAL"], rows) if runs else "No playbook has run."
    return Answer(value=[_run_brief(client, run) for run in runs], text=text)


async def status(client: ClientSession, request: PlaybookRunRef) -> Answer[PlaybookStatus]:
    run = await asyncio.to_thread(PlaybookRuns(client.daemon.folder).find, request.run)
    told, said = await run_result(client, client.merged().settings, run), run.reason or run.summary
    rows = [*(client.style.paragraph(said) if said else ()), *told.rows]
    value = PlaybookStatus.model_validate(dict(_run_brief(client, run)) | dict(told.facts or ()))
    return Answer(value=value, text="\n".join(rows))


async def pause(client: ClientSession, request: PlaybookRunRef) -> Answer[PlaybookRunId]:
    runs = PlaybookRuns(client.daemon.folder)
    run = runs.find(request.run)
    if (state := state_of(client, run)) != "running":
        raise UsageError(f"the run {run.id} is {state}, not running", "`agentd playbook runs` lists the runs.")
    runs.ask_to_pause(run.id, True)
    return Answer(value=PlaybookRunId(run=run.id), text=f"{run.id} will pause when its next gate has passed.")


async def _carry_out(
    client: ClientSession,
    request: PlaybookWork,
    record: PlaybookRun,
    playbook_file: catalog.PlaybookFile,
    news: str | None = None,
) -> Answer[PlaybookResult]:
    daemon, runs, plan, data = client.daemon, PlaybookRuns(client.daemon.folder), record.plan, playbook_file.data()
    earlier = record.work_so_far(daemon.repository, daemon.proposals)
    request = record.keep_flags(request)
    title = f"{record.playbook}: {plan.goal}"

    async def job(job_agents: JobAgents) -> Outcome | None:
        context = job_agents.context
        firewall = Firewall(context, plan)
        if context.main_type:
            job_agents = replace(job_agents, authority=job_agents.authority.narrowed(context.main_type))
        if news:
            context.notice(news)
        proposal = earlier
        if proposal is None:
            proposal = await record.new_proposal(client, request, plan.goal)
            proposal = proposal.model_copy(update={"conversation": record.conversation})
        async with step_runner(job_agents, proposal, plan.goal, [firewall], record.applied) as steps:
            steps.requests.extend([*record.instructions, *filter(None, [record.message])])
            stop = await Runner(record, steps, firewall).go(playbook_file.source)
            steps.draft.store(reason=stop and stop.text, summary=record.summary)
        return stop

    started = start_job(client, request, job, kind="playbook", title=title[:60], agent=record.agent)
    runs.begin(record, started.job)
    runs.save_copy(record.id, data)
    runs.ask_to_pause(record.id, request.pause)

    failure = await wait_for_job(client, request, started.job)
    return job_answer(
        PlaybookResult,
        client,
        started.job,
        made=made_by(client, started.job),
        result=failure.text if failure else record.summary,
        additions=[await run_result(client, started.settings, record)],
    )


def _runnable(client: ClientSession, playbook_file: catalog.PlaybookFile) -> Playbook:
    playbook, lines = playbook_file.checked(read_definitions(client).agents)
    for place, claim in playbook_file.untrusted(playbook, client.trust.digests()):
        message = f"{lines.at(place)}: the command `{claim.value}` comes from the repository, and is not trusted"
        raise UsageError(one_line(mask(message)), "Read it, and run `agentd trust`.")
    return playbook


def _examined(client: ClientSession, wanted: str) -> list[PlaybookBrief]:
    """Examine the playbook that is wanted, or without a name all of them."""
    root, config, agents = client.root, client.config_folder, read_definitions(client).agents
    found = [catalog.find(wanted, root, config)] if wanted else catalog.all_playbooks(root, config).values()
    return [_brief(playbook_file, agents, client.trust.digests()) for playbook_file in found]


def _brief(playbook_file: catalog.PlaybookFile, agents: Agents, trusted: frozenset[str]) -> PlaybookBrief:
    name, source = mask(playbook_file.name), mask(playbook_file.source)
    try:
        playbook, _ = playbook_file.checked(agents)
    except UsageError as error:
        return PlaybookBrief(name=name, source=source, error=mask(f"{error.message}\n  {error.hint}"))
    return PlaybookBrief(
        name=name,
        source=source,
        **mask_all(playbook.model_dump(include={"description", "inputs"})),
        waves=len(playbook.waves),
        tasks=len(playbook.tasks),
        needs_trust=any(playbook_file.untrusted(playbook, trusted)),
    )


def _run_brief(client: ClientSession, run: PlaybookRun) -> PlaybookRunBrief:
    recorded = run.model_dump(include={"playbook", "reason", "jobs", "usage"})
    return PlaybookRunBrief(run=run.id, state=state_of(client, run), goal=run.plan.goal, **recorded)
