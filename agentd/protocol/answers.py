"""What methods answer, and what a client that watches is sent."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from agentd.protocol.basics import Data, JobState, Usage
from agentd.protocol.edits import Approval, Offer
from agentd.protocol.requests import Revision, Unpushed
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
    root: str | None = None
    """The checkout that it was started in."""
    expired_requests: int = 0
    """How many of its agents' requests the user did not answer in time."""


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
    root: str | None
    """The checkout that it was made for, if that is known."""
    branch: str | None = None
    created: float = 0
    has_taken_parts: bool = False
    """Whether a part of it has been applied, which `undo` takes back."""
    caveat: str | None
    """What the user should know before applying it, as a clause."""


class JobBrief(Data):
    id: str
    kind: str
    title: str
    state: JobState
    status: str
    cost: float
    root: str | None


class StatusBrief(Data):
    """What `agentd status` says about a checkout, in the form that editors show."""

    state: Literal["blocked", "running", "not-reviewed", "reviewed"]
    """The first of these that applies."""
    text: str
    since: float | None = None
    """When the oldest review that is running began."""
    unread: Unpushed | Revision | None = None
    """The scope of the review that would mend a HEAD that is not reviewed."""
    credentials: bool = True


class Overview(Data):
    proposals: list[ProposalBrief] = []
    jobs: list[JobBrief] = []
    failures: list[JobRecord] = []
    """The checkout's jobs that have lately failed, newest first. The status covers those that are reviews."""
    conversation: JobRecord | None = None
    """The checkout's latest edit or fix, if it ended with words and no change, as it does when the agent asks."""
    history: int = 0
    """A number that changes when a ref does."""
    approvals: list[tuple[Approval, str]] = []
    """Each with its text for the user."""
    unread: Unread | None = None
    cost_today: float = 0


class Update(Data):
    """What a client that watches is sent."""

    findings: list[Finding] = []
    """Those that changed. One that is not open has gone."""
    overview: Overview | None = None
    status: StatusBrief | None = None
    teams: list[TeamView] | None = None
    """Those that are running, or else the latest."""
