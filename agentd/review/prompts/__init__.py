"""The review's prompts, which are the Markdown files in this folder."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from agentd.agent.prompting import described, prompt_file, with_rules
from agentd.definitions.rules import Rules
from agentd.protocol import Finding


def system(role: str, rules: Rules, paths: Iterable[str]) -> str:
    """`paths` are the files to be judged, some of which may have rules of their own."""
    texts = {**rules.always, **rules.for_path(*sorted(paths))}
    return with_rules(prompt_file(__name__, role), prompt_file(__name__, "rules"), texts)


def earlier(findings: Sequence[tuple[str, Finding]]) -> str:
    """Each finding comes with its standing."""
    return _listed("earlier", findings)


def fixing(findings: Sequence[Finding]) -> str:
    return _listed("fixing", [("open", each) for each in findings])


def claim(finding: Finding, dismissed: Sequence[Finding]) -> str:
    nearby = [_listed("dismissed", [("dismissed", each) for each in dismissed])] if dismissed else []
    return "\n\n".join(["# The claim", described(finding), *nearby])


def remembered(notes: Sequence[str]) -> str:
    return "\n\n".join([prompt_file(__name__, "notes"), *notes])


def _listed(name: str, findings: Sequence[tuple[str, Finding]]) -> str:
    listed = (f"## {each.id} ({standing})\n{described(each)}" for standing, each in findings)
    return "\n\n".join([prompt_file(__name__, name), *listed])
