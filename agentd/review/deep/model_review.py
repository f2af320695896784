"""What a deep review is made of: specialists read, the advocate challenges them, and a team's files record it."""

from __future__ import annotations

from agentd.review.agents.model_review import ModelReview
from agentd.review.deep.advocate import Advocate
from agentd.review.deep.specialists import Specialists
from agentd.review.deep.team import ReviewTeam
from agentd.review.draft import ReviewDraft


def deep_review(draft: ReviewDraft) -> ModelReview:
    team = ReviewTeam(draft)
    specialists = Specialists(draft, team)
    return ModelReview(specialists, Advocate(draft, team), lambda agents: team.on_record(agents, specialists.chosen))
