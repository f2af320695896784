"""One agent's work on one proposal: write, be judged, mend, and keep whatever there is at every step."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import aclosing

from agentd.agent import loop
from agentd.agent.gate import Gate
from agentd.agent.state import Agent, Conversation
from agentd.agent.tool import AnyTool
from agentd.edits import prompts, proposals
from agentd.edits.assessment import Assessment
from agentd.edits.services import Services
from agentd.edits.workspace import Workspace, to_the_end, workspace
from agentd.errors import AgentdError
from agentd.protocol import Notice, Outcome, Prompt, Proposal, ToolAnswered, ToolCalled
from agentd.secrets import mask, mask_all
from agentd.store.proposals import SavedConversation
from agentd.store.records import Tracked

MAX_OBJECTIONS = 8

WRITING_TOOLS = ("Edit", "Write", "Bash")


class Author:
    def __init__(
        self, services: Services, proposal: Proposal, fixing: Sequence[Tracked] = (), name: str = "agent"
    ) -> None:
        self._services = services
        self._name = name
        self._assessment = Assessment(services, proposal.base, fixing)
        self._saved = services.proposals.conversation(proposal.id)
        self._requests = list(self._saved.requests) if self._saved else []
        self._spent_before = proposal.usage
        self.proposal = proposal
        self.failure: Outcome | None = None
        """Why its work, or the judging of it, is incomplete."""

    async def work(self, request: str, briefing: str | None = None) -> None:
        """`request` is what the user asked for. `briefing` is what the agent is told, if that is more."""
        services, stopped = self._services, Outcome(kind="cancelled", text="the job was stopped")
        self._requests.append(mask(request))
        jobs = list(dict.fromkeys([*self.proposal.jobs, services.job.id]))
        before = self.proposal
        self._store(before if before.files else self._assessment.unjudged(before), state="working", jobs=jobs)
        ending: Outcome | None = stopped
        try:
            await self._hold(services.repository.tree(self.proposal.head))
            async with workspace(services, self.proposal.head) as place:
                gate = services.equipment.gate(self._name, place.ready, place.shell)
                try:
                    with services.equipment.tools(self._name, place.worktree, place.shell, gate) as tools:
                        ending = await self._write(place, gate, gate.guard(tools), briefing)
                finally:
                    await self._keep(place)
                    await gate.end("other")
        except AgentdError as error:
            ending = Outcome(kind="failed", text=error.message, hint=error.hint)
        finally:
            if ending and before.files and self.proposal.head == before.head:  # A revision that came to nothing.
                self._store(before, jobs=jobs)
            else:
                self._store(proposals.finished(self.proposal, mask(ending.text) if ending else None))
            self.failure = ending or self._assessment.failure

    async def _write(
        self, place: Workspace, gate: Gate, tools: Sequence[AnyTool], briefing: str | None
    ) -> Outcome | None:
        services, settings, saved = self._services, self._services.settings, self._saved
        agent = Agent(
            prompts.system("editor", services.repository, self.proposal.base),
            tools,
            await services.equipment.model(settings.model),
            services.job.budget,
            settings.budget.max_turns,
            settings.parallel_tools,
            attended=services.job.attended,
        )
        conversation = Conversation(saved.system, saved.tools, saved.messages) if saved else Conversation.start(agent)
        conversation.resume()
        *earlier, request = self._requests
        context = (f"From the user's hook: {each}" for each in await gate.begin(request, earlier))
        feedback: str | None = "\n\n".join([briefing or request, *context])
        objections = 0
        while feedback is not None:
            conversation.tell(feedback)
            services.job.emit(Prompt(text=feedback), self._name)
            outcome = await self._converse(place, agent, conversation)
            if outcome.kind != "complete":
                return outcome
            self._store(self.proposal, summary=mask(outcome.text))
            objection = await gate.objection(outcome.text, again=objections > 0)
            if objection is not None and objections < MAX_OBJECTIONS:
                objections += 1
                feedback = f"The user's Stop hook wants you to go on: {objection}"
            else:
                if objection is None:
                    objections = 0
                else:
                    message = f"a Stop hook still objects after {MAX_OBJECTIONS} more tries: {objection}"
                    services.job.emit(Notice(message=message), self._name)
                await self._keep(place)
                judged, feedback = await self._assessment.round(self.proposal, place)
                self._store(judged)
        return None

    async def _converse(self, place: Workspace, agent: Agent, conversation: Conversation) -> Outcome:
        paths: dict[str, str] = {}
        try:
            async with aclosing(loop.run(agent, conversation)) as events:
                async for event in events:
                    self._services.job.emit(event, self._name)
                    if isinstance(event, ToolCalled) and isinstance(event.input, dict) and "file_path" in event.input:
                        paths[event.call] = str(event.input["file_path"])
                    elif isinstance(event, ToolAnswered) and event.tool in WRITING_TOOLS:
                        await self._keep(
                            place, [paths[event.call]] if event.call in paths and not event.is_error else []
                        )
                        self._save(conversation)
        finally:
            self._save(conversation)
        assert isinstance(event, Outcome)
        return event

    async def _keep(self, place: Workspace, written: Sequence[str] = ()) -> None:
        tree = await to_the_end(place.capture, written)
        if tree != self._services.repository.tree(self.proposal.head):
            self.proposal = self._assessment.unjudged(self.proposal)
            await self._hold(tree)
        self._store(self.proposal, notes=list(place.notes))

    async def _hold(self, tree: str) -> None:
        self.proposal = await to_the_end(proposals.with_tree, self._services.repository, self.proposal, tree)

    def _store(self, proposal: Proposal, **changes: object) -> None:
        usage = self._spent_before + self._services.job.budget.usage
        self.proposal = self._services.proposals.save(proposal, usage=usage, **changes)

    def _save(self, conversation: Conversation) -> None:
        messages = mask_all(conversation.messages)
        saved = SavedConversation(
            system=conversation.system, tools=conversation.tools, messages=messages, requests=self._requests
        )
        self._services.proposals.save_conversation(self.proposal.id, saved)
