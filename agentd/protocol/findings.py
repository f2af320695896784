"""The methods that list, place, dismiss and compare findings."""

from __future__ import annotations

from agentd.protocol.basics import Data, Severity
from agentd.protocol.calls import AgentRequest, ById, JobResult
from agentd.protocol.reviews import Finding


class FindingsRequest(Data):
    id: str | None = None
    all: bool = False
    here: bool = False
    severity: Severity | None = None
    """The least severity to list."""
    path: str | None = None
    """A file or a folder, from the repository's root."""


class LocateRequest(Data):
    paths: list[str]
    ids: list[str] = []
    """Findings that may have moved to those files from others."""
    buffers: dict[str, str] = {}


class RestoreRequest(ById):
    more_ids: list[str] = []
    """With any of these, the answer is a list."""


class DismissRequest(RestoreRequest):
    reason: str | None = None
    share: bool = False
    """Also write a file to commit, with which the dismissal holds in every clone."""


class DismissedFinding(Finding):
    note: str | None
    """The id of the note that was proposed from the user's reason."""


class CompareRequest(AgentRequest):
    bug: str
    findings: list[str]


class Comparison(JobResult):
    same: bool
    """Whether one of the findings is about the known bug."""
