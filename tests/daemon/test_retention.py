"""What is checked out cannot make the daemon delete things sooner."""

import json
import time

import pytest

from tests.support.desk import write
from tests.support.model import text

DAY = 86400


@pytest.fixture
def pass_days(desk, monkeypatch):
    """Runs a job, and gives the function that makes it older."""
    desk.edit(write("new.txt", "new\n"), text("Done."))
    now = time.time
    return lambda days: monkeypatch.setattr(time, "time", lambda: now() + days * DAY)


def jobs_after_gc(desk):
    desk.call("gc")
    return len(desk.daemon.store.jobs())


@pytest.mark.parametrize("file", [".agentd/settings.json", ".agentd/settings.local.json"])
def test_a_repository_cannot_shorten_the_time_even_with_trust(desk, pass_days, file):
    desk.project.commit({file: json.dumps({"retentionDays": 1e-9})})
    desk.call("trust", accept=desk.call("trust").value["digest"])
    pass_days(29)

    desk.upkeep.tidy_now_and_then()

    assert jobs_after_gc(desk) == 1
    pass_days(31)
    assert jobs_after_gc(desk) == 0


def test_a_longer_time_holds_on_other_branches_until_the_user_changes_their_own(desk, pass_days):
    desk.project.commit({".agentd/settings.json": '{"retentionDays": 365}'})
    pass_days(100)
    assert jobs_after_gc(desk) == 1

    desk.project.git("switch", "--detach", "HEAD~")
    assert jobs_after_gc(desk) == 1

    desk.configure(retentionDays=7)
    assert jobs_after_gc(desk) == 0


def test_a_broken_settings_file_does_not_put_the_default_in_place_of_the_users_time(desk, pass_days):
    desk.configure(retentionDays=365)
    desk.project.commit({".agentd/settings.json": "{"})
    pass_days(100)

    desk.session()
    desk.upkeep.tidy_now_and_then()

    assert len(desk.daemon.store.jobs()) == 1
