"""A review: what is asked for, and its findings."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field

from agentd.protocol.basics import Data, Depth, Evidence, FindingState, Severity, Usage
from agentd.protocol.calls import AgentRequest

Support = Literal["decision", "proof", "code", "argument", "misquote"]
SarifLog = dict[str, Any]
"""A review in the form that SARIF 2.1.0 defines."""


class PushedRef(Data):
    local_ref: str
    local_id: str
    remote_ref: str
    remote_id: str


class Push(Data):
    kind: Literal["push"] = "push"
    remote: str
    refs: list[PushedRef]
    remote_has: list[str] | None = None
    """More commits that the remote has said it has. With None, its tracking refs stand in for those."""


class Unpushed(Data):
    """What a push of the current branch would send."""

    kind: Literal["unpushed"] = "unpushed"
    commit: str | None = None
    branch: str | None = None
    """A hook names both, as the checkout may have moved on by the time that the daemon looks."""


class Revision(Data):
    kind: Literal["revision"] = "revision"
    revision: str


class Branch(Data):
    """All that a branch adds to the default branch."""

    kind: Literal["branch"] = "branch"
    name: str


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


Scope = Push | Unpushed | Revision | Branch | Staged | Uncommitted | Selection


class ReviewRequest(AgentRequest):
    scope: Annotated[Scope, Field(discriminator="kind")]
    depth: str | None = None
    description: str = ""
    no_cache: bool = False
    dry_run: bool = False
    sarif: bool = False
    report: bool = False
    """For `review`: answer with a ReviewReport."""
    checks_only: bool = False
    """For `gate`: go on without a model this once. What a model has found before still blocks."""
    framework_pid: int | None = None
    """The pre-commit framework's process, which holds the user's unstaged edits while it lives."""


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
    severity: Severity | None = None
    """How grave the verifier held the failure to be."""
    confined: bool = False
    """Whether it ran in a review's sandbox, and so needs neither approval nor anything that the settings open."""


class Quoted(Data):
    path: str
    line: int
    quote: str


class Position(Data):
    """What one member of a deep review's team holds about a finding."""

    by: str
    severity: Severity | None
    """None if it holds that there is no defect."""
    claim: str
    cites: Quoted | None = None
    support: Support = "argument"
    """What the daemon could check."""


class Disagreement(Data):
    about: Literal["validity", "severity"]
    positions: list[Position]
    better_supported: str
    why: str
    summary: str
    """All of it, in words."""


class Specialist(Data):
    name: str
    state: Literal["finished", "unfinished", "failed", "not-chosen"]
    why: str
    """Why it was chosen, or was not."""
    failure: str | None = None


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
    unmatched_quote: str | None = None
    """What the reviewer quoted, if that is not in the file. The finding's place is then approximate."""
    excerpt: Excerpt | None = None
    proof: Proof | None = None
    state: FindingState = "open"
    reason: str | None = None
    """Why the user dismissed it, or the verifier refuted it."""
    shared_in: str | None = None
    """The committed file that dismissed it, unless the user of this clone did."""
    found_by: list[str] = []
    positions: list[Position] = []
    disagreements: list[Disagreement] = []
    unproven: str | None = None
    """Why the verifier's reproduction did not count."""
    regraded: str | None = None
    """Why the verifier changed the reviewer's severity."""
    raised: bool = False
    """Whether it is `high` only because it is a proven regression, which the verifier held to be `medium`."""
    commit: str | None = None
    """The commit that introduced it, or None while it is not committed."""
    branches: list[str] = []
    """The branches on which it is open. A review's result names only the branch that was reviewed."""
    changed: bool = False
    """Whether its code, or the function around that, has been edited since a model judged it."""
    here: bool = True
    """Whether the checkout that asked holds it, in HEAD or in its files."""


class Coverage(Data):
    path: str
    read: Literal["full", "partial", "none", "skipped"]
    why: str | None = None


class Review(Data):
    status: Literal["complete", "checks-only", "incomplete"]
    blocking: bool = False
    blocking_ids: list[str] = []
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
    specialists: list[Specialist] = []
    team: str | None = None


class ReviewReport(Data):
    """A review, with what a client needs to publish it in a form of its own."""

    review: Review
    extent: str
    """What was reviewed, in words."""
    blocking: list[str]
    """The ids of the findings that block."""
    sarif: SarifLog | None


class ReviewerPrompt(Data):
    system: str
    prompt: str


class ReviewPreview(Data):
    """What a review would send to the model."""

    base: str
    head: str
    requests: list[ReviewerPrompt]


class Unread(Data):
    """Work in a checkout whose review could not be finished."""

    reason: str | None
    paths: list[str]
    snapshot: str | None = None
    """The title of the uncommitted work that it is about. None for the branch's commits."""
