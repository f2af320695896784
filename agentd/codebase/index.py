"""An index of the names and definitions in one tree, keyed by blob id. It can be rebuilt at any time."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from agentd.codebase.languages import language_of
from agentd.codebase.outline import CodeDefinition
from agentd.codebase.source import Known, Source, is_binary
from agentd.git.diff import SUBMODULE, SYMLINK, Entry, changed_entries
from agentd.git.repository import Repository
from agentd.secrets import mask

FILE_NAME = "index-2.db"
"""The number changes with the schema, with what an outline holds, and with the rules for secrets."""
MAX_INDEXED_BYTES = 1 << 20

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS indexed (tree TEXT);
CREATE TABLE IF NOT EXISTS blobs (
    number INTEGER PRIMARY KEY, id TEXT, language TEXT, outline TEXT, has_secrets INTEGER,
    UNIQUE (id, language));
CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, blob INTEGER) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS files_by_blob ON files (blob);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
    defines, names, content='', detail=column, columnsize=0, tokenize="ascii tokenchars '_'");
"""

words = re.compile(r"\w+").findall
"""SQLite alone would take any character outside ASCII, such as a curly quote, for a part of a word."""


def is_plain_file(entry: Entry) -> bool:
    return entry.mode not in (SUBMODULE, SYMLINK) and entry.path.isprintable()


def searchable(repository: Repository, entry: Entry) -> bytes | None:
    """Return the content of a file, or None if it is not worth searching."""
    if not is_plain_file(entry):
        return None
    info = repository.info(entry.blob)
    if info is None or info.size > MAX_INDEXED_BYTES:
        return None
    data = repository.read(entry.blob)
    return None if is_binary(data) else data


class IndexReader:
    """One consistent view of the index, whatever an update does meanwhile."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, check_same_thread=False)
        self._found: dict[tuple[str, int], dict[str, str]] = {}
        try:
            self._db.execute("BEGIN")
            self.tree = _indexed_tree(self._db)
        except sqlite3.Error:
            self._db.close()
            raise

    def files(self, name: str, *, defining: bool, limit: int) -> dict[str, str]:
        """Return the paths and blobs of files that may hold a name. Only its `words` count, in any letter case."""
        column = "defines" if defining else "names"
        search = " AND ".join(f'{column}:"{word}"' for word in words(name)), limit
        if search not in self._found:
            query = (
                "SELECT path, id FROM words JOIN files ON files.blob = words.rowid"
                " JOIN blobs ON blobs.number = words.rowid WHERE words MATCH ? ORDER BY path LIMIT ?"
            )
            self._found[search] = dict(self._db.execute(query, search))
        return self._found[search]

    def known(self, blob: str, language: str | None) -> Known | None:
        query = "SELECT outline, has_secrets FROM blobs WHERE id = ? AND language = ?"
        row = self._db.execute(query, (blob, language or "")).fetchone()
        return Known(_decoded(row[0]), bool(row[1])) if row else None

    def files_with_secrets(self) -> dict[str, str]:
        """Give the paths and blob ids of the files that hold a secret."""
        return dict(self._db.execute("SELECT path, id FROM files JOIN blobs ON blob = number WHERE has_secrets"))

    def close(self) -> None:
        self._db.close()


@lru_cache(maxsize=32)
def _decoded(outline: str) -> tuple[CodeDefinition, ...]:
    """Decode a stored outline. The result is cached, since one commit after another touches the same files."""
    return tuple(map(CodeDefinition._make, json.loads(outline)))


def update(path: Path, repository: Repository, tree: str) -> None:
    """Bring the index to `tree`, reading only blobs that it has not seen."""
    db = sqlite3.connect(path, timeout=60)
    try:
        db.executescript(_SCHEMA)
        with db:
            indexed = _indexed_tree(db)
            if indexed is None or repository.info(indexed) is None:
                db.execute("DELETE FROM files")
                indexed = repository.empty_tree
            changes = changed_entries(repository, indexed, tree)
            gone = [(file.path,) for file in changes if file.path.isprintable()]
            db.executemany("DELETE FROM files WHERE path = ?", gone)
            _add(db, repository, (file.new for file in changes if file.new))
            db.execute("DELETE FROM indexed")
            db.execute("INSERT INTO indexed VALUES (?)", (tree,))
        outgrown = db.execute("SELECT (SELECT count(*) FROM blobs) > 3 * count(*) + 5000 FROM files").fetchone()[0]
    finally:
        db.close()
    if outgrown:  # A table without content cannot forget single rows.
        remove(path)
        update(path, repository, tree)


def remove(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _indexed_tree(db: sqlite3.Connection) -> str | None:
    row = db.execute("SELECT tree FROM indexed").fetchone()
    return row[0] if row else None


def _add(db: sqlite3.Connection, repository: Repository, entries: Iterable[Entry]) -> None:
    for entry in filter(is_plain_file, entries):
        key = (entry.blob, language_of(entry.path) or "")
        if row := db.execute("SELECT number FROM blobs WHERE id = ? AND language = ?", key).fetchone():
            number = row[0]
        elif (data := searchable(repository, entry)) is not None:
            number = _add_blob(db, key, Source(entry.path, data))
        else:
            continue
        db.execute("INSERT INTO files VALUES (?, ?)", (entry.path, number))


def _add_blob(db: sqlite3.Connection, key: tuple[str, str], source: Source) -> int | None:
    definitions = source.definitions
    has_secrets = any(source.secrets())
    if has_secrets:  # Names come from the raw text, and an object's key can be a token.
        definitions = tuple(
            definition._replace(name=mask(definition.name), parent=mask(definition.parent))
            for definition in definitions
        )
    outline = json.dumps(definitions, separators=(",", ":"))
    number = db.execute("INSERT INTO blobs VALUES (NULL, ?, ?, ?, ?)", (*key, outline, has_secrets)).lastrowid
    texts = (" ".join(definition.name for definition in definitions), source.text)
    defines, names = (" ".join(set(words(text))) for text in texts)
    db.execute("INSERT INTO words (rowid, defines, names) VALUES (?, ?, ?)", (number, defines, names))
    return number
