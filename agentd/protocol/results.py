"""The values that methods answer with, where those are not records such as Review or Proposal.

`agentd.protocol` does not import this module, so that a git hook which starts the daemon does not wait for it.
"""

from __future__ import annotations

from typing import Literal

from pydantic import ConfigDict, JsonValue

from agentd.protocol.answers import Shortfall
from agentd.protocol.basics import Data, Usage
from agentd.protocol.edits import ConflictPlace, Proposal
from agentd.protocol.reviews import Finding
from agentd.protocol.teams import Task

# Jobs in which agents work.


class JobResult(Data):
    job: str | None
    status: Literal["complete", "incomplete"]
    reason: str | None
    """Why the job is incomplete, in one line."""
    shortfalls: list[Shortfall] = []
    """Everything that fell short and was not mended."""
    notices: list[str] = []
    """What the job went on without, such as the end of a long rules file, or settings that await trust."""
    usage: Usage


class AgentResult(JobResult):
    result: JsonValue
    """The agent's last reply, or what a workflow returned."""
    proposal: str | None
    """The id of the main agent's proposal, if it is waiting for the user."""


class ProofResult(AgentResult):
    finding: Finding


class Comparison(JobResult):
    same: bool
    """Whether one of the findings is about the known bug."""


class EditResult(AgentResult):
    """This also has the fields of TeamEnding, IncompleteWorkflows or PlaybookProgress, if the agent used those."""

    model_config = ConfigDict(extra="allow")

    proposals: list[Proposal]
    """All that are waiting for the user, with those of sub-agents."""


class FanoutResult(JobResult):
    out: str
    total: int
    complete: int
    failed: int
    unfinished: int
    proposals: int


class TemporalFanoutResult(FanoutResult):
    run: str
    commit: str


class RunSetup(Data):
    """What a fan-out on several machines starts from."""

    commit: str
    task_queue: str
    ceiling_usd: float
    servers: list[str]
    """The names of the MCP servers that its workers need."""


# Conversations.


class Told(Data):
    delivered: bool
    """False if the agent no longer listens."""
    agents: list[str] = []
    """The names of the agents that will read it."""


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


# Proposals.


class Standing(Data):
    """How a proposal stands to the client's checkout as it is now."""

    applies: Literal["cleanly", "conflicts", "present", "absent", "unknown"]
    """`present` means that the files hold its changes, and `absent` that it was applied but they no longer do."""
    conflicts: list[str] = []
    """The files in which it conflicts with the user's."""
    needs_force: str | None = None
    """Why applying it here needs the user's yes, as a clause."""
    text: str = ""
    """Its branch, its checkout, its age and whether it applies, in one line."""


class ListedProposal(Proposal):
    standing: Standing


class ProposalDiff(Proposal):
    patch: str


class AppliedProposal(Data):
    proposal: str
    files: list[str]
    commit: str | None
    conflicts: list[ConflictPlace] = []
    remaining: list[str] = []
    """The files that the proposal still changes, if only a part of it was taken."""


class UndoneProposal(Data):
    proposal: str
    files: list[str]


class OpenedProposal(Data):
    proposal: str
    path: str


class ExecResult(Data):
    proposal: str
    exit_code: int
    output: str


class BranchedProposal(Data):
    proposal: str
    branch: str
    commit: str


class PreviewHunk(Data):
    """Changed lines without context, counted from 1. A side with no lines starts at the line after the gap."""

    id: str
    before_line: int
    before_count: int
    after_line: int
    after_count: int


class FileSides(Data):
    path: str
    before: str | None
    after: str | None
    hunks: list[PreviewHunk] = []
    """This is empty for a file that can only be taken whole: one that is new, deleted, binary or a symlink."""


class ProposalPreview(Data):
    id: str
    title: str
    text: str
    patch: str
    files: list[FileSides]
    standing: Standing | None = None
    proposal: Proposal


