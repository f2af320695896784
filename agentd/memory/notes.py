"""Notes as Markdown files, on disk or in a commit, and as text for a model."""

from __future__ import annotations

import hashlib
import os
import re
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from agentd.agent.prompting import quoted
from agentd.definitions import front_matter
from agentd.errors import UsageError
from agentd.git.repository import Repository, Unfetched
from agentd.memory.citations import citation, place
from agentd.protocol import NOTE_KINDS, Citation, Note
from agentd.secrets import mask
from agentd.terminal import one_line

FOLDER = ".agentd/memory"
MAX_NOTES = 1000
MAX_NOTE_BYTES = 64 << 10
MAX_CITES = 20
_FORMAT = 1
"""A note that names no format has this one, since people write notes by hand too."""
_TITLE_CHARS = 100
_SHOWN_CHARS = 2000


def files_in(folder: Path, problems: set[str]) -> dict[str, bytes]:
    """Read a folder's notes, by name. No link is followed, as a clone could bring one to any file of the user's."""
    files: dict[str, bytes] = {}
    for path in sorted(folder.rglob("[!.]*")):
        if path.is_symlink():
            problems.add(f"{path} is a link. Put the note itself there.")
        elif _is_note(name := path.relative_to(folder).as_posix()) and path.is_file():
            if len(files) == MAX_NOTES:
                problems.add(f"{folder} holds over {MAX_NOTES:,} notes. Forget some.")
                break
            try:
                with path.open("rb") as file:
                    files[name] = file.read(MAX_NOTE_BYTES + 1)
            except OSError as error:
                problems.add(f"cannot read {path}: {error.strerror}.")
    return files


def committed(repository: Repository, commit: str) -> Mapping[str, bytes]:
    info = repository.info(f"{commit}:{FOLDER}")
    with suppress(Unfetched):  # Offline, a partial clone does without the notes that it lacks.
        return _in_tree(repository, info.id) if info and info.type == "tree" else {}
    return {}


def notes_folder(root: Path | None) -> Path:
    if root is None:
        raise UsageError("a bare repository has no place for notes", "Run this in a checkout.")
    for path in ((root / FOLDER).parent, root / FOLDER):
        if path.is_symlink():
            raise UsageError(f"{path.relative_to(root)} is a link", "Notes are kept only in a real folder.")
    return root / FOLDER


def _is_note(name: str) -> bool:
    return name.lower().endswith((".md", ".markdown")) and "/." not in f"/{name}"


@lru_cache(4)
def _in_tree(repository: Repository, tree: str) -> Mapping[str, bytes]:
    files: dict[str, bytes] = {}
    for row in repository.git.text("ls-tree", "-r", "-z", tree).split("\0")[:-1]:
        entry, _, name = row.partition("\t")
        is_wanted = entry.startswith("100") and _is_note(name) and len(files) < MAX_NOTES
        if is_wanted and (info := repository.info(entry.split()[2])) and info.size <= MAX_NOTE_BYTES:
            files[name] = repository.read(info.id)
    return files


def headline(text: str) -> str:
    line = " ".join(text.strip().partition("\n")[0].lstrip("#").split())
    return line if len(line) <= _TITLE_CHARS else line[: _TITLE_CHARS - 3].rstrip() + "..."


@lru_cache(MAX_NOTES)
def parse(name: str, data: bytes) -> Note:
    path = f"{FOLDER}/{name}"
    if len(data) > MAX_NOTE_BYTES:
        raise UsageError(f"{path} is over {MAX_NOTE_BYTES >> 10} KiB", "Split it.")
    written, body = front_matter.parse(data, path)
    fields = {key.lower(): value for key, value in written.items() if value is not None}
    if isinstance(version := fields.get("format"), int) and version > _FORMAT:
        raise UsageError(f"{path} was written by a newer agentd", "Upgrade agentd.")
    title, by, finding = (mask(str(fields.get(key, ""))).strip() for key in ("title", "by", "finding"))
    if not (text := mask(body) or title):
        raise UsageError(f"{path} has no text", "Write the note below the front matter.")
    kind = str(fields.get("kind", "decision")).strip().lower()
    if kind not in NOTE_KINDS:
        raise UsageError(f"{path}: there is no kind {kind!r}", "Use decision, constraint or risk.")
    cites = fields.get("cites", fields.get("cite", []))
    try:
        cited = list(map(_citation, cites if isinstance(cites, list) else [cites]))
    except UsageError as error:
        raise UsageError(f"{path}: {error.message}", error.hint) from error
    if len(cited) > MAX_CITES:
        raise UsageError(f"{path} has over {MAX_CITES} citations", "Split it.")
    # The id comes from the file's name, so that it outlasts edits and a hand-written note has one too.
    note_id = hashlib.sha256(os.fsencode(name)).hexdigest()[:8]
    named = {"id": note_id, "name": name, "kind": kind, "title": headline(title or text), "text": text}
    return Note.model_validate(named | {"cites": cited, "by": headline(by) or None, "finding": finding or None})


def _citation(written: object) -> Citation:
    match written:
        case str():
            return citation(written)
        case {"code": str(code), **rest} if isinstance(copies := rest.get("copies", 1), int):
            seen = rest.get("seen")
            return citation(code).model_copy(update={"seen": seen and str(seen), "copies": copies})
    raise UsageError(f"{written!r} is not a citation", "Write each as `- PATH:LINE-LINE`, with no space in it.")


def file_name(title: str, digest: str) -> str:
    words = textwrap.wrap(" ".join(re.findall(r"[a-z0-9]+", title.lower())), 48)[:1]
    return "-".join([*words, digest[:6]]).replace(" ", "-") + ".md"


def content(note: Note, others: dict[str, object] | None = None) -> bytes:
    """Return the bytes of a note's file. `others` are fields that its author added."""
    import yaml

    cites = [
        {"code": place(cited), "seen": cited.seen} | ({"copies": cited.copies} if cited.copies > 1 else {})
        if cited.seen
        else place(cited)
        for cited in note.cites
    ]
    title = None if note.title == headline(note.text) else note.title
    fields = {"kind": note.kind, "title": title, "by": note.by, "finding": note.finding, "cites": cites}
    kept = {key: value for key, value in (others or {}).items() if key.lower() not in (*fields, "cite")}
    written = {key: value for key, value in fields.items() if value} | kept
    head = yaml.safe_dump(written, sort_keys=False, allow_unicode=True, width=1000)
    return f"---\n{head}---\n\n{note.text}\n".encode(errors="replace")


def citing(note: Note) -> list[str]:
    flags = {None: "", "changed": " (stale: this code has changed)", "gone": " (stale: this code is gone)"}
    return [one_line(f"Cites {place(cited)}{flags[cited.stale]}") for cited in note.cites]


def described(note: Note) -> str:
    title = [] if note.title == headline(note.text) else quoted(note.title)
    cut = [f"The rest is in {one_line(f'{FOLDER}/{note.name}')}."] if len(note.text) > _SHOWN_CHARS else []
    return "\n".join([f"## {note.id} ({note.kind})", *citing(note), *title, *quoted(note.text[:_SHOWN_CHARS]), *cut])
