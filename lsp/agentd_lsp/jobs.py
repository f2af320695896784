"""Run a job for the editor, with progress that can be cancelled, and report how it ended."""

from __future__ import annotations

import asyncio
import time
import uuid
from contextlib import suppress

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from agentd.errors import AgentdError
from agentd_lsp.applying import transfer
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link
from agentd_lsp.notices import inert, show_transcript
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
            editor.warn(event["message"])
        elif event["type"] == "progress" and token in progress.tokens:
            progress.report(
                token, types.WorkDoneProgressReport(cancellable=True, message=inert(event["message"])[:100])
            )

    async def cancel() -> None:
        await link.fetch("cancel", id=await job)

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


def start_agent(editor: Editor, link: Link, title: str, method: str, params: Json, *, typed: str = "") -> None:
    """Start a job that ends in a proposal, or else in something to read. `typed` is what the user wrote for it."""
    editor.start(_run_agent(editor, link, title, method, params, typed))


async def _run_agent(editor: Editor, link: Link, title: str, method: str, params: Json, typed: str) -> None:
    try:
        answer = await run(editor, link, title, method, params)
    except AgentdError:
        await _give_back(editor, typed)
        raise
    value = answer["value"]
    if editor.is_ours and (uris := editor.opened_buffers(link)):  # A revision is written into the proposal's worktree.
        editor.protocol.notify("agentd/recheck", {"uris": uris})
    for proposal in value.get("proposals", ()):
        await _announce(editor, link, proposal["id"])
    if value["status"] == "incomplete":
        report_unfinished(editor, link, value)
        if not value["proposal"]:
            await _give_back(editor, typed)
    elif not value["proposal"]:
        about = {"job": value["job"], "root": link.root.as_uri()} if value["job"] else None
        # The answer's text is wrapped for a terminal, so it is used only if it has more to say than the agent's reply.
        reply = value.get("result")
        is_reply = isinstance(reply, str) and reply.split() == answer["text"].split()
        if not await editor.show(title.capitalize(), reply if is_reply else answer["text"], "md", about=about):
            editor.say(answer["text"])


async def _give_back(editor: Editor, instruction: str) -> None:
    """Show an instruction of several lines that came to nothing, since the buffer that it was written in has gone."""
    if "\n" in instruction.strip():
        await editor.show("Your instruction, which was not carried out", instruction)


def report_unfinished(editor: Editor, link: Link, result: Json) -> None:
    """Say why a job is incomplete."""
    message = f"The agent did not finish: {result['reason'].rstrip('.')}."
    if result["job"]:
        editor.offer(link, message, show_transcript(result["job"]), types.MessageType.Warning)
    else:
        editor.warn(message)


async def _announce(editor: Editor, link: Link, proposal_id: str) -> None:
    await link.wait_until_listed(proposal_id)
    row = proposal_row(link, await link.brief_of(proposal_id), await link.standing_of(proposal_id))
    if editor.is_ours:
        text = (await link.call("proposals", {"id": proposal_id}))["text"]
        editor.protocol.notify("agentd/proposal", row | {"text": text})
    else:
        editor.start(_offer_to_plain_client(editor, link, row))


async def _offer_to_plain_client(editor: Editor, link: Link, row: Json) -> None:
    """Ask what to do with a proposal. One stray key gets no further than a preview, as applying takes two."""
    notice = inert(f"Proposal {row['id']} {row['headline']}: {row['title']}")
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
                message = f'The {job.kind} "{job.title}" failed: {job.reason}'
                self._editor.offer(link, message, show_transcript(job.id), types.MessageType.Warning)
