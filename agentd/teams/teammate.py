"""A teammate's life: work, go idle, be woken, and at last shut down or die."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from agentd.agent.tool import ToolError
from agentd.crew.delegation import conflict_notice
from agentd.crew.worker import Worker
from agentd.edits import proposals
from agentd.edits.merge import Conflict
from agentd.errors import AgentdError
from agentd.protocol import LEAD, AgentChanged, Approval, Member, MemberState, Outcome, Response, Task, Usage
from agentd.secrets import mask
from agentd.teams.listing import free_ids
from agentd.teams.messages import USER, structured

if TYPE_CHECKING:
    from agentd.teams.team import Team

PLAN, BY_USER = "plan approval", "user"
"""Who can hold a teammate to a stricter mode."""

_REPLY_CHARS = 4000

_log = logging.getLogger(__name__)


class Teammate:
    def __init__(self, team: Team, member: Member, worker: Worker) -> None:
        self.team, self.member, self.worker, self.name = team, member, worker, member.name
        self.state: MemberState = member.state
        self.reason = member.reason
        self.to_peers: list[str] = []
        """What it has sent them in this turn."""
        self.shutdown: asyncio.TimerHandle | None = None
        self.halted = False
        """Its task has ended, though it may go on when the team is resumed."""
        self._task: asyncio.Task[None] | None = None
        self._verdict: tuple[MemberState, str] | None = None
        self._ask = worker.gate.user.ask
        worker.gate.user = replace(worker.gate.user, ask=self._ask_the_user)
        worker.objection = self._objection

    @property
    def active(self) -> bool:
        return self.state in ("working", "idle") and not self._verdict

    @property
    def moving(self) -> bool:
        return (self.state == "working" or bool(self._verdict)) and not self.halted

    @property
    def has_own_files(self) -> bool:
        return self.worker.draft is not self.team.lead.draft

    def record(self) -> Member:
        restraints, draft = self.worker.restraints, self.worker.draft
        now = {
            "state": self.state,
            "reason": self.reason,
            "usage": self.usage,
            "mode": restraints.get(BY_USER),
            "awaits_plan_approval": PLAN in restraints,
            "proposal": draft.proposal.id if self.has_own_files and draft.proposal.files else None,
        }
        return self.member.model_copy(update=now)

    @property
    def usage(self) -> Usage:
        return self.member.usage + self.worker.voice.usage

    def start(self) -> None:
        self._task = asyncio.create_task(self._live())

    def wake(self) -> bool:
        """Whether it will look at its inbox."""
        if self.state == "idle":
            self._enter("working")
        return self.active

    def dismiss(self, reason: str) -> None:
        """For good, whatever it is doing."""
        if self.active:
            self._verdict = "stopped", reason
            self.interrupt()

    def leave(self, reason: str) -> None:
        """For good, when its present tool calls have ended."""
        self._verdict, self.worker.leaving = ("stopped", reason), True

    def interrupt(self) -> None:
        def cancel() -> None:
            if self._task and not self.halted:
                self._task.cancel()

        asyncio.get_running_loop().call_soon(cancel)  # Cancelled before its first step, it would not clean up.

    async def ended(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    async def catch_up(self) -> None:
        """Bring in what the lead has by now, unless that conflicts with work in hand."""
        if self.has_own_files:
            await self.worker.draft.move_onto(self.team.lead.draft.proposal.head, unless_conflict=True)

    async def hand_in(self) -> None:
        """Merge its changes into the lead's files. A conflict is left in its own, and raises ToolError."""
        if self.has_own_files:
            try:
                await self.team.lead.draft.take_over(self.worker.draft)
            except Conflict as conflict:
                raise ToolError(conflict_notice(conflict)) from conflict

    async def _live(self) -> None:
        try:
            outcome = await self._work_and_rest()
        except asyncio.CancelledError:
            outcome = None
        except AgentdError as error:
            outcome = Outcome(kind="failed", text=error.message)
        except Exception as error:
            _log.exception("%s failed", self.name)
            outcome = Outcome(kind="failed", text=f"internal error: {error!r}")
        # When the team's budget is spent nobody can go on, and a resumed team should have all its members.
        if outcome and not self._verdict and outcome.kind != "budget":
            self._verdict = "dead", outcome.text
        with self.team.post.expected():
            self.halted = True
            try:
                await self._put_away(outcome)
            except (AgentdError, OSError) as error:
                _log.warning("could not put %s away: %s", self.name, error)

    async def _work_and_rest(self) -> Outcome:
        worker = self.worker
        while True:
            if self.state == "working":
                worker.working = True
                await self.catch_up()
                outcome = await worker.work()
                if worker.leaving:
                    with suppress(ToolError):  # The lead is told that there are unmerged changes.
                        await self.hand_in()
                if outcome.kind != "complete" or self._verdict:
                    return outcome
                if self.shutdown and not worker.inbox.has_news():
                    self._verdict = "stopped", "it ended its turn without answering the request to shut down"
                    return outcome
                await self._go_idle(outcome.text)
            await worker.inbox.wait()
            self.wake()

    async def _go_idle(self, reply: str) -> None:
        peers, self.to_peers = self.to_peers, []
        with self.team.post.expected():
            tasks = await asyncio.to_thread(self.team.board.tasks.all)
            self.worker.working = False
            if self.has_own_files:
                self.worker.draft.store(summary=mask(reply))
            self._enter("idle")
            fields = {"from": self.name, "last_reply": _cut(reply), "messages_to_peers": peers}
            facts = {"tasks_in_progress": [each.id for each in self._own(tasks)], "free_tasks": free_ids(tasks)}
            await self.team.post.send(LEAD, self.name, structured("idle_notification", **fields, **facts), "idle")

    async def _objection(self, reply: str, *, again: bool) -> tuple[str, str] | None:
        for task in self._own(await asyncio.to_thread(self.team.board.tasks.all)):
            if reason := await self.team.objection(self.worker, "TaskCompleted", task):
                return "TaskCompleted", reason
        reason = await self.team.objection(self.worker, "TeammateIdle")
        return ("TeammateIdle", reason) if reason else None

    async def _put_away(self, outcome: Outcome | None) -> None:
        worker, team = self.worker, self.team
        worker.working = False
        if self.shutdown:
            self.shutdown.cancel()
        await worker.end()
        with suppress(AgentdError):
            await team.post.boxes[self.name].settle()
        if self.has_own_files:
            finished = self.state == "idle" or worker.leaving
            why = self._verdict[1] if self._verdict else outcome.text if outcome else "the job was stopped"
            try:
                await worker.draft.release()
            finally:
                worker.draft.store(proposals.finished(worker.draft.proposal, None if finished else mask(why)))
        if not self._verdict:
            return
        (state, self.reason), left = self._verdict, self.has_own_files and bool(worker.draft.proposal.files)
        self._enter(state)
        worker.voice.emit(AgentChanged(state="failed" if state == "dead" else "complete", role=worker.role))
        released = [each.id for each in await asyncio.to_thread(team.board.tasks.release, self.name)]
        if released or left or not worker.leaving:
            facts = {"state": state, "reason": self.reason, "released_tasks": released, "has_unmerged_changes": left}
            await team.post.send(LEAD, self.name, structured("teammate_terminated", **facts), state)

    async def _ask_the_user(self, approval: Approval) -> Response:
        post, about = self.team.post, {"tool": approval.tool, "detail": _cut(approval.detail)}
        await post.send(LEAD, self.name, structured("permission_request", **about), f"asks for {approval.tool}")
        response = await self._ask(approval)
        await post.send(self.name, USER, structured("permission_response", **about, verdict=response.verdict))
        return response

    def _own(self, tasks: list[Task]) -> list[Task]:
        return [each for each in tasks if each.owner == self.name and each.status == "in_progress"]

    def _enter(self, state: MemberState) -> None:
        self.state = state
        self.team.changed()


def _cut(text: str) -> str:
    return text if len(text) <= _REPLY_CHARS else f"{text[:_REPLY_CHARS]} [cut; ask for the rest]"
