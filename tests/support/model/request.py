"""A received request, with the views of it that tests ask for."""

from dataclasses import dataclass, field


def blocks_of(content):
    """Content as a list of blocks: a string is short for one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_of(content):
    return "\n".join(block["text"] for block in blocks_of(content) if block["type"] == "text")


@dataclass(frozen=True)
class Result:
    id: str
    text: str
    is_error: bool


@dataclass(eq=False)
class Request:
    """`body` is empty if it did not parse. `usage` is None unless a message was begun in answer."""

    raw: bytes = field(repr=False)
    headers: dict = field(repr=False)
    arrived: float
    body: dict = field(default_factory=dict)
    usage: dict | None = None

    @property
    def betas(self):
        return {name.strip() for name in self.headers.get("anthropic-beta", "").split(",")} - {""}

    @property
    def system(self):
        """The system prompt, followed by any `role: "system"` messages."""
        texts = map(text_of, [self.body.get("system"), *self._contents("system")])
        return "\n".join(filter(None, texts))

    @property
    def tools(self):
        return [tool["name"] for tool in self.body.get("tools", []) if "name" in tool]

    @property
    def tokens(self):
        """The size of the prompt, as the server counted it."""
        return sum(count for name, count in (self.usage or {}).items() if name.endswith("input_tokens"))

    @property
    def wants_summary(self):
        return "write a summary of this conversation" in self.last_text

    @property
    def prompt(self):
        return text_of(self._contents("user")[0])

    @property
    def last_text(self):
        return text_of(self._contents("user")[-1])

    @property
    def results(self):
        return [
            Result(block["tool_use_id"], text_of(block.get("content")), block.get("is_error", False))
            for block in blocks_of(self._contents("user")[-1])
            if block["type"] == "tool_result"
        ]

    @property
    def turn(self):
        return len(self._contents("assistant"))

    def _contents(self, role):
        return [message.get("content") for message in self.body.get("messages", []) if message["role"] == role]
