"""A crash, or damage to the database, loses nothing that a user has seen or paid for."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.model import Hold
from tests.support.project import BUG, BUGGY_CART, report, verdict


def dismiss_one(project):
    project.commit({"tax.py": "rate = (\n"})
    [finding] = project.json("review", exit_code=1)["findings"]
    return project.json("dismiss", finding["id"], "--reason", "A template")


@pytest.mark.cold_start
@pytest.mark.long
def test_a_killed_daemons_job_is_marked_and_what_it_finished_is_not_paid_for_again(project, model):
    model.script(report(BUG), held := Hold(verdict()), verdict())
    project.commit({"cart.py": BUGGY_CART})
    waiting = project.start("agentd", "review")
    assert held.reached.wait(30)

    project.kill_daemon()

    assert "the daemon stopped before it answered" in waiting.communicate()[1]
    assert waiting.returncode == 3
    [job] = project.json("jobs")
    assert (job["state"], job["usage"]["requests"]) == ("interrupted", 1)
    assert project.agentd("log", job["id"], "--follow").stdout.endswith("interrupted: the daemon died\n")
    assert project.json("review", exit_code=1)["findings"][0]["evidence"] == "verified"
    assert len(model.requests) == 3


@pytest.mark.cold_start
@pytest.mark.long
def test_a_database_damaged_before_the_start_is_rebuilt_with_its_dismissals(keyless):
    dismissed = dismiss_one(keyless)
    keyless.json("daemon", "stop")
    (keyless.state / "agentd.db").write_bytes(b"not a database" * 100)

    done = keyless.agentd("review")

    assert done.returncode == 0
    assert "1 dismissed" in done.stdout
    assert "a database was damaged" in done.stderr
    assert keyless.agentd("jobs").stderr == ""
    assert keyless.json("findings", dismissed["id"])["reason"] == "A template"


def test_a_database_damaged_while_running_is_rebuilt_by_the_next_command(keyless):
    dismissed = dismiss_one(keyless)
    database = keyless.state / "agentd.db"
    with closing(sqlite3.connect(database)) as db:  # This makes the daemon read the file, and not its cache.
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    database.write_bytes(b"\xff" * database.stat().st_size)

    failure = keyless.json("findings", exit_code=3)["error"]

    assert failure["message"] == "agentd's database is damaged"
    assert "Run the command again" in failure["hint"]
    assert [finding["id"] for finding in keyless.json("review")["dismissed"]] == [dismissed["id"]]


@pytest.mark.cold_start
@pytest.mark.long
def test_a_database_from_a_newer_version_asks_for_an_upgrade(keyless):
    keyless.state.mkdir()
    with closing(sqlite3.connect(keyless.state / "agentd.db")) as db:
        db.execute("PRAGMA user_version = 99")

    failure = keyless.json("review", exit_code=3)["error"]

    assert "written by a newer agentd" in failure["message"]
    assert failure["hint"].startswith("Upgrade agentd.")
    assert keyless.json("doctor", exit_code=1)[-1]["fix"] == failure["hint"]
