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


class Proof(Data):
    """A reproduction that the daemon ran itself, and saw fail on the change."""

    command: str
    output: str
    files: list[str]
    commit: str
    """Holds the files, on top of the change."""
    passes: Literal["base", "fix"] | None
    """Where it was seen to pass. Until then it proves nothing."""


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
    proof: Proof | None = None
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


class CheckResult(Data):
    command: str
    status: Literal["passed", "failed", "failed_before", "not_run"]
    output: str = ""
    """Its end; for `not_run`, why."""


class FileChange(Data):
    path: str
    added: int
    removed: int


class Proposal(Data):
    id: str
    kind: Literal["edit", "fix", "run"]
    title: str
    state: Literal["working", "ready", "applied", "discarded", "empty"] = "working"
    partial: bool = False
    reason: str | None = None
    """Why it is partial."""
    summary: str = ""
    base: str
    """A commit of the user's files as they were."""
    head: str
    files: list[FileChange] = []
    checks: list[CheckResult] = []
    fixes: dict[str, Literal["fixed", "remains", "unknown"]] = {}
    """What the second review said of each finding."""
    new_findings: list[Finding] = []
    notes: list[str] = []
    usage: Usage = Usage()
    jobs: list[str] = []
    updated: float = 0
    applied_in: str | None = None
    landed: str | None = None
    """When an editor applied it: a commit whose diff is what that changed."""


class Approval(Data):
    """Something that an agent is waiting for the user to decide."""

    id: str = ""
    job: str = ""
    agent: str
    kind: Literal["permission", "question"]
    tool: str
    detail: str
    """The exact command or diff, or the question."""
    why: str = ""
    rules: list[str] = []
    """What `always` would save. Empty if it is not on offer."""
    choices: list[str] = []


class Response(Data):
    verdict: Literal["once", "always", "deny", "answer", "timeout"]
    text: str = ""
    """The answer to a question, or the reason for a denial."""


class Diagnosis(Data):
    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None


class Offer(Data):
    """The fix that a hook may offer on its terminal."""

    findings: list[str]
    proposal: str | None = None
    under_way: bool = False


class Answer(Data):
    """The result of every method but `hello`."""

    value: JsonValue = None
    text: str = ""
    """The same for a person, safe to print."""
    exit_code: int = 0
    warnings: list[str] = []
    offer: Offer | None = None


class Unread(Data):
    """What a branch's last review could not finish."""

    reason: str | None
    paths: list[str]


class ProposalBrief(Data):
    id: str
    title: str
    state: str
    partial: bool
    failing: bool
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


class Decided(Data):
    type: Literal["permission"] = "permission"
    call: str
    tool: str
    decision: Literal["allow", "deny"]
    layer: str
    rule: str | None = None
    why: str = ""


class Asked(Data):
    type: Literal["approval"] = "approval"
    approval: Approval


class Responded(Data):
    type: Literal["approval_ended"] = "approval_ended"
    id: str
    response: Response


class Notice(Data):
    """Something that the user should see, such as a lifecycle hook's message."""

    type: Literal["notice"] = "notice"
    message: str


class JobChanged(Data):
    type: Literal["job"] = "job"
    state: JobState
    reason: str | None = None


Event = (
    Progress
    | Prompt
    | Text
    | ToolCalled
    | ToolAnswered
    | Retrying
    | Spent
    | Outcome
    | JobChanged
    | Decided
    | Asked
    | Responded
    | Notice
)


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


class Selection(Data):
    """Some lines of a file as the user has it now, counted from 1."""

    kind: Literal["selection"] = "selection"
    path: str
    line: int = Field(ge=1)
    end_line: int = Field(ge=1)


Scope = Push | Unpushed | Revision | Staged | Uncommitted | Selection


class AgentRequest(Data):
    """What every method that runs agents takes."""

    model: str | None = None
    max_turns: int | None = None
    max_cost: float | None = None
    events: bool = False
    """Send every event, not only progress."""
    buffers: dict[str, str] = {}
    """The text of files that are open in an editor, by path."""


class ReviewRequest(AgentRequest):
    scope: Annotated[Scope, Field(discriminator="kind")]
    depth: str | None = None
    description: str = ""
    no_cache: bool = False
    dry_run: bool = False
    sarif: bool = False
    framework_pid: int | None = None
    """The pre-commit framework's process, which holds the user's unstaged edits while it lives."""


class ById(Data):
    id: str


class EditRequest(AgentRequest):
    instruction: str
    kind: Literal["edit", "run"] = "edit"
    allowed_tools: list[str] | None = None
    proposal: str | None = None
    resume: str | None = None
    """A proposal to revise, or a job to go on from."""
    selection: Selection | None = None
    finding: str | None = None
    """What the instruction is about."""


class FixRequest(AgentRequest):
    ids: list[str] | None = None
    """None fixes every open finding of the branch."""
    keep_test: bool = False
    show_diff: bool = False


class ProveRequest(AgentRequest):
    id: str


class ProposalsRequest(Data):
    id: str | None = None
    all: bool = False


class ApplyRequest(ById):
    commit: bool = False


class TransferRequest(ById):
    buffers: dict[str, str]
    undo: bool = False


class RespondRequest(ById):
    response: Response


class PermissionRequest(Data):
    tool: str
    input: dict[str, JsonValue]


class EnvironmentRequest(Data):
    env: dict[str, str] = Field(default={}, repr=False)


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
