"""What an item may do on a worker: only what both its sender and the worker's operator allow."""

from __future__ import annotations

from agentd.errors import AgentdError
from agentd.policy.patterns import Rule, parse_rule
from agentd.settings.tool_traits import traits_of, writing_tool_names


def grant(operator: list[str] | None, sender: list[str] | None) -> tuple[list[str], list[str]]:
    """Return the rules to allow and the tools to withhold, given the --allowed-tools of both sides."""
    own = [parse_rule(text) for text in operator or ()]
    file_editors = {tool for tool in writing_tool_names() if traits_of(tool).path_field}
    offered = file_editors if operator is None else {rule.tool for rule in own}
    if sender is None:
        return operator or [], [tool for tool in writing_tool_names() if tool not in offered]
    asked, allowed = [parse_rule(text) for text in sender], []
    for rule in asked:
        is_covered = any(_covers(own_rule, rule) for own_rule in own)
        both = [rule] if is_covered else [own_rule for own_rule in own if _covers(rule, own_rule)]
        if traits_of(rule.tool).writes and (rule.tool not in offered or (rule.tool == "Bash" and not both)):
            raise AgentdError(f"it does not allow {rule.text}", "Give `agentd worker` that in --allowed-tools.")
        allowed += [granted.text for granted in both]
    return allowed, [tool for tool in writing_tool_names() if tool not in {rule.tool for rule in asked}]


def _covers(wide: Rule, narrow: Rule) -> bool:
    return wide.names(narrow.tool) and wide.spec in (None, narrow.spec)
