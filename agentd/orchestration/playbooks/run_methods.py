"""Show and pause the runs of playbooks, and let a main agent start one."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from agentd.definitions.agents import ORCHESTRATOR
from agentd.errors import UsageError
from agentd.jobs.session import Session
from agentd.orchestration.playbooks import render
from agentd.orchestration.playbooks.catalog import Book
from agentd.orchestration.playbooks.firewall import Firewall
from agentd.orchestration.playbooks.orchestrator import Orchestration
from agentd.orchestration.playbooks.reading import Lines, parse
from agentd.orchestration.playbooks.runs import Run, Runs
from agentd.protocol import Answer, Nothing, PlaybookRunRef
from agentd.review import render as report
from agentd.review.recording import blocks, still_open
from agentd.runner.equipment import Equipment
from agentd.runner.extension import Feature, Verdict
from agentd.secrets import mask_all
from agentd.style import dollars

_LISTED = 50


async def listed(session: Session, _: Nothing) -> Answer:
    runs = (await asyncio.to_thread(Runs(session.daemon.folder).all))[:_LISTED]
    rows = [[e.id, e.playbook, state_of(session, e), dollars(e.usage.cost_usd), e.plan.goal[:50]] for e in runs]
    text = session.style.table(["RUN", "PLAYBOOK", "STATE", "COST", "GOAL"], rows) if runs else "No playbook has run."
    return Answer.model_validate({"value": [_brief(session, each) for each in runs], "text": text})


async def status(session: Session, request: PlaybookRunRef) -> Answer:
    run = await asyncio.to_thread(Runs(session.daemon.folder).find, request.run)
    told, said = verdict(session, run), run.reason or run.summary
    rows = [*(session.style.paragraph(said) if said else ()), *told.rows]
    return Answer.model_validate({"value": _brief(session, run) | told.facts, "text": "\n".join(rows)})


async def pause(session: Session, request: PlaybookRunRef) -> Answer:
    runs = Runs(session.daemon.folder)
    run = runs.find(request.run)
    if (state := state_of(session, run)) != "running":
        raise UsageError(f"the run {run.id} is {state}, not running", "`agentd playbook runs` lists the runs.")
    runs.ask_to_pause(run.id, True)
    return Answer(value={"run": run.id}, text=f"{run.id} will pause when its next gate has passed.")


def features(equipment: Equipment, allowed_tools: list[str] | None) -> list[Feature]:
    """For a main agent's conversation."""
    session, settings = equipment.session, equipment.settings.orchestration
    firewall = Firewall.of(session.daemon.folder, settings)
    if equipment.definition and equipment.definition.name.lower() == ORCHESTRATOR:
        return [firewall, Orchestration(firewall, allowed_tools, partial(verdict, session))]
    return [firewall] if settings.enforcement in ("gate", "warn") else []


def state_of(session: Session, run: Run) -> str:
    if run.jobs and run.jobs[-1] in session.daemon.scheduler.jobs:
        return "running"
    return "interrupted" if run.state == "running" else run.state


def book_of(session: Session, run: Run) -> Book:
    """The file in which the user can change a run's plan."""
    own = run.file and Path(run.file).is_file()
    path, root = Path(run.file) if run.file and own else Runs(session.daemon.folder).copy(run.id), session.root
    if root and path.is_relative_to(root):
        return Book(run.playbook, str(path.relative_to(root)), path, run.author, root if own else None)
    return Book(run.playbook, str(path), path, run.author)


def verdict(session: Session, run: Run) -> Verdict:
    style, book = session.style, book_of(session, run)
    state = state_of(session, run) if run.state == "running" else run.state
    findings = still_open(run.findings, session.daemon.store)
    rows = [row for each in findings for row in ("", *report.finding(each, style))]
    rows += ["", *render.progress(run, state, style), *render.synthesis(run, style)]
    if state not in ("running", "complete"):
        lines = Lines(book.source)
        with suppress(UsageError):  # The user may be editing it.
            lines = parse(book.data(), book.source)[1]
        rows += render.way_on(run, lines, style)
    facts = run.model_dump(mode="json", by_alias=True, include={"plan", "replies", "failures", "synthesis", "notes"})
    facts |= {"run": run.id, "state": state, "passed": run.passed, "findings": [each.model_dump() for each in findings]}
    facts |= {"playbook_file": str(book.path), "blackboard": str(Runs(session.daemon.folder).board(run.id).folder)}
    settings = session.daemon.settings.review
    return Verdict(mask_all(facts), rows, blocks=state == "failed" or any(blocks(each, settings) for each in findings))


def _brief(session: Session, run: Run) -> dict[str, Any]:
    facts = {"run": run.id, "state": state_of(session, run), "goal": run.plan.goal}
    return facts | run.model_dump(include={"playbook", "reason", "jobs", "usage"})
