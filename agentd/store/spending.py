"""What the user has spent, in one database that the daemons of all their repositories share."""

from __future__ import annotations

import datetime
import os
import sqlite3
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from agentd.protocol import Usage
from agentd.store.database import open_database

_KEPT_DAYS = 400
_AMOUNTS = (
    "requests",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "cost_usd",
    "saved_usd",
)
_MIGRATIONS = (
    """
    CREATE TABLE IF NOT EXISTS spending (
        day TEXT, repository BLOB, model TEXT, background INTEGER,
        requests INTEGER, input_tokens INTEGER, output_tokens INTEGER, cache_read_tokens INTEGER,
        cache_write_tokens INTEGER, cost_usd REAL, saved_usd REAL,
        PRIMARY KEY (day, repository, model, background))
    """,
)


class Spending:
    """One repository's view of the user's spending. Days are counted in the user's local time."""

    def __init__(self, state_folder: Path, common_dir: Path, on_damage: Callable[[Path], None]) -> None:
        self._repository = os.fsencode(common_dir)
        self._path = state_folder / "spending.db"
        self._on_damage = on_damage

    @cached_property
    def _db(self) -> sqlite3.Connection:
        """Open the database at its first use, so that commands that spend nothing work in a read-only home."""
        db, damaged_copy = open_database(self._path, _MIGRATIONS, shared=True)
        if damaged_copy:
            self._on_damage(damaged_copy)
        with db:
            db.execute("DELETE FROM spending WHERE day < ?", (_day(_KEPT_DAYS),))
        return db

    def close(self) -> None:
        if db := vars(self).pop("_db", None):
            db.close()

    def record(self, model: str, usage: Usage, *, background: bool) -> None:
        added = ", ".join(f"{name} = {name} + excluded.{name}" for name in _AMOUNTS)
        with self._db:
            self._db.execute(
                f"INSERT INTO spending VALUES (?, ?, ?, ?{', ?' * len(_AMOUNTS)})"
                f" ON CONFLICT (day, repository, model, background) DO UPDATE SET {added}",
                (_day(0), self._repository, model, background, *(getattr(usage, name) for name in _AMOUNTS)),
            )

    def today_usd(self, *, only_background: bool = False) -> float:
        query = "SELECT total(cost_usd) FROM spending WHERE day = ? AND (background OR NOT ?)"
        return float(self._db.execute(query, (_day(0), only_background)).fetchone()[0])

    def by_model(self, days: int, *, everywhere: bool) -> dict[str, Usage]:
        """Return the usage of the last `days` days, today included, by model."""
        sums = ", ".join(f"sum({name})" for name in _AMOUNTS)
        query = f"SELECT model, {sums} FROM spending WHERE day >= ? AND (? OR repository = ?) GROUP BY model"
        rows = self._db.execute(query, (_day(days - 1), everywhere, self._repository))
        return {model: Usage(**dict(zip(_AMOUNTS, amounts, strict=True))) for model, *amounts in rows}


def _day(ago: int) -> str:
    return (datetime.date.today() - datetime.timedelta(days=ago)).isoformat()
