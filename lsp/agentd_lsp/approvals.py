"""Bring agents' requests to the editor, and withdraw them when they are answered anywhere."""

from __future__ import annotations

import asyncio
import time

from lsprotocol import types

from agentd.protocol import Approval
from agentd.terminal import one_line
from agentd_lsp.editor import Editor
from agentd_lsp.link import Link
from agentd_lsp.notices import inert, show_transcript

_FITS_A_MESSAGE = 300


class ApprovalPrompts:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._shown: dict[str, tuple[Link, Approval]] = {}
        self._prompts: dict[str, asyncio.Task[None]] = {}
        self._one_at_a_time = asyncio.Lock()

    def refresh(self) -> None:
        pending = {
            approval.id: (link, approval, text)
            for link in self._editor.links.values()
            for approval, text in link.overview.approvals
        }
        for request_id in self._shown.keys() - pending.keys():
            self._withdraw(*self._shown.pop(request_id))
        for request_id, (link, approval, text) in pending.items():
            if request_id not in self._shown:
                self._shown[request_id] = link, approval
                self._present(link, approval, f"{text}\n  {_deadline(approval)}")

    def _present(self, link: Link, approval: Approval, text: str) -> None:
        if self._editor.is_ours:
            fields = approval.model_dump(include={"id", "kind", "rules", "expires"})
            choices = list(map(one_line, approval.choices))
            self._editor.protocol.notify("agentd/approval", fields | {"text": text, "choices": choices})
        else:
            self._prompts[approval.id] = self._editor.start(self._fall_back(link, approval, text))

    def _withdraw(self, link: Link, approval: Approval) -> None:
        if prompt := self._prompts.pop(approval.id, None):
            prompt.cancel()  # Its message may never be answered, and would hold up those behind it.
        else:
            self._editor.protocol.notify("agentd/approvalEnded", {"id": approval.id})
        if approval.expires and approval.expires <= time.time():
            what = "question" if approval.kind == "question" else f"request to use {approval.tool}"
            message = f"An agent's {what} expired unanswered."
            self._editor.offer(link, message, show_transcript(approval.job), types.MessageType.Warning)

    async def _fall_back(self, link: Link, approval: Approval, text: str) -> None:
        """Ask through the client's stock prompt, which takes stray keys, alters its text and cannot be withdrawn.

        So the first choice always refuses, allowing takes two answers in different places, and what a message
        cannot show exactly is opened as a file or left to the terminal.
        """
        async with self._one_at_a_time:
            detail = approval.detail
            fits = inert(detail) == detail and len(detail) <= _FITS_A_MESSAGE and "  " not in detail
            if not (self._editor.can_ask and (fits or await self._editor.show(f"agentd request {approval.id}", text))):
                self._editor.warn(f"An agent is waiting for you. Run `agentd approvals`. {_deadline(approval)}")
                return
            if not fits:
                detail = "see the file that was just opened"
            who = "" if approval.agent == "agent" else f"{inert(approval.agent)} asks: "
            if approval.kind == "question":
                choices = [f"{number}: {inert(choice)}" for number, choice in enumerate(approval.choices, 1)]
                chosen = await self._ask(
                    f"{who}{detail} (or run `agentd answer {approval.id} TEXT`)", ["No answer", *choices]
                )
                number = (chosen or "").partition(":")[0]
                response = {"verdict": "deny"} if chosen == "No answer" else {"verdict": "answer", "text": number}
            else:
                chosen = await self._ask(f"{who}allow {approval.tool}? {detail}", ["Deny", "Allow..."])
                if chosen == "Allow...":
                    chosen = await self._ask(
                        f"{who}really allow {approval.tool}? {detail}", ["Deny", "Decide later", "Allow once"]
                    )
                response = {"verdict": "once" if chosen == "Allow once" else "deny"}
            # A prompt that was closed is no answer: the request waits in `agentd approvals`.
            if chosen not in (None, "Decide later"):
                await link.fetch("respond", id=approval.id, response=response)

    async def _ask(self, message: str, choices: list[str]) -> str | None:
        return await self._editor.ask(message, choices, types.MessageType.Error)  # VS Code lets any other kind fade.


def _deadline(approval: Approval) -> str:
    return f"It expires at {time.strftime('%X', time.localtime(approval.expires))}." if approval.expires else ""
