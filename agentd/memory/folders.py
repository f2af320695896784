"""The files of a folder of notes, on disk or in a commit."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from agentd.errors import UsageError
from agentd.git.repository import Repository, Unfetched
from agentd.memory.notes import FOLDER, MAX_NOTE_BYTES, MAX_NOTES


def files_in(folder: Path, problems: list[str]) -> dict[str, bytes]:
    """Read a folder's notes, by name. No link is followed, as a clone could bring one to any file of the user's."""
    files: dict[str, bytes] = {}
    for path in _walk(folder):
        if path.is_symlink():
            problems.append(f"{path} is a link. Put the note itself there.")
        elif _is_note(name := path.relative_to(folder).as_posix()) and path.is_file():
            if len(files) == MAX_NOTES:
                problems.append(f"{folder} holds over {MAX_NOTES:,} notes. Forget some.")
                break
            try:
                with path.open("rb") as file:
                    files[name] = file.read(MAX_NOTE_BYTES + 1)
            except OSError as error:
                problems.append(f"cannot read {path}: {error.strerror}.")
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


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders.sort()
        yield from (Path(parent, name) for name in sorted([*folders, *files]) if not name.startswith("."))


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
