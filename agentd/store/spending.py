"""What the user has spent, in one database that the daemons of all their repositories share."""

from __future__ import annotations

import datetime
import os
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
    """Days are the user's local ones."""

    def __init__(self, state_folder: Path, common_dir: Path) -> None:
        self._repository = os.fsencode(common_dir)
        self._db, self.damaged_copy = open_database(state_folder / "spending.db", _MIGRATIONS)
        with self._db:
            self._db.execute("DELETE FROM spending WHERE day < ?", (_day(_KEPT_DAYS),))

    def close(self) -> None:
        self._db.close()

    def record(self, model: str, usage: Usage, *, background: bool) -> None:
        added = ", ".join(f"{name} = {name} + excluded.{name}" for name in _AMOUNTS)
        with self._db:
            self._db.execute(
                f"INSERT INTO spending VALUES (?, ?, ?, ?{', ?' * len(_AMOUNTS)}) ON CONFLICT DO UPDATE SET {added}",
                (_day(0), self._repository, model, background, *(getattr(usage, name) for name in _AMOUNTS)),
            )

    def today_usd(self, *, only_background: bool = False) -> float:
        query = "SELECT total(cost_usd) FROM spending WHERE day = ? AND (background OR NOT ?)"
        return float(self._db.execute(query, (_day(0), only_background)).fetchone()[0])

    def by_model(self, days: int, *, everywhere: bool) -> dict[str, Usage]:
        """The last `days` days, today included."""
        sums = ", ".join(f"sum({name})" for name in _AMOUNTS)
        query = f"SELECT model, {sums} FROM spending WHERE day >= ? AND (? OR repository = ?) GROUP BY model"
        rows = self._db.execute(query, (_day(days - 1), everywhere, self._repository))
        return {model: Usage(**dict(zip(_AMOUNTS, amounts, strict=True))) for model, *amounts in rows}


def _day(ago: int) -> str:
    return (datetime.date.today() - datetime.timedelta(days=ago)).isoformat()
