"""Proposals, and what agents ask of the user."""

from __future__ import annotations

from typing import Literal

from agentd.protocol.basics import Data, Usage
from agentd.protocol.reviews import Finding


class CheckResult(Data):
    command: str
    status: Literal["passed", "failed", "failed_before", "not_run"]
    output: str = ""
    """Its end; for `not_run`, why."""
    refused: bool = False
    """Whether it was not run because there is no sandbox and the user did not say yes."""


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
    agent: str | None = None
    """The sub-agent whose work this is, if it was not merged into the main agent's."""
    conflicts: list[str] = []
    """Files that were handed back to that agent with conflict markers."""
    conversation: str | None = None
    """Names the folder with its agents' checkpoints and long tool results."""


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


class Offer(Data):
    """The fix that a hook may offer on its terminal."""

    findings: list[str]
    proposal: str | None = None
    under_way: bool = False
