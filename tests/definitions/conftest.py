import pytest

from tests.support.repo import Repo


@pytest.fixture
def root(tmp_path):
    """A checkout's files, without git."""
    return Repo(tmp_path / "root", {})


@pytest.fixture
def user(tmp_path):
    """The user's own folder."""
    return Repo(tmp_path / "user", {})
