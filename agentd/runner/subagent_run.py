"""One stretch of a sub-agent's work, and the report that is all that its parent gets of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from agentd.agent.prompting import quoted
from agentd.agent.state import Conversation
from agentd.agent.stops import crashed
from agentd.policy.guarded import from_hooks
from agentd.proposals import proposals
from agentd.protocol import AgentChanged, Outcome, Proposal
from agentd.secrets import mask
from agentd.terminal import one_line

if TYPE_CHECKING:
    from agentd.runner.session import Worker

_CEILINGS = ("turns", "budget", "overflow", "stuck")
_NAMED_FILES = 30
_REFUSALS = 2


@dataclass(frozen=True)
class Report:
    agent: str
    status: Literal["complete", "partial", "failed"]
    outcome: Outcome
    text: str
    """Its last words."""
    proposal: Proposal | None
    """What it changed in a worktree of its own."""

    def told(self) -> str:
        """Its words are quoted, so that they cannot pass for the status."""
        rows = [f"status: {self.status}", f"agent: {self.agent}"]
        if self.status != "complete":
            rows.append(f"It did not finish: {one_line(self.outcome.text)}")
        if self.proposal:
            paths = ", ".join(one_line(file.path) for file in self.proposal.files[:_NAMED_FILES])
            rows.append(f"Changed in its own worktree, and not in your files until you call Merge: {paths}")
        if self.text:
            rows += ["Its result:" if self.status == "complete" else "Its last words:", *quoted(self.text)]
        return "\n".join(rows)


async def run_errand(worker: Worker, description: str, prompt: str | None, fork: Conversation | None = None) -> Report:
    """Without a prompt or a fork it goes on from its inbox. Only being cancelled raises."""
    draft = worker.draft
    own = draft.proposal.agent == worker.name
    outcome = Outcome(kind="cancelled", text="it was stopped")
    worker.working = True
    worker.voice.emit(AgentChanged(state="started", role=worker.role, description=description))
    try:
        try:
            if own:
                draft.spent = lambda: worker.voice.usage
                draft.store(state="working")
            if worker.prepared:
                worker.conversation.resume()
            else:
                await worker.prepare(fork=fork)
            context = (await worker.gate.tell_hooks("SubagentStart", {})).context
            worker.tell(*from_hooks(context))
            worker.tell(*filter(None, [prompt]), kept=True)
            outcome = await _work(worker)
        finally:
            await worker.context.close()
            if own:
                draft.lender = None
                await draft.release()
    except Exception as error:
        outcome = crashed(error)
    finally:
        worker.working = False
        report = _report(worker, outcome, draft.proposal if own and draft.proposal.files else None)
        if own:
            reason = None if outcome.kind == "complete" else mask(outcome.text)
            draft.store(proposals.finished(draft.proposal, reason), summary=mask(report.text))
        worker.voice.emit(AgentChanged(state=report.status, role=worker.role, description=description))
    return report


async def keep_plan(parent: Worker, report: Report) -> None:
    """A plan agent's result outlasts its parent's summaries."""
    if report.status == "complete" and parent.crew.workers[report.agent].role.casefold() == "plan":
        plan = await parent.context.fitted(mask(report.text))  # First, as a summary may replace `lasting`.
        parent.conversation.lasting.plan = plan


async def _work(worker: Worker) -> Outcome:
    outcome = await worker.work()
    for _ in range(_REFUSALS):
        refusals = [told for each in worker.crew.features if (told := each.refusal(worker, outcome.text))]
        if outcome.kind != "complete" or not refusals:
            break
        worker.tell(*refusals)
        outcome = await worker.work()
    return outcome


def _report(worker: Worker, outcome: Outcome, proposal: Proposal | None) -> Report:
    text = outcome.text if outcome.kind == "complete" else worker.follower.last_words
    for feature in worker.crew.features:
        text = feature.handed_over(worker, text)
    if outcome.kind == "complete":
        return Report(worker.name, "complete", outcome, text, proposal)
    got_somewhere = proposal or (outcome.kind in _CEILINGS and worker.prepared and worker.conversation.turns)
    return Report(worker.name, "partial" if got_somewhere else "failed", outcome, text, proposal)
