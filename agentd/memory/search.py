"""Rank notes by the words of a query."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing

from agentd.protocol import Note

_MAX_WORDS = 50


def ranked(notes: Sequence[Note], query: str) -> list[Note]:
    """Return the notes that have any of the query's words, in any of its forms, with the best match first."""
    words = re.findall(r"\w+", query)[:_MAX_WORDS]
    if not words:
        return []
    rows = [(note.title, " ".join([note.kind, *(cite.path for cite in note.cites)]), note.text) for note in notes]
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE notes USING fts5(title, labels, text, tokenize = 'porter unicode61')")
        # A path need not be UTF-8.
        storable = ([text.encode(errors="replace").decode() for text in row] for row in rows)
        index.executemany("INSERT INTO notes VALUES (?, ?, ?)", storable)
        search = "SELECT rowid - 1 FROM notes WHERE notes MATCH ? ORDER BY bm25(notes, 3, 2, 1)"
        found = [number for (number,) in index.execute(search, (" OR ".join(f'"{word}"' for word in words),))]
    # For a part of a longer name, and for scripts that have no spaces between words.
    found += [number for number, row in enumerate(rows) if query.strip().casefold() in " ".join(row).casefold()]
    return [notes[number] for number in dict.fromkeys(found)]
