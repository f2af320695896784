"""Name the function that carries out each command of docs/editor-protocol.md, and hold the smallest of them."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from functools import partial

from agentd.protocol.teams import LEAD
from agentd.terminal import one_line
from agentd_lsp import applying, conversations, proposals, reviews
from agentd_lsp.arguments import id_in, instruction_in
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link
from agentd_lsp.notices import NextStep
from agentd_lsp.state import listed

Command = Callable[[Editor, Link, Json], Awaitable[object]]
"""A command that returns None has succeeded, and its client gets true."""


async def _list(kind: str, editor: Editor, link: Link, argument: Json) -> object:
    if kind == "proposals" and link.overview.proposals:
        await link.ask_standings()
    rows = listed(link)[kind]
    if not editor.is_ours:
        editor.say("; ".join(f"{row['id']} ({row['state']}) {row['title']}" for row in rows) or f"There are no {kind}.")
    return rows


async def _save(editor: Editor, link: Link, argument: Json) -> None:
    await editor.save([editor.uri(link, path) for path in argument.get("paths") or ()])


async def _dismiss(editor: Editor, link: Link, argument: Json) -> None:
    finding = await link.fetch("dismiss", id=id_in(argument), reason=argument.get("reason") or None)
    noted = " Your reason waits as a note in agentd memory." if finding.get("note") else ""
    message = f'You dismissed "{finding["title"]}".{noted}'
    editor.offer(link, message, NextStep("Undo", "restore", {"id": finding["id"]}))


async def _discard(editor: Editor, link: Link, argument: Json) -> None:
    proposal = await link.fetch("discard_for_now", id=id_in(argument), buffers=editor.buffers(link))
    editor.offer(link, f'You discarded "{proposal["title"]}".', NextStep("Undo", "restore", {"id": proposal["id"]}))


async def _restorable(editor: Editor, link: Link, argument: Json) -> list[Json]:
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


async def _restore(editor: Editor, link: Link, argument: Json) -> None:
    name = id_in(argument)
    is_proposal = any(proposal["id"].startswith(name) for proposal in await link.fetch("proposals", all=True))
    await link.fetch("restore_proposal" if is_proposal else "restore", id=name)


async def _cancel(editor: Editor, link: Link, argument: Json) -> None:
    await link.fetch("cancel", id=id_in(argument))


async def _respond(editor: Editor, link: Link, argument: Json) -> None:
    response = {"verdict": argument.get("verdict"), "text": argument.get("text") or ""}
    await link.fetch("respond", id=id_in(argument), response=response)


async def _team_send(editor: Editor, link: Link, argument: Json) -> None:
    message = {"team": argument.get("team") or "", "to": argument.get("member") or LEAD}
    editor.say((await link.call("team_send", message | {"text": instruction_in(argument)}))["text"])


async def _team_stop(editor: Editor, link: Link, argument: Json) -> None:
    whom = {"team": argument.get("team") or "", "member": argument.get("member")}
    editor.say((await link.call("team_stop", whom))["text"])


COMMANDS: dict[str, Command] = {
    "review": reviews.review,
    "reviewSelection": reviews.review_selection,
    "prove": reviews.prove,
    "reproduction": reviews.reproduction,
    "explainSelection": conversations.explain_selection,
    "writeTests": conversations.write_tests,
    "edit": conversations.edit,
    "tell": conversations.tell,
    "reply": conversations.reply,
    "revise": conversations.revise,
    "transcript": conversations.transcript,
    "fix": conversations.fix,
    "fixWithTest": partial(conversations.fix, keep_test=True),
    "explain": conversations.explain,
    "team": conversations.team,
    "applySuggestion": applying.apply_suggestion,
    "dismiss": _dismiss,
    "discard": _discard,
    "restorable": _restorable,
    "restore": _restore,
    "preview": proposals.preview,
    "compare": proposals.compare,
    "open": proposals.open_worktree,
    "exec": proposals.execute,
    "apply": proposals.apply,
    "take": proposals.take,
    "merge": proposals.merge,
    "resolve": proposals.resolve,
    "undo": proposals.undo,
    "retry": proposals.retry,
    "branch": proposals.branch,
    "commit": proposals.commit,
    "amend": proposals.amend,
    "proposals": partial(_list, "proposals"),
    "jobs": partial(_list, "jobs"),
    "teams": partial(_list, "teams"),
    "save": _save,
    "cancel": _cancel,
    "respond": _respond,
    "teamSend": _team_send,
    "teamStop": _team_stop,
}
