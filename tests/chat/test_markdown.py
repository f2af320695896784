"""Markdown as it reaches the screen."""

import re

import pytest

from agentd.cli.chat.markdown import render
from agentd.cli.chat.screen import Screen

CODE = "".join(f"x{number} = {number}\n" + "\n" * (number % 3 == 0) for number in range(30))
REPLY = f"""\
## Plan

One **bold** line
and another.

1. First

   More of it.
   - nested
2. Second

~~~python
{CODE}~~~
Straight after.

| name | size |
|---|---|
| a | 1 |
| longer | 2 |
"""


def test_a_reply_that_streams_is_always_in_view_and_ends_as_if_it_had_come_whole():
    screen = Screen()
    for line in REPLY.splitlines(keepends=True):
        screen.reply(line)
        screen.settle()
        shown = "".join(screen.unprinted) + "\n".join(screen.preview())
        assert all(word in shown for word in re.findall(r"\w+", line) if word != "python")
        assert len(screen.preview()) < 15
    screen.end_reply()

    streamed = "".join(screen.unprinted)
    assert streamed.strip() == render(REPLY, screen.columns, False)
    assert CODE in streamed and "One bold line\nand another." in streamed


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("a \x1b[2J b \x9b c \x07", r"a \x1b[2J b \x9b c \x07"),
        ("```\n\x1b]0;title\x07\n```", r"\x1b]0;title\x07"),
        ("a &#x202e; b", r"a \u202e b"),
        ("[red]x[/red] :smile:", "[red]x[/red] :smile:"),
        ("[docs](http://127.0.0.1/x)", "docs (http://127.0.0.1/x)"),
        ("![chart](http://127.0.0.1/x)", "!chart (http://127.0.0.1/x)"),
        ("[1]: http://127.0.0.1/x", "[1]: http://127.0.0.1/x"),
        ("<div>List<int></kbd></div>", "<div>List<int></kbd></div>"),
    ],
)
def test_text_stays_text_and_none_is_hidden(source, shown):
    assert re.sub(r"\x1b\[[\d;]*m", "", render(source, 80, True)) == shown


def test_a_narrow_table_loses_nothing():
    assert render(f"| a | b |\n|---|---|\n| {'x' * 50} | {'y' * 50} |", 30, False).count("x") == 50
