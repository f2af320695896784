"""The doctor's look at the sandbox: does it start, and do the project's checks run in it?"""

from __future__ import annotations

import asyncio

from agentd.daemon.equipment import Equipment
from agentd.daemon.job import Job
from agentd.daemon.session import Session
from agentd.daemon.watching import watching
from agentd.edits.checks import could_not_start
from agentd.edits.workspace import snapshot, workspace
from agentd.policy.sandbox import WorktreeShell, availability, explain
from agentd.protocol import Diagnosis, Progress
from agentd.settings.schema import Settings

_WITHOUT = "Edits and trusted checks still work; any other command needs an allow rule or your yes"


async def sandbox(session: Session, settings: Settings) -> list[Diagnosis]:
    found = await availability(session.env, settings.sandbox)
    if found.bwrap:
        diagnoses = [Diagnosis(check="sandbox", status="ok", detail=found.bwrap)]
    else:
        diagnoses = [Diagnosis(check="sandbox", status="warn", detail=f"{found.problem}. {_WITHOUT}", fix=found.fix)]
    if not settings.checks or session.root is None:
        return diagnoses

    async def run_checks(job: Job) -> None:
        commit = await asyncio.to_thread(snapshot, session.daemon.repository, session.checkout)
        async with workspace(Equipment(session, job, settings).services(), commit) as place:
            assert isinstance(place.shell, WorktreeShell)
            for command in settings.checks:
                job.emit(Progress(message=f"checking: {command}"))
                diagnoses.append(await _check(command, place.shell, session, settings))

    scheduler = session.daemon.scheduler
    job = scheduler.start(
        "doctor", "the project's checks", run_checks, settings.budget, session.spending, background=False
    )
    with watching(session, job, every_event=False):
        await job.ended.wait()
    if job.record.reason:
        diagnoses.append(Diagnosis(check="checks", status="fail", detail=job.record.reason))
    return diagnoses


async def _check(command: str, shell: WorktreeShell, session: Session, settings: Settings) -> Diagnosis:
    ran = await shell.run(command, settings.check_seconds)
    if ran.exit_code == 0:
        return Diagnosis(check="checks", status="ok", detail=command)
    if ran.exit_code is None:
        return Diagnosis(check="checks", status="fail", detail=f"{command}: too slow", fix="Raise `checkSeconds`.")
    detail = f"{command}: " + (ran.output.strip().rpartition("\n")[2][:200] or f"exit code {ran.exit_code}")
    if (missing := explain(ran, command, session.env, shell)) or could_not_start(ran):
        return Diagnosis(
            check="checks", status="fail", detail=detail, fix=missing or "Install it, or correct `checks`."
        )
    fix = "If it passes in your checkout, it may need an ignored file: list that in .worktreeinclude."
    return Diagnosis(check="checks", status="warn", detail=detail, fix=fix)