class TransferResult(Data):
    buffers: dict[str, str]
    """The new text of files that are open in the editor, by path."""
    written: list[str]
    """The files that were changed on disk."""
    conflicts: list[ConflictPlace] = []
    remaining: list[str] = []
    """The files that the proposal still changes, if only a part of it was taken."""


# Teams.


class TeamEnding(Data):
    team: str | None
    tasks_left: list[Task]


class Recipients(Data):
    to: list[str]


class Stopped(Data):
    stopped: str
    """The name of the member, or of the team."""


class MemberMode(Data):
    member: str
    mode: str


class Deleted(Data):
    deleted: str


class GoneTeam(Data):
    """A team that was deleted while a client looked at it."""

    name: str
    state: Literal["deleted"] = "deleted"


# Playbooks.


class PlaybookInput(Data):
    description: str
    default: str | None


class PlaybookBrief(Data):
    name: str
    source: str
    description: str = ""
    inputs: dict[str, PlaybookInput] = {}
    waves: int = 0
    tasks: int = 0
    needs_trust: bool = False
    error: str | None = None


class PlaybookRunId(Data):
    run: str | None
    """None if an orchestrator made no plan."""


class PlaybookRunBrief(PlaybookRunId):
    state: str
    goal: str
    playbook: str
    reason: str | None
    jobs: list[str]
    usage: Usage


class GateError(Data):
    """One reason why a gate did not pass."""

    problem: str
    output: str = ""
    tasks: list[str]
    """Who must mend it."""
    place: list[str | int] = []
    """Of the criterion or contract in the playbook."""


class GateFailure(Data):
    wave: str
    misses: list[GateError]
    sent_back: list[str]
    """Empty if the run stopped."""


class PlaybookProgress(PlaybookRunId):
    state: str
    plan: dict[str, JsonValue]
    """A plan.v1 artifact, as docs/playbooks.md describes it."""
    replies: dict[str, str]
    passed: list[str]
    failures: list[GateFailure]
    synthesis: dict[str, JsonValue] | None
    notes: list[str]
    findings: list[Finding]
    playbook_file: str
    blackboard: str


class PlaybookStatus(PlaybookRunBrief, PlaybookProgress):
    pass


class PlaybookResult(EditResult, PlaybookProgress):
    pass


# Workflows.


class WorkflowArgument(Data):
    description: str = ""
    required: bool = False
    default: JsonValue = None


class WorkflowBrief(Data):
    name: str
    description: str = ""
    phases: list[JsonValue] = []
    args: dict[str, WorkflowArgument] = {}
    error: str | None = None
    source: str
    trusted: bool


class WorkflowProgress(Data):
    run: str
    workflow: str
    proposal: str | None
    findings: list[Finding]
    failures: list[str]
    phases: list[str]
    agents: dict[str, int]
    """How many agents ran, were replayed and failed."""


class WorkflowResult(EditResult, WorkflowProgress):
    pass


class IncompleteWorkflows(Data):
    incomplete_workflows: dict[str, str]
    """Why each did not finish, by its name."""


# Permissions, spending and the daemon itself.


class PermissionVerdict(Data):
    decision: str
    layer: str
    rule: str | None
    why: str
    sandboxed: bool


class Costs(Data):
    today: Usage
    today_everywhere: Usage
    last_30_days: Usage
    models: dict[str, Usage]
    """The last 30 days, by model."""
    day_usd: float
    background_today_usd: float


class TrustState(Data):
    trusted: bool


class UntrustedSetting(Data):
    file: str
    key: str
    value: str
    """The value as JSON text, with secrets masked."""


class TrustListing(TrustState):
    digest: str
    settings: list[UntrustedSetting]


class DaemonStatus(Data):
    running: Literal[True] = True
    pid: int
    version: str
    protocol: int
    started: float
    jobs: int
    indexing: bool
    sdk_loaded: bool


class DaemonStopped(Data):
    running: Literal[False] = False
    pid: None = None
