"""A teammate's life: be made, work, go idle, be woken, and at last shut down or die."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress

from agentd.agent.inbox import InboxMessage
from agentd.agent.prompting import prompt_file, quoted
from agentd.agent.stops import crashed
from agentd.agent.tool import ToolError
from agentd.definitions.agents import Definition
from agentd.errors import AgentdError
from agentd.orchestration.teams import prompts
from agentd.orchestration.teams.mailbox import MailDelivery
from agentd.orchestration.teams.messages import USER, cut, structured
from agentd.proposals import proposals
from agentd.proposals.draft import Draft
from agentd.proposals.merge import Conflict
from agentd.protocol import AgentChanged, Approval, Outcome, Proposal, Response
from agentd.protocol.teams import LEAD, Member, MemberState
from agentd.runner.delegation import subagent_authority, subagent_can_write, subagent_type
from agentd.runner.merging import conflict_notice
from agentd.runner.session import AgentSession
from agentd.runner.shortfalls import record_unfinished
from agentd.runner.subagents import AgentInput
from agentd.runner.work import work
from agentd.secrets import mask
from agentd.settings.schema import MODES
from agentd.settings.section import split_rule
from agentd.settings.tool_traits import traits_of
from agentd.store.proposals import Proposals
from agentd.store.team_files.tasks import free_ids, in_progress
from agentd.store.team_files.team import TeamFiles

PLAN, BY_USER = "plan approval", "user"
"""The keys under which a teammate is held to a stricter permission mode."""

_REPLY_CHARS = 4000

_log = logging.getLogger(__name__)


def new_member(lead: AgentSession, team: str, request: AgentInput) -> Member:
    definition = subagent_type(lead, request.subagent_type)
    name = lead.job_agents.names.choose(definition.name, request.name)
    writes = subagent_can_write(lead, _once_approved(definition))
    plans = writes and "plan" in (request.mode, definition.permission_mode)
    return Member(
        name=name,
        agent_id=f"{name}@{team}",
        agent_type=definition.name,
        model=request.model,
        prompt=mask(request.prompt),
        mode=None if plans else request.mode,
        awaits_plan_approval=plans,
    )


def _once_approved(definition: Definition) -> Definition:
    """Return a type as it is once the lead has approved its plan: out of plan mode, if it has tools that write."""
    writes = definition.tools is None or any(traits_of(split_rule(rule)[0]).writes for rule in definition.tools)
    is_held_back = writes and definition.permission_mode == "plan"
    return definition.model_copy(update={"permission_mode": None}) if is_held_back else definition


class Teammate:
    def __init__(
        self,
        member: Member,
        lead: AgentSession,
        team_files: TeamFiles,
        delivery: MailDelivery,
        unmerged: Proposal | None,
    ) -> None:
        """`unmerged` is the work that it left when the team last ran."""
        self.member, self.name = member, member.name
        self._lead, self._team_files, self._delivery = lead, team_files, delivery
        self.session = self._new_session(unmerged)
        self.state: MemberState = member.state
        self.reason = member.reason
        self.to_peers: list[str] = []
        """Summaries of the messages that it has sent to other teammates in this turn."""
        self.shutdown: asyncio.TimerHandle | None = None
        self.halted = False
        """Whether it has stopped working in this job. It may still go on when the team is resumed."""
        self.released_tasks: list[str] = []
        """The ids of the tasks that it still had when it left."""
        self._interrupted = asyncio.get_running_loop().create_future()
        self._departure: tuple[MemberState, str] | None = None
        self._unheard: list[str] = []

    @property
    def active(self) -> bool:
        return self.state in ("working", "idle") and not self._departure

    @property
    def busy(self) -> bool:
        return (self.state == "working" or bool(self._departure)) and not self.halted

    @property
    def has_own_files(self) -> bool:
        return self.session.draft is not self._lead.draft

    @property
    def unmerged(self) -> Proposal | None:
        """The changes that it has made and that the lead does not have yet."""
        proposal = self.session.draft.proposal
        return proposal if self.has_own_files and proposal.files else None

    def record(self) -> Member:
        restraints = self.session.restraints
        now = {
            "state": self.state,
            "reason": self.reason,
            "usage": self.member.usage + self.session.events.usage,
            "mode": restraints.get(BY_USER),
            "awaits_plan_approval": PLAN in restraints,
            "proposal": self.unmerged and self.unmerged.id,
        }
        return self.member.model_copy(update=now)

    async def introduce(self) -> None:
        """Check that its model can be reached, hold it to its modes, and tell a new member its task."""
        session, member = self.session, self.member
        try:
            await session.introduce()
        except BaseException:
            session.release_name()
            raise
        # These can be lifted, so they come after its tools are chosen.
        if member.awaits_plan_approval:
            session.restraints[PLAN] = "plan"
        if mode := next((mode for mode in MODES if mode == member.mode), None):
            session.restraints[BY_USER] = mode
        if not session.config.saved:
            plan = [prompt_file(prompts.__name__, "plan")] if member.awaits_plan_approval else []
            session.tell(f"You are {self.name}, of the team {self._team_files.name}.", member.prompt, *plan, kept=True)

    def resume(self) -> None:
        """Prepare to go on. The roster may lag behind a crash, so the conversation says whether a reply is owed."""
        session = self.session
        if session.conversation.messages[-1]["role"] == "user":
            self.state = "working"
        if session.config.saved and self.state == "working":
            session.inbox.put(InboxMessage("You were interrupted. Check the state of your files, and go on."))

    def start(self) -> asyncio.Task[None]:
        """Return the task that runs the teammate, and that ends once it has halted and cleaned up."""
        if self.unmerged:
            jobs = [*self.unmerged.jobs, self.session.context.job.id]
            self.session.draft.store(state="working", partial=False, reason=None, jobs=jobs)
        self.session.events.emit(AgentChanged(state="started", role=self.session.role, description="a teammate"))
        return asyncio.create_task(self._live())

    def wake(self) -> None:
        if self.state == "idle":
            self._enter("working")

    def dismiss(self, reason: str) -> None:
        """Stop the teammate for good, whatever it is doing."""
        if self.active:
            self._departure = "stopped", reason
            self.interrupt()

    def await_answer(self) -> None:
        """Start the time within which the teammate must answer a request to shut down."""
        if self.active and not self.shutdown:
            seconds = self.session.job_agents.context.settings.teams.shutdown_seconds
            reason = f"it did not answer the request to shut down within {seconds:g} seconds"
            self.shutdown = asyncio.get_running_loop().call_later(seconds, self.dismiss, reason)

    async def answer(self, *, approve: bool) -> None:
        """Answer a request to shut down. The teammate leaves after its present tool calls, unless it has a conflict."""
        if self.shutdown:
            self.shutdown.cancel()
            self.shutdown = None
        if approve:
            try:
                await self.merge_into_lead()
            except ToolError as conflict:
                self.await_answer()
                raise ToolError(f"{conflict}\nThen answer again.") from conflict
            self._departure = "stopped", "it shut down"
            self.session.leaving = True

    def interrupt(self) -> None:
        self._interrupted.cancel()

    async def catch_up(self) -> None:
        """Bring in what the lead has by now, unless that conflicts with the teammate's own changes."""
        if self.has_own_files:
            async with self.session.draft.write_lock:
                await self.session.draft.move_onto(self._lead.draft.proposal.head, unless_conflict=True)

    async def merge_into_lead(self) -> None:
        """Merge its changes into the lead's files. A conflict is left in its own, and raises ToolError."""
        if self.has_own_files:
            try:
                await self._lead.draft.merge(self.session.draft, leave_markers=not self.session.leaving)
            except Conflict as conflict:
                raise ToolError(conflict_notice(conflict)) from conflict

    def _new_session(self, unmerged: Proposal | None) -> AgentSession:
        lead, member, team_files = self._lead, self.member, self._team_files
        name, definition = member.name, _once_approved(subagent_type(lead, member.agent_type))
        lead.job_agents.names.choose(definition.name, name)  # A name from the file could be that of another agent.
        deny = subagent_authority(lead, definition).permissions.deny
        if not subagent_can_write(lead, definition):
            draft = lead.draft
        elif unmerged:
            draft = Draft(lead.job_agents.context, unmerged, deny=deny)
        else:
            draft = lead.draft.branch(name, f"{name} of {team_files.name}", deny)
        conversations = Proposals(team_files.folder / "conversations")
        return lead.spawn(
            name,
            draft,
            definition,
            prompt_file(prompts.__name__, "teammate"),
            model=member.model,
            saved=conversations.conversation(name),
            save=conversations.conversation_file(name).save,
            ask=self._ask_the_user,
            teammate=True,
            has_left=not member.active,
        )

    async def _live(self) -> None:
        working = asyncio.create_task(self._work_and_idle())
        self._interrupted.add_done_callback(lambda _: working.cancel())
        try:
            outcome = await working
        except asyncio.CancelledError:
            outcome = None
        except Exception as error:
            outcome = crashed(error)
        # When the team's budget is spent nobody can go on, and a resumed team should have all its members.
        if outcome and outcome.kind == "budget":
            account, proposal = self.session.job_agents.context.account, self._lead.draft.proposal.id
            account.record("budget", outcome.text, outcome.hint, proposal=proposal)
        elif outcome and not self._departure:
            self._departure = "dead", outcome.text
            record_unfinished(self._lead, self.name, outcome.text, writes=self.has_own_files, kind="teammate")
        with self._delivery.expected():
            self.halted = True
            for step in (self._close(outcome), self._announce_departure()):
                try:
                    await step
                except (AgentdError, OSError) as error:
                    _log.warning("could not close the teammate %s: %s", self.name, error)

    async def _work_and_idle(self) -> Outcome:
        session = self.session
        while True:
            if self.state == "working":
                session.working = True
                await self.catch_up()
                outcome = await work(session)
                if session.leaving:
                    with suppress(ToolError):  # The lead is told that there are unmerged changes.
                        await self.merge_into_lead()
                if outcome.kind != "complete" or self._departure:
                    return outcome
                if self.shutdown and not session.inbox.has_messages():
                    self._departure = "stopped", "it ended its turn without answering the request to shut down"
                    return outcome
                await self._go_idle(outcome.text)
            await session.inbox.wait()
            self.wake()

    async def _go_idle(self, reply: str) -> None:
        peers, self.to_peers = self.to_peers, []
        with self._delivery.expected():
            tasks = await asyncio.to_thread(self._team_files.tasks.all)
            self.session.working = False
            if self.has_own_files:
                self.session.draft.store(summary=mask(reply))
            self._enter("idle")
            fields = {"from": self.name, "last_reply": cut(reply, _REPLY_CHARS), "messages_to_peers": peers}
            facts = {
                "tasks_in_progress": [task.id for task in in_progress(tasks, self.name)],
                "free_tasks": free_ids(tasks),
            }
            await self._notify(structured("idle_notification", **fields, **facts), "idle")

    async def _close(self, outcome: Outcome | None) -> None:
        session = self.session
        session.working = False
        if self.shutdown:
            self.shutdown.cancel()
        self._unheard = [mail.sender for mail in self._delivery.boxes[self.name].unheard()]
        await session.close()
        with suppress(AgentdError):
            await self._delivery.boxes[self.name].mark_read()
        if self.has_own_files:
            finished = self.state == "idle" or session.leaving
            why = self._departure[1] if self._departure else outcome.text if outcome else "the job was stopped"
            try:
                await session.draft.release()
            finally:
                session.draft.store(proposals.finished(session.draft.proposal, None if finished else mask(why)))

    async def _announce_departure(self) -> None:
        """If the teammate has gone for good, free its tasks and tell the lead what its own answer did not say."""
        if not self._departure:
            return
        session = self.session
        state, self.reason = self._departure
        by_consent, session.leaving = session.leaving, True
        self._enter(state)
        session.events.emit(AgentChanged(state="failed" if state == "dead" else "complete", role=session.role))
        self.released_tasks = [task.id for task in await asyncio.to_thread(self._team_files.tasks.release, self.name)]
        facts = {
            "released_tasks": self.released_tasks,
            "has_unmerged_changes": self.unmerged is not None,
            "missed_messages_from": sorted(set(self._unheard)),
        }
        if any(facts.values()) or not by_consent:
            await self._notify(structured("teammate_terminated", state=state, reason=self.reason, **facts), state)

    async def _notify(self, text: str, summary: str) -> None:
        try:
            await self._delivery.send(LEAD, self.name, text, summary)
        except AgentdError as error:  # The lead must hear of it even if its inbox is locked or full.
            _log.warning("could not file a notice from %s: %s", self.name, error)
            self._lead.inbox.put(InboxMessage("\n".join([f"Message from {self.name}:", *quoted(mask(text))])))

    async def _ask_the_user(self, approval: Approval) -> Response:
        delivery, about = self._delivery, {"tool": approval.tool, "detail": cut(approval.detail, _REPLY_CHARS)}
        await delivery.send(LEAD, self.name, structured("permission_request", **about), f"asks for {approval.tool}")
        response = await self.session.job_agents.context.ask(approval)
        await delivery.send(self.name, USER, structured("permission_response", **about, verdict=response.verdict))
        return response

    def _enter(self, state: MemberState) -> None:
        self.state = state
        self._lead.inbox.ring()  # A lead that waits for its team may now be able to finish.
