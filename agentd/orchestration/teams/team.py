"""A running team: its members, and what they share."""

from __future__ import annotations

import asyncio
from collections import Counter
from typing import Any

from agentd.agent.inbox import InboxMessage
from agentd.agent.tool import ToolError
from agentd.errors import AgentdError
from agentd.orchestration.teams import listing
from agentd.orchestration.teams.mailbox import POLL_SECONDS, Mailbox, MailDelivery
from agentd.orchestration.teams.record import RosterWriter
from agentd.orchestration.teams.spawn import new_member
from agentd.orchestration.teams.teammate import Teammate
from agentd.protocol import LEAD, Member, Proposal, Roster, Task
from agentd.runner import shortfalls
from agentd.runner.session import AgentSession
from agentd.runner.subagents import AgentInput
from agentd.store.team_files.team import TeamFiles
from agentd.terminal import one_line

_TRIES_TO_RESOLVE = 2
_LISTED_TASKS = 100


class Team:
    def __init__(self, team_files: TeamFiles, lead: AgentSession, roster: Roster) -> None:
        self.team_files, self.lead, self.name = team_files, lead, team_files.name
        self.mates: dict[str, Teammate] = {}
        self.delivery = MailDelivery(team_files, lead.inbox.ring)
        self.delivery.boxes[LEAD] = Mailbox(team_files, LEAD, lead, lambda: None)
        self.record = RosterWriter(team_files, roster, self.members)
        self.known_tasks: set[str] = set()
        """Those that a member made, or that the lead has been told of."""
        self._as_begun = roster
        self._sent_back: Counter[str] = Counter()
        self._closed = False
        self._looking = asyncio.create_task(self._keep_looking())

    @property
    def moving(self) -> bool:
        return bool(self.delivery.under_way) or any(each.moving for each in self.mates.values())

    def name_of(self, session: AgentSession) -> str:
        return LEAD if session is self.lead else session.name

    def find(self, address: str) -> str:
        """A member's name, from that or its id."""
        name = address.strip().removeprefix("@").removesuffix(f"@{self.name}")
        names = [LEAD, *self.mates]
        if found := next((each for each in names if each.casefold() == name.casefold()), None):
            return found
        raise ToolError(f"The team has no member {one_line(address)}. Its members are: {', '.join(names)}.")

    def reachable(self, address: str) -> str:
        if (mate := self.mates.get(name := self.find(address))) and not mate.active:
            raise ToolError(f"{name} has {'died' if mate.state == 'dead' else 'shut down'}, and gets no messages.")
        return name

    async def spawn(self, request: AgentInput) -> str:
        lead, limit = self.lead, self.lead.job_agents.context.settings.teams.max_members
        if sum(each.active for each in self.mates.values()) >= limit:
            raise ToolError(f"The team has {limit} members, which is the limit.")
        member = new_member(lead, self.name, request)
        await lead.draft.keep()
        mate = await self._spawn_member(member, None)
        try:
            await asyncio.to_thread(self.team_files.add_member, member)
        except BaseException:
            mate.session.release_name()
            raise
        self._admit(mate)
        mate.start()
        return f"{member.name} ({member.agent_id}) is at work. You will hear when it goes idle."

    async def resume(self) -> None:
        """Take up the members that were there when the team last ran. None starts before all can be written to."""
        ready = (each for each in self.lead.job_agents.context.proposals.all() if each.waiting)
        ours = [e for e in ready if e.conversation == self.lead.conversation_id and e.updated >= self._as_begun.created]
        for member in (each for each in self._as_begun.members if each.name != LEAD):
            try:
                self._admit(await self._spawn_member(member, next((e for e in ours if e.agent == member.name), None)))
            except (ToolError, AgentdError) as error:  # Such as a type whose definition has gone.
                await asyncio.to_thread(self.team_files.update_member, member.name, state="dead", reason=str(error))
            if not ((mate := self.mates.get(member.name)) and mate.active):
                await asyncio.to_thread(self.team_files.tasks.release, member.name)
        self.known_tasks = {each.id for each in await asyncio.to_thread(self.team_files.tasks.all)}
        active = [each for each in self.mates.values() if each.active]
        for mate in active:
            mate.take_up()
        await self.delivery.look()
        self.lead.tell(f"Your team has been resumed. {await asyncio.to_thread(self.overview)}")
        for mate in active:
            mate.start()

    async def hook(self, session: AgentSession, event: str, task: Task | None = None) -> str | None:
        """Why the user's hooks for the event object, if they do."""
        fields: dict[str, Any] = {"team_name": self.name, "teammate_name": self.name_of(session)}
        if task:
            fields |= {"task_id": task.id, "task_subject": task.subject, "task_description": task.description}
        result = await session.permissions.tell_hooks(event, fields)
        return result.reason if result.decision == "deny" else None

    async def objection(self, session: AgentSession) -> tuple[str, str] | None:
        """To the end of a member's turn."""
        for task in listing.in_hand(await asyncio.to_thread(self.team_files.tasks.all), self.name_of(session)):
            if reason := await self.hook(session, "TaskCompleted", task):
                return "TaskCompleted", reason
        reason = None if session is self.lead else await self.hook(session, "TeammateIdle")
        return ("TeammateIdle", reason) if reason else None

    async def gather_work(self) -> None:
        """When nothing else moves: look for what other processes have added, and merge idle teammates' changes."""
        await self.delivery.look()
        tasks = await asyncio.to_thread(self.team_files.tasks.all)
        if added := [each.id for each in tasks if each.id not in self.known_tasks and each.status != "completed"]:
            self.known_tasks.update(added)
            self.lead.inbox.put(InboxMessage(f"Another program has added tasks: {', '.join(added[:_LISTED_TASKS])}."))
        for mate in list(self.mates.values()):
            if mate.state == "idle" and not mate.halted and self._sent_back[mate.name] <= _TRIES_TO_RESOLVE:
                try:
                    await mate.hand_in()
                    self._sent_back[mate.name] = 0
                except ToolError as conflict:
                    self._sent_back[mate.name] += 1
                    if self._sent_back[mate.name] <= _TRIES_TO_RESOLVE:
                        await self.delivery.send(mate.name, LEAD, str(conflict), "a conflict")

    def overview(self, limit: int | None = _LISTED_TASKS) -> str:
        members = ", ".join(f"{each.name} ({each.session.role}, {each.state})" for each in list(self.mates.values()))
        opening = f"The team is {self.name}, led by {LEAD}. Teammates: {members or 'none'}. Tasks:"
        tasks = self.team_files.tasks
        return "\n".join([opening, *listing.rows(tasks.all(), limit), *map(listing.damaged_row, tasks.damaged())])

    def changed(self) -> None:
        self.lead.inbox.ring()
        self.record.changed()

    async def close(self, *, deleting: bool = False) -> None:
        """Its members stay as they are in the files, so that it can be resumed."""
        self._looking.cancel()
        for mate in self.mates.values():
            if not (deleting and mate.session.leaving):
                mate.interrupt()
        await asyncio.gather(*(each.ended() for each in self.mates.values()))
        await self._update_account()
        if deleting:  # Their names are free for the next team.
            for name, mate in self.mates.items():
                self.lead.subagents.remove(name)
                mate.session.release_name()
        else:
            self.lead.save_unread_messages()
        await self.delivery.boxes[LEAD].settle()
        self._closed = True
        await self.record.flush()

    async def _update_account(self) -> None:
        """A teammate that died leaves nothing short if others have completed all the tasks that it had."""
        tasks = await asyncio.to_thread(self.team_files.tasks.all)
        completed = {task.id for task in tasks if task.status == "completed"}
        for mate in self.mates.values():
            if mate.released_tasks and completed.issuperset(mate.released_tasks) and mate.state == "dead":
                shortfalls.resolve_replaced(self.lead, mate.name)
        shortfalls.record_unmerged(self.lead)

    async def _spawn_member(self, member: Member, unmerged: Proposal | None) -> Teammate:
        mate = Teammate(
            member,
            lead=self.lead,
            team_files=self.team_files,
            delivery=self.delivery,
            unmerged=unmerged,
            on_change=self.changed,
        )
        await mate.introduce()
        return mate

    def _admit(self, mate: Teammate) -> None:
        self.mates[mate.name] = mate
        self.lead.subagents.add(mate.name, mate.session, mate.wake)
        if mate.active:
            self.delivery.boxes[mate.name] = Mailbox(self.team_files, mate.name, mate.session, mate.wake)

    def members(self) -> list[Member]:
        now = {"state": "idle" if self._closed or self.lead.waiting else "working"}
        leads = (each for each in self._as_begun.members if each.name == LEAD)
        own = [each.model_copy(update={**now, "usage": each.usage + self.lead.events.usage}) for each in leads]
        return [*own, *(each.record() for each in self.mates.values())]

    async def _keep_looking(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            self.record.check()
            await self.delivery.look()
