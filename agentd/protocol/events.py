"""What happens in a job, as transcripts and clients get it."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from agentd.protocol.basics import Data, JobState, ModelErrorCause, Usage
from agentd.protocol.edits import Approval, Response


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
    model_error: ModelErrorCause | None = None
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
    model_error: ModelErrorCause | None = None
    """What went wrong, if it was a request to the model that failed."""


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


class Output(Data):
    """Whole lines that the command of an `exec` has printed, masked and made harmless to a terminal."""

    type: Literal["output"] = "output"
    text: str


class Compacted(Data):
    """Room was made in an agent's context."""

    type: Literal["compacted"] = "compacted"
    how: Literal["cleared", "summary"]
    trigger: str = ""
    tokens_before: int
    tokens_after: int
    checkpoint: str | None = None
    """The file that holds the summary."""


class AgentChanged(Data):
    """A sub-agent has started or ended."""

    type: Literal["agent"] = "agent"
    state: Literal["started", "complete", "partial", "failed"]
    role: str
    description: str = ""


class JobChanged(Data):
    type: Literal["job"] = "job"
    state: JobState
    reason: str | None = None


class Tally(Data):
    """How far a fan-out has come."""

    type: Literal["tally"] = "tally"
    total: int
    complete: int = 0
    """The items that are complete, with those of the runs that this one resumes."""
    failed: int = 0
    failing_checks: int = 0
    """How many of the failed items have a proposal that fails a check."""
    proposals: int = 0
    cost_usd: float = 0.0
    """What this run has cost, without the runs that it resumes."""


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
    | Output
    | Compacted
    | AgentChanged
    | Tally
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
