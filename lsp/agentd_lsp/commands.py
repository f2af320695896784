"""Carry out the commands that docs/editor-protocol.md lists."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from agentd.errors import UsageError
from agentd.protocol import LEAD
from agentd_lsp import applying, conversations, decisions, jobs, proposals, reproductions
from agentd_lsp.arguments import id_in, instruction_in, selection_in
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link
from agentd_lsp.state import listed

Command = Callable[[Editor, Link, Json], Awaitable[object]]

_SCOPES = {"staged": "staged", "uncommitted": "uncommitted", "branch": "unpushed"}
_EXPLAIN_FINDING = (
    "Explain this finding: its trigger, what goes wrong, and a fix. Say so if the code shows it mistaken."
)
_EXPLAIN_SELECTION = "Explain the selected code: what it does, how it is used, and anything surprising in it."
_WRITE_TESTS = "Write tests for {path}:{line}-{end_line}\nUse the project's own framework and style, and run them."
_READ_ONLY: Json = {"kind": "run", "allowed_tools": []}


async def _review(editor: Editor, link: Link, argument: Json) -> None:
    scope = str(argument.get("scope", "uncommitted"))
    if scope in _SCOPES:
        title, what = "the branch" if scope == "branch" else f"{scope} changes", {"kind": _SCOPES[scope]}
    elif scope == "last":
        title, what = "the last commit", {"kind": "revision", "revision": "HEAD"}
    elif scope != "unread":
        raise UsageError(f"there is no scope {scope!r}", "Use staged, uncommitted, branch, last or unread.")
    elif (status := await link.current_status()).unread:
        title, what = "the unread commits", status.unread.model_dump()
    else:
        editor.say(status.text)
        return
    editor.start(jobs.review(editor, link, title, what, depth=argument.get("depth")))


async def _review_selection(editor: Editor, link: Link, argument: Json) -> None:
    editor.start(
        jobs.review(editor, link, "the selection", selection_in(editor, argument), depth=argument.get("depth"))
    )


def _job(title: str, method: str, params: Callable[[Editor, Json], Json]) -> Command:
    async def command(editor: Editor, link: Link, argument: Json) -> bool:
        editor.start(jobs.write(editor, link, title, method, params(editor, argument)))
        return True

    return command


async def _cancel(editor: Editor, link: Link, argument: Json) -> None:
    await link.call("cancel", {"id": id_in(argument)})


async def _save(editor: Editor, link: Link, argument: Json) -> None:
    await editor.save([editor.uri(link, path) for path in argument.get("paths") or ()])


def _steer(method: str, params: Callable[[Json], Json]) -> Command:
    async def command(editor: Editor, link: Link, argument: Json) -> bool:
        editor.say((await link.call(method, {"team": argument.get("team") or "", **params(argument)}))["text"])
        return True

    return command


def _list(kind: str) -> Command:
    async def command(editor: Editor, link: Link, argument: Json) -> object:
        if kind == "proposals" and link.overview.proposals:
            await link.ask_standings()
        rows = listed(link)[kind]
        if not editor.is_ours:
            editor.say(
                "; ".join(f"{row['id']} ({row['state']}) {row['title']}" for row in rows) or f"there are no {kind}."
            )
        return rows

    return command


async def _apply_suggestion(editor: Editor, link: Link, argument: Json) -> bool:
    await applying.apply_suggestion(editor, link, id_in(argument))
    return True


async def _respond(editor: Editor, link: Link, argument: Json) -> bool:
    response = {"verdict": argument.get("verdict"), "text": argument.get("text") or ""}
    await link.call("respond", {"id": id_in(argument), "response": response})
    return True


def _about_selection(instruction: str, more: Json) -> Callable[[Editor, Json], Json]:
    def params(editor: Editor, argument: Json) -> Json:
        selection = selection_in(editor, argument)
        return {"instruction": instruction.format_map(selection), "selection": selection, **more}

    return params


COMMANDS: dict[str, Command] = {
    "review": _review,
    "reviewSelection": _review_selection,
    "explainSelection": _job("explaining", "edit", _about_selection(_EXPLAIN_SELECTION, _READ_ONLY)),
    "writeTests": _job("writing tests", "edit", _about_selection(_WRITE_TESTS, {})),
    "edit": conversations.edit,
    "tell": conversations.tell,
    "reply": conversations.reply,
    "transcript": conversations.transcript,
    "fix": _job("fixing", "fix", lambda _, argument: {"ids": [id_in(argument)]}),
    "explain": _job(
        "explaining",
        "edit",
        lambda _, argument: {"instruction": _EXPLAIN_FINDING, "finding": id_in(argument), **_READ_ONLY},
    ),
    "prove": reproductions.prove,
    "reproduction": reproductions.show,
    "fixWithTest": _job("fixing", "fix", lambda _, argument: {"ids": [id_in(argument)], "keep_test": True}),
    "applySuggestion": _apply_suggestion,
    "dismiss": decisions.dismiss,
    "restorable": decisions.restorable,
    "restore": decisions.restore,
    "proposals": _list("proposals"),
    "jobs": _list("jobs"),
    "preview": proposals.preview,
    "compare": proposals.compare,
    "open": proposals.open_worktree,
    "exec": proposals.execute,
    "apply": proposals.apply,
    "take": proposals.take,
    "merge": proposals.merge,
    "resolve": proposals.resolve,
    "undo": proposals.undo,
    "revise": conversations.revise,
    "retry": proposals.retry,
    "branch": proposals.branch,
    "commit": proposals.commit,
    "amend": proposals.amend,
    "discard": decisions.discard,
    "save": _save,
    "cancel": _cancel,
    "respond": _respond,
    "team": _job("the team's work", "team_run", lambda _, argument: {"goal": instruction_in(argument)}),
    "teams": _list("teams"),
    "teamSend": _steer(
        "team_send", lambda argument: {"to": argument.get("member") or LEAD, "text": instruction_in(argument)}
    ),
    "teamStop": _steer("team_stop", lambda argument: {"member": argument.get("member")}),
}
