"""The review's prompts, which are the Markdown files in this folder."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from agentd.agent.prompting import described, prompt_file, quoted, with_rules
from agentd.definitions.rules import Rules
from agentd.protocol import Finding
from agentd.terminal import one_line

_BUILT_ON = {"specialist": "reviewer", "advocate": "verifier"}


def system(role: str, rules: Rules, paths: Iterable[str]) -> str:
    """`paths` are the files to be judged, some of which may have rules of their own."""
    texts = {**rules.always, **rules.for_path(*sorted(paths))}
    base_prompt = "\n\n".join(prompt_file(__name__, name) for name in (_BUILT_ON.get(role), role) if name)
    return with_rules(base_prompt, prompt_file(__name__, "rules"), texts)


def speciality(name: str) -> str:
    return f"# Your speciality: {name}\n\n{prompt_file(__name__, name)}"


def dispute(finding: Finding, beside: Sequence[Finding]) -> str:
    """What the advocate is told beyond the claim."""
    rows = ["# What the specialists said"] if finding.positions else []
    for each in finding.positions:
        rows += ["", f"{each.by}, severity {each.severity}:", *quoted(each.claim)]
        if each.cites and each.support == "code":
            rows += [f"It cites {one_line(each.cites.path)}:{each.cites.line}:", *quoted(each.cites.quote)]
    if beside:
        rows += ["", "# Other findings on the same lines", *(f"\n## {each.id}\n{described(each)}" for each in beside)]
    return "\n".join(rows)


def earlier(findings: Sequence[tuple[str, Finding]]) -> str:
    """Each finding comes with its standing."""
    return _listed("earlier", findings)


def fixing(findings: Sequence[Finding]) -> str:
    return _listed("fixing", [("open", each) for each in findings])


def claim(finding: Finding, dismissed: Sequence[Finding]) -> str:
    nearby = [_listed("dismissed", [("dismissed", each) for each in dismissed])] if dismissed else []
    unmatched = []
    if finding.unmatched_quote is not None:
        unmatched = ["\n".join([prompt_file(__name__, "unmatched"), *quoted(finding.unmatched_quote)])]
    return "\n\n".join(["# The claim", described(finding), *unmatched, *nearby])


def remembered(notes: Sequence[str]) -> str:
    return "\n\n".join([prompt_file(__name__, "notes"), *notes])


def _listed(name: str, findings: Sequence[tuple[str, Finding]]) -> str:
    listed = (f"## {each.id} ({standing})\n{described(each)}" for standing, each in findings)
    return "\n\n".join([prompt_file(__name__, name), *listed])
