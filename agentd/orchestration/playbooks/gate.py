"""Decide, with no model, whether a wave's artifacts are valid and its criteria hold."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from agentd.agent.tool import ToolError
from agentd.errors import AgentdError
from agentd.orchestration.playbooks.blackboard import Blackboard
from agentd.orchestration.playbooks.plan import Criterion, PlanTask, Wave
from agentd.orchestration.playbooks.validation import output_schema_of
from agentd.orchestration.steps import StepRunner
from agentd.policy.chain import CallRefused
from agentd.policy.guarded import Call
from agentd.policy.paths import Places
from agentd.policy.rules import PermissionRules
from agentd.proposals.checks import ending
from agentd.proposals.consent import require_consent
from agentd.proposals.workspace import run_uncancellable
from agentd.protocol import Progress
from agentd.protocol.results import GateError
from agentd.review.filing import Filer
from agentd.runner.session import AgentSession
from agentd.settings.schema import PermissionSettings

_Unmet = tuple[str, str] | None
"""What is wrong, and what a command printed."""


@dataclass
class Gate:
    steps: StepRunner
    board: Blackboard
    filer: Filer
    vouched_for: bool
    """Whether its commands need no permission. Deny rules hold for them all the same."""

    async def misses(self, wave: Wave, index: int) -> list[GateError]:
        """Raises AgentdError if it cannot be told. Criteria are tried only on valid artifacts."""
        misses = [
            GateError(
                problem=f"{task.id}/output: {problem}", tasks=[task.id], place=["waves", index, "tasks", t, "output"]
            )
            for t, task in enumerate(wave.tasks)
            for problem in self._invalid(task)
        ]
        for c, criterion in enumerate(() if misses else wave.exit):
            if unmet := await self._unmet(criterion):
                tasks = [*criterion.send_back, *criterion.measured[:1]] or [task.id for task in wave.tasks]
                misses.append(
                    GateError(problem=unmet[0], output=unmet[1], tasks=tasks, place=["waves", index, "exit", c])
                )
        return misses

    def output(self, task: str) -> Any:
        artifact = self.board.read(f"{task}/output")
        return artifact and artifact.content

    @cached_property
    def gatekeeper(self) -> AgentSession:
        """An agent that is never run. It lends the gate a permission chain with the run's authority."""
        return self.steps.session(self.steps.job_agents.names.choose("gate"), self.steps.draft, "")

    def _invalid(self, task: PlanTask) -> list[str]:
        if (artifact := self.board.read(f"{task.id}/output")) is None:
            return ["it was not written"]
        if (problems := output_schema_of(task).problems(artifact.content)) or not task.findings:
            return problems
        unplaced = self.filer.unplaced(self.output(task.id)["findings"], self.steps.draft.proposal.head)
        return [f"the finding {_title(each.reported)}: {each.problem}" for each in unplaced[:20]]

    async def _unmet(self, criterion: Criterion) -> _Unmet:
        if criterion.command:
            return await self._command(criterion.command)
        if criterion.checks:
            return await self._checks()
        problem = _measured(criterion, self.output(criterion.measured[0]))
        return (problem, "") if problem else None

    async def _command(self, command: str) -> _Unmet:
        draft, context = self.steps.draft, self.steps.job_agents.context
        seconds, place = context.settings.check_seconds, await draft.open()
        if not self.vouched_for or self._may_be_denied(command, place.worktree.root):
            command = await self._permitted(command)
        context.job.emit(Progress(message=f"gate: {command}"))
        async with draft.write_lock:
            tree = context.repository.tree(await draft.keep())
            await require_consent(context, command, place.worktree, self.steps.baseline.commit)
            try:
                ran = await draft.run(command, seconds)
            finally:
                await run_uncancellable(place.restore, tree)
        where = f"at {ran.limit}" if ran.limit else f"after {seconds:g} seconds"
        how = f"was stopped {where}" if ran.exit_code is None else f"exited with {ran.exit_code}"
        return None if ran.exit_code == 0 else (f"`{command}` {how}", ending(ran.output))

    def _may_be_denied(self, command: str, root: Path) -> bool:
        user, only_deny = (
            self.gatekeeper.permissions.user,
            PermissionSettings(deny=self.gatekeeper.authority().permissions.deny),
        )
        rules = PermissionRules(only_deny, Places(root, user.checkout, Path(user.env.get("HOME", "/"))), sandboxed=True)
        return rules.judge("Bash", {"command": command}, read_only=False).decision in ("deny", "ask")

    async def _permitted(self, command: str) -> str:
        call = Call("Bash", {"command": command}, lambda _: False, lambda given: given["command"])
        try:
            if not may_run_commands(self.gatekeeper):
                raise ToolError("This run may not use Bash")
            return str((await self.gatekeeper.permissions.decide(call))["command"])
        except ToolError as error:
            why = error.cause if isinstance(error, CallRefused) else str(error)
            raise AgentdError(f"the gate could not run `{command}`. {why}", "Change it, or the rules.") from error

    async def _checks(self) -> _Unmet:
        draft = self.steps.draft
        draft.store(checks=[])
        await draft.check()
        if failed := [each for each in draft.proposal.checks if each.status in ("failed", "incomparable")]:
            return f"the check `{failed[0].command}` failed", failed[0].output
        if unknown := [each for each in draft.proposal.checks if each.status == "not_run"]:
            raise AgentdError(f"the check `{unknown[0].command}` could not run: {unknown[0].output[-300:]}")
        return None


def may_run_commands(session: AgentSession) -> bool:
    return session.authority().offers("Bash") and "Bash" not in session.job_agents.withheld


def _measured(criterion: Criterion, found: Any) -> str | None:
    name = ".".join(criterion.measured)
    for key in criterion.measured[1:]:
        found = found.get(key) if isinstance(found, dict) else None
    if criterion.count:
        if not isinstance(found, list):
            return f"{name} should be a list"
        for key, wanted in criterion.where.items():
            if not all(isinstance(each, dict) and key in each for each in found):
                return f'every item of {name} needs the field "{key}"'
            found = [each for each in found if each[key] in (wanted if isinstance(wanted, list) else [wanted])]
        where = f" where {json.dumps(criterion.where, ensure_ascii=False)}" if criterion.where else ""
        name, found = f"the count of {name}{where}", len(found)
    elif type(found) not in (int, float):
        return f"{name} should be a number"
    if criterion.min is not None and not found >= criterion.min:
        return f"{name} is {found}, and must be at least {criterion.min:.15g}"
    if criterion.max is not None and not found <= criterion.max:
        return f"{name} is {found}, and must be at most {criterion.max:.15g}"
    return None


def _title(reported: Any) -> str:
    return json.dumps(reported.get("title") if isinstance(reported, dict) else reported, ensure_ascii=False)[:120]
