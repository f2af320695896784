"""Open a versioned SQLite database, and recover what can be recovered from a damaged one."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from agentd.errors import AgentdError, UsageError


def is_damage(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def open_database(path: Path, migrations: Sequence[str]) -> tuple[sqlite3.Connection, Path | None]:
    """The connection, and where the old file was set aside if it was damaged.

    `migrations[n]` takes the schema from version n to n + 1. Released ones never change.
    """
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if db := _open_if_sound(path, migrations):
            return db, None
        aside = path.with_name(f"{path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}")
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
        db = _open_if_sound(path, migrations)
        assert db is not None
        _salvage(aside, db)
    except (OSError, sqlite3.Error) as error:
        raise AgentdError(f"cannot open {path}: {error}", "Check that it is writable and the disk has room.") from error
    return db, aside


def _open_if_sound(path: Path, migrations: Sequence[str]) -> sqlite3.Connection | None:
    db = sqlite3.connect(path, timeout=10)
    try:
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(migrations):
            raise UsageError(f"{path} was written by a newer agentd", "Upgrade agentd. The file was not touched.")
        if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            db.close()
            return None
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        for number, script in enumerate(migrations[version:], version + 1):
            db.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT;")
    except BaseException as error:
        db.close()
        if is_damage(error):
            return None
        raise
    return db


def _salvage(damaged: Path, db: sqlite3.Connection) -> None:
    tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    with closing(sqlite3.connect(f"{damaged.as_uri()}?mode=ro", uri=True)) as old, db:
        for table in tables:
            with suppress(sqlite3.Error):
                for row in old.execute(f"SELECT * FROM {table}"):
                    db.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
