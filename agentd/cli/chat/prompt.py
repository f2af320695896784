"""The input line of a chat at a terminal, with the status line above it."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output

from agentd.async_client import Json
from agentd.cli.chat.conversation import AFTER_THE_TURN, COMMANDS, Chat
from agentd.cli.chat.screen import Screen
from agentd.cli.chat.view import BOLD, DIM, YELLOW, shortened
from agentd.errors import AgentdError
from agentd.prompter import VERDICTS, question

_QUIET_SECONDS = 0.5
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class InputLine(Completer):
    def __init__(self, chat: Chat, screen: Screen) -> None:
        self._chat, self._screen = chat, screen
        self._tasks = asyncio.TaskGroup()
        self._answering: str | None = None
        self._quiet: tuple[str | None, float] = None, 0
        """The request that is shown, and since when it has had an empty input line below it."""
        self._about_to_leave = False
        output = create_output()
        assert isinstance(output, Vt100_Output)
        output.enable_cpr = False  # Nothing is drawn at the bottom, so the terminal need not say where that is.
        self._session: PromptSession[None] = PromptSession(
            self._render_prompt,
            multiline=True,
            prompt_continuation="  ",
            completer=self,
            complete_while_typing=Condition(lambda: bool(re.fullmatch(r"/\S*", self._buffer.text))),
            key_bindings=self._keys(),
            erase_when_done=True,
            enable_suspend=True,
            output=output,
        )
        self._app, self._buffer = self._session.app, self._session.default_buffer
        self._app.ttimeoutlen = self._app.timeoutlen = 0.1  # How long Esc may be the start of another key.
        self._app.min_redraw_interval = 0.03
        self._tick: asyncio.TimerHandle | None = None
        self._app.before_render += self._print
        self._buffer.on_text_changed += self._on_typing

    async def run(self, first: str | None) -> None:
        async with self._tasks:
            if first:
                self._send(first)
            serving = self._tasks.create_task(self._serve())
            with suppress(EOFError):
                await self._session.prompt_async(set_exception_handler=False)
            serving.cancel()

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        for name, about in self._chat.commands.items():
            if document.text and name.startswith(document.text):
                yield Completion(name, -len(document.text), display_meta=about)

    async def _serve(self) -> None:
        chat = self._chat
        while not chat.over:
            await (chat.take(chat.typed.popleft()) if chat.typed else chat.wait())
            self._app.invalidate()
        if not self._app.is_done:
            self._app.exit()

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        def bind(*names: str) -> Callable[[Callable[[KeyPressEvent], None]], object]:
            return keys.add(*names, filter=~is_searching)

        bind("enter")(self._on_enter)
        bind("c-j")(lambda _: self._buffer.insert_text("\n"))
        bind("escape", "enter")(lambda _: self._buffer.insert_text("\n"))
        bind("escape")(lambda _: self._chat.interrupt())
        bind("c-c")(self._on_ctrl_c)
        bind("<sigint>")(self._on_ctrl_c)
        bind("c-d")(self._on_ctrl_d)
        return keys

    def _on_typing(self, _: object) -> None:
        self._about_to_leave = False
        self._quiet = None, 0

    def _on_ctrl_c(self, _: KeyPressEvent) -> None:
        if self._chat.over:  # The daemon is slow to end the turn.
            self._app.exit(exception=EOFError)
        empty = not self._buffer.text
        if not empty and not self._chat.running:
            self._buffer.reset(append_to_history=True)
        self._chat.interrupt(leave=self._about_to_leave)
        self._about_to_leave = empty

    def _on_ctrl_d(self, _: KeyPressEvent) -> None:
        if self._buffer.text:
            self._buffer.delete()
        else:
            self._chat.interrupt(leave=True)

    def _on_enter(self, _: KeyPressEvent) -> None:
        if self._buffer.document.text_before_cursor.endswith("\\"):
            self._buffer.delete_before_cursor()
            return self._buffer.insert_text("\n")
        line = self._buffer.text.strip()
        request = self._screen.requests.get(self._answering or "")
        response = line and request and _response(request["event"]["approval"], line)
        self._buffer.reset(append_to_history=True)
        if request and response:
            self._screen.note(question(request["event"]["approval"]) + line, BOLD)
            self._tasks.create_task(self._respond(request, response))
        elif line:
            self._send(line)
        return None

    def _send(self, line: str) -> None:
        self._screen.blank_line()
        self._screen.note("> " + line.replace("\n", "\n  "), BOLD)
        name = line.split()[0]
        if self._chat.running and name in COMMANDS and name not in AFTER_THE_TURN:
            self._tasks.create_task(self._chat.take(line))
        else:
            self._chat.submit(line)

    async def _respond(self, request: Json, response: Json) -> None:
        name, self._answering = request["event"]["approval"]["id"], None
        self._screen.answered.add(name)
        try:
            await self._chat.link.ask("respond", {"id": name, "response": response})
        except AgentdError as error:
            self._screen.answered.discard(name)
            self._chat.report(error)

    def _print(self, _: object) -> None:
        """Print new rows before a redraw. Prompt Toolkit's own way leaves raw mode, which garbles typed keys."""
        if self._tick:
            self._tick.cancel()
        if self._chat.running:
            self._tick = asyncio.get_running_loop().call_later(0.1, self._app.invalidate)
        self._screen.settle()
        if self._screen.unprinted:
            self._app.renderer.erase()
            self._screen.flush()
        # The line takes an answer only after it has stood empty below the request: what was being typed is a message.
        shown = next(iter(self._screen.requests), None)
        shown = None if shown in self._screen.answered else shown
        if shown != self._quiet[0] or self._buffer.text:
            self._quiet = shown, time.monotonic()
        if time.monotonic() - self._quiet[1] > _QUIET_SECONDS:
            self._answering = shown

    def _render_prompt(self) -> ANSI:
        chat, screen = self._chat, self._screen
        request = screen.requests.get(self._answering or "")
        if chat.running and chat.running.stopped:
            doing = "stopping"
        elif screen.requests:
            asked = next(iter(screen.requests.values()))["event"]["approval"]
            drafting = self._buffer.text and not request
            doing = "to answer, send or erase this" if drafting else f"{asked['agent']} waits for you: {asked['tool']}"
        else:
            doing = f"{_SPINNER[int(time.monotonic() * 10) % 10]} {screen.doing}" if chat.running else "ready"
        hint = "Ctrl-C again leaves" if self._about_to_leave else "Esc interrupts" if chat.running else "/help"
        queued = f" · {len(chat.typed)} queued" if chat.typed else ""
        facts = f"{queued} · ${chat.cost:.4f} · {hint}"
        status = shortened(doing, max(screen.columns - len(facts), 10)) + facts
        line = screen.paint(question(request["event"]["approval"]) if request else "> ", BOLD)
        return ANSI("\n".join([*screen.preview(), "", screen.paint(status, YELLOW if screen.requests else DIM), line]))


def _response(approval: Json, line: str) -> Json | None:
    """Return the response that a line gives to a request, or None if the line is a command or a message."""
    word, *reason = re.split(r"[\s,:]+", line, maxsplit=1)
    if word in COMMANDS:
        return None
    if approval["kind"] == "question":
        return {"verdict": "answer", "text": line}
    verdict = VERDICTS.get(word.lower())
    return {"verdict": verdict, "text": "".join(reason)} if verdict == "deny" or (verdict and not reason) else None
