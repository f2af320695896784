"""A main agent's work on one proposal: it writes, the result is checked, and it mends what the checks find."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from agentd.agent.stops import crashed
from agentd.agent.tool import ToolError
from agentd.edits import prompts
from agentd.errors import AgentdError, UsageError
from agentd.jobs.context import JobContext
from agentd.proposals import proposals
from agentd.proposals.checks import Checks
from agentd.proposals.draft import Draft
from agentd.proposals.message import split_reply
from agentd.proposals.proposals import checked, unjudged
from agentd.protocol import Finding, Outcome, Progress, Proposal, Selection
from agentd.review.fix_review import review_fix
from agentd.runner.extension import Extension, ExtensionResult
from agentd.runner.job_agents import MAIN, JobAgents
from agentd.runner.main_agent import MainAgent, open_main_agent
from agentd.runner.session import AgentSession
from agentd.secrets import mask
from agentd.store.records import Tracked
from agentd.tools.read import contents

_RESULTS = ("checks", "awaits_checks", "fixes", "new_findings")


class Author:
    def __init__(
        self,
        job_agents: JobAgents,
        proposal: Proposal,
        fixing: Sequence[Tracked] = (),
        *,
        name: str = MAIN,
        extensions: Sequence[Extension[AgentSession]] = (),
        in_chat: bool = False,
    ) -> None:
        self._context = context = job_agents.context
        self._open_agent = partial(open_main_agent, job_agents, name, extensions=extensions, in_chat=in_chat)
        self.additions: list[ExtensionResult] = []
        """What the agent's extensions add to the job's result, however its work ends."""
        self._fixing = fixing
        self._assessment = Assessment(context, proposal.base, fixing)
        self.draft = Draft(context, proposal.changed(agent=None, conversation=proposal.conversation or proposal.id))
        self.failure: Outcome | None = None
        """Why the agent's work, or the second review of its fix, ended early."""

    @property
    def proposal(self) -> Proposal:
        return self.draft.proposal

    async def work(
        self,
        request: str,
        briefing: str | None = None,
        *,
        quoted: Selection | None = None,
        unmoved: Proposal | None = None,
    ) -> AgentSession | None:
        """Run the agent to its end, save the proposal however that comes, and return the session if one began.

        `request` is what the user asked for. `briefing` is what the agent is told, if that is more.
        `quoted` are the lines that the briefing shows, which the agent may edit without reading them again.
        `unmoved` is the proposal before it was redone on the user's files, which a revision that fails puts back.
        """
        context, draft, before = self._context, self.draft, self.proposal
        jobs = list(dict.fromkeys([*before.jobs, context.job.id]))
        draft.store(before if before.files else proposals.unjudged(before, self._fixing), state="working", jobs=jobs)
        saved = context.proposals.conversation(before.id)
        save = context.proposals.conversation_file(before.id).save
        ending: Outcome | None = Outcome(kind="cancelled", text="the job was stopped")
        main: MainAgent | None = None
        try:
            try:
                async with self._open_agent(draft, saved=saved, save=save) as main:
                    await draft.hold(context.repository.tree(before.head))
                    await draft.open()
                    if quoted:
                        self._note_quoted(main, quoted)
                    await main.begin(mask(request), briefing)
                    ending = await self._write(main)
            finally:
                await draft.release()
        except AgentdError as error:
            ending = crashed(error)
            if isinstance(error, UsageError):
                raise
        finally:
            if ending and (unmoved or before).files and self.proposal.head == before.head:  # It came to nothing.
                draft.store(unmoved or before, jobs=jobs)
            else:
                # The first request of a fix is agentd's own.
                is_users = self.proposal.head != before.head and (before.files or not self._fixing)
                requests = [*before.requests, mask(request)] if is_users else before.requests
                draft.store(proposals.finished(self.proposal, self._why_partial(ending)), requests=requests)
            self.failure = ending or self._assessment.failure
            self.additions += main.results if main else []
        return main.session if main else None

    def _why_partial(self, ending: Outcome | None) -> str | None:
        """The job may be stopped before it concludes, so what has fallen short in the proposal counts from now."""
        if ending:
            return mask(ending.text)
        shortfalls = self._context.account.unresolved(self.proposal.id) if self.proposal.files else []
        return "; ".join(shortfall.text for shortfall in shortfalls) or None

    def _note_quoted(self, main: MainAgent, selection: Selection) -> None:
        seen, path = main.session.seen, selection.path
        with suppress(ToolError):  # The agent then has to read the file, and learns why it cannot.
            data = contents(self.draft.worktree, path)
            lines = range(selection.line, selection.end_line + 1)[: prompts.SELECTED_LINES]
            seen.note_read(path, data, len(seen.open(path, data).lines), "selection", lines)

    async def _write(self, main: MainAgent) -> Outcome | None:
        while (outcome := await main.work()).kind == "complete":
            summary, message = split_reply(mask(outcome.text))
            self.draft.store(summary=summary)
            async with self.draft.write_lock:
                head = await self.draft.keep()
                if message:
                    self.draft.store(commit_messages={head: message})
                judged, feedback = await self._assessment.round(self.proposal)
                self.draft.store(judged)
            if feedback is not None:
                main.session.tell(feedback)
            elif main.stop_listening():
                return None
        return outcome


