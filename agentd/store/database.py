"""Open a versioned SQLite database, and recover what can be recovered from a damaged one."""

from __future__ import annotations

import math
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from agentd.errors import AgentdError
from agentd.files import take_lock

_SCHEMA = "SELECT name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%' ORDER BY name"


def is_damage(error: BaseException) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def open_database(path: Path, migrations: Sequence[str]) -> tuple[sqlite3.Connection, Path | None]:
    """Return the connection, and where the old file was set aside if it was damaged.

    `migrations[n]` takes the schema from version n to n + 1. Released ones never change, not even in their spacing.
    """
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Two connections may open a database at once, and SQLite does not wait its turn to change the journal mode.
        with path.with_suffix(".lock").open("ab") as lock:
            take_lock(lock, math.inf)
            aside = None if _is_sound(path, migrations) else _set_aside(path)
            db = _connect(path)
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            _migrate(db, migrations)
            if aside:
                _salvage(aside, db)
    except (OSError, sqlite3.Error) as error:
        raise AgentdError(f"cannot open {path}: {error}", "Check that it is writable and the disk has room.") from error
    return db, aside


@contextmanager
def durable_transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Make a transaction that outlasts a loss of power, along with all earlier ones. Others do not wait for that."""
    db.execute("PRAGMA synchronous = FULL")
    try:
        with db:
            yield
    finally:
        db.execute("PRAGMA synchronous = NORMAL")


def prune_damaged(folder: Path, before: float) -> int:
    """Remove the files that were set aside before that time, and count them."""
    old = [path for path in folder.glob("*.db.damaged-*") if path.stat().st_ctime < before]
    for path in old:
        path.unlink(missing_ok=True)
    return len(old)


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=10)
    # SQLite cannot see damage inside a value. It should spoil that record, and not the whole query.
    db.text_factory = lambda data: data.decode(errors="replace")
    return db


def _is_sound(path: Path, migrations: Sequence[str]) -> bool:
    try:
        with closing(_connect(path)) as db, closing(sqlite3.connect(":memory:")) as pattern:
            version = _version(db)
            if version > len(migrations):
                hint = "Upgrade agentd. If no newer one ran here, the file is damaged: move it away."
                raise AgentdError(f"{path} was written by a newer agentd", hint)
            _migrate(pattern, migrations[:version])
            return (
                version >= 0
                and db.execute(_SCHEMA).fetchall() == pattern.execute(_SCHEMA).fetchall()
                and db.execute("PRAGMA integrity_check(1)").fetchone()[0] == "ok"
            )
    except UnicodeDecodeError:  # SQLite's own message quoted a garbled schema.
        return False
    except sqlite3.Error as error:
        if is_damage(error) or _code(error) == sqlite3.SQLITE_ERROR:  # A garbled header gives the plain error.
            return False
        raise


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _migrate(db: sqlite3.Connection, migrations: Sequence[str]) -> None:
    for version in range(_version(db), len(migrations)):
        db.executescript(f"BEGIN IMMEDIATE; {migrations[version]}; PRAGMA user_version = {version + 1}; COMMIT;")


def _set_aside(path: Path) -> Path:
    aside = path.with_name(f"{path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}")
    for suffix in ("", "-wal", "-shm", "-journal"):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    return aside


def _salvage(damaged: Path, db: sqlite3.Connection) -> None:
    tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    with closing(sqlite3.connect(f"{damaged.as_uri()}?mode=ro", uri=True)) as old, db:
        old.text_factory = db.text_factory
        for table in tables:
            with suppress(sqlite3.Error, UnicodeDecodeError):
                for row in old.execute(f"SELECT * FROM {table}"):
                    db.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def _code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
