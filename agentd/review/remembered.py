"""Which of the team's notes bear on which changed files."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from agentd.memory.citations import Read, checked
from agentd.memory.notes import described
from agentd.protocol import Note
from agentd.review import prompts
from agentd.review.files import ChangedFile

_MAX_GENERAL = 10
_MAX_CHARS = 20_000


def paths_of(files: Iterable[ChangedFile]) -> set[str]:
    """With their names from before a rename."""
    return {entry.path for file in files for entry in (file.diff.old, file.diff.new) if entry}


def bearing_on(notes: Sequence[Note], paths: Collection[str]) -> list[Note]:
    """Those that cite one of the paths, then a few that cite nothing, constraints first."""
    general = sorted((each for each in notes if not each.cites), key=lambda each: each.kind != "constraint")
    return [*(each for each in notes if any(cited.path in paths for cited in each.cites)), *general[:_MAX_GENERAL]]


def prompt(notes: Sequence[Note], paths: Collection[str], read: Read) -> list[str]:
    """One more part of a prompt, or none."""
    shown, room = [], _MAX_CHARS
    for text in map(described, checked(bearing_on(notes, paths), read)):
        if len(text) <= room:
            shown.append(text)
            room -= len(text)
    return [prompts.remembered(shown)] if shown else []
