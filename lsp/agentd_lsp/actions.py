"""List the code actions for a place in a file. Listing them asks nothing of a model."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types

from agentd.protocol import WAITING, Finding
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link
from agentd_lsp.notices import inert

KINDS = [types.CodeActionKind.QuickFix, types.CodeActionKind.Refactor, types.CodeActionKind.Source]

_ON_A_FINDING = {"Fix in a worktree": "fix", "Explain": "explain", "Prove": "prove", "Dismiss": "dismiss"}
_ON_A_REPRODUCTION = {"Show the reproduction": "reproduction", "Fix and keep the test": "fixWithTest"}
_ON_A_SELECTION = {
    "Edit with an instruction": "edit",
    "Review the selection": "reviewSelection",
    "Explain the selection": "explainSelection",
    "Write tests": "writeTests",
}
_ON_A_PROPOSAL = dict.fromkeys(WAITING, ("preview", "apply", "open", "retry", "discard")) | {"applied": ("undo",)}

_Offer = tuple[types.CodeActionKind, str, str, Json]


def code_actions(
    editor: Editor, link: Link, path: str, params: types.CodeActionParams, findings: list[Finding]
) -> list[types.CodeAction]:
    """Return actions that carry commands and never edits, which VS Code would apply to text that has changed since."""
    offers = [
        *_for_findings(findings),
        *_for_selection(params.range),
        *(() if editor.is_ours else _for_plain_client(link, path)),
    ]
    uri = params.text_document.uri
    return [
        types.CodeAction(
            title=title,
            kind=kind,
            command=types.Command(title=title, command=f"agentd.{name}", arguments=[{"uri": uri, **argument}]),
        )
        for kind, title, name, argument in offers
        if not params.context.only or kind in params.context.only
    ]


def _for_findings(findings: list[Finding]) -> Iterator[_Offer]:
    for finding in findings:
        which = f": {inert(finding.title)[:50]}" if len(findings) > 1 else ""
        suggestion = {} if finding.suggestion is None else {"Apply suggestion": "applySuggestion"}
        for title, name in (suggestion | _ON_A_FINDING | (_ON_A_REPRODUCTION if finding.proof else {})).items():
            yield types.CodeActionKind.QuickFix, f"agentd: {title}{which}", name, {"id": finding.id}


def _for_selection(span: types.Range) -> Iterator[_Offer]:
    ends = {
        side: {"line": position.line, "character": position.character}
        for side, position in (("start", span.start), ("end", span.end))
    }
    for title, name in _ON_A_SELECTION.items() if span.start != span.end else ():
        yield types.CodeActionKind.Refactor, f"agentd: {title}", name, {"range": ends}


def _for_plain_client(link: Link, path: str) -> Iterator[_Offer]:
    """Offer the file's proposals and the running jobs, as a plain client may have no other way to name an id."""
    kind = types.CodeActionKind.Source
    for proposal in link.proposals:
        for name in _ON_A_PROPOSAL.get(proposal.state, ()) if path in proposal.files else ():
            caveat = f" ({proposal.caveat})" if proposal.caveat and name == "apply" else ""
            title = f"agentd: {name.title()} {proposal.id}{caveat}: {inert(proposal.title)[:50]}"
            yield kind, title, name, {"id": proposal.id}
    if link.status and link.status.unread:
        yield kind, "agentd: Review the commits that are not reviewed", "review", {"scope": "unread"}
    for job in link.overview.jobs:
        yield kind, f"agentd: Cancel {job.kind}: {inert(job.title)[:50]}", "cancel", {"id": job.id}
        yield kind, f"agentd: Transcript of {job.kind}: {inert(job.title)[:50]}", "transcript", {"id": job.id}
