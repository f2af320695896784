"""Six kinds of work for a daemon to die in: how each starts, how far it has come, and what must hold afterwards."""

import fcntl
import json
import os
import re
import signal
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

from tests.support.desk import bash, replace, write
from tests.support.model import call, text
from tests.support.project import BUG, BUGGY_CART, CART, reviewer_that_knows
from tests.support.teams import CREATE, complete, hire, task

# It ends soon but leaves a child, which would live on if nothing ended its group.
LINGERING = "sleep 600 >/dev/null 2>&1 & sleep 0.05"
LINGERING_HOOK = LINGERING.replace("600", "601")
# It never reads the end of its input.
MCP_SERVER = """
import json, sys, time
for line in sys.stdin:
    asked = json.loads(line)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "idle", "version": "1"}}
    answer = {"result": hello} if asked["method"] == "initialize" else {"error": {"code": -32601, "message": "No"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
time.sleep(600)
"""
STREAM = ("--format", "stream-json")


def in_turn(request, *steps):
    """A step that was cut short by a crash is taken again."""
    contents = (message["content"] for message in request.body["messages"] if message["role"] == "user")
    done = sum(block["type"] == "tool_result" and not block.get("is_error") for blocks in contents for block in blocks)
    return steps[done] if done < len(steps) else text("Done.")


class Work:
    steps: int
    """A little less than `progress` reaches in a whole run."""
    jitter = 0.03

    def __init__(self, project, model, random):
        self.project, self.model, self.random = project, model, random
        self.state = project.state
        self.written = set()
        """The files that an agent has been told it wrote."""
        self.review = reviewer_that_knows(BUG)
        model.respond(self._respond)
        self.command = self.prepare()
        self._earlier = set(self.state.glob("transcripts/*"))

    def stepping(self, pid):
        """While this lasts, the daemon may stop itself and need a SIGCONT."""
        return nullcontext()

    def events(self):
        files = set(self.state.glob("transcripts/*")) - self._earlier
        return [line for file in files for line in file.read_text().split("\n")[:-1]]

    def progress(self):
        return len(self.events())

    def place(self):
        last = json.loads(self.events()[-1])["event"]
        return f"after {last['type']} {last.get('tool', '')}".strip()

    def _respond(self, request):
        if {"ReportFindings", "ReportVerdict"} & set(request.tools):
            return self.review(request)
        blocks = [block for message in request.body["messages"] for block in message["content"]]
        worked = {
            block["tool_use_id"] for block in blocks if block["type"] == "tool_result" and not block.get("is_error")
        }
        calls = (block for block in blocks if block.get("id") in worked and block["name"] in ("Write", "Edit"))
        self.written |= {call["input"]["file_path"] for call in calls}
        return self.respond(request)

    def check_written(self):
        kept = {file["path"] for proposal in self.project.json("proposals") for file in proposal["files"]}
        assert self.written <= kept, "an agent's edit was lost"


class Review(Work):
    steps = 30

    def prepare(self):
        bugs = [BUG | {"path": f"{name}.py", "quote": f"return {name} + discount"} for name in ("net", "due", "fee")]
        self.project.commit({bug["path"]: BUGGY_CART.replace("amount", bug["path"][:3]) for bug in bugs})
        self.review = lambda request: in_turn(request, call("Read", file_path="cart.py"), knowing)
        knowing = reviewer_that_knows(*bugs)
        return ["review", "HEAD", *STREAM]

    def check(self, seen):
        found = self.project.json("review", "HEAD", exit_code=1)
        verified = {finding["path"] for finding in found["findings"] if finding["evidence"] == "verified"}
        assert found["status"] == "complete" and verified >= {"net.py", "due.py", "fee.py"}


class Fix(Work):
    steps = 30

    def prepare(self):
        self.project.commit({"cart.py": BUGGY_CART})
        found = self.project.json("review", "HEAD", "--depth", "quick", exit_code=1)["findings"]
        [self.finding] = [finding["id"] for finding in found if finding["path"] == "cart.py"]
        return ["fix", self.finding, *STREAM]

    def respond(self, request):
        mend = replace("amount + discount", "amount - discount")
        return in_turn(request, write("why.txt", "Why\n"), bash(LINGERING), *mend)

    def check(self, seen):
        self.check_written()
        self.project.json("apply", self.project.json("fix", self.finding)["proposal"])
        assert (self.project.path / "cart.py").read_text() == CART


