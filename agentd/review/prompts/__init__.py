"""The review's prompts, which are the Markdown files in this folder."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from agentd.agent.prompting import described, prompt_file, quoted, with_rules
from agentd.definitions.rules import Rules
from agentd.protocol import Finding
from agentd.terminal import one_line


def system(rules: Rules, paths: Iterable[str]) -> str:
    """Return the system prompt of every role. `paths` are the files to be judged, which may have rules of their own."""
    texts = {**rules.always, **rules.for_path(*sorted(paths))}
    return with_rules(prompt_file(__name__, "system"), prompt_file(__name__, "rules"), texts)


def role(name: str, *additions: str) -> str:
    """Return a role's instructions. They follow the pack, so that all roles can read that from the prompt cache."""
    return "\n\n".join([f"# Your role: {name}", *(prompt_file(__name__, file) for file in (name, *additions))])


def speciality(name: str) -> str:
    return f"# Your speciality: {name}\n\n{prompt_file(__name__, name)}"


def dispute(finding: Finding, beside: Sequence[Finding]) -> str:
    """Return what the advocate is told beyond the claim."""
    rows = ["# What the specialists said"] if finding.positions else []
    for position in finding.positions:
        rows += ["", f"{position.by}, severity {position.severity}:", *quoted(position.claim)]
        if position.cites and position.support == "code":
            rows += [f"It cites {one_line(position.cites.path)}:{position.cites.line}:", *quoted(position.cites.quote)]
    if beside:
        rows += [
            "",
            "# Other findings on the same lines",
            *(f"\n## {other.id}\n{described(other)}" for other in beside),
        ]
    return "\n".join(rows)


def claim(finding: Finding, dismissed: Sequence[Finding]) -> str:
    nearby = [listed("dismissed", [("dismissed", other) for other in dismissed])] if dismissed else []
    unmatched = []
    if finding.unmatched_quote is not None:
        unmatched = ["\n".join([prompt_file(__name__, "unmatched"), *quoted(finding.unmatched_quote)])]
    return "\n\n".join(["# The claim", described(finding), *unmatched, *nearby])


def team_notes(notes: Sequence[str]) -> str:
    return "\n\n".join([prompt_file(__name__, "notes"), *notes])


def listed(name: str, findings: Sequence[tuple[str, Finding]]) -> str:
    """Return the part of a prompt that lists findings, each with its standing, under the prompt file `name`."""
    entries = (f"## {finding.id} ({standing})\n{described(finding)}" for standing, finding in findings)
    return "\n\n".join([prompt_file(__name__, name), *entries])
