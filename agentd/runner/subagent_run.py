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
    from agentd.runner.session import AgentSession

_CEILINGS = ("turns", "budget", "overflow", "stuck")
_NAMED_FILES = 30
_REFUSALS = 2


@dataclass(frozen=True)
class SubagentReport:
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


async def run_subagent(
    session: AgentSession, description: str, prompt: str | None, fork: Conversation | None = None
) -> SubagentReport:
    """Without a prompt or a fork it goes on from its inbox. Only being cancelled raises."""
    draft = session.draft
    own = draft.proposal.agent == session.name
    outcome = Outcome(kind="cancelled", text="it was stopped")
    session.working = True
    session.events.emit(AgentChanged(state="started", role=session.role, description=description))
    try:
        try:
            if own:
                draft.spent = lambda: session.events.usage
                draft.store(state="working")
            if session.prepared:
                session.conversation.resume()
            else:
                await session.prepare(fork=fork)
            context = (await session.permissions.tell_hooks("SubagentStart", {})).context
            session.tell(*from_hooks(context))
            session.tell(*filter(None, [prompt]), kept=True)
            outcome = await _work(session)
        finally:
            await session.window.close()
            if own:
                draft.shared_worktree = None
                await draft.release()
    except Exception as error:
        outcome = crashed(error)
    finally:
        session.working = False
        report = _report(session, outcome, draft.proposal if own and draft.proposal.files else None)
        if own:
            reason = None if outcome.kind == "complete" else mask(outcome.text)
            draft.store(proposals.finished(draft.proposal, reason), summary=mask(report.text))
        session.events.emit(AgentChanged(state=report.status, role=session.role, description=description))
    return report


async def keep_plan(parent: AgentSession, report: SubagentReport) -> None:
    """A plan agent's result outlasts its parent's summaries."""
    if report.status == "complete" and parent.job_agents.sessions[report.agent].role.casefold() == "plan":
        plan = await parent.window.fitted(mask(report.text))  # First, as a summary may replace `lasting`.
        parent.conversation.lasting.plan = plan


async def _work(session: AgentSession) -> Outcome:
    outcome = await session.work()
    for _ in range(_REFUSALS):
        refusals = [told for each in session.job_agents.extensions if (told := each.refusal(session, outcome.text))]
        if outcome.kind != "complete" or not refusals:
            break
        session.tell(*refusals)
        outcome = await session.work()
    return outcome


def _report(session: AgentSession, outcome: Outcome, proposal: Proposal | None) -> SubagentReport:
    text = outcome.text if outcome.kind == "complete" else session.autosave.last_words
    for extension in session.job_agents.extensions:
        text = extension.handed_over(session, text)
    if outcome.kind == "complete":
        return SubagentReport(session.name, "complete", outcome, text, proposal)
    got_somewhere = proposal or (outcome.kind in _CEILINGS and session.prepared and session.conversation.turns)
    return SubagentReport(session.name, "partial" if got_somewhere else "failed", outcome, text, proposal)
