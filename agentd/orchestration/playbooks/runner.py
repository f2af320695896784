"""Take a run through its waves and gates. Every step is on record before the next begins."""

from __future__ import annotations

import asyncio

from agentd.agent.stops import crashed
from agentd.agent.together import together
from agentd.errors import AgentdError
from agentd.memory.notes import FOLDER
from agentd.orchestration.playbooks.dispatch import PLAN, briefing, redone, sent_back, waves_of
from agentd.orchestration.playbooks.firewall import Firewall
from agentd.orchestration.playbooks.gate import Gate
from agentd.orchestration.playbooks.plan import PlanTask, Wave
from agentd.orchestration.playbooks.replanning import replan
from agentd.orchestration.playbooks.runs import SYNTHESIS, PlaybookRun
from agentd.orchestration.staleness import Changes, asked_again
from agentd.orchestration.steps import PendingMerge, Step, StepResult, StepRunner
from agentd.protocol import NOTE_KINDS, Note, Notice, Outcome, Progress
from agentd.protocol.playbooks import GateError, GateFailure
from agentd.review.filing import Filer
from agentd.runner.session import AgentSession
from agentd.secrets import mask
from agentd.settings.schema import Mode
from agentd.terminal import one_line

_AT_ONCE = 8
_KEPT_FAILURES = 50
_REPLY_CHARS = 8000


async def recalled(session: AgentSession, goal: str) -> list[Note]:
    """Return the notes in memory on a goal, without those that the agent's rules hide from it."""

    def is_hidden(note: Note) -> bool:
        return any(map(session.permissions.hides, [f"{FOLDER}/{note.name}", *(cite.path for cite in note.cites)]))

    return [note for note in await asyncio.to_thread(session.job_agents.memory.search, goal) if not is_hidden(note)]


