import os
import tempfile
from pathlib import Path

import pytest

from agentd.protocol.teams import Roster
from agentd.store.team_files import files
from agentd.store.team_files.team import TeamFiles


@pytest.fixture
def state():
    """In memory where the system allows: these tests kill processes, not the machine, and write a great deal."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as folder:
        yield Path(folder) / "agentd"


@pytest.fixture
def reports():
    return []


@pytest.fixture
def board(state, reports, monkeypatch):
    monkeypatch.setattr(files, "GRACE_SECONDS", 0.01)
    made = TeamFiles(state, "cart", reports.append)
    made.create(Roster(name="cart"))
    return made


class Killed(BaseException):
    pass


@pytest.fixture
def cut_short(monkeypatch):
    """Runs an action that dies at its nth flush to the disk, and says whether it got that far."""

    def run(action, nth):
        flushes = iter(range(nth))

        def flush(descriptor):
            if next(flushes, None) is None:
                raise Killed

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", flush)
            try:
                action()
            except Killed:
                return True
        return False

    return run
