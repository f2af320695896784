"""Find the rules that can never match a tool call, and say why."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice

from agentd.errors import UsageError
from agentd.secrets import mask
from agentd.settings.hooks import TOOL_EVENTS, exact_names
from agentd.settings.parse import Values, nearest
from agentd.settings.section import split_rule
from agentd.settings.tool_names import MCP_PREFIX, usual_spelling
from agentd.settings.tool_traits import BUILT_IN_TOOLS, traits_of

# What people write in a path pattern that gitignore syntax takes literally.
_PATH_MISTAKES = {
    r"^!": "a rule cannot be negated",
    r"""^["'`\u201c\u2018].*["'`\u201d\u2019]$""": "the quotes would be part of the file's name",
    r"(^|/)\.\.(/|$)|./\./|[^/]//": "a path cannot hold .., /./ or //; start it with ~/ or // to leave the repository",
    r"\{.*,.*\}|, |,\*": "a rule holds one pattern, so write a rule for each",
    r"\\\w": "folders are separated by /",
    r"^\$(\{|[A-Z_]+/)": "variables are not expanded; ~/ is your home folder and / the repository's root",
    r"^(file_path|path):|:\*$": "the brackets hold a gitignore pattern and nothing else",
}
_SEVERAL_COMMANDS = re.compile(r"""[^"'\\]*(&&|\||;)[^"'\\]*""")


def unmatchable_rules(values: Values) -> Iterator[str]:
    """Yield a sentence for each rule that can never match. `values` must be valid settings."""
    for kind, rule in _rules(values):
        if cause := _cause(kind, *split_rule(rule)):
            yield f'the {kind} rule "{rule}" can never match: {cause}'


def refuse_unmatchable_rules(values: Values, name: str) -> None:
    """Refuse the file `name` if one of its rules does nothing, since the user would rely on that rule."""
    if faults := "; ".join(islice(unmatchable_rules(values), 5)):
        raise UsageError(f"{name}: {mask(faults)}", "Correct the rule, or remove it.")


def missing_tools(values: Values) -> list[str]:
    """Return the tools in rules and matchers that agentd lacks, each with the name that was probably meant."""
    names = [split_rule(rule)[0] for _, rule in _rules(values)]
    names += [usual_spelling(name) for group in _groups(values) for name in exact_names(group.get("matcher") or "")]
    return [_with_suggestion(name) for name in dict.fromkeys(names) if not _may_exist(name)]


def _groups(values: Values) -> list[Values]:
    return [group for event in TOOL_EVENTS for group in values.get("hooks", {}).get(event, ())]


def _rules(values: Values) -> Iterator[tuple[str, str]]:
    """Yield each rule with the key that holds it."""
    for kind in ("allow", "ask", "deny"):
        yield from ((kind, rule) for rule in values.get("permissions", {}).get(kind, ()))
    for group in _groups(values):
        yield from (("if", handler["if"]) for handler in group["hooks"] if handler.get("if"))


def _cause(kind: str, tool: str, spec: str | None) -> str | None:
    if not _may_exist(tool):
        return f"agentd has no tool named {_with_suggestion(tool)}"
    if spec is None:
        return None
    if kind != "allow":  # An allow rule that "always" saved may name a file with any of these in its name.
        mistakes = _PATH_MISTAKES if traits_of(tool).path_field else {}
        return next((cause for mistake, cause in mistakes.items() if re.search(mistake, spec)), None)
    if tool == "Bash" and _SEVERAL_COMMANDS.fullmatch(spec):
        return "each part of a command is judged alone, so write a rule for each"
    if not any(fnmatchcase(name, tool) for name, traits in BUILT_IN_TOOLS.items() if traits.judged_field):
        return f"only deny and ask rules look at the input of {tool}, so leave out the brackets"
    return None


def _may_exist(tool: str) -> bool:
    """Tell whether a tool may exist. Which tools an MCP server has is not known until it runs."""
    start, wildcard, _ = tool.partition("*")
    if wildcard and (start.startswith(MCP_PREFIX) or MCP_PREFIX.startswith(start)):
        return True
    if tool.startswith(MCP_PREFIX):
        return not tool.endswith("__")
    return any(fnmatchcase(name, tool) for name in BUILT_IN_TOOLS)


def _with_suggestion(tool: str) -> str:
    meant = "mcp__SERVER__TOOL" if tool.lower().startswith("mcp") else nearest(tool, list(BUILT_IN_TOOLS), cutoff=0.7)
    return f"{tool} ({meant}?)" if meant else tool
