"""Dismiss a finding or discard a proposal, and bring either back."""

from __future__ import annotations

import time

from agentd.terminal import one_line
from agentd_lsp.arguments import id_in
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link
from agentd_lsp.notices import NextStep


async def dismiss(editor: Editor, link: Link, argument: Json) -> None:
    finding = await link.fetch("dismiss", id=id_in(argument), reason=argument.get("reason") or None)
    noted = " Your reason waits as a note in agentd memory." if finding.get("note") else ""
    message = f'You dismissed "{finding["title"]}".{noted}'
    editor.offer(link, message, NextStep("Undo", "restore", {"id": finding["id"]}))


async def discard(editor: Editor, link: Link, argument: Json) -> None:
    proposal = await link.fetch("discard_for_now", id=id_in(argument))
    editor.offer(link, f'You discarded "{proposal["title"]}".', NextStep("Undo", "restore", {"id": proposal["id"]}))


async def restorable(editor: Editor, link: Link, argument: Json) -> list[Json]:
    """List the proposals that were lately discarded, and then the dismissed findings."""
    rows = [
        (proposal, "discarded proposal")
        for proposal in await link.fetch("proposals", all=True)
        if proposal["state"] == "discarded" and proposal["restorable_until"] > time.time()
    ]
    for finding in await link.fetch("findings", all=True):
        if finding["state"] == "dismissed":
            facts = (f"{finding['path']}:{finding['line']}", finding["severity"], finding["reason"])
            rows.append((finding, ", ".join(filter(None, facts))))
    return [{"id": row["id"], "title": one_line(row["title"]), "detail": one_line(detail)} for row, detail in rows]


async def restore(editor: Editor, link: Link, argument: Json) -> None:
    name = id_in(argument)
    is_proposal = any(proposal["id"].startswith(name) for proposal in await link.fetch("proposals", all=True))
    await link.fetch("restore_proposal" if is_proposal else "restore", id=name)
