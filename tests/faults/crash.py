"""Kill a daemon at a point of its work, and look for what was lost or left behind."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentd.git.pool import IDLE_WORKTREES
from tests.faults.works import LINGERING_HOOK
from tests.support.desk import write
from tests.support.model import text
from tests.support.project import eventually

KINDS = {"indexer": "indexer", "bwrap": "sandbox", "serverInfo": "MCP server", "sleep 601": "hook"}


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    command: str


def processes():
    listed = subprocess.run(["ps", "-Aww", "-o", "stat=,pid=,ppid=,sess=,args="], capture_output=True, text=True)
    rows = (line.split(None, 4) for line in listed.stdout.splitlines())
    return [Process(*map(int, row[1:4]), row[4]) for row in rows if not row[0].startswith("Z")]


def family_of(pid):
    """Its descendants, and those in their sessions whose parents have ended."""
    everyone, found = processes(), [pid]
    for parent in found:
        found += [process.pid for process in everyone if process.parent == parent]
    sessions = {process.session for process in everyone if process.pid in found}
    return [process for process in everyone if process.session in sessions]


class Crash:
    """A project that already has an open finding, a dismissal, a proposal and finished jobs."""

    def __init__(self, project, model):
        self.project, self.family, self.seen = project, [], []
        self.temporary = project.path.with_name("tmp")
        self.temporary.mkdir()
        project.env |= {"TMPDIR": str(self.temporary)}
        hook = [{"matcher": "Bash|Edit", "hooks": [{"type": "command", "command": LINGERING_HOOK}]}]
        project.configure(permissions={"allow": ["Bash", "Edit"], "askSeconds": 0}, hooks={"PreToolUse": hook})
        project.commit({"open.py": "a = (\n", "dismissed.py": "b = (\n"})
        found = {
            finding["path"]: finding["id"]
            for finding in project.json("review", "--depth=checks", exit_code=1)["findings"]
        }
        project.json("dismiss", found["dismissed.py"], "--reason", "A template")
        model.script(write("earlier.txt", "Earlier\n"), text("Wrote it."))
        proposal = project.json("run", "Write a file")["proposal"]
        self._views = [*(("findings", id) for id in found.values()), ("proposals", proposal), ("diff", proposal)]
        self._views += [("log", job["id"]) for job in project.json("jobs")]

    def kill(self, work, step, delay=0.0):
        """Returns whether the work was still going on."""
        self._before = [self.project.json(*view) for view in self._views]
        self._findings = {finding["id"] for finding in self.project.json("findings")}
        pid, output = self.project.pid, self.project.path.with_name("output")
        with output.open("w") as file:
            client = subprocess.Popen(
                ["agentd", *work.command],
                cwd=self.project.path,
                env=self.project.env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        with work.stepping(pid):
            while client.poll() is None and work.progress() < step:
                os.kill(pid, signal.SIGCONT)
                time.sleep(0.002)
        time.sleep(delay)
        os.kill(pid, signal.SIGSTOP)  # So that its children can be listed before they lose their parent.
        self.family = family_of(pid)
        self.place = work.place()
        self.on_stop()
        os.kill(pid, signal.SIGKILL)
        said = client.communicate()[1]
        lines = [json.loads(line) for line in output.read_text().splitlines() if line.startswith("{")]
        self.seen = [line for line in lines if "event" in line]
        assert "Traceback" not in said
        return client.returncode == 3 and "the daemon stopped" in said

    def on_stop(self):
        pass

    @property
    def running(self):
        """The kinds of process that the daemon had."""
        return {kind for sign, kind in KINDS.items() for process in self.family if sign in process.command}

    def check_kept(self):
        project = self.project
        assert [project.json(*view) for view in self._views] == self._before, "something that was seen has changed"
        assert {finding["id"] for finding in project.json("findings")} >= self._findings
        assert all(job["ended"] for job in project.json("jobs"))
        assert "working" not in [proposal["state"] for proposal in project.json("proposals")]
        for job in {process["job"] for process in self.seen}:
            logged = {event["seq"]: event["event"] for event in project.json("log", job)}
            assert all(logged[process["seq"]] == process["event"] for process in self.seen if process["seq"])

    def orphans(self):
        sessions = {process.session for process in self.family}
        return [process for process in processes() if process.session in sessions]

    def litter(self):
        """The new daemon has one temporary folder, which is empty while it is idle."""
        folders = [path for path in self.temporary.iterdir() if path.name != f"agentd-{os.getuid()}"]
        worktrees = Path(self.project.env["HOME"]).glob(".cache/agentd/worktrees/*/*")
        return [
            *(folders if len(folders) > 1 else [path for folder in folders for path in folder.iterdir()]),
            *(worktree for worktree in worktrees if int(worktree.name) >= IDLE_WORKTREES),
            *Path(self.project.env["HOME"]).glob(".cache/agentd/worktrees/*/*/.git/*.lock"),
            *(path for path in (self.project.path / ".git").rglob("*.lock") if self.project.state not in path.parents),
            *self.project.path.glob(".agentd-*"),
        ]

    def check_clean(self, seconds=30):
        with suppress(AssertionError):
            eventually(lambda: not (self.orphans() or self.litter()), seconds)
        assert not self.orphans(), "a process was orphaned"
        assert not self.litter(), "files were left behind"

    def end_orphans(self):
        for process in self.orphans():
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
