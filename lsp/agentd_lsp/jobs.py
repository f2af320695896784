"""Run a job for the editor: progress that can be cancelled, and then its result."""

from __future__ import annotations

import asyncio
import uuid
from contextlib import suppress

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from agentd.terminal import counted
from agentd_lsp.applying import transfer
from agentd_lsp.editor import Editor, inert
from agentd_lsp.link import Json, Link


async def run(editor: Editor, link: Link, title: str, method: str, params: Json) -> Json:
    """Unsaved buffers go with it."""
    params = {**params, "buffers": editor.buffers(link)}
    progress, token, window = editor.work_done_progress, str(uuid.uuid4()), editor.client_capabilities.window
    job: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def on_event(logged: Json) -> None:
        event = logged["event"]
        if not job.done():
            job.set_result(logged["job"])
        if event["type"] == "notice":
            editor.say(event["message"], types.MessageType.Warning)
        elif event["type"] == "progress" and token in progress.tokens:
            progress.report(
                token, types.WorkDoneProgressReport(cancellable=True, message=inert(event["message"])[:100])
            )

    async def cancel() -> None:
        await link.call("cancel", {"id": await job})

    async def begin() -> None:
        with suppress(JsonRpcException):
            await progress.create_async(token)
            if not answer.done():
                progress.begin(token, types.WorkDoneProgressBegin(title=f"agentd: {title}", cancellable=True))
                progress.tokens[token].add_done_callback(lambda _: editor.start(cancel()))

    # The job does not wait for the editor, which may be stuck at a prompt.
    answer = asyncio.create_task(link.call(method, params, on_event))
    if window and window.work_done_progress:
        editor.start(begin())
    try:
        return await answer
    finally:
        job.cancel()
        if token in progress.tokens:
            progress.end(token, types.WorkDoneProgressEnd())


async def review(
    editor: Editor, link: Link, title: str, scope: Json, *, depth: str | None = None, quiet: bool = False
) -> None:
    """Its findings arrive as diagnostics. `quiet` is for a review that nobody asked for just now."""
    found = (await run(editor, link, f"reviewing {title}", "review", {"scope": scope, "depth": depth}))["value"]
    count = len(found["findings"])
    findings = counted(count, "finding") if count else "no findings"
    if quiet:
        return
    # What the advocate has refuted gets no diagnostic to carry the disagreement.
    if disputed := [each for each in found["refuted"] if each.get("disagreements")]:
        told = (f"{each['path']}:{each['line']}: {each['disagreements'][-1]['summary']}" for each in disputed[:3])
        editor.say(f"set aside {len(disputed)}: {' '.join(told)}")
    if found["status"] == "incomplete":
        so_far = f" {findings} so far." if count else ""
        editor.say(f"not reviewed: {found['reason']}.{so_far}", types.MessageType.Warning)
    elif not found["coverage"]:
        editor.say(f"nothing to review in {title}.")
    elif found["status"] == "checks-only":
        editor.say(f"{findings} in {title}. Only the built-in checks ran.")
    else:
        editor.say(f"{findings} in {title}.")


async def write(editor: Editor, link: Link, title: str, method: str, params: Json) -> None:
    """A job that ends in a proposal, or else in something to read."""
    answer = await run(editor, link, title, method, params)
    value = answer["value"]
    if value["status"] == "incomplete":
        editor.say(f"{title} is incomplete: {value['reason']}", types.MessageType.Warning)
    for proposal in value.get("proposals", ()):
        text = (await link.call("proposals", {"id": proposal["id"]}))["text"]
        if editor.is_ours:
            editor.protocol.notify(
                "agentd/proposal", {"id": proposal["id"], "title": inert(proposal["title"]), "text": text}
            )
        else:
            await _offer(editor, link, proposal["id"], proposal["title"])
    if value["status"] == "complete" and not value["proposal"] and not await editor.show(title, answer["text"]):
        editor.say(answer["text"])


async def _offer(editor: Editor, link: Link, proposal: str, title: str) -> None:
    """A plain client gets no further than a preview by one stray key. Applying takes a second answer."""
    ready, kind = f"{proposal} is ready: {inert(title)}", types.MessageType.Info
    if await editor.ask(ready, ["Later", "Preview"], kind) == "Preview":
        await preview(editor, link, proposal)
        if await editor.ask(ready, ["Later", "Keep it for now", "Apply"], kind) == "Apply":
            await transfer(editor, link, proposal, undo=False)


async def preview(editor: Editor, link: Link, proposal: str) -> Json:
    shown: Json = (await link.call("preview", {"id": proposal}))["value"]
    shown["files"] = [{**file, "uri": editor.uri(link, file["path"])} for file in shown["files"]]
    text = f"{shown['text']}\n\n{shown['patch']}"
    if not editor.is_ours and not await editor.show(f"agentd {shown['id']}", text, "diff"):
        editor.say(f"this editor cannot show it. Run `agentd diff {shown['id']}`.")
    return shown
