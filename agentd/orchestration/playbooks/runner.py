"""Take a run through its waves and gates. Every step is on record before the next begins."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from agentd.agent.job import together
from agentd.agent.stops import crashed
from agentd.errors import AgentdError
from agentd.memory.notes import FOLDER
from agentd.orchestration.playbooks.dispatch import PLAN, SYNTHESIS, dispatch, sent_back, waves_of
from agentd.orchestration.playbooks.firewall import Firewall
from agentd.orchestration.playbooks.gate import Gate
from agentd.orchestration.playbooks.plan import PlanTask, Wave
from agentd.orchestration.playbooks.runs import PlaybookRun, PlaybookRuns
from agentd.orchestration.steps import PendingMerge, Step, StepResult, StepRunner
from agentd.protocol import NOTE_KINDS, Note, Notice, Outcome, Progress
from agentd.protocol.results import GateError, GateFailure
from agentd.review.filing import Filer
from agentd.runner.session import AgentSession
from agentd.secrets import mask
from agentd.settings.schema import Mode
from agentd.terminal import one_line

_AT_ONCE = 8
_KEPT_FAILURES = 50
_REPLY_CHARS = 8000


async def recalled(session: AgentSession, goal: str) -> list[Note]:
    """What memory holds on a goal, as far as the agent may see it."""
    found = await asyncio.to_thread(session.job_agents.memory.search, goal)
    return [
        e for e in found if not any(map(session.permissions.hides, [f"{FOLDER}/{e.name}", *(c.path for c in e.cites)]))
    ]


class Runner:
    def __init__(self, run: PlaybookRun, steps: StepRunner, firewall: Firewall) -> None:
        context = steps.job_agents.context
        self._runs = PlaybookRuns(firewall.state_folder)
        self._run, self._steps, self._firewall, self._job = run, steps, firewall, context.job
        filer = Filer(context.repository, context.checkout, context.store)
        self._gate = Gate(steps, self._runs.board(run.id), filer, vouched_for=run.author != "other")
        self._waves = waves_of(run.plan)
        self._open_steps: dict[str, Step] = {}
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._spent_before = run.usage

    async def go(self) -> Outcome | None:
        """Returns why the run is not complete."""
        run = self._run
        run.begin(self._job.id)
        run.proposal = self._steps.draft.proposal.id
        stop: Outcome | None = Outcome(kind="cancelled", text="the job was stopped")
        try:
            self._save()
            await self._publish_plan()
            stop = await self._through_the_waves()
        except AgentdError as error:
            stop = crashed(error)
        finally:
            for step in self._open_steps.values():
                step.close()
            if run.state == "running":
                run.state = "incomplete" if stop else "complete"
            run.reason = mask(stop.text) if stop else None
            self._save()
        return stop

    async def _publish_plan(self) -> None:
        run = self._run
        if not run.plan.decisions:
            run.plan = run.plan.model_copy(update={"decisions": await recalled(self._gate.gatekeeper, run.plan.goal)})
        rows = [f"Waves: {', '.join(wave.name for wave in run.plan.waves)}."]
        rows += [f"In memory, {each.id} ({each.kind}): {each.title}" for each in run.plan.decisions]
        rows += [f"The plan departs from {each.decision}: {each.why}" for each in run.plan.departures]
        self._gate.board.write(PLAN, "\n".join(rows), run.plan.model_dump(mode="json", by_alias=True))
        self._save()

    async def _through_the_waves(self) -> Outcome | None:
        run = self._run
        while wave := next((each for each in self._waves if each.name not in run.passed), None):
            index = self._waves.index(wave)
            self._job.emit(Progress(message=f"wave {index + 1} of {len(self._waves)}: {wave.name}"))
            stops = await together(self._perform(task) for task in wave.tasks if task.id not in run.replies)
            if stop := next(filter(None, stops), None):
                return stop
            if misses := await self._gate.misses(wave, index):
                stop = self._failed(wave, misses)
            else:
                stop = self._passed(wave, index)
            self._save()
            if stop:
                return stop
        return None

    async def _perform(self, task: PlanTask) -> Outcome | None:
        run = self._run
        async with self._places:
            try:
                if (left := run.merging.get(task.id)) and await self._steps.recover(left):
                    reply = left.value
                elif (result := await self._ask(task)).status == "complete":
                    reply = result.value
                else:
                    text = f"{task.id} did not finish: {result.outcome.text}"
                    return result.outcome.model_copy(update={"text": text})
            except AgentdError as error:  # The others in its wave are being paid for, so they go on.
                return Outcome(kind="failed", text=f"{task.id}: {error.message}", hint=error.hint)
        run.replies[task.id] = str(reply)[:_REPLY_CHARS]
        run.owed.pop(task.id, None)
        run.merging.pop(task.id, None)
        self._save()
        return None

    async def _ask(self, task: PlanTask) -> StepResult:
        run = self._run

        def keep(pending_merge: PendingMerge) -> None:
            run.merging[task.id] = pending_merge
            self._save()

        told = [] if task.id in self._open_steps else [dispatch(task, run, self._firewall.budget)]
        if task.id in run.owed:
            told.append(sent_back(task, run.owed[task.id]))
        else:  # What an earlier form of the task left must not pass for its result.
            self._gate.board.remove(f"{task.id}/output")
        return await (self._open_steps.get(task.id) or self._spawn(task)).run("\n\n".join(told), keep)

    def _spawn(self, task: PlanTask) -> Step:
        # Every writer has a worktree of its own here, and the gate must see its work.
        restraints: dict[str, Mode] = {SYNTHESIS: "plan"} if task.id == SYNTHESIS else {}  # The last gate has passed.
        name = self._steps.job_agents.names.choose(task.id.lstrip("_"))
        self._firewall.tasks[name] = task.id  # The agent's blackboard tools depend on this.
        step = self._steps.step(
            task.id.lstrip("_"), name=name, role=task.agent, model=task.model, restraints=restraints
        )
        step = replace(step, isolated=False)
        self._open_steps[task.id] = step
        return step

    def _failed(self, wave: Wave, misses: list[GateError]) -> Outcome | None:
        run, blamed = self._run, list(dict.fromkeys(task for each in misses for task in each.tasks))
        misses = [each.model_copy(update={"problem": mask(each.problem)}) for each in misses]
        again = wave.name in run.struck
        run.failures.append(GateFailure(wave=wave.name, misses=misses, sent_back=[] if again else blamed))
        if again:
            run.state, run.struck = "failed", []
            return Outcome(kind="stuck", text=f"the gate of {wave.name} failed twice: {misses[0].problem}")
        run.struck.append(wave.name)
        for task in blamed:
            run.replies.pop(task, None)
            run.owed[task] = [each for each in misses if task in each.tasks]
        # The gates that this work had passed must hold again.
        first = next(n for n, each in enumerate(self._waves) if any(task.id in blamed for task in each.tasks))
        run.passed = [each.name for each in self._waves[:first]]
        self._notice(f"the gate of {wave.name} failed, and sends back {', '.join(blamed)}: {misses[0].problem}")
        return None

    def _passed(self, wave: Wave, index: int) -> Outcome | None:
        run, proposal, gate = self._run, self._steps.draft.proposal, self._gate
        for task in (each for each in wave.tasks if each.findings):
            filed = gate.filer.file(gate.output(task.id)["findings"], proposal.head)
            run.findings = list(dict.fromkeys([*run.findings, *(each.id for each in filed.findings)]))
        if wave is self._waves[-1]:
            self._conclude()
        run.passed.append(wave.name)
        run.struck = [each for each in run.struck if each != wave.name]
        self._notice(f"the gate of {wave.name} passed")
        planned = wave.pause and wave.name not in run.paused_after
        if planned or (self._runs.should_pause(run.id) and index < len(run.plan.waves)):
            run.state, run.paused_after = "paused", [*{*run.paused_after, wave.name}]
            return Outcome(kind="cancelled", text=f"paused after the wave {wave.name}")
        return None

    def _conclude(self) -> None:
        run = self._run
        run.synthesis = synthesis = self._gate.output(SYNTHESIS)
        try:
            for kind in NOTE_KINDS:
                for text in synthesis[f"{kind}s"]:
                    note = self._steps.job_agents.memory.propose(kind, "", text, [], f"{run.playbook} {run.id}")
                    if note.state == "proposed" and note.id not in run.notes:
                        run.notes.append(note.id)
        except AgentdError as error:
            self._notice(f"not everything was proposed for memory: {error.message}")

    def _notice(self, message: str) -> None:
        self._job.emit(Notice(message=one_line(message)))

    def _save(self) -> None:
        self._run.usage = self._spent_before + self._job.budget.usage
        del self._run.failures[:-_KEPT_FAILURES]
        self._runs.save(self._run)
