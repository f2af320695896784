"""Run a job for the editor, with progress that can be cancelled, and report how it ended."""

from __future__ import annotations

import asyncio
import time
import uuid
from contextlib import suppress

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from agentd.terminal import counted
from agentd_lsp.applying import transfer
from agentd_lsp.editor import Editor, inert
from agentd_lsp.link import Json, Link

_RELOAD_SECONDS = 120


async def run(editor: Editor, link: Link, title: str, method: str, params: Json) -> Json:
    """Run a job on the editor's buffers as they are now, and return its answer."""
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
    """Run a review, whose findings arrive as diagnostics. `quiet` is for one that nobody asked for just now."""
    found = (await run(editor, link, f"reviewing {title}", "review", {"scope": scope, "depth": depth}))["value"]
    count = len(found["findings"])
    findings = counted(count, "finding") if count else "no findings"
    if quiet:
        return
    # What the advocate has refuted gets no diagnostic to carry the disagreement.
    if disputed := [finding for finding in found["refuted"] if finding.get("disagreements")]:
        told = (
            f"{finding['path']}:{finding['line']}: {finding['disagreements'][-1]['summary']}"
            for finding in disputed[:3]
        )
        editor.say(f"set aside {len(disputed)}: {' '.join(told)}")
    if found["status"] == "incomplete":
        so_far = f" {findings} so far." if count else ""
        editor.say(f"not reviewed: {found['reason']}.{so_far}", types.MessageType.Warning)
    elif found["status"] == "checks-only" and found["coverage"]:
        checked = f"The built-in checks found {counted(count, 'problem') if count else 'nothing'}."
        editor.say(f"no model has read {title}. {checked}", types.MessageType.Warning)
    else:
        outcome = f"{findings} in {title}." if found["coverage"] else f"nothing to review in {title}."
        editor.say(outcome if count else f"{outcome} {await _caveat(link)}".strip())


async def _caveat(link: Link) -> str:
    """Return what keeps a clean review from meaning that all is well, or else an empty text."""
    status = await link.current_status()
    return "" if status.state == "reviewed" else status.text


async def write(editor: Editor, link: Link, title: str, method: str, params: Json) -> None:
    """Run a job that ends in a proposal, or else in something to read."""
    answer = await run(editor, link, title, method, params)
    value = answer["value"]
    if value["status"] == "incomplete":
        editor.say(f"{title} is incomplete: {value['reason']}", types.MessageType.Warning)
    for proposal in value.get("proposals", ()):
        await link.wait_until_listed(proposal["id"])
        caveat = await link.caveat_of(proposal["id"])
        if editor.is_ours:
            text = (await link.call("proposals", {"id": proposal["id"]}))["text"]
            fields = {"title": inert(proposal["title"]), "text": text, "caveat": caveat}
            editor.protocol.notify("agentd/proposal", {"id": proposal["id"], "root": link.root.as_uri(), **fields})
        else:
            await _offer(editor, link, proposal["id"], proposal["title"], caveat)
    if value["status"] == "complete" and not value["proposal"] and not await editor.show(title, answer["text"]):
        editor.say(answer["text"])


async def _offer(editor: Editor, link: Link, proposal: str, title: str, caveat: str | None) -> None:
    """Offer a proposal to a plain client. One stray key gets no further than a preview, as applying takes two."""
    ready = f"{proposal} is ready{f', but {caveat}' if caveat else ''}: {inert(title)}"
    kind = types.MessageType.Warning if caveat else types.MessageType.Info
    if not editor.can_ask:
        editor.say(f"{ready}. Preview or apply it from the code actions of its files.", kind)
    elif await editor.ask(ready, ["Later", "Preview"], kind) == "Preview":
        await preview(editor, link, proposal)
        if await editor.ask(ready, ["Later", "Keep it for now", "Apply"], kind) == "Apply":
            await transfer(editor, link, proposal, undo=False)


async def preview(editor: Editor, link: Link, proposal: str) -> Json:
    shown: Json = (await link.call("preview", {"id": proposal}))["value"]
    shown["files"] = [{**file, "uri": editor.uri(link, file["path"])} for file in shown["files"]]
    shown["caveat"] = await link.caveat_of(shown["id"])
    if shown["caveat"]:
        shown["text"] = f"Take care: {shown['caveat']}.\n\n{shown['text']}"
    text = f"{shown['text']}\n\n{shown['patch']}"
    if not editor.is_ours and not await editor.show(f"agentd {shown['id']}", text, "diff"):
        editor.say(f"this editor cannot show it. Run `agentd diff {shown['id']}`.")
    return shown


class EarlierFailures:
    """Reports the failure of a job that is older than this server, as after a reload of the editor's window."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._started = time.time()
        self._reported: set[str] = set()

    def report(self, link: Link) -> None:
        for job in link.overview.failures:
            if job.created < self._started < (job.ended or 0) + _RELOAD_SECONDS and job.id not in self._reported:
                self._reported.add(job.id)
                self._editor.say(f'the {job.kind} "{job.title}" failed: {job.reason}', types.MessageType.Warning)
