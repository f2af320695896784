"""A repository as a user has it: a remote, the `agentd` command, and a daemon that is stopped afterwards."""

import fcntl
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from agentd import client
from agentd.paths import Location
from tests.support.model import call
from tests.support.repo import Repo
from tests.support.sandbox import WITHOUT_SANDBOX

CART = """\
def total(prices, discount):
    amount = sum(prices)
    return amount - discount
"""
BUGGY_CART = CART.replace("amount - discount", "amount + discount")
BUG = {
    "path": "cart.py",
    "line": 3,
    "quote": "return amount + discount",
    "severity": "high",
    "title": "The discount is added to the total",
    "explanation": "With prices [10] and a discount of 2, total() returns 12 instead of 8.",
}


def report(*findings, **more):
    return call("ReportFindings", findings=list(findings), **more)


def verdict(verdict="confirmed", reason="Traced it.", **more):
    return call("ReportVerdict", verdict=verdict, reason=reason, **more)


def reproduced(command, **more):
    return verdict(reproduction={"command": command}, **more)


def is_verifier(request):
    return "\n# Your role: verifier\n" in request.prompt


def reviewer_that_knows(*bugs):
    """A scripted model that reports each bug whose quote is on an added line of its pack, and confirms any claim."""

    def respond(request):
        if is_verifier(request):
            return verdict()
        added = [line.partition(" + ")[2] for line in request.prompt.split("\n") if line[5:8] == " + "]
        return report(*(bug for bug in bugs if any(bug["quote"] in line for line in added)))

    return respond


def eventually(condition, seconds=30):
    """For what another process does, which gives no event to wait on."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


class Project(Repo):
    def agentd(self, *args, **options):
        done = self.run("agentd", *args, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *args, exit_code=0, **options):
        done = self.agentd(*args, "--format", "json", **options)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return json.loads(done.stdout)

    def start(self, *command, **env):
        """A command that the test goes on beside, in a process group of its own."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.path, env=self.env | env, text=True, start_new_session=True, **pipes)

    def push(self, *args, **env):
        return self.run("git", "push", *(args or ("origin", "HEAD")), **env)

    def use(self, model):
        self.env |= {"ANTHROPIC_API_KEY": model.key, "ANTHROPIC_BASE_URL": model.url}

    def configure(self, **settings):
        """The user's own settings, which need neither a commit nor trust."""
        file = Path(self.env["HOME"], ".config/agentd/settings.json")
        file.parent.mkdir(parents=True, exist_ok=True)
        yes_for_good = {"sandbox": {"enabled": False}} if WITHOUT_SANDBOX else {}  # Or every check would ask first.
        file.write_text(json.dumps(yes_for_good | settings))

    def finished_jobs(self, count=1):
        """Wait until there are at least that many jobs and all have ended. Newest first."""

        def finished():
            jobs = self.json("jobs")
            return len(jobs) >= count and all(job["ended"] for job in jobs) and jobs

        return eventually(finished)

    @property
    def state(self):
        return Path(self.git("rev-parse", "--path-format=absolute", "--git-common-dir"), "agentd")

    def kill_daemon(self):
        pid = int((self.state / "daemon.lock").read_text())  # A daemon that is starved of time may not answer.
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: not is_running(pid))


def stop_daemons(folder):
    """Stop the daemon of each repository under a folder, and return what they logged."""
    logs = []
    # Unlike rglob, this passes over a temporary folder that a daemon removes meanwhile.
    for lock in [Path(parent, "daemon.lock") for parent, _, files in os.walk(folder) if "daemon.lock" in files]:
        common = str(lock.parents[1].resolve())
        place = Location(common, common, None, None, None)

        def stopped(lock=lock, place=place):
            if running := client.find(place):
                running.call("stop", {})
                running.wait_until_closed()
                running.close()
            return not _is_locked(lock)

        eventually(stopped)
        logs.append(lock.with_name("daemon.log").read_text())
    return "".join(logs)


def _is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
