"""Which of the team's notes bear on which changed files."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from agentd.memory.citations import Read, checked
from agentd.memory.notes import described
from agentd.protocol import Note
from agentd.review import prompts

_MAX_GENERAL = 10
_MAX_CHARS = 20_000


def bearing_on(notes: Sequence[Note], paths: Collection[str]) -> list[Note]:
    """Return the notes that cite one of the paths, and then a few that cite nothing, constraints first."""
    general = sorted((note for note in notes if not note.cites), key=lambda note: note.kind != "constraint")
    return [*(note for note in notes if any(cited.path in paths for cited in note.cites)), *general[:_MAX_GENERAL]]


def prompt(notes: Sequence[Note], paths: Collection[str], read: Read) -> list[str]:
    """Return the part of a prompt that holds the notes on some paths, or nothing if there are none."""
    shown, room = [], _MAX_CHARS
    for text in map(described, checked(bearing_on(notes, paths), read)):
        if len(text) <= room:
            shown.append(text)
            room -= len(text)
    return [prompts.team_notes(shown)] if shown else []
