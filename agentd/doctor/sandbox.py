"""Check that the sandbox starts, and that the project's checks and lifecycle hooks run in it."""

from __future__ import annotations

import asyncio
import shutil
from pathlib import Path
from typing import Literal

from agentd.definitions.agents import Agents
from agentd.jobs.context import JobContext
from agentd.jobs.job import Job
from agentd.jobs.session import ClientSession
from agentd.jobs.watching import watching
from agentd.policy.hooks.commands import LEAVE_THE_SANDBOX, HookRunner
from agentd.policy.hooks.files import paths_of, scripts_of
from agentd.policy.hooks.handlers import name_of
from agentd.policy.sandbox import WorktreeShell, availability, explain
from agentd.policy.sandbox.diagnosis import how_to_show, is_hidden
from agentd.proposals.checks import could_not_start
from agentd.proposals.snapshot import snapshot
from agentd.proposals.workspace import workspace
from agentd.protocol import Progress
from agentd.protocol.management import Diagnosis
from agentd.secrets import mask
from agentd.settings.hooks import CommandHandler, HookEvent, command_handlers
from agentd.settings.schema import Settings

_WITHOUT = (
    "Edits still work. Checks and hooks on changed code ask first, unless your own settings turn the sandbox off, "
    "and any other command needs an allow rule or your yes"
)
_GUARD_SECONDS = 10


async def sandbox(client: ClientSession, settings: Settings, agents: Agents) -> list[Diagnosis]:
    found = await availability(client.env, settings.sandbox)
    if found.bwrap:
        diagnoses = [Diagnosis(check="sandbox", status="ok", detail=found.bwrap)]
    else:
        diagnoses = [Diagnosis(check="sandbox", status="warn", detail=f"{found.problem}. {_WITHOUT}", fix=found.fix)]
    hooks = _sandboxed_hooks(settings, agents) if found.bwrap else []
    if not (settings.checks or hooks) or client.root is None:
        return diagnoses

    async def run_checks(job: Job) -> None:
        commit = await asyncio.to_thread(snapshot, client.daemon.repository, client.checkout)
        async with workspace(JobContext(client, job, settings, agent_types=agents), commit) as place:
            for event, handler in hooks:
                obstacle = await _try_guard(handler, place.shell, client, job) if event == "PreToolUse" else None
                if problem := obstacle or _out_of_reach(handler, place.shell, client):
                    detail = mask(f"The {name_of(handler, event)} {problem}")
                    status: Literal["fail", "warn"] = "fail" if obstacle else "warn"
                    diagnoses.append(Diagnosis(check="lifecycle hooks", status=status, detail=detail))
            for command in settings.checks:
                job.emit(Progress(message=f"checking: {command}"))
                diagnoses.append(await _check(command, place.shell, client, settings))

    scheduler = client.daemon.scheduler
    job = scheduler.start(
        "doctor", "the project's checks", run_checks, settings.budget, client.spending, background=False
    )
    with watching(client, job, every_event=False):
        await job.ended.wait()
    if job.record.reason:
        diagnoses.append(Diagnosis(check="checks", status="fail", detail=job.record.reason))
    return diagnoses


def _sandboxed_hooks(settings: Settings, agents: Agents) -> list[tuple[HookEvent, CommandHandler]]:
    sources = [settings.hooks, *(definition.hooks for definition in agents.by_name.values())]
    return [
        (event, handler)
        for hooks in sources
        for event, groups in hooks.items()
        for handler in command_handlers({event: groups})
        if handler.sandbox
    ]


def _out_of_reach(handler: CommandHandler, shell: WorktreeShell, client: ClientSession) -> str | None:
    """Say what a hook cannot reach from the sandbox, by the paths in its command. Running it could do real work."""
    checkout, home = shell.inputs.checkout, shell.inputs.home
    for path in paths_of(handler, checkout, home, written=True):
        if shell.mounts.at(path).kind != "write" and not path.is_relative_to("/dev"):
            return f"loses what it writes to {path}. Add its folder to `sandbox.write`. {LEAVE_THE_SANDBOX}"
    named = set(paths_of(handler, checkout, home)) - set(scripts_of(handler, checkout, home))
    first_word = handler.command.split()[0]
    if "/" not in first_word and (program := shutil.which(first_word, path=client.env.get("PATH", ""))):
        named.add(Path(program))
    hidden = sorted(path for path in named if is_hidden(path, shell))
    return f"may not work. {how_to_show(hidden[0])} {LEAVE_THE_SANDBOX}" if hidden else None


async def _try_guard(handler: CommandHandler, shell: WorktreeShell, client: ClientSession, job: Job) -> str | None:
    """Run a PreToolUse hook on a sample call, and say what stops it."""
    checkout = shell.inputs.checkout
    hook_runner = HookRunner(shell, authorize=lambda _: asyncio.sleep(0))
    sample = {
        "session_id": job.id,
        "transcript_path": str(client.daemon.transcripts.path(job.id)),
        "cwd": str(checkout),
        "hook_event_name": "PreToolUse",
        "tool_name": "Read",
        "tool_input": {"file_path": str(checkout / "README.md"), "command": "true"},
    }
    brief = handler.model_copy(update={"timeout": min(handler.timeout, _GUARD_SECONDS)})
    async with shell.lock:
        finished = await hook_runner.run(brief, sample, client.env)
    obstacle = hook_runner.failure_cause(handler, finished, client.env)
    if obstacle is None and finished.exit_code in (126, 127):
        obstacle = finished.stderr.strip()
    return obstacle and f"cannot run, so you are asked about each call: {obstacle}"


async def _check(command: str, shell: WorktreeShell, client: ClientSession, settings: Settings) -> Diagnosis:
    ran = await shell.run(command, settings.check_seconds)
    if ran.exit_code == 0:
        return Diagnosis(check="checks", status="ok", detail=command)
    if ran.limit:
        return Diagnosis(check="checks", status="fail", detail=f"{command}: stopped at {ran.limit}", fix="Raise it.")
    if ran.exit_code is None:
        return Diagnosis(check="checks", status="fail", detail=f"{command}: too slow", fix="Raise `checkSeconds`.")
    detail = f"{command}: " + (ran.output.strip().rpartition("\n")[2][:200] or f"exit code {ran.exit_code}")
    if (missing := explain(ran, command, client.env, shell)) or could_not_start(ran):
        return Diagnosis(
            check="checks", status="fail", detail=detail, fix=missing or "Install it, or correct `checks`."
        )
    fix = "If it passes in your checkout, it may need an ignored file: list that in .worktreeinclude."
    return Diagnosis(check="checks", status="warn", detail=detail, fix=fix)
