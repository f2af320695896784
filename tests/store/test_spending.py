"""One account for all of a user's repositories."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agentd.protocol import Usage
from agentd.store.spending import Spending


def account(folder, repository, on_damage=pytest.fail):
    return closing(Spending(folder, folder / repository, on_damage))


def test_the_day_is_summed_across_repositories(tmp_path):
    with account(tmp_path, "one") as one, account(tmp_path, "two") as two:
        one.record("sonnet", Usage(requests=1, cost_usd=1), background=True)
        one.record("sonnet", Usage(requests=1, cost_usd=2), background=False)
        two.record("opus", Usage(requests=1, cost_usd=4), background=False)

        assert (two.today_usd(), two.today_usd(only_background=True)) == (7, 1)
        assert one.by_model(1, everywhere=False) == {"sonnet": Usage(requests=2, cost_usd=3)}


def test_daemons_that_make_the_database_together_all_get_it(tmp_path):
    together = threading.Barrier(4)

    def spend(folder):
        with account(folder, "repository") as spending:
            together.wait()
            spending.record("sonnet", Usage(cost_usd=1), background=False)

    for folder in (tmp_path / str(attempt) for attempt in range(10)):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(spend, [folder] * 4))
        with account(folder, "repository") as spending:
            assert spending.today_usd() == 4


def test_damage_is_reported_and_spending_goes_on(tmp_path):
    (tmp_path / "spending.db").write_text("not a database" * 100)
    reported = []

    with account(tmp_path, "one", reported.append) as spending:
        spending.record("sonnet", Usage(cost_usd=1), background=False)
        assert spending.today_usd() == 1
    assert [path.read_text() for path in reported] == ["not a database" * 100]


def test_the_database_leaves_wal_mode_once_no_older_daemon_holds_it(tmp_path):
    """The home folder may be on a network file system, where WAL does not work."""

    def journal_mode_after_spending():
        with account(tmp_path, "one") as spending:
            spending.record("sonnet", Usage(cost_usd=1), background=False)
        with closing(sqlite3.connect(tmp_path / "spending.db")) as db:
            return db.execute("PRAGMA journal_mode").fetchone()[0]

    assert journal_mode_after_spending() == "delete"
    with closing(sqlite3.connect(tmp_path / "spending.db")) as older:
        older.executescript("PRAGMA journal_mode = WAL; SELECT * FROM spending")
        assert journal_mode_after_spending() == "wal"
    assert journal_mode_after_spending() == "delete"
    with account(tmp_path, "one") as spending:
        assert spending.today_usd() == 3
