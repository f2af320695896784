"""What a chat shows at a terminal: rows that go into its scrollback, and the reply that is still growing."""

from __future__ import annotations

import shutil
import sys

from prompt_toolkit.application import get_app_or_none

from agentd import terminal
from agentd.async_client import Json
from agentd.cli.chat import markdown
from agentd.cli.chat.view import DIM, ChatView, shortened
from agentd.terminal import visible

_RECAP_ROWS = 12


class Screen(ChatView):
    keys = "\nEnter sends, even while it works. Ctrl-J adds a line. Esc interrupts. Ctrl-D leaves."

    def __init__(self) -> None:
        super().__init__()
        self.unprinted: list[str] = []
        self._color = terminal.wants_color(sys.stdout)
        self._growing = ""
        self._in_code = False
        self._after_blank_line = True

    @property
    def columns(self) -> int:
        """The usable width. The last column is left empty, since terminals differ on what follows a full row."""
        return max(shutil.get_terminal_size().columns - 1, 10)

    def write(self, text: str) -> None:
        if text:
            self.unprinted.append(text.removesuffix("\n") + "\n")
            self._after_blank_line = False
        _redraw()

    def note(self, text: str, style: str = DIM, *, brief: bool = False) -> None:
        self.write(self.paint(shortened(text, self.columns) if brief else visible(text), style))

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._color and style else text

    def reply(self, lines: str) -> None:
        self._growing += lines.replace("\r\n", "\n").replace("\r", "\\r")
        _redraw()

    def end_reply(self) -> None:
        self._add_block(self._growing, cut_in_code=False)
        self._growing = ""

    def recap(self, reply: str) -> None:
        rows = self._render(reply).split("\n")
        self.write("\n".join(["…", *rows[-_RECAP_ROWS:]] if len(rows) > _RECAP_ROWS else rows))

    def ask(self, logged: Json) -> None:
        if next(iter(self.requests.values())) is logged:
            self.blank_line()
            self.write(logged["text"])

    def withdraw(self, name: str, why: str) -> None:
        """Withdraw a request. One is shown at a time, so that an answer is always to the last one on the screen."""
        showing = name == next(iter(self.requests), None)
        super().withdraw(name, why if showing else "")
        if showing and self.requests:
            self.ask(next(iter(self.requests.values())))
        _redraw()

    def blank_line(self) -> None:
        if not self._after_blank_line:
            self.write("\n")
        self._after_blank_line = True

    def settle(self) -> None:
        """Move the blocks that are whole to the scrollback."""
        whole, self._growing, cut_in_code = markdown.split(self._growing)
        if whole.strip():
            self._add_block(whole, cut_in_code=cut_in_code)

    def preview(self) -> list[str]:
        rows = self._render(self._growing).split("\n") if self._growing.strip() else []
        gap = [""] if rows and not self._after_blank_line and not self._in_code else []
        return (gap + rows)[-max(shutil.get_terminal_size().lines - 8, 1) :]

    def flush(self) -> None:
        terminal.write(sys.stdout, "".join(self.unprinted))
        self.unprinted.clear()

    def _add_block(self, source: str, *, cut_in_code: bool) -> None:
        if source.strip():
            if not self._in_code:
                self.blank_line()
            self.write(self._render(source) + "\n")
            if not cut_in_code:
                self.blank_line()
        self._in_code = cut_in_code

    def _render(self, source: str) -> str:
        return markdown.render(source, self.columns, self._color)


def _redraw() -> None:
    """Have the input line drawn again, which first prints what is new. Until it runs, rows only gather."""
    if app := get_app_or_none():
        app.invalidate()
