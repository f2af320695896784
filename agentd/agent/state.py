"""An agent: what it is (fixed), and its conversation (which only grows)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from agentd.agent.batch import Result
from agentd.agent.budget import Budget
from agentd.agent.inbox import Inbox
from agentd.agent.repeats import Repeats
from agentd.agent.tool import AnyTool, definition
from agentd.model.messages import Block, Message, Model, Request, ToolCall, sendable

if TYPE_CHECKING:
    from agentd.agent.context import Context

FIRST_MAX_TOKENS = 32_000


@dataclass(frozen=True)
class Agent:
    system: str
    tools: Sequence[AnyTool]
    model: Model
    budget: Budget
    max_turns: int
    calls_at_once: int = 10
    final_tool: str | None = None
    """The tool that must end its work. Without one, a reply with no tool call does."""
    attended: Callable[[], bool] = lambda: True
    """Whether someone is waiting for it just now."""
    inbox: Inbox | None = None
    context: Context | None = None
    effort: str | None = None
    on_response: Callable[[], None] = lambda: None


@dataclass
class Conversation:
    system: str
    tools: list[Block]
    messages: list[Message] = field(default_factory=list)
    turns: int = 0
    max_tokens: int = FIRST_MAX_TOKENS
    strikes: int = 0
    """Replies in a row that could not be used."""
    reminded: bool = False
    repeats: Repeats = field(default_factory=Repeats)

    @classmethod
    def start(cls, agent: Agent, *prompt: str) -> Conversation:
        conversation = cls(sendable(agent.system), [definition(tool) for tool in agent.tools])
        for text in prompt:
            conversation.tell(text)
        return conversation

    @classmethod
    def load(cls, system: str, tools: list[Block], messages: list[Message], state: dict[str, Any]) -> Conversation:
        return cls(system, list(tools), list(messages))

    def dump(self) -> dict[str, Any]:
        return {"system": self.system, "tools": list(self.tools), "messages": list(self.messages), "state": {}}

    def fork(self, directive: str) -> Conversation:
        fork = Conversation.load(**self.dump())
        fork.resume()
        fork.tell(directive, kept=True)
        return fork

    def request(self) -> Request:
        return Request(self.system, self.tools, tuple(self.messages), self.max_tokens)

    def tell(self, text: str, *, kept: bool = False) -> None:
        self._add_for_user({"type": "text", "text": sendable(text)})

    def hear(self, content: list[Block]) -> None:
        if content:
            self.messages.append({"role": "assistant", "content": content})

    def answer(self, result: Result) -> None:
        block: Block = {"type": "tool_result", "tool_use_id": result.call.id, "content": result.text}
        self._add_for_user({**block, "is_error": True} if result.is_error else block)

    def resume(self) -> None:
        """Make a conversation that was stopped at any point fit to go on."""
        self.turns, self.strikes, self.reminded = 0, 0, False
        recent = [block for message in self.messages[-2:] for block in message["content"]]
        answered = {block["tool_use_id"] for block in recent if block["type"] == "tool_result"}
        for block in recent:
            if block["type"] == "tool_use" and block["id"] not in answered:
                call = ToolCall(block["id"], block["name"], None)
                self.answer(Result(call, "The job was stopped before this call ended.", is_error=True))

    def forget_thinking(self) -> bool:
        """Remove all thinking for good, the one safe answer to a server that rejects it. Was there any?"""
        before, self.messages = self.messages, []
        for message in before:
            if content := [block for block in message["content"] if not block["type"].endswith("thinking")]:
                self.messages.append({"role": message["role"], "content": content})
        return self.messages != before

    def _add_for_user(self, block: Block) -> None:
        if self.messages and self.messages[-1]["role"] == "user":
            self.messages[-1] = {"role": "user", "content": [*self.messages[-1]["content"], block]}
        else:
            self.messages.append({"role": "user", "content": [block]})
