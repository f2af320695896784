"""Notes for later agents and reviews."""

from __future__ import annotations

import os
from typing import Annotated, Literal

from cyclopts import App, Parameter

from agentd.cli.calls import Format, call, show

_Ids = Annotated[str, Parameter(help="Ids of notes, or the start of each.")]

memory = App(name="memory", help="Keep decisions, constraints and risks for later agents and reviews.")


@memory.command(name="list", sort_key=0)
def listed(*, format: Format = "text") -> int:
    """List the notes, and flag those whose code has changed."""
    return show(call("memory_list", {}), format)


@memory.command(sort_key=1)
def search(*words: str, format: Format = "text") -> int:
    """Show the notes that best match some words.

    Parameters
    ----------
    words
        Keywords, or a file's path.
    """
    return show(call("memory_search", {"query": " ".join(words)}), format)


@memory.command(sort_key=2)
def add(
    text: str,
    /,
    *,
    kind: Literal["decision", "constraint", "risk"] = "decision",
    cite: list[str] | None = None,
    format: Format = "text",
) -> int:
    """Write a note of your own. It applies at once.

    Parameters
    ----------
    text
        What holds, and why. The first line is the title.
    kind
        A decision, unless you say otherwise.
    cite
        The code that it rests on: PATH, PATH:LINE or PATH:LINE-LINE. May be repeated.
    """
    cites = [os.path.abspath(path) for path in cite or ()]
    return show(call("memory_add", {"text": text, "kind": kind, "cites": cites}), format)


@memory.command(sort_key=3)
def inbox(*, format: Format = "text") -> int:
    """Show the notes that agents and dismissals have proposed."""
    return show(call("memory_inbox", {}), format)


@memory.command(sort_key=4)
def accept(*ids: _Ids, all: bool = False, format: Format = "text") -> int:
    """Accept proposed notes, or ones that you wrote or edited by hand.

    Parameters
    ----------
    all
        Everything in the inbox.
    """
    return show(call("memory_accept", {"ids": ids, "all": all}), format)


@memory.command(sort_key=5)
def forget(*ids: _Ids, all: bool = False, format: Format = "text") -> int:
    """Delete notes, whether proposed or accepted.

    Parameters
    ----------
    all
        Everything in the inbox. Accepted notes stay.
    """
    return show(call("memory_forget", {"ids": ids, "all": all}), format)
