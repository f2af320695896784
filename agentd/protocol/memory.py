"""Notes, and the requests about them."""

from __future__ import annotations

from typing import Literal, get_args

from agentd.protocol.basics import Data

NoteKind = Literal["decision", "constraint", "risk"]
NOTE_KINDS: tuple[NoteKind, ...] = get_args(NoteKind)


class Citation(Data):
    path: str
    line: int | None = None
    end_line: int | None = None
    """Both are None for a whole file."""
    seen: str | None = None
    """A digest of the code when it was cited."""
    copies: int = 1
    """How often the file held that code."""
    stale: Literal["changed", "gone"] | None = None


class Note(Data):
    id: str
    name: str
    """Its file's path below .agentd/memory."""
    state: Literal["proposed", "accepted", "forgotten"] = "accepted"
    kind: NoteKind
    title: str
    text: str
    cites: list[Citation] = []
    by: str | None = None
    finding: str | None = None
    """The finding whose dismissal proposed it."""
    stale: bool = False


class SearchNotesRequest(Data):
    query: str


class AddNoteRequest(Data):
    text: str
    kind: NoteKind = "decision"
    cites: list[str] = []
    """Each PATH[:LINE[-LINE]], absolute or from the checkout's root."""


class NotesRequest(Data):
    ids: list[str] = []
    all: bool = False
    """Every note in the inbox."""
