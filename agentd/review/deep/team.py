"""A deep review's fixed plan and its progress, kept as a team's files so that `agentd team` shows them."""

from __future__ import annotations

import asyncio
import os
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager

from agentd.errors import AgentdError
from agentd.protocol.teams import LEAD, Member, Roster
from agentd.review.agents.runner import ReviewAgents
from agentd.review.deep.positions import ADVOCATE
from agentd.review.draft import ReviewDraft
from agentd.secrets import mask
from agentd.store.team_files.team import TeamFiles


class ReviewTeam:
    """A record of the team's progress. The review never reads it, and goes on if it cannot be written."""

    _files: TeamFiles
    _agents: ReviewAgents

    def __init__(self, draft: ReviewDraft) -> None:
        self._draft = draft
        self._tasks: dict[str, str] = {}
        self._begun: set[str] = set()
        self._busy: Counter[str] = Counter()
        self._in_order = asyncio.Lock()
        self._broken = False

    @asynccontextmanager
    async def on_record(self, agents: ReviewAgents, specialists: Sequence[str]) -> AsyncIterator[None]:
        """Keep the record during the block, in which every other call is made."""
        draft, job, model = self._draft, agents.job.id, agents.model.info.id
        draft.team = f"review-{os.urandom(4).hex()}"
        self._files, self._agents = TeamFiles(draft.store.folder, draft.team, agents.context.notice), agents
        goal = mask(f"Review {draft.spec.change.title}")

        def lay_out() -> None:
            kinds = {LEAD: "code", **dict.fromkeys(specialists, "specialist"), ADVOCATE: ADVOCATE}
            members = [
                Member(name=name, agent_id=f"{name}@{self._files.name}", agent_type=kind, state="idle", model=model)
                for name, kind in kinds.items()
            ]
            self._files.create(Roster(name=self._files.name, kind="review", job=job, goal=goal, members=members))
            plan = [(name, f"Review for {name}", list[str]()) for name in specialists]
            plan += [(ADVOCATE, "Challenge each finding", [*specialists])]
            for name, subject, after in plan:
                blockers = [self._tasks[earlier] for earlier in after]
                self._tasks[name] = self._files.tasks.create(subject, goal, blocked_by=blockers).id

        try:
            await self._write(lay_out)
            yield
        finally:
            await self._write(self._disband)

    @asynccontextmanager
    async def working(self, name: str) -> AsyncIterator[None]:
        """Show a member as working during the block. One member may be at work on several shards or findings."""

        def write() -> None:
            self._begin(name)
            state = "working" if self._busy[name] else "idle"
            self._files.update_member(name, state=state, usage=self._agents.spent[name])

        self._busy[name] += 1
        try:
            await self._write(write)
            yield
        finally:
            self._busy[name] -= 1
            await self._write(write)

    async def finish(self, names: Collection[str], failures: Mapping[str, str]) -> None:
        """Complete some members' tasks, even after a failure, as the later tasks go on with what there is."""

        def write() -> None:
            for name in names:
                self._begin(name)
                self._files.tasks.update(self._tasks[name], status="completed")
                state = "dead" if name in failures else "stopped"
                self._files.update_member(name, state=state, reason=failures.get(name, "its task is done"))
                del self._tasks[name]

        await self._write(write)

    def _disband(self) -> None:
        for name in (*self._tasks, LEAD):
            self._files.update_member(name, state="stopped", reason="the review has ended")

    def _begin(self, name: str) -> None:
        if name not in self._begun:
            self._begun.add(name)
            self._files.tasks.claim(name, self._tasks[name])

    async def _write(self, write: Callable[[], None]) -> None:
        async with self._in_order:
            try:
                if not self._broken:
                    await asyncio.to_thread(write)
            except (AgentdError, OSError) as error:
                self._broken = True
                self._agents.context.notice(f"the review goes on, but its team can no longer be recorded: {error}")