class Apply(Work):
    """Its progress counts git's first commands, then the drafts, the files in their places, and git's last commands."""

    NAMES = tuple(f"part{n}.txt" for n in range(12))
    jitter = 0

    def prepare(self):
        project, self.commits = self.project, self.random.random() < 0.6
        self.steps = 8 + 2 * len(self.NAMES) + 6 * self.commits
        self.head = project.commit(dict.fromkeys(self.NAMES[::2], "before\n"))
        self.proposal = project.json("edit", "Write the parts")["proposal"]
        self.before = self.files()
        self.after = self.before | dict.fromkeys(self.NAMES, "after\n")
        self.journal = self.state / "proposals" / self.proposal / "applied/pending.json"
        self.trace, self._traced = Path(project.env["HOME"], "trace"), None
        self.trace.touch()
        project.git("config", "--global", "trace2.normalTarget", str(self.trace))
        return ["apply", self.proposal, *["--commit"] * self.commits]

    def respond(self, request):
        return in_turn(request, bash(f"echo after | tee {' '.join(self.NAMES)}"))

    @contextmanager
    def stepping(self, pid):
        """Its steps are too short to poll for, so Linux stops the daemon at each change to these folders."""
        self.trace.write_text("")
        folders = [os.open(folder, os.O_RDONLY) for folder in (self.project.path, self.trace.parent)]
        try:
            for folder in folders if sys.platform == "linux" else ():
                fcntl.fcntl(folder, fcntl.F_SETOWN, pid)
                fcntl.fcntl(folder, fcntl.F_SETSIG, signal.SIGSTOP)
                fcntl.fcntl(folder, fcntl.F_NOTIFY, fcntl.DN_CREATE | fcntl.DN_MODIFY | fcntl.DN_MULTISHOT)
            yield
        finally:
            for folder in folders:
                os.close(folder)

    def files(self):
        return {path.name: path.read_text() for path in self.project.path.iterdir() if path.is_file()}

    def _changed(self):
        files = [self.project.path / name for name in self.NAMES]
        return sum(file.exists() and file.stat().st_size == len("after\n") for file in files)

    def progress(self):
        # From its snapshot of the files, since an idle daemon runs git too.
        commands = self.trace.read_text().partition(" add --all")[2].count(" start git --git-dir")
        if (changed := self._changed()) == len(self.NAMES):
            self._traced = self._traced or commands
            return 8 + 2 * changed + commands - self._traced
        if changed or self.journal.exists():
            drafts = sum(name.startswith(".agentd-") for name in os.listdir(self.project.path))
            return 8 + (len(self.NAMES) + changed if changed else drafts)
        return min(commands // 4 + bool(commands), 7)

    def place(self):
        changed = {0: "no file", len(self.NAMES): "every file"}.get(self._changed(), "some files")
        return f"journal {'open' if self.journal.exists() else 'closed'}, {changed} changed"

    def check(self, seen):
        project = self.project
        state = project.json("proposals", self.proposal)["state"]
        assert self.files() == {"ready": self.before, "applied": self.after}[state], "an apply was left half done"
        landed = self.commits and state == "applied"
        assert project.git("rev-parse", "HEAD^" if landed else "HEAD") == self.head
        assert project.git("diff", "--cached", "--name-only") == ""
        project.json(*(self.command if state == "ready" else ("undo", self.proposal)))
        assert self.files() == (self.after if state == "ready" else self.before)


class Team(Work):
    PLAN = {
        "You lead crew|The team is crew": CREATE,
        **{rf"Do {name}|\] {name}": task(name) for name in ("ann", "bob")},
        **{rf"{name}@crew|Teammates: [^.]*{name}": hire(name) for name in ("ann", "bob")},
    }
    """Each step of the lead, under the sign that it has been taken, before a crash or since."""
    steps = 60

    def prepare(self):
        return ["team", "run", "GOAL", *STREAM]

    def respond(self, request):
        if not (mate := re.search(r"You are (ann|bob)", request.system + request.prompt)):
            heard = json.dumps(
                [message["content"] for message in request.body["messages"] if message["role"] == "user"]
            )
            return next((step for sign, step in self.PLAN.items() if not re.search(sign, heard)), text("Done."))
        # A kill in the middle of a task's creation uses up a number.
        tasks = [json.loads(file.read_bytes()) for file in (self.project.state / "tasks/crew").glob("*.json")]
        name = mate[1]
        number = next(found["id"] for found in tasks if found["subject"] == name)
        claim = call("TaskUpdate", taskId=number, owner=name, status="in_progress")
        return in_turn(request, claim, write(f"{name}.txt", "Mine\n"), bash(LINGERING), complete(number))

    def check(self, seen):
        self.check_written()
        if not self.project.json("team", "list"):
            assert not [event for event in seen if event["type"] == "tool_result"], "the team was lost"
        goes_on = ("resume", "crew") if self.project.json("team", "list") else ("run", "GOAL")
        done = self.project.json("team", *goes_on)
        files = self.project.json("proposals", done["proposal"])["files"]
        assert ([file["path"] for file in files], done["tasks_left"]) == (["ann.txt", "bob.txt"], [])


class Fanout(Work):
    """More of its items write at once than the pool keeps worktrees."""

    ITEMS = tuple(f"item{n}" for n in range(8))
    steps = 100

    def prepare(self):
        items, self.out = self.project.path.with_name("items.txt"), self.project.path.with_name("out.json")
        items.write_text("\n".join(self.ITEMS))
        server = json.dumps({"mcpServers": {"idle": {"command": "python", "args": ["-S", "-c", MCP_SERVER]}}})
        self.options = ["fanout", f"--items={items}", f"--out={self.out}", "--prompt={{item}}", "--concurrency=6"]
        return [*self.options, "--mcp-config", server, *STREAM]

    def respond(self, request):
        return in_turn(request, write(f"{request.prompt}.txt", "Mine\n"), bash(LINGERING))

    def check(self, seen):
        self.check_written()
        rows = json.loads(self.out.read_text()) if self.out.exists() else []
        finished = [row for row in rows if row["status"] == "complete"]
        assert len(finished) >= max((event["complete"] for event in seen if event["type"] == "tally"), default=0)
        asked = len(self.model.requests)
        assert self.project.json(*self.options, "--resume")["complete"] == len(self.ITEMS)
        assert not {row["item"] for row in finished} & {approval.prompt for approval in self.model.requests[asked:]}
        rows, proposals = (
            json.loads(self.out.read_text()),
            {proposal["id"]: proposal for proposal in self.project.json("proposals")},
        )
        assert all(row in rows for row in finished), "a finished result was lost"
        assert [proposals[row["proposal"]]["files"][0]["path"] for row in rows] == [f"{n}.txt" for n in self.ITEMS]


class Workflow(Work):
    """Two agents write side by side, and a third after them. Then the project's check runs."""

    NAMES = ("ann", "bob", "cat")
    steps = 50

    def prepare(self):
        script = self.project.path.with_name("flow.py")
        script.write_text("meta = {}\nawait parallel(agent('ann'), agent('bob'))\nreturn await agent('cat')\n")
        settings = json.loads(Path(self.project.env["HOME"], ".config/agentd/settings.json").read_text())
        self.project.configure(**settings, checks=["sleep 0.2"])
        self.run = ["workflow", "run", str(script)]
        return [*self.run, *STREAM]

    def respond(self, request):
        return in_turn(request, write(f"{request.prompt[:3]}.txt", "Mine\n"), bash(LINGERING))

    def check(self, seen):
        self.check_written()
        [job] = [job for job in self.project.json("jobs") if job["kind"] == "workflow"]
        if job["state"] != "complete":
            done = self.project.json(*(("workflow", "resume") if any(self.state.glob("workflows/*")) else self.run))
            proposal = self.project.json("proposals", done["proposal"])
            assert [file["path"] for file in proposal["files"]] == [f"{name}.txt" for name in self.NAMES]
            assert (done["result"], proposal["state"]) == ("Done.", "ready")


WORKS = (Review, Fix, Apply, Team, Fanout, Workflow)
