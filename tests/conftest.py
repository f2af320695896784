import gc
import os
import shutil
import signal
import sys
from contextlib import closing

import pytest

from agentd.secrets import known_secrets
from agentd_hooks.install import install
from agentd_hooks.script import Runtime
from tests.support import warm
from tests.support.cast import Cast
from tests.support.desk import Desk
from tests.support.model import ModelServer
from tests.support.project import CART, Project, stop_daemons
from tests.support.repo import ISOLATION, Repo, scratch_env
from tests.support.reviews import Reviewer


def pytest_configure():
    # Rewriting the assertions of every test file takes seconds, so the result is kept whatever the environment says.
    sys.dont_write_bytecode = False
    gc.set_threshold(50_000)
    os.environ.update(ISOLATION)
    # A shell's `&` makes its job ignore Ctrl-C, and the commands that tests interrupt would inherit that.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()  # The libraries and the collected tests live for good, and scanning them is slow.


@pytest.fixture(autouse=True)
def forget_secrets():
    """A daemon that runs in this process leaves what it learnt of its repository."""
    yield
    known_secrets.clear()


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


@pytest.fixture(scope="session")
def warm_python(tmp_path_factory):
    with warm.python(tmp_path_factory.mktemp("python")) as (python, commands):
        yield python, commands


@pytest.fixture
def daemons(tmp_path, env, request, monkeypatch):
    """Stops every daemon that the test started, and fails the test if one of them hit a bug."""
    if warm.AVAILABLE and not any(map(request.node.get_closest_marker, ("cold_start", "installs", "editors"))):
        python, commands = request.getfixturevalue("warm_python")
        env["PATH"] = os.pathsep.join([commands, env["PATH"]])
        monkeypatch.setenv("PATH", env["PATH"])
        monkeypatch.setattr(sys, "executable", python)
        monkeypatch.setitem(install.__kwdefaults__, "runtime", Runtime(python))  # For hooks that this process installs.
    yield
    log = stop_daemons(tmp_path)
    assert "Traceback" not in log or request.node.get_closest_marker("logs_a_traceback"), log


@pytest.fixture(scope="session")
def first_push(tmp_path_factory):
    """What `keyless` copies, which costs a fifth of making it."""
    folder = tmp_path_factory.mktemp("template")
    project = Repo.create(folder / "project", scratch_env(folder / "home"))
    remote = project.add_remote()
    project.commit({"cart.py": CART}, "Add the cart")
    project.git("push", "--quiet", "--set-upstream", "origin", "main")
    return project.path, remote.path


@pytest.fixture
def keyless(tmp_path, env, daemons, first_push):
    """A project with cart.py committed and pushed. No hooks are installed, and there are no credentials."""
    ours, theirs = (shutil.copytree(path, tmp_path / path.name) for path in first_push)
    project = Project(ours, env)
    project.remote = Repo(theirs, env)
    project.git("remote", "set-url", "origin", theirs)
    project.git("update-index", "--refresh")  # The index knows files by their inodes.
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
