"""The jobs in which an agent works, and their conversations. A conversation is named by any of its jobs' ids."""

from __future__ import annotations

from pydantic import ConfigDict, JsonValue

from agentd.protocol.basics import Data, Usage
from agentd.protocol.calls import AgentRequest, ById, JobResult
from agentd.protocol.edits import Cursor, Proposal
from agentd.protocol.reviews import Finding


class FixRequest(AgentRequest):
    ids: list[str] | None = None
    """None fixes every open finding of the branch."""
    keep_test: bool = False
    suggestion: bool = False
    """Whether to take the reviewer's suggestion, and ask no model."""
    show_diff: bool = False


class ProveRequest(AgentRequest):
    id: str


class RetryRequest(AgentRequest):
    id: str


class AgentResult(JobResult):
    result: JsonValue
    """The agent's last reply, or what a workflow returned."""
    proposal: str | None
    """The id of the main agent's proposal, if it is waiting for the user."""


class ProofResult(AgentResult):
    finding: Finding


class EditResult(AgentResult):
    """This also has the fields of TeamEnding, IncompleteWorkflows or PlaybookProgress, if the agent used those."""

    model_config = ConfigDict(extra="allow")

    proposals: list[Proposal]
    """All that are waiting for the user, with those of sub-agents."""


class TellRequest(ById):
    """Words for the agents of a running job."""

    text: str
    to: str | None = None
    """An agent's name. None means the main agents, or in a job without one, all that are at work."""
    cursor: Cursor | None = None


class Told(Data):
    delivered: bool
    """False if the agent no longer listens."""
    agents: list[str] = []
    """The names of the agents that will read it."""


class CompactRequest(AgentRequest):
    id: str
    focus: str = ""


class CheckpointsRequest(ById):
    number: int | None = None


class ContextUse(Data):
    window: int
    tokens: int
    parts: dict[str, int]


class ConversationRecap(Data):
    job: str
    proposal: str | None
    requests: list[str]
    reply: str
    usage: Usage


class SkillBrief(Data):
    name: str
    description: str


class AgentBrief(Data):
    name: str
    description: str
    source: str
