"""List, search, add, accept and forget notes."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence

from agentd.errors import UsageError, sole_match
from agentd.jobs.session import ClientSession
from agentd.memory.citations import checked, place
from agentd.memory.notes import FOLDER, citing, headline
from agentd.memory.store import memory_of
from agentd.protocol import AddNoteRequest, Answer, Note, NotesRequest, Nothing, SearchNotesRequest
from agentd.style import Style
from agentd.terminal import one_line


async def listed(client: ClientSession, _: Nothing) -> Answer[list[Note]]:
    memory = memory_of(client)
    notes = await asyncio.to_thread(lambda: checked(memory.listed(), memory.read))
    rows = list(map(_row, notes))
    text = client.style.table(("ID", "KIND", "STATE", "CITES", "TITLE"), rows) if rows else "No notes."
    if waiting := await asyncio.to_thread(memory.inbox):
        text += f"\nWaiting in `agentd memory inbox`: {len(waiting)}."
    return _answer(notes, text, memory.problems)


async def search(client: ClientSession, request: SearchNotesRequest) -> Answer[list[Note]]:
    if not request.query.strip():
        raise UsageError("there is nothing to search for", "Give some words, or a file's path.")
    memory = memory_of(client)
    notes = await asyncio.to_thread(memory.search, request.query)
    return _answer(notes, _in_full(notes, client.style) or "No note matches.", memory.problems)


async def inbox(client: ClientSession, _: Nothing) -> Answer[list[Note]]:
    memory = memory_of(client)
    notes = await asyncio.to_thread(lambda: checked(memory.inbox(), memory.read))
    advice = "`agentd memory accept ID` keeps a note, and `agentd memory forget ID` drops it."
    text = f"{_in_full(notes, client.style)}\n\n{advice}" if notes else "The inbox is empty."
    return _answer(notes, text, memory.problems)


async def add(client: ClientSession, request: AddNoteRequest) -> Answer[Note]:
    memory = memory_of(client)
    note = await asyncio.to_thread(lambda: memory.add(request.kind, request.text, [*map(memory.cite, request.cites)]))
    return Answer(value=note, text=one_line(f"Added {note.id}: {FOLDER}/{note.name}"))


async def accept(client: ClientSession, request: NotesRequest) -> Answer[list[Note]]:
    memory = memory_of(client)
    notes = await asyncio.to_thread(lambda: checked([*map(memory.accept, _chosen(client, request))], memory.read))
    rows = [one_line(f"Accepted {note.id}: {FOLDER}/{note.name}{' (stale)' * note.stale}") for note in notes]
    return _answer(notes, "\n".join(rows) or "The inbox is empty.")


async def forget(client: ClientSession, request: NotesRequest) -> Answer[list[Note]]:
    notes = await asyncio.to_thread(_chosen, client, request)
    for note in notes:
        await asyncio.to_thread(memory_of(client).forget, note)
    text = "\n".join(one_line(f"Forgot {note.id}: {note.title}") for note in notes) or "The inbox is empty."
    return _answer([note.model_copy(update={"state": "forgotten"}) for note in notes], text)


def _chosen(client: ClientSession, request: NotesRequest) -> list[Note]:
    """Return the notes that a request names. All are looked up first, so that one wrong id changes nothing."""
    if bool(request.ids) == request.all:
        raise UsageError("give either ids or --all", "`agentd memory inbox` shows what waits.")
    waiting = memory_of(client).inbox()
    if request.all:
        return waiting
    known = {note.id: note for note in (*memory_of(client).listed(), *waiting)}
    hint = "`agentd memory list` and `inbox` show them."
    ids = dict.fromkeys(sole_match("note", prefix, known, hint) for prefix in request.ids)
    return [known[id] for id in ids]


def _answer(notes: list[Note], text: str, problems: Iterable[str] = ()) -> Answer[list[Note]]:
    return Answer(value=notes, text=text, warnings=sorted(map(one_line, problems)))


def _row(note: Note) -> tuple[str, ...]:
    state = "stale" if note.stale and note.state == "accepted" else note.state
    places = place(note.cites[0]) + f" +{len(note.cites) - 1}" * (len(note.cites) > 1) if note.cites else "-"
    return note.id, note.kind, state, places, note.title


def _in_full(notes: Sequence[Note], style: Style) -> str:
    def rows(note: Note) -> list[str]:
        lead = f"{style.bold(note.id)}  {note.kind}" + (f", by {one_line(note.by)}" if note.by else "")
        title = [] if note.title == headline(note.text) else [f"  {style.bold(one_line(note.title))}"]
        cites = [f"  {row}" for row in citing(note)]
        cites = [style.colored("yellow", row) if note.stale else style.dim(row) for row in cites]
        return [lead, *title, *style.paragraph(note.text, "  "), *cites]

    return "\n\n".join("\n".join(rows(note)) for note in notes)
