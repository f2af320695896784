"""Code actions, from what is in memory: listing them asks nothing of the daemon or a model."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types

from agentd_lsp.diagnostics import Placed
from agentd_lsp.editor import Editor, inert
from agentd_lsp.link import Json, Link

KINDS = [types.CodeActionKind.QuickFix, types.CodeActionKind.Refactor, types.CodeActionKind.Source]

_ON_A_FINDING = {"Fix in a worktree": "fix", "Explain": "explain", "Prove": "prove", "Dismiss": "dismiss"}
_ON_A_SELECTION = {
    "Edit with an instruction": "edit",
    "Review the selection": "reviewSelection",
    "Explain the selection": "explainSelection",
    "Write tests": "writeTests",
}
_ON_A_PROPOSAL = {"ready": ("preview", "apply", "discard"), "applied": ("undo",)}

_Offer = tuple[types.CodeActionKind, str, str, Json]


def code_actions(
    editor: Editor, link: Link, path: str, params: types.CodeActionParams, placed: Placed
) -> list[types.CodeAction]:
    """Each is a command, never an edit: VS Code would apply an edit to a text that has changed since."""
    offers = [
        *_for_findings(placed),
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


def _for_findings(placed: Placed) -> Iterator[_Offer]:
    for finding, _ in placed:
        which = f": {inert(finding.title)[:50]}" if len(placed) > 1 else ""
        suggestion = {} if finding.suggestion is None else {"Apply suggestion": "applySuggestion"}
        for title, name in (suggestion | _ON_A_FINDING).items():
            yield types.CodeActionKind.QuickFix, f"agentd: {title}{which}", name, {"id": finding.id}


def _for_selection(span: types.Range) -> Iterator[_Offer]:
    ends = {
        side: {"line": at.line, "character": at.character} for side, at in (("start", span.start), ("end", span.end))
    }
    for title, name in _ON_A_SELECTION.items() if span.start != span.end else ():
        yield types.CodeActionKind.Refactor, f"agentd: {title}", name, {"range": ends}


def _for_plain_client(link: Link, path: str) -> Iterator[_Offer]:
    """It may have no other way to give a command an id."""
    kind = types.CodeActionKind.Source
    for proposal in link.overview.proposals:
        for name in _ON_A_PROPOSAL.get(proposal.state, ()) if path in proposal.files else ():
            yield kind, f"agentd: {name.title()} {proposal.id}: {inert(proposal.title)[:50]}", name, {"id": proposal.id}
    for job in link.overview.jobs:
        yield kind, f"agentd: Cancel {job.kind}: {inert(job.title)[:50]}", "cancel", {"id": job.id}
