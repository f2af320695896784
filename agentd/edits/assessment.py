"""Judge a proposal: the project's checks, and for a fix a second review and any reproduction."""

from __future__ import annotations

from collections.abc import Sequence

from agentd.edits import prompts
from agentd.jobs.context import JobContext
from agentd.proposals.checks import Checks
from agentd.proposals.proposals import checked, unjudged
from agentd.protocol import Finding, Outcome, Progress, Proposal
from agentd.review.fix_review import review_fix
from agentd.store.records import Tracked

_RESULTS = ("checks", "awaits_checks", "fixes", "new_findings")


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
            proposal = proposal.model_copy(update={name: getattr(self._judged, name) for name in _RESULTS})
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
        return proposal.model_copy(update={"fixes": fixes, "new_findings": list(review.new)})
