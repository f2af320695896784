"""Replace a conversation's older messages with their summary, the user's own words and the recently read files."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from agentd.agent import stops
from agentd.agent.context import deferral, transcript
from agentd.agent.context.folder import ConversationFolder
from agentd.agent.context.limits import Limits
from agentd.agent.context.spill import within
from agentd.agent.context.summary import Summary, abridged
from agentd.agent.prompting import prompt_file, quoted
from agentd.agent.state import Conversation, blocks, message_size
from agentd.agent.token_count import BYTES_PER_TOKEN
from agentd.model.messages import Block, Message, sendable
from agentd.protocol import Compacted, Outcome
from agentd.secrets import mask
from agentd.terminal import one_line

MAX_FILES = 5

_FILES_TOKENS = 25_000
_ABRIDGED_CHARS = 500


class SummaryHooks(Protocol):
    """What a summary needs from the agent's surroundings. A trigger is `auto` or `manual`."""

    async def before_summary(self, trigger: str, focus: str) -> str | None:
        """Return the reason why no summary may be made, if there is one."""
        ...

    async def after_summary(self, trigger: str, summary: str) -> Sequence[str]:
        """Return what the agent must be told again."""
        ...

    @property
    def reread(self) -> Callable[[str], Awaitable[str | None]]:
        """This returns a file as it is now, if the agent may still read it."""
        ...


async def splice(
    conversation: Conversation,
    summary: Summary,
    limits: Limits,
    hooks: SummaryHooks,
    folder: ConversationFolder,
    agent: str,
) -> Compacted | Outcome:
    """Replace earlier messages by their summary. The conversation changes in one step at the end, or not at all."""
    before = conversation.token_count.tokens
    bare = _spliced(conversation, summary, limits, [])
    if bare.token_count.tokens >= max(before, limits.summarize_at):
        return stops.no_room(f"a summary freed no room: the conversation still takes {before:,} tokens")

    freed = max(min(before, limits.summarize_at) - bare.token_count.tokens, 0)
    room = min(limits.spare // 6, freed // 2, _FILES_TOKENS)
    # A result that was cleared, or that refers to an earlier one, is a note in brackets.
    in_view = {path for path, text in _reads(conversation.messages[summary.cut :]) if not text.startswith("[")}
    recent = dict.fromkeys([*(path for path, _ in _reads(conversation.messages)), *conversation.lasting.files])
    paths = [path for path in recent if path not in in_view and not folder.saved(path)][:MAX_FILES]
    files = await _reread(paths, hooks, round(room / bare.token_count.ratio) * BYTES_PER_TOKEN)
    told = await hooks.after_summary(summary.trigger, summary.text)
    try:
        transcript.archive(conversation, folder)
        checkpoint = folder.save_checkpoint(agent, _checkpoint(summary, agent))
    except OSError as error:
        return Outcome(kind="failed", text=f"the summary could not be saved: {error}", hint="Nothing was lost.")

    after = _spliced(conversation, summary, limits, [*files, *told])
    after.lasting.files, after.lasting.summarized_size = paths, after.token_count.size
    conversation.tools, conversation.lasting, conversation.token_count.cleared = after.tools, after.lasting, 0
    conversation.rewrite(after.messages)
    tokens = {"tokens_before": before, "tokens_after": conversation.token_count.tokens}
    return Compacted(how="summary", trigger=summary.trigger, checkpoint=str(checkpoint), **tokens)


def _spliced(conversation: Conversation, summary: Summary, limits: Limits, restored: Sequence[str]) -> Conversation:
    """Return a copy of the conversation that opens with the user's words, the summary and the `restored` texts."""
    new, cut = conversation.copy(), summary.cut
    deferral.resolve_references(new)
    lasting, head, tail = new.lasting, new.messages[:cut], new.messages[cut:]
    said = {(number, position): head[number]["content"][position] for number, position in lasting.kept if number < cut}
    for place, call, result in _answered(head):
        if call["name"] == "AskUserQuestion":
            said[place] = _text("\n".join(["You asked the user:", *quoted(str(call["input"])), "The result:", result]))
    kept = [said[place] for place in sorted(said)]
    notes = "\n".join([prompt_file(__package__, "notes"), *quoted(summary.text)])
    plan = "\n".join(["The latest plan, as the plan agent wrote it:", *quoted(lasting.plan)]) if lasting.plan else ""
    opening = [*kept, *(_text(text) for text in (notes, plan, *restored) if text.strip())]

    # No later summary could shrink the last turn, so a very large one is abridged.
    if len(tail) <= 2 and new.token_count.scaled(message_size(tail[0])) > limits.spare // 3:
        tail[0] = {"role": "assistant", "content": [abridged(block, _ABRIDGED_CHARS) for block in tail[0]["content"]]}
    later = [[number - cut + 1, position] for number, position in lasting.kept if number >= cut]
    places = [*([0, position] for position in range(len(kept))), *later]
    new.lasting = replace(lasting, kept=places, archived=max(lasting.archived - cut, 0) + 1)
    new.token_count.cleared = 0
    new.rewrite([{"role": "user", "content": opening}, *tail])
    return new


def _answered(messages: Sequence[Message]) -> Iterator[tuple[tuple[int, int], Block, str]]:
    """Yield the place, the call and the text of each result that is not an error."""
    calls = {call["id"]: call for call in blocks(messages, "tool_use")}
    for number, message in enumerate(messages):
        for position, block in enumerate(message["content"]):
            if block["type"] == "tool_result" and not block.get("is_error"):
                yield (number, position), calls[block["tool_use_id"]], block["content"]


def _reads(messages: Sequence[Message]) -> list[tuple[str, str]]:
    """Return the path and the result of each Read, latest first."""
    reads = [(call["input"], text) for _, call, text in _answered(messages) if call["name"] == "Read"]
    return [(str(given.get("file_path")), text) for given, text in reversed(reads)]


async def _reread(paths: Sequence[str], hooks: SummaryHooks, room: int) -> list[str]:
    """Read files again within `room` bytes. What a short file leaves of its share goes to the next."""
    files = []
    for done, path in enumerate(paths):
        if text := await hooks.reread(path):
            rows, share = quoted(mask(text)), room // (len(paths) - done)
            shown = within(rows, share) if len(rows[0]) < share else []
            more = [f"[{len(rows) - len(shown):,} more lines not shown]"] if len(shown) < len(rows) else []
            files.append("\n".join([f"You read {one_line(path)}. It is now:", *shown, *more]))
            room -= len(files[-1].encode(errors="replace"))
    return files


def _checkpoint(summary: Summary, agent: str) -> str:
    about = f"Notes written by the model on {time.strftime('%Y-%m-%d at %H:%M')} ({summary.trigger})."
    focus = f" Focus: {one_line(mask(summary.focus))}" if summary.focus else ""
    return f"# Summary for {one_line(agent)}\n\n{about}{focus}\n\n{summary.text}\n"


def _text(text: str) -> Block:
    return {"type": "text", "text": sendable(text)}
