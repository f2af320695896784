"""Split a line of permission rules. The command line imports this, so it loads nothing heavy."""

import re

_RULE = re.compile(r"[^,\s(]+(?:\(.*?\)(?=\s*,|\s+[A-Z]\w*(?:[(,\s]|$)|\s+mcp__|\s*$))?|[^,\s]+")


def split_rules(text: str) -> list[str]:
    """Split a line into rules at commas and spaces, except inside a rule's brackets.

    A bracket that is not closed stays in the list, to be refused. Dropping it would turn `Bash(git diff` into `Bash`.
    """
    return _RULE.findall(text)
