"""Carry messages from the inbox files into the members' conversations, each exactly once."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from agentd.agent.inbox import InboxMessage
from agentd.agent.state import blocks
from agentd.errors import AgentdError
from agentd.orchestration.teams.messages import FOR_THE_RECORD, USER, type_of, worded
from agentd.protocol.teams import Mail
from agentd.runner.session import AgentSession
from agentd.secrets import mask
from agentd.store.team_files.team import TeamFiles

_SEARCHED = 1000
"""How many of the latest messages are searched for those that were sent just before a team stopped."""

_log = logging.getLogger(__name__)


class Mailbox:
    """One member's inbox. A message is marked as read only when a saved conversation has it."""

    def __init__(self, team_files: TeamFiles, name: str, session: AgentSession, on_mail: Callable[[], object]) -> None:
        self._mail, self._name, self._session, self._on_mail = team_files.mail, name, session, on_mail
        self._lock = asyncio.Lock()
        self._taken: list[Mail] = []
        self._heard: list[Mail] = []
        self._stamp: object = None
        self._collected = False

    async def send(self, sender: str, text: str, summary: str | None, **more: str) -> None:
        text, summary = mask(text), summary and mask(summary)
        async with self._lock:
            mail = await asyncio.to_thread(self._mail.send, self._name, sender, text, summary, **more)
            self._take(mail, vouched=True)

    async def collect(self, stamp: object) -> None:
        """Take in what other processes have written to the inbox file, if its `stamp` has changed."""
        async with self._lock:
            if stamp != self._stamp:
                known = list(self._taken)
                for mail in await asyncio.to_thread(self._mail.unread, self._name):
                    if mail in known:
                        known.remove(mail)
                    else:
                        self._take(mail, vouched=False, heard=not self._collected and self._has_heard(mail))
            self._stamp, self._collected = stamp, True

    async def mark_read(self) -> None:
        async with self._lock:
            if heard := list(self._heard):
                self._session.save()
                await asyncio.to_thread(self._mail.mark_read, self._name, heard)
                for mail in heard:
                    self._taken.remove(mail)
                    self._heard.remove(mail)

    def unheard(self) -> list[Mail]:
        return [mail for mail in self._taken if mail not in self._heard]

    def _take(self, mail: Mail, *, vouched: bool, heard: bool = False) -> None:
        self._taken.append(mail)
        if heard or type_of(mail.text) in FOR_THE_RECORD:
            self._heard.append(mail)
            return
        from_user = vouched and mail.sender == USER
        if from_user:
            self._session.permissions.requests.append(mail.text)
        self._session.inbox.put(
            InboxMessage(mask(worded(mail, vouched=vouched)), from_user, lambda: self._heard.append(mail))
        )
        self._on_mail()

    def _has_heard(self, mail: Mail) -> bool:
        """Whether the conversation has this message already, as after a crash just before it was marked as read."""
        texts = {mask(worded(mail, vouched=vouched)) for vouched in (True, False)}
        said = blocks(self._session.conversation.messages, "text")
        return bool(mail.timestamp) and any(block["text"] in texts for block in said)


class MailDelivery:
    def __init__(self, team_files: TeamFiles, on_quiet: Callable[[], None]) -> None:
        self.boxes: dict[str, Mailbox] = {}
        self.under_way = 0
        """How many operations are under way that will end in a message."""
        self._team_files, self._on_quiet = team_files, on_quiet

    @contextmanager
    def expected(self) -> Iterator[None]:
        self.under_way += 1
        try:
            yield
        finally:
            self.under_way -= 1
            self._on_quiet()

    async def send(self, to: str, sender: str, text: str, summary: str | None = None, **more: str) -> None:
        with self.expected():  # Its sender may be stopped meanwhile, but what reaches the file must be delivered.
            await asyncio.shield(self.boxes[to].send(sender, text, summary, **more))

    async def confirm_sent(self, senders: Iterable[AgentSession]) -> None:
        """Tell resumed members whom their last messages reached, since a call that was cut short seems not to have."""
        latest = await asyncio.to_thread(self._team_files.mail.recent, _SEARCHED)
        for conversation in (sender.conversation for sender in senders):
            for call in [result["tool_use_id"] for result in conversation.fresh_results() if result.get("is_error")]:
                if reached := ", ".join(name for name, mail in latest if getattr(mail, "call", None) == call):
                    conversation.amend(call, f"This call was cut short, but its message did reach {reached}.")

    async def poll(self) -> None:
        """Take in messages from other processes, and mark those that were heard. What fails is tried next time."""
        try:
            stamps = self._team_files.mail.stamps()
            for name, box in list(self.boxes.items()):
                await box.collect(stamps.get(name))
            for box in list(self.boxes.values()):
                await box.mark_read()
        except (AgentdError, OSError) as error:  # Such as a lock that another process holds for long.
            _log.warning("could not read a team's inboxes: %s", error)
