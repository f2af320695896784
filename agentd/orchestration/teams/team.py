"""A running team: its members, and what they share."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from agentd.agent.inbox import InboxMessage
from agentd.agent.tool import ToolError
from agentd.errors import AgentdError
from agentd.orchestration.teams.mailbox import Mailbox, MailDelivery
from agentd.orchestration.teams.teammate import Teammate, new_member
from agentd.proposals.workspace import run_uncancellable
from agentd.protocol import Proposal
from agentd.protocol.teams import LEAD, Member, Roster, Task
from agentd.runner import shortfalls
from agentd.runner.session import AgentSession
from agentd.runner.subagents import AgentInput
from agentd.store.team_files.tasks import blockers, in_progress
from agentd.store.team_files.team import TeamFiles
from agentd.terminal import one_line

_POLL_SECONDS = 0.2
_TRIES_TO_RESOLVE = 2
_LISTED_TASKS = 100

_log = logging.getLogger(__name__)


class Team:
    def __init__(self, team_files: TeamFiles, lead: AgentSession, roster: Roster) -> None:
        self.team_files, self.lead, self.name = team_files, lead, team_files.name
        self.tasks = team_files.tasks
        self.mates: dict[str, Teammate] = {}
        self.delivery = MailDelivery(team_files, lead.inbox.ring)
        self.delivery.boxes[LEAD] = Mailbox(team_files, LEAD, lead, lambda: None)
        self.known_tasks: set[str] = set()
        """The ids of the tasks that a member made, or that the lead has been told of."""
        self._first_roster = roster
        self._running: dict[str, asyncio.Task[None]] = {}
        self._sent_back: Counter[str] = Counter()
        self._closed = False
        self._saved: tuple[Roster, object] | None = None
        """The roster that was last written, and its file's stamp."""
        self._saving = asyncio.Lock()
        self._polls = [asyncio.create_task(_repeat(poll)) for poll in (self.delivery.poll, self.save_roster)]

    @property
    def busy(self) -> bool:
        return bool(self.delivery.under_way) or any(mate.busy for mate in self.mates.values())

    def name_of(self, session: AgentSession) -> str:
        return LEAD if session is self.lead else session.name

    def reachable(self, address: str) -> str:
        """Return the name of the member that has this name or id, provided that it still gets messages."""
        wanted, names = address.strip().removeprefix("@").removesuffix(f"@{self.name}"), [LEAD, *self.mates]
        if (name := next((known for known in names if known.casefold() == wanted.casefold()), None)) is None:
            raise ToolError(f"The team has no member {one_line(address)}. Its members are: {', '.join(names)}.")
        if (mate := self.mates.get(name)) and not mate.active:
            raise ToolError(f"{name} has {'died' if mate.state == 'dead' else 'shut down'}, and gets no messages.")
        return name

    async def spawn(self, request: AgentInput) -> str:
        lead, limit = self.lead, self.lead.job_agents.context.settings.teams.max_members
        if sum(mate.active for mate in self.mates.values()) >= limit:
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
        self._running[mate.name] = mate.start()
        return f"{member.name} ({member.agent_id}) is at work. You will hear when it goes idle."

    async def resume(self) -> None:
        """Bring back the members of the team's last run. None starts before all can receive messages."""
        unmerged = {
            proposal.agent: proposal
            for proposal in reversed(self.lead.job_agents.context.proposals.all())  # So that the newest wins.
            if proposal.waiting
            and proposal.conversation == self.lead.conversation_id
            and proposal.updated >= self._first_roster.created
        }
        for member in (member for member in self._first_roster.members if member.name != LEAD):
            try:
                self._admit(await self._spawn_member(member, unmerged.get(member.name)))
            except (ToolError, AgentdError) as error:  # Such as a type whose definition has gone.
                await asyncio.to_thread(self.team_files.update_member, member.name, state="dead", reason=str(error))
            if not ((mate := self.mates.get(member.name)) and mate.active):
                await asyncio.to_thread(self.tasks.release, member.name)
        self.known_tasks = {task.id for task in await asyncio.to_thread(self.tasks.all)}
        active = [mate for mate in self.mates.values() if mate.active]
        for mate in active:
            mate.resume()
        await self.delivery.confirm_sent([self.lead, *(mate.session for mate in active)])
        await self.delivery.poll()
        self.lead.tell(f"Your team has been resumed. {await asyncio.to_thread(self.overview)}")
        self._running |= {mate.name: mate.start() for mate in active}

    async def ended(self, *names: str) -> None:
        """Wait until these teammates have halted and cleaned up."""
        if running := [task for name, task in self._running.items() if name in names]:
            await asyncio.wait(running)

    async def hook(self, session: AgentSession, event: str, task: Task | None = None) -> str | None:
        """Run the user's hooks for an event, and return the reason if one objects."""
        fields: dict[str, Any] = {"team_name": self.name, "teammate_name": self.name_of(session)}
        if task:
            fields |= {"task_id": task.id, "task_subject": task.subject, "task_description": task.description}
        result = await session.permissions.tell_hooks(event, fields)
        return result.reason if result.decision == "deny" else None

    async def objection(self, session: AgentSession) -> tuple[str, str] | None:
        """Return the name of a hook that objects to the end of a member's turn, and its reason."""
        for task in in_progress(await asyncio.to_thread(self.tasks.all), self.name_of(session)):
            if reason := await self.hook(session, "TaskCompleted", task):
                return "TaskCompleted", reason
        reason = None if session is self.lead else await self.hook(session, "TeammateIdle")
        return ("TeammateIdle", reason) if reason else None

    async def gather_work(self) -> None:
        """Once every member is idle, look for what other processes have added and merge the teammates' changes."""
        await self.delivery.poll()
        tasks = await asyncio.to_thread(self.tasks.all)
        if added := [task.id for task in tasks if task.id not in self.known_tasks and task.status != "completed"]:
            self.known_tasks.update(added)
            self.lead.inbox.put(InboxMessage(f"Another program has added tasks: {', '.join(added[:_LISTED_TASKS])}."))
        for mate in list(self.mates.values()):
            if mate.state == "idle" and not mate.halted and self._sent_back[mate.name] <= _TRIES_TO_RESOLVE:
                try:
                    await mate.merge_into_lead()
                    self._sent_back[mate.name] = 0
                except ToolError as conflict:
                    self._sent_back[mate.name] += 1
                    if self._sent_back[mate.name] <= _TRIES_TO_RESOLVE:
                        await self.delivery.send(mate.name, LEAD, str(conflict), "a conflict")

    def overview(self, limit: int | None = _LISTED_TASKS) -> str:
        """Describe the team for its agents. With a limit, the unfinished tasks come first."""
        members = ", ".join(f"{mate.name} ({mate.session.role}, {mate.state})" for mate in list(self.mates.values()))
        rows = [f"The team is {self.name}, led by {LEAD}. Teammates: {members or 'none'}. Tasks:"]
        waiting = blockers(tasks := self.tasks.all())
        for task in sorted(tasks, key=lambda task: task.status == "completed")[:limit] if limit else tasks:
            waits = f", blocked by {', '.join(waiting[task.id])}" if waiting[task.id] else ""
            rows.append(one_line(f"#{task.id} [{task.status}, {task.owner or 'no owner'}{waits}] {task.subject}"))
        return "\n".join([*rows, *self.damaged_rows()])

    def damaged_rows(self) -> list[str]:
        advice = "Its file was set aside. Restore it, or delete the task."
        return [f"#{id} [damaged] {advice}" for id in self.tasks.damaged()]

    def roster(self) -> Roster:
        """Return the roster as it is now. Its file follows at the next poll, so that nobody waits for the disk."""
        now = {"state": "idle" if self._closed or self.lead.waiting else "working"}
        leads = (member for member in self._first_roster.members if member.name == LEAD)
        own = [member.model_copy(update={**now, "usage": member.usage + self.lead.events.usage}) for member in leads]
        return self._first_roster.model_copy(update={"members": own + [mate.record() for mate in self.mates.values()]})

    async def save_roster(self) -> None:
        """Write the roster if it or its file has changed. What another program added stays, and damage is mended."""

        def merged(filed: Roster) -> Roster:
            members = {member.name: member for member in filed.members}
            for member in roster.members:
                members[member.name] = members.get(member.name, member).model_copy(update=dict(member))
            return (filed if filed.job else roster).model_copy(update={"members": list(members.values())})

        async with self._saving:
            roster = self.roster()
            if (roster, self.team_files.stamp()) != self._saved:
                try:
                    await run_uncancellable(self.team_files.change, merged)
                except (AgentdError, OSError) as error:
                    _log.warning("could not record the team %s: %s", self.name, error)
                self._saved = roster, self.team_files.stamp()

    async def close(self, *, deleting: bool = False) -> None:
        """Stop the members. They keep their states in the roster, so that the team can be resumed."""
        for poll in self._polls:
            poll.cancel()
        for mate in self.mates.values():
            if not (deleting and mate.session.leaving):
                mate.interrupt()
        await self.ended(*self.mates)
        await self._update_account()
        if deleting:  # Their names are free for the next team.
            for name, mate in self.mates.items():
                self.lead.subagents.remove(name)
                mate.session.release_name()
        else:
            self.lead.save_unread_messages()
        await self.delivery.boxes[LEAD].mark_read()
        self._closed = True
        await self.save_roster()

    async def _update_account(self) -> None:
        """Record unmerged work, and excuse each dead teammate whose tasks the others have completed."""
        tasks = await asyncio.to_thread(self.tasks.all)
        completed = {task.id for task in tasks if task.status == "completed"}
        for mate in self.mates.values():
            if mate.released_tasks and completed.issuperset(mate.released_tasks) and mate.state == "dead":
                shortfalls.resolve_replaced(self.lead, mate.name)
        shortfalls.record_unmerged(self.lead)

    async def _spawn_member(self, member: Member, unmerged: Proposal | None) -> Teammate:
        mate = Teammate(member, self.lead, self.team_files, self.delivery, unmerged)
        await mate.introduce()
        return mate

    def _admit(self, mate: Teammate) -> None:
        self.mates[mate.name] = mate
        self.lead.subagents.add(mate.name, mate.session, mate.wake)
        if mate.active:
            self.delivery.boxes[mate.name] = Mailbox(self.team_files, mate.name, mate.session, mate.wake)


async def _repeat(poll: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        await poll()