class Runner:
    def __init__(self, run: PlaybookRun, steps: StepRunner, firewall: Firewall) -> None:
        context = steps.context
        self._runs = firewall.runs
        self._run, self._steps, self._firewall, self._job = run, steps, firewall, context.job
        filer = Filer(context.repository, context.checkout, context.store)
        self._gate = Gate(run, steps, self._runs.board(run.id), filer)
        self._open_steps: dict[str, Step] = {}
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._spent_before = run.usage

    async def go(self, playbook_path: str = "") -> Outcome | None:
        """Return why the run stopped early, or None. Whatever else falls short is in the job's account."""
        run = self._run
        if run.proposal != self._steps.draft.proposal.id:  # The run goes on from the user's files, which they accept.
            run.proposal, run.began_on = self._steps.draft.proposal.id, {}
        run.redo(run.fell_short)
        self._follow_changes(playbook_path)
        try:
            self._save()
            await self._publish_plan()
            return await self._pass_on_message() or await self._through_the_waves()
        except AgentdError as error:
            return crashed(error)
        finally:
            for step in self._open_steps.values():
                step.session.release_name()
            self._save()

    def _follow_changes(self, playbook_path: str) -> None:
        """Have all that is outdated done again, if the files are no longer as the run left them."""
        run = self._run
        if run.left_on == self._gate.tree or not (run.replies or run.merging):
            return
        left_on = run.left_on or (run.applied[-1].head if run.applied else self._steps.draft.proposal.head)
        being_merged = [pending.work for pending in run.merging.values()]
        changes = self._steps.changes_since(left_on, being_merged, playbook_path)
        self._redo_outdated([*run.plan.tasks, SYNTHESIS], changes)
        run.passed = run.passed[: len(run.plan.waves)]  # The gates are tried on the final files before the last wave.

    def _redo_outdated(self, tasks: list[str], changes: Changes) -> None:
        for task, changed in self._run.redo_outdated(tasks, changes).items():
            self._notice(f"{task} will be done again, because of changes to {changed}")

    async def _publish_plan(self) -> None:
        run = self._run
        if not (run.plan.decisions or run.replies):
            run.plan = run.plan.model_copy(update={"decisions": await recalled(self._gate.gatekeeper, run.plan.goal)})
        rows = [f"Waves: {', '.join(wave.name for wave in run.plan.waves)}."]
        rows += [f"In memory, {note.id} ({note.kind}): {note.title}" for note in run.plan.decisions]
        rows += [f"The plan's answer to {answer.decision}: {answer.said}" for answer in run.plan.all_answers]
        self._gate.board.write(PLAN, "\n".join(rows), run.plan.model_dump(mode="json", by_alias=True))
        self._save()

    async def _pass_on_message(self) -> Outcome | None:
        run = self._run
        if run.message:
            if stop := await replan(run, self._runs, self._steps):
                return stop
            run.instructions, run.message = [*run.instructions, run.message], None
            await self._publish_plan()
        return None

    async def _through_the_waves(self) -> Outcome | None:
        run, waves = self._run, waves_of(self._run.plan)
        while wave := next((wave for wave in waves if wave.name not in run.passed), None):
            if wave is waves[-1] and (broken := await self._first_broken_gate()):
                stop = self._failed(*broken, on_final_files=True)
            else:
                self._job.emit(Progress(message=f"wave {waves.index(wave) + 1} of {len(waves)}: {wave.name}"))
                stop = await self._run_wave(wave, waves.index(wave))
            self._save()
            if stop:
                return stop
        return None

    async def _run_wave(self, wave: Wave, index: int) -> Outcome | None:
        run = self._run
        run.began_on.setdefault(wave.name, self._steps.draft.proposal.head)
        stops = await together(self._perform(task) for task in wave.tasks if task.id not in run.replies)
        if stop := next(filter(None, stops), None):
            return stop
        errors = await self._gate.errors(wave, index)
        return self._failed(wave, errors) if errors else self._passed(wave, index)

    async def _first_broken_gate(self) -> tuple[Wave, list[GateError]] | None:
        for index, wave in enumerate(self._run.plan.waves):
            if errors := await self._gate.errors_on_final_files(wave, index):
                return wave, errors
            self._run.held_on[wave.name] = self._gate.tree
        return None

    async def _perform(self, task: PlanTask) -> Outcome | None:
        run, account = self._run, self._job.account
        async with self._slots:
            try:
                if (pending := run.merging.get(task.id)) and await self._steps.recover(pending):
                    reply = pending.value
                elif (result := await self._ask(task)).status == "complete":
                    reply = result.value
                else:
                    text = f"{task.id} did not finish: {result.outcome.text}"
                    account.record(f"task:{task.id}", text, result.outcome.hint)
                    return result.outcome.model_copy(update={"text": text})
            except AgentdError as error:  # The other tasks of the wave are being paid for, so they go on.
                account.record(f"task:{task.id}", f"{task.id}: {error.message}", error.hint)
                return Outcome(kind="failed", text=f"{task.id}: {error.message}", hint=error.hint)
        run.finish(task.id, str(reply)[:_REPLY_CHARS])
        self._save()
        return None

    async def _ask(self, task: PlanTask) -> StepResult:
        run, account = self._run, self._job.account

        def keep(pending: PendingMerge) -> None:
            self._redo_outdated(run.tasks_after(task.id), self._steps.changes_by(pending.work))
            run.note_looks(task.id, pending.looks)
            run.merging[task.id] = pending
            run.writers = list(dict.fromkeys([*run.writers, task.id]))
            self._save()

        told = [] if task.id in self._open_steps else [briefing(task, run, self._firewall.budget)]
        if task.id in run.outdated:
            told.append(redone(task, run.outdated[task.id]))
        if task.id in run.outdated_by_files:
            told.append(asked_again(run.outdated_by_files[task.id]))
        if task.id in run.owed:
            told.append(sent_back(task, run.owed[task.id]))
        else:  # What an earlier form of the task left must not pass for its result.
            self._gate.board.remove(f"{task.id}/output")
        step = self._open_steps.get(task.id) or self._spawn(task)
        result = await step.run("\n\n".join(told) or "Do your task again, on the files as they are now.", keep)

        run.note_looks(task.id, result.looks)
        run.used[task.id] = sorted({*self._firewall.reads[task.id], *(run.writers if step.reviews else ())})
        account.resolve(f"task:{task.id}")
        if result.unread:
            next_step = f"Name fewer files, or raise --max-turns: agentd playbook resume {run.id}"
            account.record(f"task:{task.id}", f"{task.id} {result.unread}", next_step)
        run.fell_short = [name for name in run.fell_short if name != task.id]
        if result.unread or result.shortfalls:
            run.fell_short.append(task.id)
        return result

    def _spawn(self, task: PlanTask) -> Step:
        # The synthesis may not write, because the last gate has passed by then.
        restraints: dict[str, Mode] = {SYNTHESIS: "plan"} if task.id == SYNTHESIS else {}
        name = self._steps.job_agents.names.choose(task.id.lstrip("_"))
        self._firewall.tasks[name] = task.id  # The agent's blackboard tools depend on this.
        step = self._steps.step(
            task.id.lstrip("_"),
            name=name,
            role=task.agent,
            model=task.model,
            isolated=False,  # The gate must see every task's work, even if its agent type asks for isolation.
            restraints=restraints,
            must_read=(task.read or ["."]) if task.read_all else (),
        )
        self._open_steps[task.id] = step
        return step

    def _failed(self, wave: Wave, errors: list[GateError], *, on_final_files: bool = False) -> Outcome | None:
        run, blamed = self._run, list(dict.fromkeys(task for error in errors for task in error.tasks))
        errors = [error.model_copy(update={"problem": mask(error.problem)}) for error in errors]
        # This is counted apart, or two waves that undo each other's work would be sent back for ever.
        strike = f"{wave.name} (final)" if on_final_files else wave.name
        again = strike in run.struck
        run.failures.append(GateFailure(wave=wave.name, misses=errors, sent_back=[] if again else blamed))
        if again:
            run.state, run.struck = "failed", []
            return Outcome(kind="stuck", text=f"the gate of {wave.name} failed twice: {errors[0].problem}")
        run.struck.append(strike)
        run.redo(blamed)
        run.owed |= {task: [error for error in errors if task in error.tasks] for task in blamed}
        self._notice(f"the gate of {wave.name} failed, and sends back {', '.join(blamed)}: {errors[0].problem}")
        return None

    def _passed(self, wave: Wave, index: int) -> Outcome | None:
        run, proposal, gate = self._run, self._steps.draft.proposal, self._gate
        for task in wave.tasks:
            if task.findings:
                filed = gate.filer.file(gate.output(task.id)["findings"], proposal.head)
                run.findings = list(dict.fromkeys([*run.findings, *(finding.id for finding in filed.findings)]))
        is_synthesis = index == len(run.plan.waves)
        if is_synthesis:
            self._conclude()
        run.passed.append(wave.name)
        run.held_on[wave.name] = gate.tree
        run.struck = [name for name in run.struck if name != wave.name]
        self._notice(f"the gate of {wave.name} passed")
        planned = wave.pause and wave.name not in run.paused_after
        if planned or (self._runs.should_pause(run.id) and not is_synthesis):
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
        self._run.left_on = self._gate.tree
        del self._run.failures[:-_KEPT_FAILURES]
        self._runs.save(self._run)
