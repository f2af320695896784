"""Everything that crosses the daemon's socket: requests, events and results. No logic."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

Severity = Literal["critical", "high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = ("critical", "high", "medium", "low")
Depth = Literal["auto", "checks", "quick", "standard"]
Evidence = Literal["reported", "verified", "proven"]
FindingState = Literal["open", "fixed", "dismissed"]
JobState = Literal["queued", "running", "deferred", "complete", "incomplete", "cancelled", "superseded", "interrupted"]


class Data(BaseModel):
    """Unknown fields are ignored, so that a later release can add some."""

    model_config = ConfigDict(frozen=True, defer_build=True)


# Results


class Usage(Data):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float = 0.0
    saved_usd: float = 0.0
    """What the prompt cache saved, less the surcharge for writing to it."""

    def __add__(self, other: Usage) -> Usage:
        return Usage(**{name: getattr(self, name) + getattr(other, name) for name in Usage.model_fields})


class Excerpt(Data):
    start: int
    before: int
    """How many of the lines come before the quoted ones."""
    lines: list[str]


class Finding(Data):
    id: str
    path: str
    line: int
    end_line: int
    severity: Severity
    title: str
    explanation: str
    suggestion: str | None = None
    source: Literal["model", "check"]
    evidence: Evidence = "reported"
    rule: str = "review"
    quote: str
    removed: bool = False
    """The quote is of code that the change removed, and `line` is where it stood."""
    excerpt: Excerpt | None = None
    state: FindingState = "open"
    reason: str | None = None
    """Why the user dismissed it, or the verifier refuted it."""


class Coverage(Data):
    path: str
    read: Literal["full", "partial", "none", "skipped"]
    why: str | None = None


class Review(Data):
    status: Literal["complete", "checks-only", "incomplete"]
    blocking: bool = False
    reason: str | None = None
    hint: str | None = None
    cached: bool = False
    base: str
    head: str
    depth: Depth
    job: str | None = None
    findings: list[Finding] = []
    dismissed: list[Finding] = []
    refuted: list[Finding] = []
    coverage: list[Coverage] = []
    notes: list[str] = []
    usage: Usage = Usage()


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


class Answer(Data):
    """The result of every method but `hello`."""

    value: JsonValue = None
    text: str = ""
    """The same for a person, safe to print."""
    exit_code: int = 0
    warnings: list[str] = []


# Events


class Progress(Data):
    type: Literal["progress"] = "progress"
    message: str
    seconds: float | None = None
    """How long the client has waited. Set on the reminders that a waiting client gets, which are not logged."""


class Prompt(Data):
    """Text that agentd added to a conversation."""

    type: Literal["prompt"] = "prompt"
    text: str


class Text(Data):
    type: Literal["text", "thinking"]
    text: str


class ToolCalled(Data):
    type: Literal["tool_call"] = "tool_call"
    call: str
    tool: str
    input: JsonValue


class ToolAnswered(Data):
    type: Literal["tool_result"] = "tool_result"
    call: str
    tool: str
    text: str
    is_error: bool


class Retrying(Data):
    type: Literal["retry"] = "retry"
    cause: str
    seconds: float


class Spent(Data):
    type: Literal["usage"] = "usage"
    model: str
    usage: Usage


class Outcome(Data):
    """How an agent's work ended."""

    type: Literal["outcome"] = "outcome"
    kind: Literal[
        "complete",
        "budget",
        "turns",
        "stuck",
        "refused",
        "overflow",
        "unusable",
        "outage",
        "rejected",
        "failed",
        "cancelled",
    ]
    text: str = ""
    """The last reply when complete, else the cause."""
    hint: str = ""


class JobChanged(Data):
    type: Literal["job"] = "job"
    state: JobState
    reason: str | None = None


Event = Progress | Prompt | Text | ToolCalled | ToolAnswered | Retrying | Spent | Outcome | JobChanged


class Logged(Data):
    """An event as transcripts and clients get it."""

    job: str
    seq: int
    time: float
    agent: str | None = None
    parent: str | None = None
    event: Annotated[Event, Field(discriminator="type")]
    text: str | None = None
    """The event for a person, when a client follows a log."""


# Requests


class Hello(Data):
    protocol: int
    version: str
    common_dir: str
    git_dir: str
    root: str | None
    env: dict[str, str] = Field(default={}, repr=False)
    color: bool = False
    columns: int = 100


class PushedRef(Data):
    local_ref: str
    local_id: str
    remote_ref: str
    remote_id: str


class Push(Data):
    kind: Literal["push"] = "push"
    remote: str
    refs: list[PushedRef]


class Unpushed(Data):
    """What a push of the current branch would send."""

    kind: Literal["unpushed"] = "unpushed"
    commit: str | None = None
    branch: str | None = None
    """A hook names both, as the checkout may have moved on by the time that the daemon looks."""


class Revision(Data):
    kind: Literal["revision"] = "revision"
    revision: str


class Staged(Data):
    kind: Literal["staged"] = "staged"
    index: str | None = None


class Uncommitted(Data):
    kind: Literal["uncommitted"] = "uncommitted"


Scope = Push | Unpushed | Revision | Staged | Uncommitted


class AgentRequest(Data):
    """What every method that runs agents takes."""

    model: str | None = None
    max_turns: int | None = None
    max_cost: float | None = None
    events: bool = False
    """Send every event, not only progress."""


class ReviewRequest(AgentRequest):
    scope: Annotated[Scope, Field(discriminator="kind")]
    depth: str | None = None
    description: str = ""
    no_cache: bool = False
    dry_run: bool = False
    sarif: bool = False


class ById(Data):
    id: str


class FindingsRequest(Data):
    id: str | None = None
    all: bool = False


class DismissRequest(ById):
    reason: str | None = None


class JobsRequest(Data):
    limit: int = Field(default=20, ge=0)
    """0 lists all."""


class LogRequest(ById):
    follow: bool = False
    after: int = 0


class CancelRequest(Data):
    id: str | None = None
    """None cancels every job."""


class TrustRequest(Data):
    accept: str | None = None
    """The digest that was shown to the user; None only lists what would be trusted."""
    revoke: bool = False


class Nothing(Data):
    pass
