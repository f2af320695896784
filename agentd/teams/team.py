"""A running team: its members, and the record of them in its files."""

from __future__ import annotations

import asyncio
import logging
from dataclasses import replace
from functools import partial
from typing import Any

from agentd.agent.inbox import News
from agentd.agent.prompting import prompt_file
from agentd.agent.site import WRITING_TOOLS
from agentd.agent.tool import ToolError
from agentd.board.board import Board
from agentd.crew.agent_tool import AgentInput
from agentd.crew.worker import Worker
from agentd.definitions.agents import Definition
from agentd.edits.draft import Draft
from agentd.errors import AgentdError
from agentd.protocol import LEAD, AgentChanged, Member, Roster, Task
from agentd.secrets import mask
from agentd.settings.schema import MODES
from agentd.store.proposals import Proposals, SavedConversation
from agentd.teams import listing, prompts
from agentd.teams.post import Mailbox, Post
from agentd.teams.teammate import BY_USER, PLAN, Teammate
from agentd.terminal import one_line

_TRIES_TO_RESOLVE = 2
_LISTED_TASKS = 100

_log = logging.getLogger(__name__)


class Team:
    def __init__(self, board: Board, lead: Worker, roster: Roster) -> None:
        self.board, self.lead, self.name = board, lead, board.name
        self.mates: dict[str, Teammate] = {}
        self.post = Post(board, lead.inbox.ring)
        self.post.boxes[LEAD] = Mailbox(board, LEAD, lead, lambda: None)
        self._as_begun = roster
        self._conversations = Proposals(board.folder / "conversations")
        self._stale = False
        self._recording: asyncio.Task[None] | None = None
        self._sent_back: dict[str, int] = {}
        self._closed = False
        self._looking = asyncio.create_task(self.post.keep_looking())
        lead.voice.on_spent = self.changed

    @property
    def moving(self) -> bool:
        return bool(self.post.under_way) or any(each.moving for each in self.mates.values())

    def name_of(self, worker: Worker) -> str:
        return LEAD if worker is self.lead else worker.name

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

    async def hire(self, order: AgentInput) -> str:
        lead, limit = self.lead, self.lead.crew.services.settings.teams.max_members
        if sum(each.active for each in self.mates.values()) >= limit:
            raise ToolError(f"The team has {limit} members, which is the limit.")
        definition = lead.subagents.definition(order.subagent_type)
        name = lead.crew.name_for(definition.name, order.name)
        writes = lead.authority().narrowed(_once_approved(definition)).writes
        plans = writes and "plan" in (order.mode, definition.permission_mode)
        member = Member(
            name=name,
            agent_id=f"{name}@{self.name}",
            agent_type=definition.name,
            model=order.model,
            prompt=mask(order.prompt),
            mode=None if plans else order.mode,
            awaits_plan_approval=plans,
        )
        await lead.draft.keep()
        try:
            mate = await self._seat(member, None)
            await asyncio.to_thread(self.board.add_member, member)
        except BaseException:
            lead.crew.workers.pop(name, None)
            raise
        self._start(mate)
        return f"{name} ({member.agent_id}) is at work. You will hear when it goes idle."

    async def resume(self) -> None:
        """Take up the members that were there when the team last ran."""
        for member in (each for each in self._as_begun.members if each.name != LEAD):
            saved = self._conversations.conversation(member.name)
            try:
                mate = await self._seat(member, saved)
            except (ToolError, AgentdError) as error:  # Such as a type whose definition has gone.
                await asyncio.to_thread(self.board.update_member, member.name, state="dead", reason=str(error))
                await asyncio.to_thread(self.board.tasks.release, member.name)
                continue
            if saved and member.state == "working":
                mate.worker.inbox.put(News("You were interrupted. Check the state of your files, and go on."))
            self._start(mate)
        for box in self.post.boxes.values():
            await box.collect(after_a_crash=True)
        self.lead.tell(f"Your team has been resumed. {self.overview()}")

    async def objection(self, worker: Worker, event: str, task: Task | None = None) -> str | None:
        fields: dict[str, Any] = {"team_name": self.name, "teammate_name": self.name_of(worker)}
        if task:
            fields |= {"task_id": task.id, "task_subject": task.subject, "task_description": task.description}
        result = await worker.gate.tell_hooks(event, fields)
        return result.reason if result.decision == "deny" else None

    async def gather_work(self) -> None:
        """When nothing else moves: merge what idle teammates have not handed in. A conflict wakes its author."""
        await self.post.look()
        for mate in [each for each in self.mates.values() if each.state == "idle" and not each.halted]:
            if self._sent_back.get(mate.name, 0) <= _TRIES_TO_RESOLVE:
                try:
                    await mate.hand_in()
                except ToolError as conflict:
                    self._sent_back[mate.name] = self._sent_back.get(mate.name, 0) + 1
                    if self._sent_back[mate.name] <= _TRIES_TO_RESOLVE:
                        await self.post.send(mate.name, LEAD, str(conflict), "a conflict")

    def overview(self, limit: int | None = _LISTED_TASKS) -> str:
        members = ", ".join(f"{each.name} ({each.worker.role}, {each.state})" for each in self.mates.values())
        opening = f"The team is {self.name}, led by {LEAD}. Teammates: {members or 'none'}. Tasks:"
        return "\n".join([opening, *listing.rows(self.board.tasks.all(), limit)])

    def changed(self) -> None:
        """Bring the roster up to date, without making anyone wait for the disk."""
        self._stale = True
        self.lead.inbox.ring()
        if not self._recording or self._recording.done():
            self._recording = asyncio.create_task(self._record())

    async def close(self, *, deleting: bool = False) -> None:
        """Its members stay as they are in the files, so that it can be resumed."""
        for mate in self.mates.values():
            mate.interrupt()
        await asyncio.gather(*(each.ended() for each in self.mates.values()))
        self._looking.cancel()
        await asyncio.wait([self._looking])
        if not deleting:
            self.lead.hear_the_rest()
        await self.post.boxes[LEAD].settle()
        self.lead.voice.on_spent, self._closed = lambda: None, True
        self.changed()
        await self.recorded()

    async def recorded(self) -> None:
        if self._recording:
            await asyncio.shield(self._recording)

    async def _seat(self, member: Member, saved: SavedConversation | None) -> Teammate:
        lead, definition = self.lead, _once_approved(self.lead.subagents.definition(member.agent_type))
        duty = prompt_file(prompts.__name__, "teammate")
        save = partial(self._conversations.save_conversation, member.name)
        draft = self._draft(member, definition, resumed=saved is not None)
        worker = lead.hire(member.name, draft, definition, duty, model=member.model, save=save, teammate=True)
        worker.voice.job, worker.voice.on_spent = lead.voice.job, self.changed
        worker.seen.files.clear()
        worker.keeper.reminders.append(self.overview)
        await worker.prepare(saved)
        worker.restraints |= {PLAN: "plan"} if member.awaits_plan_approval else {}
        if mode := next((each for each in MODES if each == member.mode), None):
            worker.restraints[BY_USER] = mode
        if not saved:
            plan = [prompt_file(prompts.__name__, "plan")] * member.awaits_plan_approval
            worker.tell(f"You are {member.name}, of the team {self.name}.", member.prompt, *plan, kept=True)
        return Teammate(self, member, worker)

    def _draft(self, member: Member, definition: Definition, *, resumed: bool) -> Draft:
        lead, services = self.lead, self.lead.crew.services
        if not lead.authority().narrowed(definition).writes:
            return lead.draft
        own = (member.name, lead.family, "ready")
        earlier = services.proposals.all() if resumed and member.state in ("working", "idle") else ()
        if kept := next((each for each in earlier if (each.agent, each.conversation, each.state) == own), None):
            draft = Draft(services, kept)
            draft.store(state="working", partial=False, reason=None, jobs=[*kept.jobs, services.job.id])
            return draft
        return lead.subagents.draft_for(member.name, f"{member.name} of {self.name}", lead.draft.proposal.head)

    def _start(self, mate: Teammate) -> None:
        self.mates[mate.name] = mate
        if mate.active:
            if mate.has_own_files:
                mate.worker.draft.spent = lambda: mate.usage
            self.post.boxes[mate.name] = Mailbox(self.board, mate.name, mate.worker, mate.wake)
            self.lead.subagents.wakers[mate.name] = mate.wake
            mate.worker.voice.emit(AgentChanged(state="started", role=mate.worker.role, description="a teammate"))
            mate.start()

    async def _record(self) -> None:
        while self._stale:
            self._stale = False
            lead = next(each for each in self._as_begun.members if each.name == LEAD)
            state = "idle" if self._closed or self.lead.waiting else "working"
            ours = [lead.model_copy(update={"usage": lead.usage + self.lead.voice.usage, "state": state})]
            ours += [each.record() for each in self.mates.values()]
            try:
                await asyncio.to_thread(self.board.change, partial(self._with_members, ours))
            except (AgentdError, OSError) as error:
                _log.warning("could not record the team %s: %s", self.name, error)

    def _with_members(self, ours: list[Member], filed: Roster) -> Roster:
        """What another program has added stays, and a file that was damaged is made whole again."""
        members = {each.name: each for each in filed.members}
        members |= {each.name: members.get(each.name, each).model_copy(update=dict(each)) for each in ours}
        return (filed if filed.job else self._as_begun).model_copy(update={"members": list(members.values())})


def _once_approved(definition: Definition) -> Definition:
    """For a teammate that has tools to write with, plan mode lasts until the lead approves its plan."""
    writes = definition.tools is None or any(rule.startswith(WRITING_TOOLS) for rule in definition.tools)
    return replace(definition, permission_mode=None) if writes and definition.permission_mode == "plan" else definition
