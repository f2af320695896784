"""What follows from each event of an agent's loop: its last words, new rules, and the saving of its work."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from agentd.agent.inbox import InboxMessage
from agentd.agent.worktree import WRITING_TOOLS
from agentd.protocol import Compacted, Event, Spent, Text, ToolAnswered, ToolCalled

if TYPE_CHECKING:
    from agentd.runner.session import AgentSession

_SAVE_SECONDS = 5
_ONLY_LOOKING = ("Read", "Grep", "Glob", "Symbol", "Log", "Blame")


class Autosave:
    def __init__(self, session: AgentSession) -> None:
        self._session = session
        self._words: list[str] = []
        self._replying = False
        self._paths: dict[str, str] = {}
        """The file of each call that is under way."""

    @property
    def last_words(self) -> str:
        return "".join(self._words).strip()

    async def follow(self, event: Event) -> None:
        match event:
            case Text(type="text"):
                if not self._replying:
                    self._words.clear()
                self._words.append(event.text)
                self._replying = True
            case Spent():
                self._replying = False
            case ToolCalled(input={"file_path": path}):
                self._paths[event.call] = str(path)
            case ToolAnswered():
                await self._answered(event)
            case Compacted():
                self._session.save()

    async def _answered(self, event: ToolAnswered) -> None:
        session, path = self._session, self._paths.pop(event.call, None)
        paths = [path] if path and not event.is_error else []
        if event.tool in ("Read", *WRITING_TOOLS) and (rules := await session.compaction_hooks.new_rules(paths)):
            session.inbox.put(InboxMessage(rules))
        if event.tool in WRITING_TOOLS:
            await session.draft.keep(paths)
            for undone in filter(None, (session.draft.news_of_denied_changes(), session.draft.take_refusal())):
                session.inbox.put(InboxMessage(undone))
        if event.tool not in _ONLY_LOOKING or time.monotonic() - session.saved_at > _SAVE_SECONDS:
            session.save()
