"""Save an agent's files and conversation as it works, and send it the rules of the files that it opens."""

from __future__ import annotations

import time
from contextlib import suppress

from agentd.agent.inbox import InboxMessage
from agentd.agent.tool import ToolError
from agentd.protocol import Compacted, Event, ToolAnswered, ToolCalled
from agentd.runner.compaction_hooks import rules_message
from agentd.runner.session import AgentSession
from agentd.settings.tool_traits import traits_of
from agentd.tools.workspace import relative

_SAVE_SECONDS = 5


class Autosave:
    def __init__(self, session: AgentSession) -> None:
        self._session = session
        self._paths: dict[str, str] = {}
        """The file of each tool call that is under way, by the call's id."""
        self._opened: set[str] = set()

    async def follow(self, event: Event) -> None:
        match event:
            case ToolCalled(input={"file_path": path}):
                self._paths[event.call] = str(path)
            case ToolAnswered():
                await self._after_call(event)
            case Compacted():
                self._session.save()

    async def _after_call(self, event: ToolAnswered) -> None:
        session, path = self._session, self._paths.pop(event.call, None)
        traits = traits_of(event.tool)
        if path and path not in self._opened and not event.is_error and (traits.writes or event.tool == "Read"):
            self._opened.add(path)
            await self._send_new_rules(path)
        if traits.writes:
            await session.draft.keep()
            for undone in filter(None, (session.draft.news_of_denied_changes(), session.draft.take_refusal())):
                session.inbox.put(InboxMessage(undone))
        if traits.effect != "explores" or time.monotonic() - session.saved_at > _SAVE_SECONDS:
            session.save()

    async def _send_new_rules(self, path: str) -> None:
        session = self._session
        with suppress(ToolError):  # The path may be that of a stored tool result, which is in no worktree.
            rules = session.config.baseline.rules.for_path(relative(await session.draft.ready(), path))
            if new := {name: text for name, text in rules.items() if name not in session.opened_rules}:
                session.opened_rules.update(new)
                session.inbox.put(InboxMessage(rules_message(new)))
