"""A review and its findings."""

from __future__ import annotations

from typing import Literal

from agentd.protocol.basics import Data, Depth, Evidence, FindingState, Severity, Usage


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


class Unread(Data):
    """What a branch's last review could not finish."""

    reason: str | None
    paths: list[str]
    snapshot: str | None = None
    """The title of the uncommitted work that it is about. None for the branch's commits."""
