"""A deep review from start to end: the specialists read, and the advocate challenges what they found."""

from __future__ import annotations

import os

from agentd.review.agents.model_review import ModelReview
from agentd.review.agents.runner import ReviewAgents
from agentd.review.deep.advocate import Advocate
from agentd.review.deep.positions import ADVOCATE
from agentd.review.deep.specialists import Specialists
from agentd.review.deep.team import ReviewTeam
from agentd.review.draft import ReviewDraft
from agentd.review.pack.packer import Packer
from agentd.secrets import mask
from agentd.store.team_files.team import TeamFiles


class DeepModelReview(ModelReview):
    """The usual steps, taken by a team whose progress is on record."""

    def __init__(self, draft: ReviewDraft) -> None:
        self._record = ReviewTeam()
        self._specialists, self._advocate = Specialists(draft, self._record), Advocate(draft, self._record)
        super().__init__(self._specialists, self._advocate)

    async def run(self, agents: ReviewAgents, packer: Packer) -> None:
        record, specialists, failures = self._record, self._specialists, self.draft.failures
        self.team = f"review-{os.urandom(4).hex()}"
        files = TeamFiles(self.draft.store.folder, self.team, agents.context.notice)
        try:
            await record.lay_out(files, agents, mask(f"Review {self.draft.spec.change.title}"), specialists.chosen)
            await self.replay(agents)
            await self.reviewers.read_all(agents, packer)
            await record.finish(specialists.chosen, specialists.failed)
            before = len(failures)
            await self.verifiers.verify_all(agents, packer)
            self._advocate.merge_duplicates()
            await record.finish([ADVOCATE], {ADVOCATE: failures[-1].text} if failures[before:] else {})
        finally:
            await record.disband()
