"""Decide when to summarise. A summary starts in the background, and is awaited once the window is nearly full."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import replace

from agentd.agent import stops
from agentd.agent.context.folder import ConversationFolder
from agentd.agent.context.limits import Limits
from agentd.agent.context.splice import SummaryHooks, splice
from agentd.agent.context.summary import Summary, write
from agentd.agent.state import Agent, Conversation
from agentd.protocol import Compacted, Event, Notice, Outcome, Progress

MAX_FUTILE = 3

_FEWEST_MESSAGES = 3  # No summary can shorten a conversation of only a summary, a reply and its results.


class Summarizer:
    def __init__(self, hooks: SummaryHooks, folder: ConversationFolder, name: str) -> None:
        self._hooks, self._folder, self._name = hooks, folder, name
        self.task: asyncio.Task[Summary | Outcome] | None = None
        self.futile_summaries = 0
        """This counts the summaries that were waited for since a request last fitted with room to spare."""
        self._events: list[Event] = []
        self._last_failure: Outcome | None = None
        self._blocked = False
        """This says whether a PreCompact hook blocked the latest summary."""

    def begin_if_due(self, agent: Agent, conversation: Conversation, limits: Limits) -> None:
        full = conversation.token_count.tokens >= limits.summarize_at
        due = full and growth(conversation) >= limits.spare // 4 and has_messages(conversation)
        if due and not self.task and not self._last_failure:
            self._begin(agent, conversation, limits, "auto", "")

    async def collect(self, conversation: Conversation, limits: Limits) -> list[Event]:
        """Put in a background summary that is ready."""
        if not (self.task and self.task.done()):
            return []
        *events, last = await self._finish(conversation, limits)
        return [*events, _notice(last) if isinstance(last, Outcome) else last]

    async def make_room(
        self, agent: Agent, conversation: Conversation, limits: Limits, *, forced: bool
    ) -> AsyncGenerator[Event]:
        """Summarise until the next request is small enough, or say why not. `forced` follows an overflow."""
        while (forced or conversation.token_count.tokens >= limits.wait_at) and has_messages(conversation):
            if self.futile_summaries >= MAX_FUTILE:
                self.futile_summaries = 0
                yield self._last_failure or stops.no_room(f"{MAX_FUTILE} summaries in a row did not free enough room")
                return
            earlier = self._last_failure
            task = self.task or self._begin(agent, conversation, limits, "auto", "")
            yield Progress(message="summarising the conversation")
            *events, last = await self._finish(conversation, limits)
            for event in events:
                yield event
            if isinstance(last, Compacted):
                summary = task.result()
                self.futile_summaries += not (isinstance(summary, Summary) and summary.partial)
                forced = False
                yield last
                if len(conversation.messages) <= _FEWEST_MESSAGES:
                    return
                continue
            assert isinstance(last, Outcome)
            self.futile_summaries += not self._blocked
            if forced or last.kind in ("overflow", "budget") or conversation.token_count.tokens > limits.most:
                yield stops.no_room(f"the context window is full, and {last.text}") if self._blocked else last
            elif last != earlier:
                yield _notice(last)
            return

    async def on_request(
        self, agent: Agent, conversation: Conversation, limits: Limits, trigger: str, focus: str
    ) -> list[Event]:
        await self.cancel()
        if not has_messages(conversation):
            return [Outcome(kind="failed", text="there is nothing new to summarise")]
        self._begin(agent, conversation, limits, trigger, focus)
        return await self._finish(conversation, limits)

    async def cancel(self) -> None:
        if task := self.task:
            self.task = None
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def _begin(
        self, agent: Agent, conversation: Conversation, limits: Limits, trigger: str, focus: str
    ) -> asyncio.Task[Summary | Outcome]:
        snapshot = replace(conversation.copy(), options=conversation.options)

        async def work() -> Summary | Outcome:
            why = await self._hooks.before_summary(trigger, focus)
            self._blocked = why is not None
            if why is not None:
                return Outcome(kind="failed", text=f"a PreCompact hook blocked the summary: {why}")
            return await write(agent, snapshot, limits, trigger, focus, lambda event: self._events.append(event))

        self.task = asyncio.create_task(work())
        return self.task

    async def _finish(self, conversation: Conversation, limits: Limits) -> list[Event]:
        """Return the summary's events. The last is Compacted, or an Outcome that says why there is no summary."""
        assert self.task
        try:
            result = await self.task
        finally:
            self.task = None
        if isinstance(result, Summary):
            last = await splice(conversation, result, limits, self._hooks, self._folder, self._name)
        else:
            last = result
        self._last_failure = last if isinstance(last, Outcome) else None
        events, self._events = self._events, []
        return [*events, last]


def growth(conversation: Conversation) -> int:
    """Return how many tokens the conversation has grown by since the last summary."""
    token_count = conversation.token_count
    return token_count.tokens - token_count.scaled(max(conversation.lasting.summarized_size, token_count.fixed))


def has_messages(conversation: Conversation) -> bool:
    """Return whether there are any messages that another summary could replace."""
    replies = sum(message["role"] == "assistant" for message in conversation.messages)
    just_summarized = conversation.token_count.size == conversation.lasting.summarized_size
    return replies >= (2 if just_summarized else 1)


def _notice(failure: Outcome) -> Notice:
    return Notice(message=f"going on without a summary: {failure.text}")
