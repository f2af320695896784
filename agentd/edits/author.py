"""A main agent's work on one proposal: write, be judged, mend, and keep whatever there is at every step."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from agentd.agent.stops import crashed
from agentd.edits.assessment import Assessment
from agentd.errors import AgentdError, UsageError
from agentd.proposals import proposals
from agentd.proposals.draft import Draft
from agentd.proposals.services import Services, Writer
from agentd.protocol import Outcome, Proposal
from agentd.secrets import mask
from agentd.store.records import Tracked


class Author:
    def __init__(
        self, context: Services, proposal: Proposal, fixing: Sequence[Tracked] = (), name: str = "agent"
    ) -> None:
        self._context = context
        self._name = name
        self._fixing = fixing
        self._assessment = Assessment(context, proposal.base, fixing)
        own = {"agent": None, "conversation": proposal.conversation or proposal.id}
        self.draft = Draft(context, proposal.model_copy(update=own))
        self.draft.spent = lambda: proposal.usage + context.job.budget.usage
        self.failure: Outcome | None = None
        """Why its work, or the judging of it, is incomplete."""

    @property
    def proposal(self) -> Proposal:
        return self.draft.proposal

    async def work(self, request: str, briefing: str | None = None) -> None:
        """`request` is what the user asked for. `briefing` is what the agent is told, if that is more."""
        context, draft, before = self._context, self.draft, self.proposal
        jobs = list(dict.fromkeys([*before.jobs, context.job.id]))
        draft.store(before if before.files else proposals.unjudged(before, self._fixing), state="working", jobs=jobs)
        saved = context.proposals.conversation(before.id)
        save = partial(context.proposals.save_conversation, before.id)
        ending: Outcome | None = Outcome(kind="cancelled", text="the job was stopped")
        try:
            try:
                async with context.equipment.writer(self._name, draft, saved, save) as writer:
                    await draft.hold(context.repository.tree(before.head))
                    await draft.open()
                    await writer.begin(mask(request), briefing, saved.requests if saved else ())
                    ending = await self._write(writer)
            finally:
                await draft.release()
        except AgentdError as error:
            ending = crashed(error)
            if isinstance(error, UsageError):
                raise
        finally:
            if ending and before.files and self.proposal.head == before.head:  # A revision that came to nothing.
                draft.store(before, jobs=jobs)
            else:
                draft.store(proposals.finished(self.proposal, mask(ending.text) if ending else None))
            self.failure = ending or self._assessment.failure

    async def _write(self, writer: Writer) -> Outcome | None:
        while (outcome := await writer.work()).kind == "complete":
            self.draft.store(summary=mask(outcome.text))
            async with self.draft.write_lock:
                await self.draft.keep()
                judged, feedback = await self._assessment.round(self.proposal, await self.draft.open())
                self.draft.store(judged)
            if feedback is not None:
                writer.tell(feedback)
            elif writer.stop_listening():
                return None
        return outcome
