"""Run a job for the editor, with progress that can be cancelled, and report how it ended."""

from __future__ import annotations

import asyncio
import time
import uuid
from contextlib import suppress

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from agentd.errors import AgentdError
from agentd.terminal import counted
from agentd_lsp.applying import transfer
from agentd_lsp.editor import Editor, inert
from agentd_lsp.link import Json, Link
from agentd_lsp.notices import LOG_IN, SHOW_FINDINGS, offer
from agentd_lsp.previews import preview
from agentd_lsp.state import proposal_row

_RELOAD_SECONDS = 120


async def run(editor: Editor, link: Link, title: str, method: str, params: Json) -> Json:
    """Run a job on the editor's buffers as they are now, and return its answer."""
    if method != "review":
        await editor.save_opened(link)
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
        so_far = f" It found {findings} so far." if count else ""
        message = f"The review is incomplete: {found['reason'].rstrip('.')}.{so_far}"
        offer(editor, link, message, SHOW_FINDINGS, types.MessageType.Warning)
    elif found["status"] == "checks-only" and found["coverage"]:
        checked = f"The built-in checks found {counted(count, 'problem') if count else 'nothing'}."
        if (await link.current_status()).credentials:
            editor.say(f"No model has read {title}. {checked}", types.MessageType.Warning)
        else:  # Only an error stays on the screen until it is answered.
            message = f"No model has read {title}, as there is no API key. {checked}"
            offer(editor, link, message, LOG_IN, types.MessageType.Error)
    elif count:
        offer(editor, link, f"There {'is' if count == 1 else 'are'} {findings} in {title}.", SHOW_FINDINGS)
    else:
        outcome = "There are no findings" if found["coverage"] else "There is nothing to review"
        editor.say(f"{outcome} in {title}. {await _caveat(link)}".strip())


async def _caveat(link: Link) -> str:
    """Return what keeps a clean review from meaning that all is well, or else an empty text."""
    status = await link.current_status()
    return "" if status.state == "reviewed" else status.text


async def write(editor: Editor, link: Link, title: str, method: str, params: Json) -> None:
    """Run a job that ends in a proposal, or else in something to read."""
    try:
        answer = await run(editor, link, title, method, params)
    except AgentdError:
        if "\n" in (instruction := params.get("instruction") or params.get("goal") or "").strip():
            await editor.show("Your instruction, which was not carried out", instruction)
        raise
    value = answer["value"]
    if editor.is_ours and (uris := editor.opened_buffers(link)):  # A revision is written into the proposal's worktree.
        editor.protocol.notify("agentd/recheck", {"uris": uris})
    if value["status"] == "incomplete":
        editor.say(f"{title} is incomplete: {value['reason']}", types.MessageType.Warning)
    for proposal in value.get("proposals", ()):
        await link.wait_until_listed(proposal["id"])
        row = proposal_row(link, await link.brief_of(proposal["id"]), await link.standing_of(proposal["id"]))
        if editor.is_ours:
            text = (await link.call("proposals", {"id": proposal["id"]}))["text"]
            editor.protocol.notify("agentd/proposal", row | {"text": text})
        else:
            await _offer(editor, link, row)
    if value["status"] == "complete" and not value["proposal"]:
        about = {"job": value["job"], "root": link.root.as_uri()} if value["job"] else None
        # The answer's text is wrapped for a terminal, so it is used only if it has more to say than the agent's reply.
        reply = value.get("result")
        is_reply = isinstance(reply, str) and reply.split() == answer["text"].split()
        if not await editor.show(title, reply if is_reply else answer["text"], "md", about=about):
            editor.say(answer["text"])


async def _offer(editor: Editor, link: Link, row: Json) -> None:
    """Offer a proposal to a plain client. One stray key gets no further than a preview, as applying takes two."""
    notice = inert(f"{row['id']} {row['headline']}: {row['title']}")
    kind = types.MessageType.Warning if row["caveat"] else types.MessageType.Info
    if not editor.can_ask:
        editor.say(f"{notice}. Preview or apply it from the code actions of its files.", kind)
    elif await editor.ask(notice, ["Later", "Preview"], kind) == "Preview":
        await preview(editor, link, row["id"])
        if await editor.ask(notice, ["Later", "Keep it for now", "Apply"], kind) == "Apply":
            await transfer(editor, link, row["id"], {})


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
