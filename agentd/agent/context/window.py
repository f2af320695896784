"""Keep one agent's conversation inside its context window, by making room before each request."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from pathlib import Path

from agentd.agent import stops
from agentd.agent.context import clearing, deferral, transcript
from agentd.agent.context.folder import ConversationFolder
from agentd.agent.context.limits import Limits, believed_window, chosen_target
from agentd.agent.context.results import Fitted, Reads
from agentd.agent.context.spill import READ_RESULT, ReadResult, Spills
from agentd.agent.context.splice import SummaryHooks
from agentd.agent.context.summarizer import Summarizer, growth
from agentd.agent.state import Agent, Conversation, Window
from agentd.agent.token_count import size
from agentd.agent.tool import AnyTool, Guard
from agentd.model.catalog import CLEAR_RESULTS, DEFER, ModelInfo
from agentd.model.messages import ModelError, Reply, offers, withdraw
from agentd.protocol import Compacted, Event, Outcome
from agentd.settings.schema import Settings

IDLE_SECONDS = 270  # The prompt cache lasts for 300 seconds, and a summary is cheap only while it does.

_LARGE_WHEN_IDLE = 50_000


class ContextWindow(Window):
    def __init__(
        self,
        folder: Path,
        name: str,
        settings: Settings,
        tools: Sequence[AnyTool],
        guard: Guard,
        hooks: SummaryHooks | None = None,
        *,
        compact_window: int | None = None,
    ) -> None:
        """Make the window of one agent, which shares `folder` with its sub-agents.

        `tools` are behind the agent's permission chain already, and `guard` puts the window's own tools behind it too.
        Without `hooks`, nothing is ever summarised.
        """
        can_read = any(tool.name == "Read" for tool in tools)
        self._settings, self._compact_window = settings, compact_window
        self._folder = ConversationFolder(folder)
        self._spills, self._reads = Spills(self._folder, "Read" if can_read else READ_RESULT), Reads()
        self._summarizer = Summarizer(hooks, self._folder, name) if hooks else None
        self._conversation: Conversation | None = None
        """This is the conversation of the latest request."""
        self._declared = False
        self._overflowed = False
        self._real_window: int | None = None

        self.tools: list[AnyTool] = [Fitted(tool, self._spills, self._reads) for tool in tools]
        """These are all the tools that the agent gets."""
        if hooks:
            self.tools += guard([transcript.SearchTranscript(self._spills, lambda: self._conversation)])
        if not can_read:
            self.tools += guard([ReadResult(self._spills, deferred=hooks is not None)])
        if deferred := [tool for tool in self.tools if tool.deferred]:
            self.tools += guard([deferral.ToolSearch(deferred)])

    async def fitted(self, text: str) -> str:
        """Fit a result that does not come from a tool. A long one becomes a preview and a path."""
        return await self._spills.fitted(text)

    async def prepare(self, agent: Agent, conversation: Conversation) -> AsyncGenerator[Event]:
        """Make room the cheapest way first: save long results to files, clear old results, and then summarise."""
        limits = await self._adopt(agent, conversation)
        token_count, summarizer = conversation.token_count, self._summarizer
        # After an overflow, room must be made whatever the estimate says. An agent that can be summarised is then
        # summarised, since the smaller steps may not be enough.
        forced, self._overflowed = self._overflowed, False
        if self._squeeze(conversation, limits.spare // 2):
            forced &= summarizer is not None
        for event in await self.collect(agent, conversation):
            forced &= not isinstance(event, Compacted)
            yield event
        if not (summarizer and summarizer.task) and clearing.is_due(agent, conversation, limits):
            forced &= summarizer is not None
            yield self._clear(conversation, clearing.KEEP)

        if summarizer:
            async with aclosing(summarizer.make_room(agent, conversation, limits, forced=forced)) as events:
                async for event in events:
                    if isinstance(event, Compacted):
                        forced = False
                        self._reads.forget(conversation)
                    yield event
                    if isinstance(event, Outcome):
                        return
        if (forced or token_count.tokens > limits.most) and clearing.can_clear(conversation):
            forced = False
            yield self._clear(conversation, 0)
        if clearing.server_clears(agent, limits):
            self._reads.forget(conversation)
        if (excess := token_count.tokens - limits.most) > 0:
            self._squeeze(conversation, sum(map(size, conversation.fresh_results())) - excess - limits.spare // 4)

        if forced or token_count.tokens > limits.most:
            fits = token_count.tokens <= limits.most
            how = "the server refused it as too long" if fits else f"the window is {limits.window:,}"
            own = sum(map(size, [conversation.system, *conversation.loaded_tools()]))
            takes = f"about {token_count.tokens:,} tokens ({own:,} for the system prompt and tools)"
            yield stops.no_room(f"no more room can be made: the prompt takes {takes}, and {how}")
        elif refusal := agent.budget.refusal():  # A summary may have used up the rest.
            yield refusal
        else:
            clearing.set_options(agent, conversation, limits)
            if summarizer:
                summarizer.begin_if_due(agent, conversation, limits)

    @property
    def summarizing(self) -> bool:
        return bool(self._summarizer and self._summarizer.task)

    async def collect(self, agent: Agent, conversation: Conversation, *, wait: bool = False) -> list[Event]:
        if not self._summarizer or conversation is not self._conversation:
            return []
        if wait and self._summarizer.task:
            await asyncio.wait([self._summarizer.task])
        events = await self._summarizer.collect(conversation, self._limits(agent, conversation))
        if any(isinstance(event, Compacted) for event in events):
            self._reads.forget(conversation)
        return events

    def measure(self, agent: Agent, conversation: Conversation, reply: Reply) -> None:
        limits, lacks, cleared = self._limits(agent, conversation), agent.model.lacks, None
        # A gateway may accept a feature and ignore it, which shows only in the token counts.
        if conversation.options.edits and (cleared := clearing.cleared_by_server(conversation, reply, limits)) is None:
            lacks.add(CLEAR_RESULTS)
        if conversation.turns == 1 and deferral.was_ignored(conversation, reply.input_tokens):
            lacks.add(DEFER)
        else:
            conversation.token_count.report(reply.input_tokens, cleared or 0)
        self._reads.sent(conversation)
        if cleared:
            self._reads.forget(conversation)
        # A reply that was cut off because the window left it little room counts as an overflow too.
        cramped = (conversation.options.room or limits.window) < limits.window // 8
        full = reply.stop_reason == "model_context_window_exceeded" or (reply.stop_reason == "max_tokens" and cramped)
        self._overflowed = full
        if self._summarizer and not full and conversation.token_count.tokens < limits.wait_at:
            self._summarizer.futile_summaries = 0

    def recovers(self, agent: Agent, conversation: Conversation, error: ModelError) -> bool:
        if error.cause != "overflow":
            return withdraw(agent.model, error)
        # If the prompt itself fits, only `max_tokens` was too large, and it is enough to learn the real window.
        window = error.window or 0
        self._overflowed = not (error.tokens and error.tokens < window < self.capacity(agent.model.info))
        self._real_window = error.window or self._real_window
        if error.tokens:
            conversation.token_count.calibrate(error.tokens + conversation.token_count.cleared)
        return True

    async def summarize(
        self, agent: Agent, conversation: Conversation, focus: str = "", trigger: str = "manual"
    ) -> AsyncGenerator[Event]:
        """Summarise now, between two runs of the loop. The last event is Compacted, or an Outcome."""
        assert self._summarizer, "only an agent that is summarised can be asked for a summary"
        conversation.close_calls()
        limits = await self._adopt(agent, conversation)
        events = await self._summarizer.on_request(agent, conversation, limits, trigger, focus)
        self._reads.forget(conversation)
        for event in events:
            yield event

    def capacity(self, model: ModelInfo) -> int:
        believed = believed_window(self._settings, model)
        return min(believed, self._real_window or believed)

    def idle_delay(self, agent: Agent, conversation: Conversation) -> float | None:
        """Return how long after its last request an idle conversation should be summarised, or None for never."""
        large = growth(conversation) >= min(self._limits(agent, conversation).spare // 2, _LARGE_WHEN_IDLE)
        return IDLE_SECONDS if large and self._summarizer and self._settings.context.idle_summary else None

    async def close(self) -> None:
        if self._summarizer:
            await self._summarizer.cancel()

    async def _adopt(self, agent: Agent, conversation: Conversation) -> Limits:
        """Bring a conversation's tools and counts in line with what the server supports, and return its limits."""
        if conversation is not self._conversation:
            await self.close()
            self._conversation, self._declared = conversation, False
            self._reads.forget(conversation)
        if not (self._declared and offers(agent.model, DEFER)):
            deferral.declare(agent, conversation)
            self._declared = True
        deferral.load(agent, conversation)
        if conversation.token_count.cleared and not offers(agent.model, CLEAR_RESULTS):
            conversation.token_count.cleared = conversation.token_count.reported = 0
        limits = self._limits(agent, conversation)
        self._spills.limit = limits.result_bytes
        return limits

    def _limits(self, agent: Agent, conversation: Conversation) -> Limits:
        window = self.capacity(agent.model.info)
        target = self._compact_window or chosen_target(self._settings, agent.model.info) or window
        return Limits(window, min(target, window), conversation.token_count)

    def _squeeze(self, conversation: Conversation, tokens: int) -> bool:
        spilled = self._spills.squeeze(conversation, round(tokens / conversation.token_count.ratio))
        self._reads.cut(spilled)
        return bool(spilled)

    def _clear(self, conversation: Conversation, keep: int) -> Compacted:
        before = conversation.token_count.tokens
        if self._summarizer:
            with suppress(OSError):  # The job's own log has it all too.
                transcript.archive(conversation, self._folder)
        clearing.clear(conversation, keep)
        self._reads.forget(conversation)
        return Compacted(
            how="cleared", trigger="auto", tokens_before=before, tokens_after=conversation.token_count.tokens
        )