class Assessment:
    """Judges the versions of one proposal during a job, so that its base is checked only once."""

    def __init__(self, context: JobContext, base: str, fixing: Sequence[Tracked]) -> None:
        self._context = context
        self._fixing = fixing
        self._checks = Checks(context, base)
        self._reviewed = False
        self._objections: Sequence[Finding] = ()
        self._judged: Proposal | None = None
        self._rounds = 0
        self.failure: Outcome | None = None

    async def round(self, proposal: Proposal) -> tuple[Proposal, str | None]:
        """Return the proposal with its results, and any feedback for its agent. No version is judged twice."""
        if not proposal.files:
            return checked(unjudged(proposal, self._fixing), []), None
        if self._judged and self._judged.head == proposal.head:  # Perhaps by way of other edits, since taken back.
            proposal = proposal.changed(**{name: getattr(self._judged, name) for name in _RESULTS})
        else:
            self._rounds += 1
            self._reviewed = False
            checks = await self._checks.run(proposal.head)
            self._judged = proposal = checked(unjudged(proposal, self._fixing), checks)
            # A check that failed before a fix may be failing because of that very defect.
            wanted = ("failed", "failed_before", "incomparable") if self._fixing and self._rounds == 1 else ("failed",)
            if self._may_go_on and (failed := [check for check in checks if check.status in wanted]):
                return proposal, prompts.failed_checks(failed)
        if not self._fixing or self._reviewed:
            return proposal, None
        self._judged = proposal = await self._review(proposal)
        return proposal, prompts.second_review(self._objections) if self._may_go_on and self._objections else None

    async def final(self, proposal: Proposal) -> Proposal:
        """Judge work that no agent will mend."""
        self._rounds = self._context.settings.check_rounds
        return (await self.round(proposal))[0]

    @property
    def _may_go_on(self) -> bool:
        return self._rounds <= self._context.settings.check_rounds

    async def _review(self, proposal: Proposal) -> Proposal:
        self._context.job.emit(Progress(message="reviewing the fix"))
        review = await review_fix(self._context, proposal.base, proposal.head, self._fixing)
        self._reviewed = True
        self._objections = [*review.remaining, *(finding for finding in review.new if finding.severity != "low")]
        self.failure = review.failure
        remaining = {finding.id for finding in review.remaining}
        gone = "unknown" if review.failure else "fixed"
        ids = [tracked.finding.id for tracked in self._fixing]
        fixes = {name: "remains" if name in remaining else gone for name in ids}
        return proposal.changed(fixes=fixes, new_findings=list(review.new))
