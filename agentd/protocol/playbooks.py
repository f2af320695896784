"""The requests about playbooks and their runs."""

from __future__ import annotations

from agentd.protocol.basics import Data
from agentd.protocol.requests import ToolRequest


class PlaybookRequest(Data):
    playbook: str = ""
    """A name, or a file's absolute path. Empty for all that have a name."""


class PlaybookRunRef(Data):
    run: str = ""
    """The id of a run or of one of its jobs, or the start of it. Empty for the latest."""


class PlaybookWork(ToolRequest):
    pause: bool = False
    """Stop after the next gate that passes."""


class PlaybookRunRequest(PlaybookWork):
    playbook: str
    goal: str | None = None
    inputs: dict[str, str] = {}


class PlaybookResumeRequest(PlaybookWork, PlaybookRunRef):
    message: str | None = None
    """An instruction for the orchestrator, which may replan the waves that have not begun."""
