"""A review as SARIF 2.1.0."""

from __future__ import annotations

import os
from typing import Any
from urllib.parse import quote

from agentd import __version__
from agentd.findings.standing import blocks
from agentd.protocol import Finding, Review
from agentd.review.render import not_read, team
from agentd.settings.schema import ReviewSettings

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_RULES = {
    "review": "A defect found by the model review",
    "secret": "A secret was added",
    "conflict-marker": "A merge conflict marker was left in",
    "syntax-error": "A file no longer parses",
    "missing-definition": "A removed or renamed definition is still used",
}


def log(review: Review, settings: ReviewSettings) -> dict[str, Any]:
    remarks = [("error", review.reason), ("warning", not_read(review)), *(("note", note) for note in review.notes)]
    remarks += [("note", sentence) for sentence in team(review)]
    remarks += [("note", f"Set aside: {_description(finding)}") for finding in review.refuted if finding.disagreements]
    rules = [{"id": rule, "shortDescription": {"text": text}} for rule, text in _RULES.items()]
    invocation = {
        "executionSuccessful": review.status != "incomplete",
        "toolExecutionNotifications": [
            {"level": level, "message": _message(text)} for level, text in dict.fromkeys(remarks) if text
        ],
    }
    run = {
        "tool": {"driver": {"name": "agentd", "version": __version__, "rules": rules}},
        "invocations": [invocation],
        "results": [_result(finding, settings) for finding in (*review.findings, *review.dismissed)],
        "properties": review.model_dump(include={"status", "base", "head", "coverage"}),
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(finding: Finding, settings: ReviewSettings) -> dict[str, Any]:
    region = {"startLine": finding.line, "endLine": finding.end_line}
    artifact = {"uri": quote(os.fsencode(finding.path)), "uriBaseId": "%SRCROOT%"}
    result: dict[str, Any] = {
        "ruleId": finding.rule,
        "level": "error" if blocks(finding, settings) else "note" if finding.severity == "low" else "warning",
        "message": _message(_description(finding)),
        "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": region}}],
        "partialFingerprints": {"agentdFinding/v1": finding.id},
        "properties": finding.model_dump(include={"severity", "source", "evidence"}),
    }
    if finding.state == "dismissed":
        result["suppressions"] = [{"kind": "external", "justification": finding.reason or "Dismissed."}]
    return result


def _description(finding: Finding) -> str:
    return "\n\n".join(
        [finding.title, finding.explanation, *(disagreement.summary for disagreement in finding.disagreements)]
    )


def _message(text: str) -> dict[str, str]:
    """In SARIF's plain text, `[text](target)` is a link and `{0}` a placeholder."""
    return {"text": text.replace("](", "] (").replace("{", "{{").replace("}", "}}")}
