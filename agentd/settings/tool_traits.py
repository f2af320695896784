"""What each built-in tool is like. Rules and settings read this without loading the tools, and `Tool.traits` too."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ToolTraits:
    effect: Literal["explores", "recalls", "coordinates", "writes", "unknown"]
    """What a call does.

    - explores: it only looks at the repository.
    - recalls: it only fetches something else for the model, such as a note or an earlier result.
    - coordinates: it only deals with the user, other agents or agentd. Any call that it leads to is judged itself.
    - writes: it may change the agent's files.
    - unknown: it may do anything, so it always needs permission.
    """
    path_field: str | None = None
    """The field of its input that holds the path which rules judge."""
    default_path: str | None = None
    command_field: str | None = None
    """The field of its input that holds the shell command which rules judge."""
    for_reviewers: bool = False
    """Whether a reviewer or a verifier needs it, so that a rule against it weakens a review."""
    keeps_results: bool = False
    """Whether its results are never cleared to make room, because no second call would bring them back."""

    @property
    def read_only(self) -> bool:
        return self.effect in ("explores", "recalls")

    @property
    def harmless(self) -> bool:
        """Whether it needs no permission, unless a rule says so."""
        return self.read_only or self.effect == "coordinates"

    @property
    def writes(self) -> bool:
        return self.effect == "writes"

    @property
    def judged_field(self) -> str | None:
        """The input field that rules judge, if the tool has one. Judging such a call needs a worktree."""
        return self.path_field or self.command_field


_UNKNOWN = ToolTraits("unknown")

BUILT_IN_TOOLS = {
    "Read": ToolTraits("explores", path_field="file_path", for_reviewers=True),
    "Grep": ToolTraits("explores", path_field="path", default_path=".", for_reviewers=True),
    "Glob": ToolTraits("explores", path_field="path", default_path=".", for_reviewers=True),
    "Log": ToolTraits("explores", path_field="path", default_path=".", for_reviewers=True),
    "Blame": ToolTraits("explores", path_field="file_path", for_reviewers=True),
    "Symbol": ToolTraits("explores", for_reviewers=True),
    "Edit": ToolTraits("writes", path_field="file_path", for_reviewers=True),
    "Write": ToolTraits("writes", path_field="file_path", for_reviewers=True),
    "Bash": ToolTraits("writes", command_field="command", for_reviewers=True),
    "AskUserQuestion": ToolTraits("coordinates", keeps_results=True),
    "Agent": ToolTraits("coordinates", keeps_results=True),
    # The sub-agent's writes were permitted by rules at least as strict as the caller's.
    "Merge": ToolTraits("coordinates"),
    "ToolSearch": ToolTraits("recalls", keeps_results=True),
    # A skill's commands and its sub-agent's calls are each judged on their own.
    "Skill": ToolTraits("recalls", keeps_results=True),
    "SearchTranscript": ToolTraits("recalls"),
    "ReadResult": ToolTraits("recalls", for_reviewers=True),
    "SearchMemory": ToolTraits("recalls"),
    "Findings": ToolTraits("recalls"),
    "Remember": ToolTraits("coordinates"),
    # A server can read what the agent's own rules and sandbox keep from it.
    "ListMcpResources": _UNKNOWN,
    "ReadMcpResource": _UNKNOWN,
    "TeamCreate": ToolTraits("coordinates"),
    "TeamDelete": ToolTraits("coordinates"),
    "SendMessage": ToolTraits("coordinates"),
    "TaskCreate": ToolTraits("coordinates"),
    "TaskUpdate": ToolTraits("coordinates"),
    "TaskGet": ToolTraits("coordinates"),
    "TaskList": ToolTraits("coordinates"),
    "TaskClaim": ToolTraits("coordinates"),
    "StructuredOutput": ToolTraits("coordinates"),
    # The user has trusted the workflow's script, and its agents' calls are each judged.
    "Workflow": ToolTraits("coordinates"),
    "RunPlan": ToolTraits("coordinates"),
    "Replan": ToolTraits("coordinates"),
    "BlackboardWrite": ToolTraits("coordinates"),
    "BlackboardRead": ToolTraits("recalls"),
    "ReportFindings": ToolTraits("coordinates", for_reviewers=True),
    "ReportVerdict": ToolTraits("coordinates", for_reviewers=True),
}


def traits_of(tool: str) -> ToolTraits:
    """Return a tool's traits. Nothing is assumed of a tool that is not built in, such as an MCP server's."""
    return BUILT_IN_TOOLS.get(tool, _UNKNOWN)


def writing_tool_names() -> list[str]:
    return [name for name, traits in BUILT_IN_TOOLS.items() if traits.writes]
