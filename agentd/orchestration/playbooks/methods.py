"""List and check playbooks, run one, and resume a run."""

from __future__ import annotations

import asyncio
from typing import Any

from agentd.definitions.agents import BUILT_IN, Agents
from agentd.edits.conversations import check_instruction
from agentd.errors import EXIT_OK, EXIT_USAGE, UsageError, exit_code_for
from agentd.files import write
from agentd.jobs.session import Session
from agentd.orchestration.playbooks import catalog
from agentd.orchestration.playbooks.firewall import Firewall
from agentd.orchestration.playbooks.plan import Playbook
from agentd.orchestration.playbooks.run_methods import book_of, state_of, verdict
from agentd.orchestration.playbooks.runner import Runner
from agentd.orchestration.playbooks.runs import Run, Runs, run_id
from agentd.orchestration.steps import staged
from agentd.proposals import proposals, render
from agentd.proposals.workspace import snapshot
from agentd.protocol import (
    Answer,
    Nothing,
    Notice,
    Outcome,
    PlaybookRequest,
    PlaybookResumeRequest,
    PlaybookRunRequest,
    PlaybookWork,
)
from agentd.runner import start as work
from agentd.runner.definitions import read_library
from agentd.runner.equipment import Equipment
from agentd.secrets import mask, mask_all
from agentd.terminal import counted, one_line, visible


async def listed(session: Session, _: Nothing) -> Answer:
    found, rows = await asyncio.to_thread(_examined, session, ""), []
    for each in found:
        inputs = [f"--input {name}=..." for name in each["inputs"]]
        rows.append(" ".join([session.style.bold(one_line(each["name"])), *inputs, f"({one_line(each['source'])})"]))
        rows += session.style.paragraph(each["error"] or each["description"] or "No description.", "  ")
    return Answer.model_validate({"value": found, "text": "\n".join(rows)})


async def check(session: Session, request: PlaybookRequest) -> Answer:
    found, rows = await asyncio.to_thread(_examined, session, request.playbook), []
    for each in found:
        size = f"{counted(each['waves'], 'wave')}, {counted(each['tasks'], 'task')}"
        trust = " Its commands await `agentd trust`." * each["needs_trust"]
        rows.append(visible(each["error"] or f"{one_line(each['name'])} is valid: {size}.{trust}"))
    code = EXIT_USAGE if any(each["error"] for each in found) else EXIT_OK
    value = found[0] if request.playbook else found
    return Answer.model_validate({"value": value, "text": "\n".join(rows), "exit_code": code})


async def run(session: Session, request: PlaybookRunRequest) -> Answer:
    for text in (request.goal, *filter(str.strip, request.inputs.values())):
        check_instruction("-" if text is None else text)
    book = catalog.find(request.playbook, session.root, session.config_folder)
    playbook = await asyncio.to_thread(_runnable, session, book)
    plan = catalog.plan_for(playbook, book.name, request.goal, request.inputs)
    conversation = proposals.draft("run", "", "").id
    given = mask_all({"goal": request.goal, "inputs": request.inputs})
    facts = {"playbook": book.name, "author": book.author, "file": None if book.source == BUILT_IN else str(book.path)}
    record = Run(id=run_id(conversation), conversation=conversation, plan=plan, **given, **facts)
    return await _carry_out(session, request, record, book)


async def resume(session: Session, request: PlaybookResumeRequest) -> Answer:
    """Nothing is awaited before the job is on record, so that two clients cannot both resume a run."""
    record = Runs(session.daemon.folder).find(request.run, lambda each: each.state != "complete")
    if (state := state_of(session, record)) in ("running", "complete"):
        raise UsageError(f"the run {record.id} is {state}", f"See `agentd playbook status {record.id}`.")
    book, old = book_of(session, record), record.plan
    plan = catalog.plan_for(_runnable(session, book), record.playbook, record.goal, record.inputs)
    record.revise(plan)
    news = f"{book.source} has changed, and the run follows it" if plan.waves != old.waves else None
    return await _carry_out(session, request, record, book, news)


