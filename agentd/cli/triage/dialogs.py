"""The questions that the view puts to the user. Each answers None if it is left with Escape."""

from __future__ import annotations

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.events import Key
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static

from agentd.cli.triage import render
from agentd.terminal import one_line


class Dialog(ModalScreen[str | None]):
    """A text that can be scrolled, above some way to answer."""

    DEFAULT_CSS = """
    Dialog { align: center middle; }
    Dialog > Vertical { width: 100%; max-width: 120; height: auto; padding: 0 1; border: round $accent; }
    Dialog VerticalScroll { height: auto; max-height: 79vh; margin-bottom: 1; scrollbar-size-vertical: 1; }
    Dialog OptionList { max-height: 60vh; }
    """
    BINDINGS = [("escape", "answer(None)"), ("pagedown", "turn_page(1)"), ("pageup", "turn_page(-1)")]

    def __init__(self, text: Text) -> None:
        super().__init__()
        self._text = text

    def compose(self) -> ComposeResult:
        with Vertical():
            yield VerticalScroll(Static(self._text))
            yield from self.controls()

    def controls(self) -> ComposeResult:
        return ()

    def on_mount(self) -> None:
        def mark_overflow(scrolls: bool) -> None:
            self.query_one(Vertical).border_subtitle = "Page Down shows more" if scrolls else None

        self.watch(self.query_one(VerticalScroll), "show_vertical_scrollbar", mark_overflow)

    def action_answer(self, answer: str | None) -> None:
        if self.is_active:  # A second key may arrive before the dialog has gone.
            self.dismiss(answer)

    def action_turn_page(self, pages: int) -> None:
        body = self.query_one(VerticalScroll)
        body.scroll_relative(y=pages * (body.size.height - 1), animate=False)


class PressKey(Dialog):
    """A dialog that answers with one of its keys."""

    def __init__(self, text: Text, **meanings: str) -> None:
        super().__init__(text)
        self._meanings = meanings

    def controls(self) -> ComposeResult:
        yield Static(render.keys(**self._meanings, Esc="back"))

    def on_key(self, event: Key) -> None:
        if event.key in self._meanings:
            event.stop()
            self.action_answer(event.key)


class TypeLine(Dialog):
    """A dialog that answers with a line of text, which is not empty."""

    AUTO_FOCUS = "Input"

    def controls(self) -> ComposeResult:
        yield Input(compact=True)
        yield Static(render.keys(Enter="send", Esc="back"))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip():
            self.action_answer(event.value.strip())


class Pick(Dialog):
    """A dialog that answers with the key of one of its choices."""

    AUTO_FOCUS = "OptionList"

    def __init__(self, question: str, choices: Sequence[tuple[str, str]]) -> None:
        super().__init__(Text(question))
        self._choices = choices

    def controls(self) -> ComposeResult:
        yield OptionList(*(Text(one_line(label)) for _, label in self._choices), compact=True)
        yield Static(render.keys(Enter="choose", Esc="back"))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.action_answer(self._choices[event.option_index][0])
