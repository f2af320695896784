import os

import pytest

from tests.support.repo import Repo, scratch_env


@pytest.fixture
def env(tmp_path, monkeypatch):
    """The scratch environment, which also replaces this process's own for the test."""
    scratch = scratch_env(tmp_path / "home")
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    for name, value in scratch.items():
        monkeypatch.setenv(name, value)
    return scratch


@pytest.fixture
def repo(tmp_path, env):
    """An empty repository."""
    return Repo.create(tmp_path / "repo", env)
