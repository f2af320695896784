"""The two things that the loop works with: an agent, which never changes, and its conversation."""

from __future__ import annotations

from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Protocol, TypeVar

from agentd.agent.batch import ToolResult
from agentd.agent.budget import Budget
from agentd.agent.inbox import Inbox
from agentd.agent.repeats import Repeats
from agentd.agent.token_count import TokenCount, size
from agentd.agent.tool import AnyTool, definition
from agentd.model.messages import (
    Block,
    Message,
    MessageCache,
    Model,
    ModelError,
    Options,
    Reply,
    Request,
    ToolCall,
    sendable,
)
from agentd.model.retry import OVERLOAD_SECONDS
from agentd.protocol import Event
from agentd.secrets import certain_secrets, known_secrets, mask, mask_all

FIRST_MAX_TOKENS = 32_000
TOOL_SEARCH = "ToolSearch"

_Part = TypeVar("_Part", "TokenCount", "Lasting")


class Window(Protocol):
    """What the loop asks of whatever keeps a conversation within the model's context window."""

    def prepare(self, agent: Agent, conversation: Conversation) -> AsyncGenerator[Event]:
        """Make the next request fit, or end with the Outcome that says why there can be none."""

    def measure(self, agent: Agent, conversation: Conversation, reply: Reply) -> None:
        """Learn from a reply, before it joins the conversation, how large the request was and what the server did."""

    def recovers(self, agent: Agent, conversation: Conversation, error: ModelError) -> bool:
        """Return whether the request is worth sending again after the next `prepare`."""

    async def collect(self, agent: Agent, conversation: Conversation) -> list[Event]:
        """Splice a background summary into the conversation, if one is ready."""


@dataclass(frozen=True, kw_only=True)
class Agent:
    system: str
    tools: Sequence[AnyTool]
    model: Model
    budget: Budget
    max_turns: int
    calls_at_once: int = 10
    final_tool: str | None = None
    """The agent's work ends with a call of this tool. Without one, it ends with a reply that calls no tool."""
    attended: Callable[[], bool] = lambda: True
    """This says whether someone is waiting for the agent just now."""
    overload_seconds: float = OVERLOAD_SECONDS
    """An overloaded server is tried for this long while someone is waiting."""
    inbox: Inbox | None = None
    window: Window | None = None
    """Without a window, nothing makes room when the conversation grows too long."""
    effort: str | None = None
    on_response: Callable[[], None] = lambda: None
    """This is called when a response begins. From then on, other agents can read its prompt from the cache."""
    on_result: Callable[[ToolResult], None] = lambda _: None
    """This is called as soon as a tool call has ended, even if earlier calls of the same reply have not."""


@dataclass
class Lasting:
    """What a conversation carries across summaries and restarts, beside its messages."""

    kept: list[list[int]] = field(default_factory=list)
    """These are the places of the user's own words: the number of the message, and of the block in it."""
    plan: str = ""
    files: list[str] = field(default_factory=list)
    """These are the files that were read before the last summary, latest first."""
    archive: list[str] = field(default_factory=list)
    """These files hold the transcript of the earlier messages."""
    archived: int = 0
    """This many of the present messages are in the archive already."""
    summarized_size: int = 0
    """This was the conversation's size just after the last summary."""
    held: dict[str, tuple[str, bool]] = field(default_factory=dict)
    """Results that wait for earlier calls of the same reply: the text and whether it is an error, by call id."""


