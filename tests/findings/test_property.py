"""Seeded runs of real git against a simple model of the truth, in which a bug is a line of a known form."""

import random
import re

import pytest

from tests.support.model import error
from tests.support.project import BUG, is_verifier, report, verdict

BUGGY_LINE = re.compile(r"return price_(\d+) \+ discount_\d+.*")
LAST_LINE = re.compile(r"return price_.*")
FUNCTION = re.compile(r"def total_\d+\(.*?\n\n\n", re.DOTALL)


def function(number, sign):
    return (
        f"def total_{number}(items, discount_{number}):\n"
        f"    price_{number} = sum(items)\n"
        "    log(items)\n"
        f"    return price_{number} {sign} discount_{number}\n\n\n"
    )


class Day:
    """One user's repository, and what the scripted reviewer has reported in it."""

    def __init__(self, desk, seed):
        self.desk, self.project, self.random = desk, desk.project, random.Random(seed)
        self.count = 0
        self.model_is_up = True
        self.ids = {}
        """The id of each bug that a review has shown, by its number."""
        self.read = set()
        """The last lines of functions that the reviewer has been shown as added, and has answered for."""
        self.times_reviewed = 0
        self.steps = []
        desk.model.respond(self.answer)

    def answer(self, request):
        """Report each bug on an added line. Nothing is ever said to be fixed."""
        if not self.model_is_up:
            return error(400)
        if is_verifier(request):
            return verdict()
        findings, path = [], None
        for row in request.prompt.split("\n"):
            if heading := re.match(r"## (\S+\.py) \(", row):
                path = heading[1]
            elif row[5:8] == " + ":
                self.read.update(LAST_LINE.findall(row))
                if bug := BUGGY_LINE.search(row):
                    place = {"path": path, "line": int(row[:5]), "quote": bug[0]}
                    findings.append(BUG | place | {"title": f"Bug {bug[1]}"})
        return report(*findings)

    def number(self):
        self.count += 1
        return self.count

    def files(self):
        return {path.name: path.read_text() for path in sorted(self.project.path.glob("part_*.py"))}

    def branches(self):
        return self.project.git("for-each-ref", "--format=%(refname:short)", "refs/heads").split()

    def other_branch(self):
        current = self.project.git("branch", "--show-current")
        others = [name for name in self.branches() if name != current]
        return self.random.choice(others) if others else None

    def some_function(self):
        functions = [(path, found) for path, text in self.files().items() for found in FUNCTION.findall(text)]
        return self.random.choice(functions) if functions else (None, None)

    def some_file(self):
        return self.random.choice([*self.files(), f"part_{self.number()}.py"])

    def save(self, files):
        """Commit, or amend a commit that is not pushed."""
        self.project.write(files)
        self.project.git("add", "--all")
        can_amend = not self.project.git("branch", "--remotes", "--contains", "HEAD")
        amend = ["--amend"] if can_amend and self.random.random() < 0.25 else []
        self.project.git("commit", "--quiet", "--allow-empty", "-m", f"Change {self.number()}", *amend)

    def add(self, sign="-"):
        path = self.some_file()
        self.save({path: self.files().get(path, "") + function(self.number(), sign)})

    def add_bug(self):
        self.add("+")
        self.review()

    def edit(self):
        path, old = self.some_function()
        if path:
            edits = [
                old.replace("(items, ", "(items: list, "),
                old.replace("    log(items)\n", f"    log(items)\n    log({self.number()})\n"),
                old.rstrip() + " * 1\n\n\n",
                old.replace(" + discount", " - discount"),
                "",
            ]
            self.save({path: self.files()[path].replace(old, self.random.choice(edits))})

    def rename(self):
        if files := self.files():
            path = self.random.choice(list(files))
            self.save({path: None, f"part_{self.number()}.py": files[path]})

    def move(self):
        (path, moved), target = self.some_function(), self.some_file()
        if path and path != target:
            self.save({path: self.files()[path].replace(moved, ""), target: self.files().get(target, "") + moved})

    def branch(self):
        self.project.git("switch", "--quiet", "-c", f"topic-{self.number()}")

    def switch(self):
        if name := self.other_branch():
            self.project.git("switch", "--quiet", name)

    def combine(self):
        """Merge, squash, rebase or cherry-pick, and give up on a conflict."""
        if name := self.other_branch():
            command = self.random.choice([["merge", "--no-edit"], ["merge", "--squash"], ["rebase"], ["cherry-pick"]])
            if self.project.run("git", *command, name).returncode:
                self.project.run("git", command[0], "--abort")
                self.project.git("reset", "--quiet", "--hard")
            elif "--squash" in command:
                self.project.commit(message=f"Squash {self.number()}")

    def delete_branch(self):
        if (name := self.other_branch()) not in (None, "main"):
            self.project.git("branch", "--quiet", "-D", name)
            self.desk.call("gc")

    def push(self):
        """Ask the gate as the hook does. If the model is down, go on with the built-in checks, as a user may."""
        branch, head = self.project.git("symbolic-ref", "HEAD"), self.project.git("rev-parse", "HEAD")
        old = self.project.remote.run("git", "rev-parse", "--verify", "--quiet", branch).stdout.strip()
        ref = {"local_ref": branch, "remote_ref": branch, "local_id": head, "remote_id": old or "0" * 40}
        scope = {"kind": "push", "remote": "origin", "refs": [ref]}
        answer = self.desk.call("gate", scope=scope, checks_only=not self.model_is_up)
        self.note(finding for review in answer.value for finding in review["findings"])
        if answer.exit_code == 0:
            self.project.git("push", "--quiet", "--force", "origin", "HEAD")

    def outage(self):
        self.model_is_up = not self.model_is_up

    def review(self):
        self.note(self.desk.call("review", scope={"kind": "unpushed"}).value["findings"])

    def note(self, findings):
        for finding in findings:
            if finding["source"] == "model":
                self.ids.setdefault(finding["title"].removeprefix("Bug "), finding["id"])

    def step(self):
        weights = {
            self.add_bug: 4,
            self.add: 1,
            self.edit: 5,
            self.rename: 2,
            self.move: 2,
            self.branch: 2,
            self.switch: 3,
            self.combine: 4,
            self.delete_branch: 1,
            self.push: 2,
            self.outage: 1 if self.model_is_up else 4,
            self.review: 3,
        }
        [action] = self.random.choices(list(weights), list(weights.values()))
        self.steps.append(action.__name__)
        action()

    def check_findings(self):
        """A bug that was once reported is open, under its first id, on every branch that holds it."""
        shown = {finding["id"]: finding["branches"] for finding in self.desk.call("findings").value}
        for branch in self.branches():
            code = self.project.run("git", "grep", "-h", "return price_", branch).stdout
            for number in set(BUGGY_LINE.findall(code)) & self.ids.keys():
                assert branch in shown.get(self.ids[number], ()), (number, branch, self.steps)

    def check_status(self):
        """If HEAD is called reviewed, the reviewer has read the last line of each function in it."""
        if self.desk.call("review_status", wait=True).value["review"] == "reviewed":
            self.times_reviewed += 1
            held = {line for text in self.files().values() for line in LAST_LINE.findall(text)}
            assert held <= self.read, self.steps


@pytest.mark.timeout(300)
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 7))])
def test_no_bug_is_shown_as_fixed_and_no_unread_code_as_reviewed(desk, seed):
    desk.configure(review={"blockOn": "critical", "fix": "off"})
    day = Day(desk, seed)
    day.add_bug()
    day.check_status()
    for _ in range(50 if seed else 20):
        day.step()
        day.check_findings()
        day.check_status()
    assert day.ids and day.times_reviewed
