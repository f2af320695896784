"""Helpers for writing the prompts of every kind of agent."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from agentd.protocol import Finding
from agentd.terminal import one_line

_IN_ATTRIBUTE = str.maketrans({'"': "&quot;", "<": "&lt;", ">": "&gt;"})


@cache
def prompt_file(package: str, name: str) -> str:
    return files(package).joinpath(f"{name}.md").read_text(encoding="utf-8").strip()


def with_rules(system: str, introduction: str, rules: Mapping[str, str]) -> str:
    """Add the rules to the system prompt, which is never shortened."""
    enclosed = {name: text.replace("</rules", "<\\/rules") for name, text in rules.items()}
    documents = [
        f'<rules file="{one_line(name).translate(_IN_ATTRIBUTE)}">\n{text}\n</rules>' for name, text in enclosed.items()
    ]
    return "\n\n".join([system, introduction, *documents]) if rules else system


def quoted(text: str) -> list[str]:
    """Mark every line of a text that somebody else wrote, so that none can pass for part of the prompt."""
    return [f"> {line}".rstrip() for line in text.splitlines()]


def described(finding: Finding) -> str:
    """Describe a finding to a model, with everything that a model or a user wrote quoted."""
    code = "Removed code:" if finding.removed else "Code:"
    rows = [f"At {one_line(finding.path)}:{finding.line}, severity {finding.severity}."]
    rows += [*quoted(finding.title), *quoted(finding.explanation), code, *quoted(finding.quote)]
    if finding.state == "dismissed" and finding.reason:
        rows += ["The author's reason:", *quoted(finding.reason)]
    return "\n".join(rows)


def reported(finding: Finding) -> str:
    """Describe a finding to an agent that will act on it, with its suggestion and its proof."""
    rows = ["# The finding", "", described(finding)]
    if finding.suggestion is not None:
        rows += ["The reviewer's suggestion, which nobody has checked:", *quoted(finding.suggestion)]
    if proof := finding.proof:
        rows += ["A reproduction, which may not be among your files, printed:", *quoted(proof.output)]
    return "\n".join(rows)
