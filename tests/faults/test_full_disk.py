"""A disk that is really full: a small file system in a mount namespace, which holds the repository and the home."""

import json
import subprocess
import sys

import pytest

from tests.support.desk import write
from tests.support.model import text
from tests.support.project import BUG, BUGGY_CART, Project, reviewer_that_knows
from tests.support.sandbox import needs_sandbox

pytestmark = [
    pytest.mark.faults,
    pytest.mark.cold_start,
    pytest.mark.timeout(300),
    pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace"),
    needs_sandbox,
]

RUN_INSIDE = """
import json, subprocess, sys
for line in sys.stdin:
    command, options = json.loads(line)
    done = subprocess.run(command, input="", capture_output=True, text=True, **options)
    print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)
"""


class OnSmallDisk(Project):
    """Only its commands see the disk."""

    def run(self, *command, **env):
        print(json.dumps([command, {"cwd": str(self.path), "env": self.env | env}]), file=self.inside.stdin, flush=True)
        return subprocess.CompletedProcess(command, *json.loads(self.inside.stdout.readline()))

    def fill(self):
        assert "No space left" in self.run("sh", "-c", "cat /dev/zero >> ../filler").stderr

    def make_room(self):
        self.run("rm", "../filler")


@pytest.fixture
def cramped(project, model, tmp_path):
    project.commit({"cart.py": BUGGY_CART})
    project.agentd("init")
    project.json("daemon", "stop")
    model.respond(reviewer_that_knows(BUG))
    (disk := tmp_path / "disk").mkdir()
    mount = ["bwrap", "--dev-bind", "/", "/", "--size", str(8 << 20), "--tmpfs", disk, sys.executable, "-c", RUN_INSIDE]
    with subprocess.Popen(mount, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as inside:
        cramped = OnSmallDisk(disk, project.env | {"HOME": str(disk / "home")})
        cramped.inside = inside
        cramped.run("cp", "-a", str(project.path), project.env["HOME"], ".")
        cramped.path = disk / "project"
        try:
            yield cramped
        finally:
            cramped.run("agentd", "daemon", "stop")


def says_so(done):
    said = done.stdout + done.stderr
    return any(sign in said for sign in ("No space left", "disk is full", "has room")) and "internal error" not in said


def test_a_daemon_that_cannot_start_says_why_in_the_hook_and_starts_once_there_is_room(cramped):
    cramped.fill()

    pushed = cramped.push("--dry-run", "origin", "HEAD")

    assert "not reviewed" in pushed.stderr and says_so(pushed), pushed.stderr
    cramped.make_room()
    assert BUG["title"] in cramped.push().stderr


def test_a_disk_that_fills_under_a_daemon_fails_commands_clearly_and_loses_nothing(cramped, model):
    def filling(request):
        subprocess.run(["sh", "-c", f"cat /dev/zero >> /proc/{pid}/root{cramped.path}/../filler"], capture_output=True)
        return write("b.txt", "b\n")

    [finding] = cramped.json("review", exit_code=1)["findings"]
    pid = cramped.json("daemon", "status")["pid"]
    model.script(write("a.txt", "a\n"), filling, text("Done."))

    cut_short = cramped.agentd("edit", "Write two files")
    model.forget_script()

    assert cut_short.returncode == 3 and says_so(cut_short), cut_short
    [proposal] = cramped.json("proposals")
    cramped.make_room()
    assert cramped.json("proposals", proposal["id"])["partial"]
    for command in (("apply", proposal["id"]), ("dismiss", finding["id"]), ("review", "--no-cache"), ("edit", "More")):
        cramped.fill()
        failed = cramped.agentd(*command)
        assert failed.returncode != 0 and says_so(failed), failed

    cramped.make_room()
    assert cramped.git("status", "--porcelain") == ""
    assert [finding["id"] for finding in cramped.json("findings")] == [finding["id"]]
    assert cramped.json("apply", proposal["id"])["files"] == ["a.txt"]
    cramped.json("dismiss", finding["id"])
    assert cramped.push().returncode == 0
    assert all(job["ended"] for job in cramped.json("jobs"))