async def _carry_out(
    session: Session, request: PlaybookWork, record: Run, book: catalog.Book, news: str | None = None
) -> Answer:
    daemon, runs, plan, data = session.daemon, Runs(session.daemon.folder), record.plan, book.data()
    earlier = record.work_so_far(daemon.repository, daemon.proposals)
    record.model = request.model or record.model
    record.allowed_tools = record.allowed_tools if request.allowed_tools is None else request.allowed_tools
    title = f"{record.playbook}: {plan.goal}"

    async def job(equipment: Equipment) -> Outcome | None:
        crew = equipment.crew
        firewall = Firewall.of(daemon.folder, equipment.settings.orchestration, plan)
        crew.features = [firewall]
        if equipment.definition:
            crew.authority = crew.authority.narrowed(equipment.definition)
        if news:
            equipment.job.emit(Notice(message=news))
        proposal = earlier
        if proposal is None or not proposal.files:  # The user may have changed their files during a pause.
            base = await asyncio.to_thread(snapshot, daemon.repository, session.checkout, request.buffers)
            proposal = proposals.draft("run", plan.goal, base).model_copy(update={"conversation": record.conversation})
        async with staged(crew, proposal, plan.goal) as stage:
            stop = await Runner(record, stage, firewall).go()
            stage.draft.store(reason=record.reason, summary=record.summary)
        return stop

    flags = request.model_copy(update={"model": record.model})
    tools, mcp = record.allowed_tools, request.mcp_config
    started = work.start(
        session, flags, "playbook", title[:60], job, allowed_tools=tools, mcp_config=mcp, agent=record.agent
    )
    record.begin(started.job.id)
    runs.save(record)
    write(runs.copy(record.id), data)
    runs.ask_to_pause(record.id, request.pause)

    failure = await work.wait(session, request, started)
    made, told = work.made_by(session, started.job), verdict(session, record)
    ready = [each for each in made if each.state == "ready"]
    value = work.summed_up(started.job, failure) | {
        "result": failure.text if failure else record.summary,
        "proposal": next((each.id for each in ready if each.agent is None), None),
        "proposals": [each.model_dump() for each in ready],
    }
    blocked = told.blocks or (not failure and any(map(render.has_failures, made)))
    return Answer.model_validate(
        {
            "value": value | told.facts,
            "text": "\n".join([render.outcome(made, failure, session.style), *told.rows]),
            "exit_code": exit_code_for(blocked=blocked, incomplete=failure),
        }
    )


def _runnable(session: Session, book: catalog.Book) -> Playbook:
    playbook, lines = book.checked(read_library(session).agents)
    for place, claim in book.untrusted(playbook, session.trust.digests()):
        message = f"{lines.at(place)}: the command `{claim.value}` comes from the repository, and is not trusted"
        raise UsageError(one_line(mask(message)), "Read it, and run `agentd trust`.")
    return playbook


def _examined(session: Session, wanted: str) -> list[dict[str, Any]]:
    config, agents = session.config_folder, read_library(session).agents
    books = [catalog.find(wanted, session.root, config)] if wanted else catalog.shelf(session.root, config).values()
    return [mask_all(_facts(book, agents, session.trust.digests())) for book in books]


def _facts(book: catalog.Book, agents: Agents, trusted: frozenset[str]) -> dict[str, Any]:
    facts = {"name": book.name, "source": book.source, "description": "", "inputs": {}, "waves": 0, "tasks": 0}
    try:
        playbook, _ = book.checked(agents)
    except UsageError as error:
        return facts | {"needs_trust": False, "error": f"{error.message}\n  {error.hint}"}
    facts |= playbook.model_dump(include={"description", "inputs"})
    facts |= {"waves": len(playbook.waves), "tasks": len(playbook.tasks)}
    return facts | {"needs_trust": any(book.untrusted(playbook, trusted)), "error": None}
