import os
from contextlib import closing

import pytest

from tests.support.cast import Cast
from tests.support.desk import Desk
from tests.support.model import ModelServer
from tests.support.project import CART, Project, stop_daemons
from tests.support.repo import Repo, scratch_env
from tests.support.reviews import Reviewer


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


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server
    assert server.refused == []


@pytest.fixture
def daemons(tmp_path, env, request):
    """Stops every daemon that the test started, and fails the test if one of them hit a bug."""
    yield
    log = stop_daemons(tmp_path)
    assert "Traceback" not in log or request.node.get_closest_marker("logs_a_traceback"), log


@pytest.fixture
def keyless(tmp_path, env, daemons):
    """A project with cart.py committed and pushed. No hooks are installed, and there are no credentials."""
    project = Project.create(tmp_path / "project", env)
    project.remote = project.add_remote()
    project.commit({"cart.py": CART}, "Add the cart")
    project.git("push", "--quiet", "--set-upstream", "origin", "main")
    return project


@pytest.fixture
def project(model, keyless):
    """The same, with a key for the scripted model."""
    keyless.use(model)
    return keyless


@pytest.fixture
def reviewer(project):
    return Reviewer(project)


@pytest.fixture
def desk(project, model):
    with closing(Desk(project, model)) as opened:
        yield opened


@pytest.fixture
def cast(model):
    return Cast(model)
