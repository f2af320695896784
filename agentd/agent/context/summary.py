"""Ask the model for a summary, in a request that begins as the conversation's own do, and so is read from the cache."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from itertools import accumulate

from agentd.agent import loop, stops
from agentd.agent.context import clearing, deferral
from agentd.agent.context.limits import Limits
from agentd.agent.gauge import size
from agentd.agent.prompting import prompt_file
from agentd.agent.state import Agent, Conversation, message_size
from agentd.model.messages import ModelError, Reply, withdraw
from agentd.protocol import Event, Outcome, Text
from agentd.secrets import mask

_ATTEMPTS = 5
_MAX_TOKENS = 20_000
_MAX_WORDS = 2000
_MAX_RECENT = 20_000


@dataclass(frozen=True)
class Summary:
    text: str
    cut: int
    """The first message that stays. It is the model's, so no call is parted from its result."""
    partial: bool
    """True if it covers some turns, but the window was too small for all that should go."""
    trigger: str
    focus: str


async def write(
    agent: Agent, snapshot: Conversation, limits: Limits, trigger: str, focus: str, emit: Callable[[Event], None]
) -> Summary | Outcome:
    quiet = replace(agent, context=None, inbox=None, on_response=lambda: None)
    gauge, messages = snapshot.gauge, snapshot.messages
    sizes = list(accumulate(map(message_size, messages), initial=0))
    opening = gauge.size - sizes[-1]
    replies = [number for number, message in enumerate(messages) if message["role"] == "assistant"]
    recent = min(limits.spare // 4 / gauge.ratio, (gauge.size - gauge.fixed) // 4, _MAX_RECENT)
    cut = next((number for number in replies if sizes[-1] - sizes[number] <= recent), replies[-1])

    room = limits.window - min(max(limits.spare // 6, 256), 8000)
    words, second_try = min(max(limits.spare // 16, 60), _MAX_WORDS), False
    for _ in range(_ATTEMPTS):
        prompt = prompt_file(__package__, "summary").format(words=words)
        prompt += f"\n\nThe user wants the summary to focus on this: {focus}" if focus.strip() else ""
        fits = (room + gauge.cleared) / gauge.ratio - opening - size(prompt)
        if not (shown := max((end for end in [*replies, len(messages)] if sizes[end] <= fits), default=0)):
            break
        request = _request(quiet, snapshot, shown, prompt, limits, no_tools=second_try)
        result = await _ask(quiet, request, emit)
        if isinstance(result, Outcome):
            return result
        if isinstance(result, ModelError):
            if result.cause == "overflow":
                room = min(request.gauge.tokens, result.window or room) * 2 // 3
            elif result.cause == "thinking":
                snapshot.forget_thinking()
            elif not withdraw(agent.model, result):
                return stops.failure(result)
        elif result.stop_reason in ("end_turn", "stop_sequence") and result.text.strip() and not result.calls:
            return Summary(mask(result.text.strip()), min(cut, shown), 1 < shown < cut, trigger, focus)
        elif second_try or result.stop_reason == "refusal":
            text = f"the model wrote no whole summary (it stopped with {result.stop_reason})"
            return Outcome(kind="unusable", text=text, hint="Nothing was lost. Try again.")
        else:
            words, second_try = words // 2, True
    return stops.no_room("not even a request for a summary fits in the model's context window")


def _request(
    agent: Agent, snapshot: Conversation, shown: int, prompt: str, limits: Limits, *, no_tools: bool
) -> Conversation:
    lasting = replace(snapshot.lasting, kept=[place for place in snapshot.lasting.kept if place[0] < shown])
    gauge = replace(snapshot.gauge, reported=0)
    # Forbidding tools costs the cache, so the first try only asks the model to do without them.
    options = snapshot.options._replace(no_tools=no_tools)
    request = Conversation(snapshot.system, snapshot.tools, snapshot.messages[:shown], lasting, gauge, options)
    request.max_tokens = _MAX_TOKENS
    deferral.declare(agent, request)
    request.tell(prompt)
    clearing.shape(agent, request, limits)
    return request


async def _ask(agent: Agent, request: Conversation, emit: Callable[[Event], None]) -> Reply | ModelError | Outcome:
    async with aclosing(loop.ask(agent, request)) as items:
        async for item in items:
            if isinstance(item, Reply | ModelError | Outcome):
                return item
            if not isinstance(item, Text):
                emit(item)
    raise AssertionError("a request ends in a reply, an error or an outcome")
