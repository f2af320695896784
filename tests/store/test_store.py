"""What the store keeps, for how long, and through what damage."""

import random
import sqlite3
import time
from contextlib import closing

import pytest

from agentd.errors import AgentdError, UsageError
from agentd.protocol import Finding, JobRecord, Usage
from agentd.store.database import open_database
from agentd.store.records import Tracked
from agentd.store.store import Store


def tracked(id, state="open", path="cart.py"):
    texts = {"title": f"Title {id}", "explanation": "Why.", "quote": "x"}
    finding = Finding(id=id, path=path, line=1, end_line=1, severity="high", source="model", state=state, **texts)
    return Tracked(finding=finding)


def states(store):
    return {finding.finding.id: finding.finding.state for finding in store.findings()}


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield store


@pytest.fixture
def database(tmp_path):
    """The file of a store that is closed, with one finding dismissed and one restored."""
    with closing(Store(tmp_path)) as store:
        store.save_findings([tracked("aaa"), tracked("bbb")])
        for decision in (tracked("aaa", "dismissed"), tracked("bbb", "dismissed"), tracked("bbb")):
            store.save_decision(decision)
    return tmp_path / "agentd.db"


def test_an_id_may_be_shortened_while_it_is_unique(store):
    store.save_findings([tracked("ab12"), tracked("ab34")])

    assert store.finding("AB1").finding.id == "ab12"
    with pytest.raises(UsageError, match="fits several findings: ab12, ab34"):
        store.finding("ab")


@pytest.mark.parametrize("prefix", ["", "%", "a_", "ab123", "é", "\udcff"])
def test_an_id_is_no_pattern(store, prefix):
    store.save_findings([tracked("ab12")])
    with pytest.raises(UsageError, match="no finding has the id"):
        store.finding(prefix)


def test_a_path_that_is_not_utf_8_is_kept(store):
    store.save_findings([odd := tracked("aaa", path="caf\udce9.py")])
    assert store.findings() == [odd]


def test_pruning_spares_running_jobs_and_findings(store):
    store.save_findings([tracked("a"), tracked("b", "dismissed")])
    store.save_results({"key": Usage()})
    for id, ended in (("ended", 2.0), ("running", None)):
        store.save_job(JobRecord(id=id, kind="k", title="t", state="running", background=False, created=1, ended=ended))
    (store.folder / "agentd.db.damaged-1").touch()

    assert not any(store.prune(before=0).values())
    assert store.prune(before=time.time() + 60) == {"jobs": 1, "results": 1, "backups": 1}
    assert states(store) == {"a": "open", "b": "dismissed"}
    assert [job.id for job in store.jobs()] == ["running"]


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: b"not a database" * 100, id="overwritten"),
        pytest.param(lambda data: b"", id="emptied"),
        pytest.param(lambda data: data[: len(data) // 2], id="truncated"),
        pytest.param(lambda data: data[:4096] + random.Random(0).randbytes(len(data) - 4096), id="pages"),
        pytest.param(lambda data: data[:47] + b"\x63" + data[48:], id="format number"),
        pytest.param(lambda data: data[:60] + bytes(4) + data[64:], id="version"),
        pytest.param(lambda data: data.replace(b"CREATE TABLE jobs", b"CREATE \xff\xfeBLE jobs"), id="schema"),
        pytest.param(lambda data: data.replace(b"ended REAL", b"endex REAL"), id="column"),
        pytest.param(lambda data: data.replace(b'"Title aaa"', b'\xffTitle aaa"'), id="record"),
    ],
)
def test_a_dismissal_survives_damage_and_a_restore_is_not_undone(database, damage):
    database.write_bytes(damage(database.read_bytes()))

    with closing(Store(database.parent)) as store:
        assert [id for id, state in states(store).items() if state == "dismissed"] == ["aaa"]
        assert store.jobs(unfinished=True) == []


def test_what_can_be_read_is_salvaged_and_the_damaged_file_is_kept(database):
    data = database.read_bytes()
    database.write_bytes(damaged := data[:4096] + b"\xff" * 4096 + data[8192:])  # The page of the jobs.

    with closing(Store(database.parent)) as store:
        assert states(store) == {"aaa": "dismissed", "bbb": "open"}
        assert store.damaged_copy.read_bytes() == damaged


def test_a_restored_finding_that_was_fixed_since_stays_fixed(database):
    with closing(Store(database.parent)) as store:
        store.save_findings([tracked("bbb", "fixed")])
    with closing(Store(database.parent)) as store:
        assert states(store) == {"aaa": "dismissed", "bbb": "fixed"}


def test_a_database_from_a_newer_version_is_left_as_it_is(database):
    with closing(sqlite3.connect(database)) as db:
        db.execute("PRAGMA user_version = 99")
    before = database.read_bytes()

    with pytest.raises(AgentdError, match="written by a newer agentd"):
        Store(database.parent)
    assert database.read_bytes() == before


def test_an_older_database_is_migrated_with_its_rows(tmp_path):
    migrations = ["CREATE TABLE notes (text); INSERT INTO notes VALUES ('kept')", "ALTER TABLE notes ADD seen"]
    open_database(tmp_path / "notes.db", migrations[:1])[0].close()

    for _ in range(2):
        db, damaged_copy = open_database(tmp_path / "notes.db", migrations)
        with closing(db):
            assert (db.execute("SELECT * FROM notes").fetchall(), damaged_copy) == ([("kept", None)], None)
