"""Bring agents' requests to the editor, and withdraw them when they are answered anywhere."""

from __future__ import annotations

import asyncio

from lsprotocol import types

from agentd.protocol import Approval
from agentd.terminal import one_line
from agentd_lsp.editor import Editor, inert
from agentd_lsp.link import Link

_FITS_A_MESSAGE = 300


class ApprovalPrompts:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._shown: dict[str, asyncio.Task[None] | None] = {}
        self._one_at_a_time = asyncio.Lock()

    def refresh(self) -> None:
        editor = self._editor
        pending = {a.id: (link, a, text) for link in editor.links.values() for a, text in link.overview.approvals}
        for name in self._shown.keys() - pending.keys():
            if prompt := self._shown.pop(name):
                prompt.cancel()  # Its message may never be answered, and would hold up those behind it.
            else:
                editor.protocol.notify("agentd/approvalEnded", {"id": name})
        for name, (link, approval, text) in pending.items():
            if name in self._shown:
                continue
            self._shown[name] = None if editor.is_ours else editor.start(self._fall_back(link, approval, text))
            if editor.is_ours:
                choices = list(map(one_line, approval.choices))
                fields = {"id": name, "kind": approval.kind, "text": text, "rules": approval.rules, "choices": choices}
                editor.protocol.notify("agentd/approval", fields)

    async def _fall_back(self, link: Link, approval: Approval, text: str) -> None:
        """A stock prompt takes stray keys, alters its text and cannot be withdrawn.

        So the first choice always refuses, allowing takes two answers in different places, and what a message
        cannot show exactly is opened as a file or left to the terminal.
        """
        async with self._one_at_a_time:
            detail = approval.detail
            if inert(detail) != detail or len(detail) > _FITS_A_MESSAGE or "  " in detail:
                if not await self._editor.show(f"agentd request {approval.id}", text):
                    self._editor.say("an agent is waiting for you. Run `agentd approvals`.", types.MessageType.Warning)
                    return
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
                await link.call("respond", {"id": approval.id, "response": response})

    async def _ask(self, message: str, choices: list[str]) -> str | None:
        return await self._editor.ask(message, choices, types.MessageType.Error)  # VS Code lets any other kind fade.
