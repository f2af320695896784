import pytest

from tests.support.agent import skip_retry_waits
from tests.support.context import sessions


@pytest.fixture
def start(model, env, tmp_path, monkeypatch):
    skip_retry_waits(monkeypatch)
    with sessions(model, tmp_path / ".git" / "talk") as start:
        yield start
