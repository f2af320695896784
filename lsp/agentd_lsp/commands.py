"""Carry out the commands that docs/editor-protocol.md lists."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable

from agentd.errors import UsageError
from agentd.protocol import LEAD
from agentd_lsp import applying, jobs
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link
from agentd_lsp.state import listed

Command = Callable[[Editor, Link, Json], Awaitable[object]]

_SCOPES = {"staged": "staged", "uncommitted": "uncommitted", "branch": "unpushed"}
_EXPLAIN_FINDING = (
    "Explain this finding: its trigger, what goes wrong, and a fix. Say so if the code shows it mistaken."
)
_EXPLAIN_SELECTION = "Explain the selected code: what it does, how it is used, and anything surprising in it."
_WRITE_TESTS = "Write tests for the selected code, in the project's own framework and style, and run them."
_READ_ONLY: Json = {"kind": "run", "allowed_tools": []}
_INSTRUCTION = re.compile(r"\bagentd:\s*(.+)")


async def _review(editor: Editor, link: Link, argument: Json) -> None:
    scope = str(argument.get("scope", "uncommitted"))
    if scope in _SCOPES:
        title, what = "the branch" if scope == "branch" else f"{scope} changes", {"kind": _SCOPES[scope]}
    elif scope != "unread":
        raise UsageError(f"there is no scope {scope!r}", "Use staged, uncommitted, branch or unread.")
    elif (status := await link.current_status()).unread:
        title, what = "the unread commits", status.unread.model_dump()
    else:
        editor.say(status.text)
        return
    editor.start(jobs.review(editor, link, title, what, depth=argument.get("depth")))


async def _review_selection(editor: Editor, link: Link, argument: Json) -> None:
    editor.start(jobs.review(editor, link, "the selection", _selection(editor, argument), depth=argument.get("depth")))


async def _edit(editor: Editor, link: Link, argument: Json) -> None:
    selection = _selection(editor, argument) if argument.get("range") else None
    instruction = argument.get("instruction")
    if not instruction and selection:  # A plain client has no way to ask for one.
        lines = editor.text(link, selection["path"]).lines[selection["line"] - 1 : selection["end_line"]]
        written = _INSTRUCTION.search("".join(lines))
        instruction = written and f"{written[1].strip()}\nAlso remove the `agentd:` comment that asks for this."
    if not instruction:
        raise UsageError(
            "there is no instruction", "Write it in a comment that starts with `agentd:`, inside the selection."
        )
    editor.start(jobs.write(editor, link, "editing", "edit", {"instruction": instruction, "selection": selection}))


def _job(title: str, method: str, params: Callable[[Editor, Json], Json]) -> Command:
    async def command(editor: Editor, link: Link, argument: Json) -> None:
        editor.start(jobs.write(editor, link, title, method, params(editor, argument)))

    return command


async def _dismiss(editor: Editor, link: Link, argument: Json) -> None:
    answer = await link.call("dismiss", {"id": _id(argument), "reason": argument.get("reason") or None})
    if note := answer["value"].get("note"):
        editor.say(f"your reason is proposed as a note. `agentd memory accept {note}` gives it to later reviews.")


def _call(method: str) -> Command:
    async def command(editor: Editor, link: Link, argument: Json) -> None:
        await link.call(method, {"id": _id(argument)})

    return command


def _steer(method: str, params: Callable[[Json], Json]) -> Command:
    async def command(editor: Editor, link: Link, argument: Json) -> None:
        editor.say((await link.call(method, {"team": argument.get("team") or "", **params(argument)}))["text"])

    return command


def _list(kind: str) -> Command:
    async def command(editor: Editor, link: Link, argument: Json) -> object:
        rows = listed(link)[kind]
        if not editor.is_ours:
            editor.say(
                "; ".join(f"{row['id']} ({row['state']}) {row['title']}" for row in rows) or f"there are no {kind}."
            )
        return rows

    return command


def _transfer(*, undo: bool) -> Command:
    async def command(editor: Editor, link: Link, argument: Json) -> bool:
        if not (undo or await applying.confirm_apply(editor, link, _id(argument))):
            return False
        await applying.transfer(editor, link, _id(argument), undo=undo)
        return True

    return command


async def _apply_suggestion(editor: Editor, link: Link, argument: Json) -> bool:
    await applying.apply_suggestion(editor, link, _id(argument))
    return True


async def _preview(editor: Editor, link: Link, argument: Json) -> Json:
    return await jobs.preview(editor, link, _id(argument))


async def _respond(editor: Editor, link: Link, argument: Json) -> bool:
    response = {"verdict": argument.get("verdict"), "text": argument.get("text") or ""}
    await link.call("respond", {"id": _id(argument), "response": response})
    return True


def _id(argument: Json) -> str:
    if not argument.get("id"):
        raise UsageError("the command needs an id")
    return str(argument["id"])


def _instruction(argument: Json) -> str:
    return str(argument.get("instruction") or "")


def _selection(editor: Editor, argument: Json) -> Json:
    try:
        [(link, path)] = filter(None, [editor.locate(argument["uri"])])
        if editor.is_stale(link, path):
            raise UsageError(f"{path} has changed on disk", "Reload it, and select the code again.")
        start, end = (argument["range"][side] for side in ("start", "end"))
        # A selection of whole lines ends at the start of the next.
        last = end["line"] + (end["character"] > 0 or end["line"] == start["line"])
        return {"kind": "selection", "path": path, "line": start["line"] + 1, "end_line": last}
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError("the command needs a selection in a file of the repository") from error


def _about_selection(instruction: str, more: Json) -> Callable[[Editor, Json], Json]:
    return lambda editor, argument: {"instruction": instruction, "selection": _selection(editor, argument), **more}


COMMANDS: dict[str, Command] = {
    "review": _review,
    "reviewSelection": _review_selection,
    "explainSelection": _job("explaining", "edit", _about_selection(_EXPLAIN_SELECTION, _READ_ONLY)),
    "writeTests": _job("writing tests", "edit", _about_selection(_WRITE_TESTS, {})),
    "edit": _edit,
    "fix": _job("fixing", "fix", lambda _, argument: {"ids": [_id(argument)]}),
    "explain": _job(
        "explaining",
        "edit",
        lambda _, argument: {"instruction": _EXPLAIN_FINDING, "finding": _id(argument), **_READ_ONLY},
    ),
    "prove": _job("proving", "prove", lambda _, argument: {"id": _id(argument)}),
    "applySuggestion": _apply_suggestion,
    "dismiss": _dismiss,
    "proposals": _list("proposals"),
    "jobs": _list("jobs"),
    "preview": _preview,
    "apply": _transfer(undo=False),
    "undo": _transfer(undo=True),
    "revise": _job(
        "revising", "edit", lambda _, argument: {"proposal": _id(argument), "instruction": _instruction(argument)}
    ),
    "discard": _call("discard"),
    "cancel": _call("cancel"),
    "respond": _respond,
    "team": _job("the team's work", "team_run", lambda _, argument: {"goal": _instruction(argument)}),
    "teams": _list("teams"),
    "teamSend": _steer(
        "team_send", lambda argument: {"to": argument.get("member") or LEAD, "text": _instruction(argument)}
    ),
    "teamStop": _steer("team_stop", lambda argument: {"member": argument.get("member")}),
}
