"""Teams: the records in their files, how clients see them, and the methods about them."""

from __future__ import annotations

from typing import Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from agentd.protocol.basics import Data, Usage
from agentd.protocol.calls import ToolRequest
from agentd.protocol.edits import Proposal

LEAD = "team-lead"
MemberState = Literal["working", "idle", "dead", "stopped"]
TaskStatus = Literal["pending", "in_progress", "completed"]


class _Filed(Data):
    """A record in a team's files. Keys that another program has added are kept."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, extra="allow", defer_build=True
    )


class _MemberFacts(_Filed):
    """What a team's files and its clients both know of a member."""

    name: str
    agent_id: str
    agent_type: str
    reason: str | None = None
    """Why it is dead or stopped."""
    model: str | None = None
    mode: str | None = None
    """The permission mode that the user has narrowed it to."""
    awaits_plan_approval: bool = False
    proposal: str | None = None
    usage: Usage = Usage()


class Member(_MemberFacts):
    state: MemberState = "working"
    prompt: str = ""

    @property
    def active(self) -> bool:
        return self.state in ("working", "idle")


class Roster(_Filed):
    format: int = 1
    name: str
    kind: Literal["team", "review"] = "team"
    goal: str = ""
    job: str | None = None
    """The latest job that ran the team."""
    conversation: str | None = None
    """The id of the lead's conversation."""
    created: float = 0
    members: list[Member] = []


class Task(_Filed):
    id: str
    subject: str
    description: str = ""
    active_form: str | None = None
    owner: str | None = None
    status: TaskStatus = "pending"
    blocks: list[str] = []
    blocked_by: list[str] = []


class Mail(_Filed):
    sender: str = Field(alias="from")
    text: str
    summary: str | None = None
    timestamp: str = ""
    read: bool = False


class MemberView(_MemberFacts):
    state: MemberState | Literal["interrupted"]
    waits_for_user: bool = False
    status: str = ""
    """Its state, and all that qualifies it, in words."""
    task: str | None = None


class TaskView(Task):
    open_blockers: list[str] = []


class MessageView(_Filed):
    sender: str = Field(alias="from")
    to: str
    text: str
    summary: str | None = None
    timestamp: str = ""


class TeamSummary(Data):
    name: str
    kind: str
    goal: str
    job: str | None
    created: float
    state: str
    """`running`, how its job ended, or `ended` if that is no longer known."""
    reason: str | None
    members: list[MemberView]
    tasks: list[TaskView]
    usage: Usage
    proposals: list[Proposal]


class TeamView(TeamSummary):
    messages: list[MessageView]
    """The latest, oldest first."""


class TeamFrame(Data):
    """What a client that watches a team is sent."""

    team: TeamView
    text: str
    changes: str
    """What is new since the last frame; in the first, everything."""


class TeamRunRequest(ToolRequest):
    goal: str


class TeamResumeRequest(ToolRequest):
    team: str
    text: str = ""
    """More words for the lead."""


class TeamRequest(Data):
    team: str = ""
    """Empty means the one that is running, or else the latest."""


class TeamSendRequest(TeamRequest):
    to: str
    text: str


class TeamMemberRequest(TeamRequest):
    member: str | None = None
    mode: str | None = None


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