@dataclass
class Conversation:
    system: str
    tools: list[Block]
    messages: list[Message] = field(default_factory=list)
    """Neither a message nor a block is ever changed in place, so copies of a conversation share them."""
    lasting: Lasting = field(default_factory=Lasting)
    token_count: TokenCount = field(default_factory=TokenCount)
    options: Options = Options()  # noqa: RUF009  It is immutable.
    turns: int = 0
    max_tokens: int = FIRST_MAX_TOKENS
    strikes: int = 0
    """This counts the replies in a row that could not be used."""
    reminded: bool = False
    fallback: Model | None = None
    """The model that has taken over since the agent's own refused."""
    repeats: Repeats = field(default_factory=Repeats)

    def __post_init__(self) -> None:
        self._masked = MessageCache(mask_all)
        self._secrets_known = 0
        self.recount()

    @classmethod
    def empty(cls, system: str, tools: Sequence[AnyTool]) -> Conversation:
        can_load = any(tool.name == TOOL_SEARCH for tool in tools)
        return cls(sendable(system), [definition(tool) for tool in tools if not (tool.deferred and can_load)])

    @classmethod
    def start(cls, agent: Agent, *prompt: str) -> Conversation:
        conversation = cls.empty(agent.system, agent.tools)
        for text in prompt:
            conversation.tell(text, kept=True)
        return conversation

    @classmethod
    def load(cls, system: str, tools: list[Block], messages: list[Message], state: dict[str, Any]) -> Conversation:
        lasting = _restored(Lasting, state)
        if not state:  # An older version did not record which texts were the user's, so all that could be are kept.
            lasting.kept = [
                [number, position]
                for number, message in enumerate(messages)
                for position, block in enumerate(message["content"])
                if message["role"] == "user" and block["type"] == "text"
            ]
        return cls(system, list(tools), list(messages), lasting, _restored(TokenCount, state))

    def dump(self) -> dict[str, Any]:
        state = asdict(self.lasting) | asdict(self.token_count)
        return {"system": self.system, "tools": list(self.tools), "messages": list(self.messages), "state": state}

    def masked_dump(self) -> dict[str, Any]:
        """Return `dump` with secrets masked. A message is masked again only when more secrets have become known."""
        if self._secrets_known != len(known_secrets):
            self._masked, self._secrets_known = MessageCache(mask_all), len(known_secrets)
        parts: list[Any] = [*self.tools, *self.messages]
        masked, start = self._masked.converted(parts), len(self.tools)
        state = mask_all(self.dump()["state"])
        return {"system": mask(self.system), "tools": masked[:start], "messages": masked[start:], "state": state}

    def copy(self) -> Conversation:
        return Conversation.load(**self.dump())

    def fork(self, directive: str) -> Conversation:
        """Copy the conversation for a fork. Siblings differ only in the directive, so that they share the cache."""
        fork = self.copy()
        if fork._open_calls() and fork.messages[-1]["role"] == "user":
            fork.messages.pop()
            fork.recount()
        for call in fork._open_calls():
            fork.answer(ToolResult(call, "The result of this call goes to the agent that you were forked from."))
        if fork.messages and fork.messages[-1]["role"] == "user":
            fork.options = Options(shared=(len(fork.messages) - 1, len(fork.messages[-1]["content"]) - 1))
        fork.tell(directive, kept=True)
        return fork

    def request(self, effort: str | None = None) -> Request:
        return Request(self.system, self.tools, tuple(self.messages), self.max_tokens, effort, self.options)

    def tell(self, text: str, *, kept: bool = False) -> None:
        """Add a text from the user's side. A `kept` one stays, word for word, through any number of summaries."""
        if not text.strip():
            return
        # Code is masked when it is loaded. This catches a token in anything else that a prompt names, such as a path.
        block = {"type": "text", "text": sendable(mask(text, certain_secrets(text)))}
        added = self._add_for_user(block)
        if kept:
            self.lasting.kept.append([len(self.messages) - 1, len(self.messages[-1]["content"]) - 1])
            self.token_count.fixed += added

    def hear(self, content: list[Block]) -> None:
        if content:
            self.messages.append({"role": "assistant", "content": content})
            self.token_count.size += sum(map(size, content))

    def hold(self, result: ToolResult) -> None:
        """Keep a result while earlier calls still run, so that it is not lost if the job is stopped meanwhile."""
        self.lasting.held[result.call.id] = result.text, result.is_error

    def answer(self, result: ToolResult) -> None:
        self.lasting.held.pop(result.call.id, None)
        block: Block = {"type": "tool_result", "tool_use_id": result.call.id, "content": result.text}
        self._add_for_user({**block, "is_error": True} if result.is_error else block)

    def fresh_results(self) -> list[Block]:
        """Return the tool results that the model has not replied to yet."""
        return list(blocks(self.messages[-1:], "tool_result"))

    def amend(self, call: str, content: str | list[Block]) -> None:
        """Change a result that the model has not replied to, and that no thinking therefore depends on."""
        amended = list(self.messages[-1]["content"])
        for position, block in enumerate(amended):
            if block.get("tool_use_id") == call:
                amended[position] = {**block, "content": content}
                self.token_count.size += size(amended[position]) - size(block)
        self.messages[-1] = {"role": "user", "content": amended}

    def resume(self) -> None:
        """Prepare a conversation to go on, wherever it was stopped."""
        self.turns, self.strikes, self.reminded = 0, 0, False
        self.repeats.forget_answers()
        self.close_calls()

    def close_calls(self) -> None:
        """Give each call of the last reply a result, since the API refuses a call that has none."""
        for call in self._open_calls():
            text, is_error = self.lasting.held.get(call.id, ("The job was stopped before this call ended.", True))
            self.answer(ToolResult(call, text, is_error=is_error))

    def rewrite(self, messages: Iterable[Message]) -> None:
        """Replace the earlier messages. All thinking is dropped, as it is valid only after the text that led to it."""
        self.messages = []
        for message in messages:
            content = [block for block in message["content"] if not block["type"].endswith("thinking")]
            self.messages.append({"role": message["role"], "content": content or [_THINKING_PLACEHOLDER]})
        if self.messages and self.messages[-1]["content"] == [_THINKING_PLACEHOLDER]:
            self.messages.pop()
        self.token_count.reported, self.options = 0, self.options._replace(shared=(0, 0))
        self.recount()

    def forget_thinking(self) -> bool:
        """Drop all thinking, for a server that has rejected some. Return whether there was any."""
        before = self.messages
        self.rewrite(before)
        return self.messages != before

    def loaded_tools(self) -> list[Block]:
        """Return the tool definitions that the model sees."""
        contents = (result["content"] for result in blocks(self.messages, "tool_result"))
        named = {block.get("tool_name") for content in contents if isinstance(content, list) for block in content}
        return [tool for tool in self.tools if not tool.get("defer_loading") or tool["name"] in named]

    def kept(self) -> list[Block]:
        return [self.messages[number]["content"][position] for number, position in self.lasting.kept]

    def recount(self) -> None:
        opening = size({"type": "text", "text": self.system}) + sum(map(size, self.loaded_tools()))
        self.token_count.fixed = opening + sum(map(size, self.kept()))
        self.token_count.size = opening + sum(map(message_size, self.messages))

    def breakdown(self) -> dict[str, int]:
        """Return the parts that fill the window, with their sizes in tokens."""
        kept, cleared = sum(map(size, self.kept())), round(self.token_count.cleared / self.token_count.ratio)
        parts = Counter({"system prompt and rules": size(self.system), "tools": sum(map(size, self.loaded_tools()))})
        parts.update({"your instructions": kept, "summary and other notes": -kept})
        parts.update({"replies and tool calls": 0, "tool results": -cleared})
        for message in self.messages:
            for block in message["content"]:
                told = "tool results" if block["type"] == "tool_result" else "summary and other notes"
                parts[told if message["role"] == "user" else "replies and tool calls"] += size(block)
        return {name: part * self.token_count.tokens // (+parts).total() for name, part in (+parts).items()}

    def _open_calls(self) -> list[ToolCall]:
        answered = {block["tool_use_id"] for block in blocks(self.messages[-2:], "tool_result")}
        calls = blocks(self.messages[-2:], "tool_use")
        return [ToolCall(call["id"], call["name"], None) for call in calls if call["id"] not in answered]

    def _add_for_user(self, block: Block) -> int:
        if self.messages and self.messages[-1]["role"] == "user":
            self.messages[-1] = {"role": "user", "content": [*self.messages[-1]["content"], block]}
        else:
            self.messages.append({"role": "user", "content": [block]})
        self.token_count.size += (added := size(block))
        return added


# This stands in for a reply that was all thinking, so that the other messages keep their numbers.
_THINKING_PLACEHOLDER: Block = {"type": "text", "text": "(thought)"}


def blocks(messages: Iterable[Message], kind: str) -> Iterator[Block]:
    return (block for message in messages for block in message["content"] if block["type"] == kind)


def message_size(message: Message) -> int:
    return sum(map(size, message["content"]))


def _restored(kind: type[_Part], state: dict[str, Any]) -> _Part:
    return kind(**{attribute.name: state[attribute.name] for attribute in fields(kind) if attribute.name in state})
