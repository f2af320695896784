"""agentd outside its checkout, as pip installs it."""

import shutil
import sys
import zipfile

import pytest

from tests.support.installs import FOR_PIP, copy_of_project
from tests.support.model import text
from tests.support.project import BUG, BUGGY_CART, reviewer_that_knows

pytestmark = [pytest.mark.installs, pytest.mark.timeout(900)]


def test_from_a_wheel_and_from_a_git_url_it_blocks_a_bad_push(project, model, tmp_path):
    source, venv = copy_of_project(tmp_path / "source", project.env), tmp_path / "venv"

    def pip(*arguments):
        done = project.run(str(venv / "bin/python"), "-m", "pip", "--quiet", *map(str, arguments), **FOR_PIP)
        assert done.returncode == 0, done.stderr

    def blocks_a_bad_push():
        assert project.agentd("init").returncode == 0
        blocked = project.push()
        assert blocked.returncode != 0 and BUG["title"] in blocked.stderr + blocked.stdout
        daemon = project.run("ps", "-ww", "-o", "args=", "-p", str(project.json("daemon", "status")["pid"])).stdout
        assert daemon.startswith(str(venv))

    project.run(sys.executable, "-m", "venv", str(venv))
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, source.path)
    [wheel] = tmp_path.glob("*.whl")
    assert set(source.git("ls-files", "agentd").split("\n")) <= set(zipfile.ZipFile(wheel).namelist())
    project.commit({"cart.py": BUGGY_CART})
    project.env["PATH"] = f"{venv}/bin:{shutil.which('git').rpartition('/')[0]}:/usr/bin:/bin"
    model.respond(reviewer_that_knows(BUG))

    pip("install", wheel)
    blocks_a_bad_push()
    assert "audit-sweep" in project.agentd("workflow", "list").stdout
    assert project.agentd("playbook", "check", "audit").returncode == 0
    model.script(text("It sums."))
    assert project.json("run", "What does it do?", "--agent", "explore")["result"] == "It sums."

    project.agentd("uninstall"), project.agentd("daemon", "stop")
    shutil.rmtree(project.state)
    pip("uninstall", "--yes", "git-agentd")
    pip("install", f"git+{source.path.as_uri()}")
    blocks_a_bad_push()
