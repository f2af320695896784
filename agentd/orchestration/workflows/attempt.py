"""One attempt at a run: start its script, and answer each of its calls from the journal or afresh."""

from __future__ import annotations

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import JsonValue, ValidationError

from agentd.agent.stops import crashed
from agentd.hashing import digest
from agentd.invalid import validation_text
from agentd.orchestration.staleness import asked_again
from agentd.orchestration.steps import PendingMerge, StepRunner
from agentd.orchestration.workflows.calls import Calls
from agentd.orchestration.workflows.journal import JournaledCall, WorkflowRun, WorkflowRuns
from agentd.orchestration.workflows.process import Child, spawned
from agentd.orchestration.workflows.scripts import Script, Scripts
from agentd.protocol import Notice, Outcome, Progress, Proposal
from agentd.review.filing import FINDING_SCHEMA
from agentd.secrets import mask, mask_all
from agentd.terminal import counted

_MAX_LINES = 1000
_LINE_CHARS = 2000
_NAME_CHARS = 60


@dataclass
class WorkflowAttempt:
    """What one attempt at a run has done so far. It is there to report even if the attempt never began."""

    run: WorkflowRun
    result: JsonValue = None
    phases: list[str] = field(default_factory=list)
    failures: list[Outcome] = field(default_factory=list)
    """The failures of single items, after which the script went on."""
    agents: Counter[str] = field(default_factory=lambda: Counter(ran=0, replayed=0, failed=0))
    findings: dict[str, None] = field(default_factory=dict)


