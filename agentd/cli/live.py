"""Redraw a text in place, on a screen of its own that it always fits."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text


@contextmanager
def live() -> Iterator[Callable[[str], None]]:
    console, latest = Console(), ""

    def screen() -> Text:
        return Text.from_ansi(fitted(latest, console.height), no_wrap=True, overflow="ellipsis")

    def draw(text: str) -> None:
        nonlocal latest
        latest = text
        display.refresh()

    # The timer is for a window that has been resized.
    with Live(
        console=console, get_renderable=screen, screen=True, refresh_per_second=1, redirect_stderr=False
    ) as display:
        yield draw


def fitted(text: str, height: int) -> str:
    """Fit a text to the height. The longest sections lose their last lines, and say how many are left out."""
    sections = [section.split("\n") for section in text.split("\n\n")]
    room = height - len(sections) + 1
    most = next((rows for rows in range(height, 2, -1) if sum(min(len(lines), rows) for lines in sections) <= room), 3)
    cut = (
        lines if len(lines) <= most else [*lines[: most - 1], f"and {len(lines) - most + 1} more"] for lines in sections
    )
    return "\n\n".join(map("\n".join, cut))
