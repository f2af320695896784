"""An agent with a context, in this process, against the scripted server."""

import asyncio
import json
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field

from agentd.agent import loop
from agentd.agent.context import ContextWindow
from agentd.agent.state import Agent, Conversation
from agentd.agent.tool import Tool, ToolError, ToolInput
from agentd.model.catalog import choose
from agentd.model.client import SdkClient, SdkModel
from agentd.model.endpoint import Endpoint
from agentd.settings.schema import Settings
from tests.support.agent import Events, budget
from tests.support.model import call, reply, text, thinking

INSTRUCTION = "Rename the cart,\n  but  never touch “billing/”."


class Size(ToolInput):
    label: str
    lines: int = 100


class Dump(Tool[Size]):
    """Answers with lines of 40 bytes, or ten tokens. It fails with them if the label starts with `fail`."""

    name = "Dump"
    input_model = Size

    def describe(self):
        return "Prints lines."

    def concurrent(self, arguments):
        return True

    async def run(self, arguments):
        output = dumped(arguments.label, arguments.lines)
        if arguments.label.startswith("fail"):
            raise ToolError(output)
        return output


def dumped(label, lines):
    return "\n".join(f"{label} line {number} ".ljust(39, ".") for number in range(1, lines + 1))


@dataclass
class Keeper:
    blocks: str | None = None
    restores: tuple = ()
    files: dict = field(default_factory=dict)
    heard: list = field(default_factory=list)

    async def before_summary(self, trigger, focus):
        self.heard.append(("before", trigger, focus))
        return self.blocks

    async def after_summary(self, trigger, summary):
        self.heard.append(("after", trigger, summary))
        return self.restores

    async def reread(self, path):
        return self.files.get(path)


class Session:
    """One agent and its conversation. Its event loop lasts between calls, as a daemon's does."""

    def __init__(self, runner, model, folder, tools, hooks, settings, compact_window=None, **fields):
        self.runner, self.model, self.folder, self.tools, self.hooks = runner, model, folder, tools, hooks
        self._settings, self._compact_window = Settings.model_validate(settings), compact_window
        self._fields = {"system": "You are being tested. " * 100, "budget": budget(), "max_turns": 1000} | fields
        self.events = Events()
        self._equip()
        self.conversation = Conversation.start(self.agent, INSTRUCTION)

    def _equip(self):
        self.window = ContextWindow(
            self.folder, "agent", self._settings, self.tools, list, self.hooks, compact_window=self._compact_window
        )
        self.agent = Agent(tools=self.window.tools, model=self.model, window=self.window, **self._fields)

    def run(self, said=None):
        if said:
            self.conversation.resume()
            self.conversation.tell(said, kept=True)
        return self._collect(loop.run(self.agent, self.conversation))

    def summarize(self, focus="", **more):
        return self._collect(self.window.summarize(self.agent, self.conversation, focus, **more))

    def restart(self):
        """Only what was stored survives."""
        self.runner.run(self.window.close())
        self._equip()
        self.conversation = Conversation.load(**json.loads(json.dumps(self.conversation.dump())))

    def made_room(self, how):
        return [event for event in self.events.of("compacted") if event.how == how]

    def _collect(self, events):
        async def collect():
            async for event in events:
                self.events.append(event)
            return event

        return self.runner.run(collect())


@contextmanager
def sessions(server, folder):
    """Yields a function that starts a Session. They all share one client, which has read the server's models."""
    client, started = SdkClient(Endpoint(server.url, server.key)), []

    def start(*tools, model="sonnet", hooks=..., settings=None, **fields):
        listed = runner.run(client.models()) if server.models else []
        hooks = Keeper() if hooks is ... else hooks
        sdk_model = SdkModel(client, choose(model, listed))
        started.append(Session(runner, sdk_model, folder, tools or [Dump()], hooks, settings or {}, **fields))
        return started[-1]

    async def close():
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(client.sdk)
            for session in started:
                await session.window.close()

    with asyncio.Runner() as runner:
        try:
            yield start
        finally:
            runner.run(close())


def play(server, steps, summary=None):
    """Answers requests for a summary with `summary`, and the others with `steps` and then with prose."""
    steps, summary = iter(steps), summary or text("Notes so far.")
    server.respond(lambda request: summary if request.wants_summary else next(steps, text("Done.")))


def talking(turns, words=200, lines=5):
    """Turns whose bulk is prose, which only a summary removes. A word is a token."""
    for turn in range(turns):
        said = text(f"Turn {turn}. " + "bla " * words)
        yield reply(thinking(f"Hm {turn}."), said, call("Dump", label=f"t{turn}", lines=lines))


def dumping(turns, lines=100):
    """Turns whose bulk is results."""
    return (reply(thinking("Hm."), call("Dump", label=f"t{turn}", lines=lines)) for turn in range(turns))


def sent(request):
    return json.dumps(request.body["messages"], ensure_ascii=False)
