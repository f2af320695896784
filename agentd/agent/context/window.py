"""One agent's context window. Before each request it makes room, the cheapest way first."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from pathlib import Path

from agentd.agent import stops
from agentd.agent.context import clearing, deferral, transcript
from agentd.agent.context.fitted import Fitted
from agentd.agent.context.folder import ConversationFolder
from agentd.agent.context.limits import UNKNOWN_WINDOW, Limits, chosen_target
from agentd.agent.context.reads import Reads
from agentd.agent.context.spill import READ_RESULT, ReadResult, Spills
from agentd.agent.context.splice import SummaryHooks
from agentd.agent.context.summarizer import Summarizer, growth
from agentd.agent.state import Agent, Conversation, Window
from agentd.agent.token_count import size
from agentd.agent.tool import AnyTool
from agentd.model.catalog import CLEAR_RESULTS, DEFER
from agentd.model.messages import ModelError, Reply, offers, withdraw
from agentd.protocol import Compacted, Event, Outcome
from agentd.settings.schema import Settings

IDLE_SECONDS = 270  # The prompt cache lasts 300.

_LARGE_WHEN_IDLE = 50_000


class ContextWindow(Window):
    def __init__(
        self,
        folder: Path,
        name: str,
        settings: Settings,
        hooks: SummaryHooks | None = None,
        *,
        compact_window: int | None = None,
    ) -> None:
        """An agent shares `folder` with its sub-agents. Without `hooks`, nothing is ever summarised."""
        self._settings, self._compact_window = settings, compact_window
        self._folder = ConversationFolder(folder)
        self._spills, self._reads = Spills(self._folder), Reads()
        self._summarizer = Summarizer(hooks, self._folder, name) if hooks else None
        self._conversation = Conversation("", [])
        self._declared = False
        self._overflowed = False
        self._real_window: int | None = None

    def equip(self, tools: Sequence[AnyTool], guard: Callable[[Sequence[AnyTool]], list[AnyTool]]) -> list[AnyTool]:
        """Return the agent's tools. `tools` are behind its permission chain, and `guard` puts the added ones there."""
        equipped: list[AnyTool] = [Fitted(tool, self._spills, self._reads) for tool in tools]
        if self._summarizer:
            equipped += guard([transcript.SearchTranscript(self._spills, lambda: self._conversation)])
        if not any(tool.name == "Read" for tool in tools):
            for reader in guard([ReadResult(self._spills)]):
                reader.deferred, self._spills.reader = self._summarizer is not None, READ_RESULT
                equipped.append(reader)
        if deferred := [tool for tool in equipped if tool.deferred]:
            equipped += guard([deferral.ToolSearch(deferred)])
        return equipped

    async def fitted(self, text: str) -> str:
        """Fit a result that does not come from a tool. A long one becomes a preview and a path."""
        return await self._spills.fitted(text)

    async def prepare(self, agent: Agent, conversation: Conversation) -> AsyncGenerator[Event]:
        limits, token_count, summarizer = (
            await self._take_up(agent, conversation),
            conversation.token_count,
            self._summarizer,
        )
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
            clearing.shape(agent, conversation, limits)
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
        if conversation.options.edits and (cleared := clearing.cleared_by_server(conversation, reply, limits)) is None:
            lacks.add(CLEAR_RESULTS)
        if conversation.turns == 1 and deferral.was_ignored(conversation, reply.input_tokens):
            lacks.add(DEFER)
        else:
            conversation.token_count.report(reply.input_tokens, cleared or 0)
        self._reads.sent(conversation)
        if cleared:
            self._reads.forget(conversation)
        cramped = (conversation.options.room or limits.window) < limits.window // 8
        full = reply.stop_reason == "model_context_window_exceeded" or (reply.stop_reason == "max_tokens" and cramped)
        self._overflowed = full
        if self._summarizer and not full and conversation.token_count.tokens < limits.wait_at:
            self._summarizer.futile = 0

    def recovers(self, agent: Agent, conversation: Conversation, error: ModelError) -> bool:
        if error.cause != "overflow":
            return withdraw(agent.model, error)
        # Where only the room asked for the reply was too large, it is enough to learn the window.
        window = error.window or 0
        self._overflowed = not (error.tokens and error.tokens < window < self.capacity(agent))
        self._real_window = error.window or self._real_window
        if error.tokens:
            conversation.token_count.calibrate(error.tokens + conversation.token_count.cleared)
        return True

    async def summarize(
        self, agent: Agent, conversation: Conversation, focus: str = "", trigger: str = "manual"
    ) -> AsyncGenerator[Event]:
        """Summarise now, between two runs of the loop. The last event is Compacted, or an Outcome."""
        if not self._summarizer:
            yield Outcome(kind="failed", text="this agent's conversation is never summarised")
            return
        conversation.close_calls()
        limits = await self._take_up(agent, conversation)
        events = await self._summarizer.on_request(agent, conversation, limits, trigger, focus)
        self._reads.forget(conversation)
        for event in events:
            yield event

    def capacity(self, agent: Agent) -> int:
        believed = self._settings.context_window or agent.model.info.window or UNKNOWN_WINDOW
        return min(believed, self._real_window or believed)

    def breakdown(self, agent: Agent, conversation: Conversation) -> list[tuple[str, int]]:
        """Return the parts that fill the window, with their sizes in tokens."""
        token_count, kept = conversation.token_count, sum(map(size, conversation.kept()))
        parts = Counter({"system prompt and rules": size(conversation.system)})
        parts.update({"tools": sum(map(size, conversation.loaded_tools())), "your instructions": kept})
        parts.update({"summary and other notes": -kept, "replies and tool calls": 0})
        parts["tool results"] = -round(token_count.cleared / token_count.ratio)
        for message in conversation.messages:
            for block in message["content"]:
                told = "tool results" if block["type"] == "tool_result" else "summary and other notes"
                parts[told if message["role"] == "user" else "replies and tool calls"] += size(block)
        return [(name, part * token_count.tokens // (+parts).total()) for name, part in (+parts).items()]

    def idle_delay(self, agent: Agent, conversation: Conversation) -> float | None:
        """Return how long after its last request an idle conversation should be summarised, or None for never."""
        large = growth(conversation) >= min(self._limits(agent, conversation).spare // 2, _LARGE_WHEN_IDLE)
        return IDLE_SECONDS if large and self._summarizer and self._settings.context.idle_summary else None

    async def close(self) -> None:
        if self._summarizer:
            await self._summarizer.cancel()

    async def _take_up(self, agent: Agent, conversation: Conversation) -> Limits:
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
        window = self.capacity(agent)
        target = self._compact_window or chosen_target(self._settings.context, agent.model.info) or window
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
