"""The review's prompts, which are the Markdown files in this folder."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

from agentd.protocol import Finding
from agentd.review.listing import path_label, quoted


@cache
def _text(name: str) -> str:
    return files(__name__).joinpath(f"{name}.md").read_text(encoding="utf-8").strip()


def system(role: str, rules: Mapping[str, str]) -> str:
    """The rules go here and not in the pack, where a cut could reach them."""
    documents = [f'<rules file="{name}">\n{_enclosed(text)}\n</rules>' for name, text in rules.items()]
    return "\n\n".join([_text(role), *([_text("rules"), *documents] if rules else [])])


def earlier(findings: Sequence[Finding]) -> str:
    return "\n\n".join([_text("earlier"), *(f"## {each.id} ({each.state})\n{_described(each)}" for each in findings)])


def claim(finding: Finding) -> str:
    return f"# The claim\n\n{_described(finding)}"


def _described(finding: Finding) -> str:
    code = "Removed code:" if finding.removed else "Code:"
    rows = [f"At {path_label(finding.path)}:{finding.line}, severity {finding.severity}."]
    rows += [*quoted(finding.title), *quoted(finding.explanation), code, *quoted(finding.quote)]
    if finding.state == "dismissed" and finding.reason:
        rows += ["The author's reason:", *quoted(finding.reason)]
    return "\n".join(rows)


def _enclosed(text: str) -> str:
    return text.replace("</rules", "<\\/rules")
