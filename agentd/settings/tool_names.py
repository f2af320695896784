"""Notice the rules and matchers that name a tool which agentd does not have, and so never apply."""

from __future__ import annotations

from fnmatch import fnmatchcase

from agentd.settings.hooks import exact_names
from agentd.settings.parse import Values, nearest

TOOL_NAMES = (
    *("Read", "Grep", "Glob", "Log", "Blame", "Symbol"),
    *("Edit", "Write", "Bash", "AskUserQuestion"),
    *("Agent", "Merge", "ToolSearch", "Skill", "SearchTranscript", "ReadResult", "SearchMemory", "Remember"),
    *("ListMcpResources", "ReadMcpResource"),
    *("TeamCreate", "TeamDelete", "SendMessage", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList", "TaskClaim"),
    *("StructuredOutput", "Workflow"),
    *("RunPlan", "BlackboardWrite", "BlackboardRead"),
    *("ReportFindings", "ReportVerdict", "ReportReproduction"),
)
_TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")


def missing_tools(values: Values) -> list[str]:
    """`values` are valid. Each name that is a near miss comes with the name that was probably meant."""
    groups = [group for event in _TOOL_EVENTS for group in values.get("hooks", {}).get(event, ())]
    rules = [rule for kind in ("allow", "ask", "deny") for rule in values.get("permissions", {}).get(kind, ())]
    rules += [handler["if"] for group in groups for handler in group["hooks"] if handler.get("if")]
    names = [rule.partition("(")[0].strip() for rule in rules]
    names += [name for group in groups for name in exact_names(group.get("matcher") or "")]
    own = (name for name in dict.fromkeys(names) if not name.startswith("mcp__"))
    missing = [name for name in own if not any(fnmatchcase(tool, name) for tool in TOOL_NAMES)]
    return [f"{name} ({meant}?)" if (meant := nearest(name, TOOL_NAMES, cutoff=0.8)) else name for name in missing]
