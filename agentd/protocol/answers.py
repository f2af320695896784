"""What methods answer, and what a client that watches is sent."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from agentd.protocol.basics import Data, JobState, Usage
from agentd.protocol.edits import Approval, Offer
from agentd.protocol.reviews import Finding, Unread
from agentd.protocol.teams import TeamView

ValueT = TypeVar("ValueT", covariant=True)


class Greeting(Data):
    """The result of `hello`."""

    serving: bool
    pid: int
    version: str
    protocol: int


class Shortfall(Data):
    """Something that a job was meant to do and did not. While one is unresolved, the job is incomplete."""

    key: str
    """What fell short, such as `agent:explore-1` or `mcp:github`. It is `job` if the whole job was stopped."""
    text: str
    next_step: str = ""
    proposal: str | None = None
    """The id of the proposal that this leaves unfinished."""


class JobRecord(Data):
    id: str
    kind: str
    title: str
    state: JobState
    background: bool
    created: float
    ended: float | None = None
    reason: str | None = None
    usage: Usage = Usage()


class Diagnosis(Data):
    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None


class Answer(Data, Generic[ValueT]):
    """The result of every method but `hello`. A handler's annotation names the type of its value."""

    value: ValueT
    text: str = ""
    """The same for a person, safe to print."""
    exit_code: int = 0
    warnings: list[str] = []
    offer: Offer | None = None

    if TYPE_CHECKING:  # pydantic's mypy plugin would let any value through.

        def __init__(
            self,
            *,
            value: ValueT,
            text: str = ...,
            exit_code: int = ...,
            warnings: list[str] = ...,
            offer: Offer | None = ...,
        ) -> None: ...


class ProposalBrief(Data):
    id: str
    title: str
    state: str
    partial: bool
    failing: bool
    flaws: list[str] = []
    """Which of `conflicted`, `partial`, `failing` and `unchecked` it is."""
    files: list[str]


class JobBrief(Data):
    id: str
    kind: str
    title: str
    state: JobState
    status: str
    cost: float


class Overview(Data):
    proposals: list[ProposalBrief] = []
    jobs: list[JobBrief] = []
    approvals: list[tuple[Approval, str]] = []
    """Each with its text for the user."""
    unread: Unread | None = None
    cost_today: float = 0


class Update(Data):
    """What a client that watches is sent."""

    findings: list[Finding] = []
    """Those that changed. One that is not open has gone."""
    overview: Overview | None = None
    teams: list[TeamView] | None = None
    """Those that are running, or else the latest."""
