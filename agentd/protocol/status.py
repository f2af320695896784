"""What `agentd status` and the editors ask about a checkout, and what they are told."""

from __future__ import annotations

from typing import Literal

from agentd.protocol.answers import JobBrief, ProposalBrief
from agentd.protocol.basics import Data
from agentd.protocol.reviews import Finding

ReviewState = Literal["reviewed", "running", "not-reviewed"]
PushOutlook = Literal["nothing", "passes", "blocked", "needs-review", "stopped"]
"""`blocked` is by a finding, and `stopped` for want of credentials. With `needs-review`, a model has yet to decide."""


class StatusRequest(Data):
    wait: bool = False


class LocateRequest(Data):
    paths: list[str]
    ids: list[str] = []
    """Findings that may have moved to those files from others."""
    buffers: dict[str, str] = {}


class Commits(Data):
    base: str | None
    """None if they start the history."""
    head: str
    count: int


class UnreadWork(Commits):
    branch: str
    reason: str
    pushed: bool
    here: bool
    """Whether HEAD holds it."""
    paths: list[str]


class Status(Data):
    review: ReviewState
    reason: str | None
    """Why HEAD is not reviewed."""
    branch: str | None
    commits: Commits | None
    """Those that `review` is about."""
    push: PushOutlook
    blocking: list[Finding]
    findings: list[Finding]
    """Every open finding, this checkout's first."""
    jobs: list[JobBrief]
    proposals: list[ProposalBrief]
    unread: list[UnreadWork]
    hooks: list[str]
    """Those that run agentd."""
    credentials: bool
    credentials_source: str | None = None
    """Where they come from. It is None too for a provider that lacks something."""
    cost_today: float
    """In all of the user's repositories, like the ceiling."""
    day_ceiling: float
    next: str | None
    """The command to type."""
