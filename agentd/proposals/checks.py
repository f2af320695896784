"""Run the project's own checks on an agent's work, and tell its failures from those that were there before."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from agentd.agent.shell import CommandResult
from agentd.errors import AgentdError
from agentd.jobs.context import JobContext
from agentd.policy.consent import NoConsent
from agentd.proposals.consent import require_consent
from agentd.proposals.workspace import Workspace, run_uncancellable, workspace
from agentd.protocol import CheckResult, Progress

_OUTPUT_CHARS = 8000
_CANNOT_START = (126, 127)
_NO_MODULE = re.compile(r".*python[\d.]*: No module named \S+")
# How pytest, unittest, go, cargo and TAP name a test that failed.
_FAILED_TEST = re.compile(
    r"^\s*(?:(?:FAILED|ERROR|FAIL:|ERROR:|--- FAIL:) (\S+)|test (\S+) \.\.\. FAILED|not ok \d+ (.+))", re.M
)


def could_not_start(ran: CommandResult) -> bool:
    """The shell found no such program, or Python no module for its -m."""
    return ran.exit_code in _CANNOT_START or bool(ran.exit_code and _NO_MODULE.fullmatch(ran.output.strip()))


def ending(output: str) -> str:
    return output if len(output) <= _OUTPUT_CHARS else "[...]\n" + output[-_OUTPUT_CHARS:].partition("\n")[2]


def _failed_tests(check: CheckResult) -> set[str]:
    """So that a suite which was failing already does not hide the tests that an edit broke."""
    return {"".join(name) for name in _FAILED_TEST.findall(check.output) if not "".join(name).startswith("(")}


class Checks:
    def __init__(self, context: JobContext, base: str) -> None:
        self._context = context
        self._base = base
        self._before: dict[str, CheckResult] = {}

    async def run(self, place: Workspace, tree: str) -> list[CheckResult]:
        """`tree` is what the workspace holds, and will hold again afterwards."""
        context = self._context
        untrusted = "it comes from the repository, and awaits `agentd trust`"
        results = [CheckResult(command=each, status="not_run", output=untrusted) for each in context.untrusted_checks]
        if not context.settings.checks:
            return results
        try:
            await require_consent(context, "\n".join(context.settings.checks), place.worktree, self._base)
        except NoConsent as error:
            refused = partial(CheckResult, status="not_run", output=error.message, refused=True)
            return [*(refused(command=command) for command in context.settings.checks), *results]
        try:
            now = await self._run_all(place, context.settings.checks)
        finally:
            await run_uncancellable(place.restore, tree)
        # The base is tried only for a check that does not pass, and only once.
        if unknown := [each.command for each in now if each.status != "passed" and each.command not in self._before]:
            async with workspace(context, self._base) as before:
                self._before |= {each.command: each for each in await self._run_all(before, unknown, " as it was")}
        return [*map(self._compared, now), *results]

    def _compared(self, now: CheckResult) -> CheckResult:
        before = self._before.get(now.command)
        if now.status == "passed" or before is None:
            return now
        if before.status == "passed":  # Even if it cannot start now: the edit did that.
            return now.model_copy(update={"status": "failed"})
        as_before = now.status == before.status == "failed" and _failed_tests(now) <= _failed_tests(before)
        return now.model_copy(update={"status": "failed_before"}) if as_before else now

    async def _run_all(self, place: Workspace, commands: Sequence[str], when: str = "") -> list[CheckResult]:
        return [await self._run(place, command, when) for command in commands]

    async def _run(self, place: Workspace, command: str, when: str) -> CheckResult:
        self._context.job.emit(Progress(message=f"checking{when}: {command}"))
        seconds = self._context.settings.check_seconds
        try:
            ran = await place.shell.run(command, seconds)
        except AgentdError as error:
            return CheckResult(command=command, status="not_run", output=error.message)
        if ran.exit_code == 0:
            return CheckResult(command=command, status="passed")
        if ran.exit_code is None:
            where = f"at {ran.limit}" if ran.limit else f"after {seconds:g} seconds (checkSeconds)"
            output = f"{ending(ran.output)}\nIt was stopped {where}.".strip()
            return CheckResult(command=command, status="not_run", output=output)
        output = ending(ran.output) or f"exit code {ran.exit_code}"
        return CheckResult(command=command, status="not_run" if could_not_start(ran) else "failed", output=output)
