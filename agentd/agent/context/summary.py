"""Ask the model for a summary. The request starts like the conversation's own, so it is read from the prompt cache."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from itertools import accumulate

from agentd.agent import loop, stops
from agentd.agent.context import clearing, deferral
from agentd.agent.context.limits import Limits
from agentd.agent.prompting import prompt_file
from agentd.agent.state import Agent, Conversation, message_size
from agentd.agent.token_count import BYTES_PER_TOKEN, size
from agentd.model.messages import Block, Message, ModelError, Reply, withdraw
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
    """This is the number of the first message that stays. It is a reply, so every result stays with its call."""
    partial: bool
    """This is true if the window was too small to summarise all the turns that should go."""
    trigger: str
    focus: str


async def write(
    agent: Agent, snapshot: Conversation, limits: Limits, trigger: str, focus: str, emit: Callable[[Event], None]
) -> Summary | Outcome:
    """Summarise all but the latest turns. If the request is too large, try again with fewer of them."""
    quiet = replace(agent, window=None, inbox=None, on_response=lambda: None)
    token_count, messages = snapshot.token_count, snapshot.messages
    sizes = list(accumulate(map(message_size, messages), initial=0))
    replies = [number for number, message in enumerate(messages) if message["role"] == "assistant"]
    recent = min(limits.spare // 4 / token_count.ratio, (token_count.size - token_count.fixed) // 4, _MAX_RECENT)
    cut = next((number for number in replies if sizes[-1] - sizes[number] <= recent), replies[-1])

    room = limits.window - min(max(limits.spare // 6, 256), 8000)
    words, second_try = min(max(limits.spare // 16, 60), _MAX_WORDS), False
    for _ in range(_ATTEMPTS):
        prompt = prompt_file(__package__, "summary").format(words=words)
        prompt += f"\n\nThe user wants the summary to focus on this: {focus}" if focus.strip() else ""
        fits = round((room + token_count.cleared) / token_count.ratio) - size(prompt)
        seen = _first_turn_abridged(snapshot, fits) if _shown(snapshot, fits) == 1 < cut else snapshot
        if not (shown := _shown(seen, fits)):
            break
        request = _request(quiet, seen, shown, prompt, limits, no_tools=second_try)
        result = await _ask(quiet, request, emit)
        if isinstance(result, Outcome):
            return result
        if isinstance(result, ModelError):
            if result.cause == "overflow":
                room = min(request.token_count.tokens, result.window or room) * 2 // 3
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


def abridged(block: Block, chars: int) -> Block:
    def cut(value: object) -> object:
        return f"{str(value)[:chars]} [the rest is left out]" if len(str(value)) > chars else value

    match block:
        case {"type": "tool_use", "input": given}:
            return {**block, "input": {name: cut(value) for name, value in given.items()}}
        case {"type": "tool_result", "content": str(text)}:
            return {**block, "content": cut(text)}
        case {"type": "text", "text": text}:
            return {**block, "text": cut(text)}
    return block


def _shown(conversation: Conversation, fits: int) -> int:
    """Return how many messages, in whole turns, a request can hold and still fit."""
    messages, rest = conversation.messages, 0
    for end in range(len(messages), 0, -1):
        if conversation.token_count.size - rest <= fits and (
            end == len(messages) or messages[end]["role"] == "assistant"
        ):
            return end
        rest += message_size(messages[end - 1])
    return 0


def _first_turn_abridged(snapshot: Conversation, fits: int) -> Conversation:
    """Shorten a first turn that is too large to be shown even alone."""
    copy = snapshot.copy()
    first, *turn = copy.messages[:3]
    room = fits - (copy.token_count.size - sum(map(message_size, copy.messages[1:])))
    chars = room * BYTES_PER_TOKEN // 2 // sum(len(message["content"]) for message in turn)
    short = [
        Message(role=message["role"], content=[abridged(block, chars) for block in message["content"]])
        for message in turn
    ]
    copy.rewrite([first, *short, *copy.messages[3:]])
    return copy


def _request(
    agent: Agent, snapshot: Conversation, shown: int, prompt: str, limits: Limits, *, no_tools: bool
) -> Conversation:
    lasting = replace(snapshot.lasting, kept=[place for place in snapshot.lasting.kept if place[0] < shown])
    token_count = replace(snapshot.token_count, reported=0)
    # Forbidding tools invalidates the prompt cache, so the first try only asks the model to do without them.
    options = snapshot.options._replace(no_tools=no_tools)
    messages = snapshot.messages[:shown]
    request = Conversation(
        snapshot.system, snapshot.tools, messages, lasting, token_count, options, max_tokens=_MAX_TOKENS
    )
    deferral.declare(agent, request)
    request.tell(prompt)
    clearing.set_options(agent, request, replace(limits, token_count=request.token_count))
    return request


async def _ask(agent: Agent, request: Conversation, emit: Callable[[Event], None]) -> Reply | ModelError | Outcome:
    async with aclosing(loop.ask(agent, request)) as items:
        async for item in items:
            if isinstance(item, Reply | ModelError | Outcome):
                return item
            if not isinstance(item, Text):
                emit(item)
    raise AssertionError("a request ends in a reply, an error or an outcome")
