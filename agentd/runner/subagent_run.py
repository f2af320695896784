"""One run of a sub-agent, and its report, which is all that its parent gets of that run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from agentd.agent.prompting import quoted
from agentd.agent.stops import crashed
from agentd.policy.hooks.replies import from_hooks
from agentd.proposals import proposals
from agentd.protocol import AgentChanged, Outcome, Proposal, Shortfall
from agentd.runner.session import AgentSession
from agentd.runner.shortfalls import shortfalls_below
from agentd.runner.work import work
from agentd.secrets import mask
from agentd.terminal import one_line

_CEILINGS = ("turns", "budget", "overflow", "stuck")
_NAMED_FILES = 30
_REFUSALS = 2
_HOW_TO_MEND = (
    "The job is reported as incomplete unless this task is finished. Send the agent a message so that it goes on, "
    "or start another with the same prompt. If neither can work, tell the user what is missing."
)


@dataclass(frozen=True)
class SubagentReport:
    agent: str
    status: Literal["complete", "partial", "failed"]
    outcome: Outcome
    text: str
    """The sub-agent's last reply."""
    proposal: Proposal | None
    """What the sub-agent changed in a worktree of its own."""
    shortfalls: Sequence[Shortfall] = ()
    """What fell short among its own sub-agents."""

    def for_parent(self) -> str:
        """The sub-agent's words are quoted, so that they cannot pass for the status."""
        rows = [f"status: {self.status}", f"agent: {self.agent}"]
        if self.status != "complete":
            rows.append(f"It did not finish: {one_line(self.outcome.text)}")
            rows.append(_HOW_TO_MEND)
        rows += [f"Its result is not whole, because {one_line(shortfall.text)}" for shortfall in self.shortfalls]
        if self.proposal:
            paths = ", ".join(one_line(file.path) for file in self.proposal.files[:_NAMED_FILES])
            rows.append(f"Changed in its own worktree, and not in your files until you call Merge: {paths}")
        if self.text:
            rows += ["Its result:" if self.status == "complete" else "Its last words:", *quoted(self.text)]
        return "\n".join(rows)


async def run_subagent(session: AgentSession, description: str, prompt: str | None) -> SubagentReport:
    """Without a prompt, the agent goes on from its conversation and its inbox. Only cancellation raises."""
    draft, owns_draft = session.draft, session.owns_draft
    outcome = Outcome(kind="cancelled", text="it was stopped")
    session.working = True
    session.events.emit(AgentChanged(state="started", role=session.role, description=description))
    try:
        try:
            if owns_draft:
                draft.store(state="working")
            session.conversation.resume()
            await session.introduce()
            session.tell(*from_hooks((await session.permissions.tell_hooks("SubagentStart", {})).context))
            if prompt:
                session.tell(prompt, kept=True)
            outcome = await _work_until_accepted(session)
        finally:
            await session.window.close()
            if owns_draft:
                draft.shared_worktree = None
                await draft.release()
    except Exception as error:
        outcome = crashed(error)
    finally:
        session.working = False
        report = _report(session, outcome, draft.proposal if owns_draft and draft.proposal.files else None)
        if owns_draft:
            reason = None if outcome.kind == "complete" else mask(outcome.text)
            draft.store(proposals.finished(draft.proposal, reason), summary=mask(report.text))
        session.events.emit(AgentChanged(state=report.status, role=session.role, description=description))
    return report


async def _work_until_accepted(session: AgentSession) -> Outcome:
    outcome = await work(session)
    for _ in range(_REFUSALS):
        refusals = [
            text for extension in session.config.extensions if (text := extension.refusal(session, outcome.text))
        ]
        if outcome.kind != "complete" or not refusals:
            break
        session.tell(*refusals)
        outcome = await work(session)
    return outcome


def _report(session: AgentSession, outcome: Outcome, proposal: Proposal | None) -> SubagentReport:
    text = outcome.text if outcome.kind == "complete" else session.events.last_reply
    for extension in session.config.extensions:
        text = extension.reply_for_parent(session, text)
    below = shortfalls_below(session)
    if outcome.kind == "complete":
        return SubagentReport(session.name, "complete", outcome, text, proposal, below)
    made_progress = proposal or (outcome.kind in _CEILINGS and session.conversation.turns)
    return SubagentReport(session.name, "partial" if made_progress else "failed", outcome, text, proposal, below)
