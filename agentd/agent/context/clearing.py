"""Clear old tool results and thinking. A server that supports context edits is asked to do it."""

from __future__ import annotations

from collections.abc import Collection

from agentd.agent.context.limits import Limits
from agentd.agent.state import Agent, Conversation, blocks
from agentd.agent.token_count import BYTES_PER_TOKEN
from agentd.model.catalog import CLEAR_RESULTS, CLEAR_THINKING
from agentd.model.messages import Block, Message, Reply, offers
from agentd.settings.tool_traits import traits_of

KEEP = 3
CLEARED = "[cleared to save room]"

# Clearing invalidates the prompt cache, so it pays only if it removes at least this share of the prompt.
_WORTHWHILE = 0.3


def server_clears(agent: Agent, limits: Limits) -> bool:
    """Return whether the server may clear something from the next request."""
    return (
        offers(agent.model, CLEAR_RESULTS)
        and limits.token_count.tokens + limits.token_count.cleared >= limits.clear_at * 0.9
    )


def set_options(agent: Agent, conversation: Conversation, limits: Limits) -> None:
    """Set the next request's context edits, and the room for its reply."""
    edits: list[Block] = []
    shared = conversation.options.shared
    if offers(agent.model, CLEAR_RESULTS):
        begun = conversation.token_count.cleared > 0
        if agent.model.info.thinks and offers(agent.model, CLEAR_THINKING):
            # This edit has no trigger and would break the cache in every turn, so it waits until results are cleared.
            edits.append(
                {"type": CLEAR_THINKING, "keep": {"type": "thinking_turns", "value": KEEP} if begun else "all"}
            )
        edits.append(
            {
                "type": CLEAR_RESULTS,
                "trigger": {"type": "input_tokens", "value": limits.clear_at},
                "keep": {"type": "tool_uses", "value": KEEP},
                "clear_at_least": {"type": "input_tokens", "value": round(limits.clear_at * _WORTHWHILE)},
                "exclude_tools": [tool.name for tool in agent.tools if tool.traits.keeps_results],
            }
        )
        if begun:  # Up to the last result that is cleared, the next prompt will be the same as this one.
            shared = max(_old_results(conversation, KEEP), default=(0, 0))
    conversation.options = conversation.options._replace(edits=edits, room=limits.reply_room, shared=shared)


def cleared_by_server(conversation: Conversation, reply: Reply, limits: Limits) -> int | None:
    """Return how many tokens the server cleared from a request, or None if it should have cleared some and did not."""
    token_count, least = conversation.token_count, limits.clear_at * _WORTHWHILE
    if reply.cleared_tokens or not reply.input_tokens:
        return reply.cleared_tokens
    expected = token_count.tokens + token_count.cleared
    if expected > limits.clear_at and token_count.scaled(token_count.size) - reply.input_tokens >= least:
        return expected - reply.input_tokens  # A gateway may pass the edits on, and drop the report of them.
    return (
        None if reply.input_tokens > limits.clear_at and _gain(conversation, KEEP, thinking=False) > least * 1.2 else 0
    )


def is_due(agent: Agent, conversation: Conversation, limits: Limits) -> bool:
    token_count = conversation.token_count
    if token_count.tokens < (limits.summarize_at if offers(agent.model, CLEAR_RESULTS) else limits.clear_at):
        return False
    return token_count.scaled(_gain(conversation, KEEP)) - token_count.cleared >= token_count.tokens * _WORTHWHILE


def clear(conversation: Conversation, keep: int) -> None:
    places = _old_results(conversation, keep)
    conversation.token_count.cleared = 0
    conversation.rewrite(_cleared(number, message, places) for number, message in enumerate(conversation.messages))


def can_clear(conversation: Conversation) -> bool:
    return _gain(conversation, 0) > 0


def _old_results(conversation: Conversation, keep: int) -> dict[tuple[int, int], int]:
    """Return the length of each result that can be cleared, by its place. Results not yet sent are never cleared."""
    messages = conversation.messages
    calls = [call["id"] for call in blocks(messages, "tool_use") if not traits_of(call["name"]).keeps_results]
    old = set(calls[: max(len(calls) - keep, 0)])
    return {
        (number, position): len(block["content"])
        for number, message in enumerate(messages[:-1])
        for position, block in enumerate(message["content"])
        if block.get("tool_use_id") in old and len(block["content"]) > len(CLEARED)
    }


def _gain(conversation: Conversation, keep: int, *, thinking: bool = True) -> int:
    """Estimate the tokens that clearing would free."""
    chars = sum(length - len(CLEARED) for length in _old_results(conversation, keep).values())
    thoughts = blocks(conversation.messages if thinking else (), "thinking")
    chars += sum(len(thought["thinking"]) + len(thought["signature"]) for thought in thoughts)
    return chars // BYTES_PER_TOKEN


def _cleared(number: int, message: Message, places: Collection[tuple[int, int]]) -> Message:
    content = [
        {**block, "content": CLEARED} if (number, position) in places else block
        for position, block in enumerate(message["content"])
    ]
    return {"role": message["role"], "content": content}