class AttemptRunner:
    def __init__(self, attempt: WorkflowAttempt, scripts: Scripts, runs: WorkflowRuns, steps: StepRunner) -> None:
        self._attempt, self._scripts, self._runs, self._steps = attempt, scripts, runs, steps
        self._journal = runs.journal(attempt.run)
        self._calls = Calls(steps, attempt.run.spent_usd, self._before_merge)
        self._lines = 0
        self._is_repeating = False
        """Whether an outdated call has been made again. A new prompt may then be an earlier task in other words."""

    async def play(self, script: Script) -> Outcome | None:
        """Return why the script ended early, or None. Its failed items are recorded in the job's account."""
        run = self._attempt.run
        run.complete = False
        self._runs.save(run)
        if last := self._journal.last_head:
            # The user may have applied an isolated agent's proposal, which is no change of theirs either.
            made = (work for work in self._steps.context.proposals.all() if set(work.jobs) & set(run.jobs))
            own_work = [*self._journal.being_merged, *(work for work in made if work.agent and work.state == "applied")]
            self._journal.drop_outdated(self._steps.changes_since(last, own_work, script.source))
        self._show_progress()
        async with spawned(self._say) as child:
            child.send({"script": self._called(script, run.args), "finding": FINDING_SCHEMA})
            ending = await self._serve(child)
        if ending is None:
            text = f"{script.source}: its process ended early, with status {child.process.returncode}"
            return Outcome(kind="failed", text=text)
        if "failure" in ending:
            return _outcome(ending["failure"])
        self._attempt.result = mask_all(ending["value"])
        run.complete = not self._attempt.failures  # The caller saves this, once the run's checks have ended too.
        return None

    @property
    def _tree(self) -> str:
        return self._steps.context.repository.tree(self._steps.draft.proposal.head)

    def _before_merge(self, work: Proposal) -> None:
        self._journal.drop_outdated(self._steps.changes_by(work))

    def _expect_merge(self, call: JournaledCall, pending_merge: PendingMerge) -> None:
        self._before_merge(pending_merge.work)
        self._journal.expect_merge(call, pending_merge)

    def _record_failure(self, failure: Outcome) -> None:
        attempt, steps = self._attempt, self._steps
        if len(attempt.failures) < _MAX_LINES:
            key, proposal = f"{account_key(attempt.run)}{len(attempt.failures)}", steps.draft.proposal.id
            steps.context.account.record(key, failure.text, failure.hint, proposal=proposal)
            attempt.failures.append(failure)

    async def _serve(self, child: Child) -> dict[str, Any] | None:
        tasks: dict[int, asyncio.Task[None]] = {}
        try:
            while (message := await child.receive()) and (op := message["op"]) != "end":
                if op == "log":
                    self._say(message["text"])
                elif op == "phase":
                    self._attempt.phases.append(mask(message["text"])[:_LINE_CHARS])
                    del self._attempt.phases[_MAX_LINES:]
                    self._say(f"Phase: {message['text']}")
                    self._show_progress()
                elif op == "failure":
                    self._record_failure(_outcome(message))
                elif op == "cancel":
                    if task := tasks.get(message["id"]):
                        task.cancel()
                else:
                    tasks[message["id"]] = asyncio.create_task(self._reply(child, message, tasks))
                await asyncio.sleep(0)  # A script that floods the pipe must not hold up the daemon.
            return message
        finally:
            for task in (left := list(tasks.values())):
                task.cancel()
            await asyncio.gather(*left, return_exceptions=True)

    async def _reply(self, child: Child, message: dict[str, Any], tasks: dict[int, asyncio.Task[None]]) -> None:
        op = message["op"]
        try:
            reply = await self._answer(op, message["given"], message["place"])
        except ValidationError as error:
            reply = {"failure": Outcome(kind="failed", text=f"{op}: {validation_text(error, limit=1)}").model_dump()}
        except Exception as error:  # Unanswered, the script would wait for ever.
            reply = {"failure": crashed(error).model_dump()}
        finally:
            del tasks[message["id"]]
        if op == "agent":
            self._attempt.agents["failed"] += "failure" in reply
            self._show_progress()
        elif op == "file_findings":
            self._attempt.findings |= dict.fromkeys(finding["id"] for finding in reply.get("value", ()))
        if proposal := reply.get("proposal"):
            self._calls.take_over(proposal)
        child.send({"id": message["id"], **reply})

    async def _answer(self, op: str, given: dict[str, Any], place: str) -> dict[str, Any]:
        if op == "load":
            return {"value": self._called(self._scripts.find(str(given["name"])), given["args"])}
        call = self._journal.claim(op, digest(op, mask_all(given | {"label": None})), place)
        if call.answer is not None:
            self._attempt.agents["replayed"] += op == "agent"
            return call.answer
        if call.merging and await self._steps.recover(call.merging):
            recovered = {"value": call.merging.value, "proposal": None}
            self._journal.record(call, recovered, self._tree, call.depends_on)
            self._attempt.agents["replayed"] += 1
            return recovered
        self._is_repeating |= bool(call.outdated_by)
        if op == "agent" and call.outdated_by:
            name = given["label"] or given["prompt"].strip().partition("\n")[0]
            self._say(f'Asking "{mask(name)[:_NAME_CHARS]}" again, because of changes to {call.outdated_by}')
        if op == "agent" and self._is_repeating and given["prompt"].strip():
            given = given | {"prompt": f"{given['prompt']}\n\n{asked_again(call.outdated_by)}"}
        more = {"before_merge": partial(self._expect_merge, call)} if op == "agent" else {}
        reply: dict[str, Any] = await getattr(self._calls, op)(**given, **more)
        looks = reply.pop("looks", ())
        for text in (shortfalls := reply.pop("shortfalls", ())):
            self._record_failure(Outcome(kind="failed", text=text))
        if "failure" not in reply:
            self._attempt.agents["ran"] += op == "agent"
            if not shortfalls:  # A resume asks again for a result that has a part missing.
                self._journal.record(call, reply, self._tree, looks)
        return reply

    def _called(self, script: Script, args: JsonValue) -> dict[str, JsonValue]:
        declared = script.meta.args
        if declared and isinstance(args, dict) and (unknown := [name for name in args if name not in declared]):
            self._say(f"{script.name} declares no argument {', '.join(unknown)}; it takes {', '.join(declared)}")
        return script.called_with(args)

    def _show_progress(self) -> None:
        job = self._steps.context.job
        phase = self._attempt.phases[-1] if self._attempt.phases else "running the workflow"
        ended = counted(self._attempt.agents.total(), "agent")
        job.emit(Progress(message=f"{phase}: {ended} ended, ${job.budget.usage.cost_usd:.2f}"))

    def _say(self, text: str) -> None:
        self._lines += 1
        if self._lines <= _MAX_LINES:
            text = text if self._lines < _MAX_LINES else "the script's further output is left out"
            self._steps.context.job.emit(Notice(message=mask(text[: 10 * _LINE_CHARS])[:_LINE_CHARS]))


def account_key(run: WorkflowRun) -> str:
    """Return how the keys of a run's shortfalls begin in the job's account."""
    return f"workflow:{run.id}:"


def _outcome(failure: dict[str, Any]) -> Outcome:
    return Outcome(kind=failure["kind"], text=mask(failure["text"])[:_LINE_CHARS], hint=failure.get("hint", ""))
