"""What a hook does about fixing the finding that stopped git."""

import json
import os
import select
import shlex
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from tests.support.desk import FIX, Desk, replace, write
from tests.support.model import text
from tests.support.project import BUG, BUGGY_CART, CART, report, reviewer_that_knows, verdict

_TAKE_TERMINAL = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, screen, process):
        self._screen = screen
        self.process = process
        self.shown = ""

    def expect(self, wanted):
        while wanted not in self.shown:
            assert select.select([self._screen], [], [], 60)[0], self.shown
            try:
                self.shown += os.read(self._screen, 65536).decode(errors="replace")
            except OSError:
                pytest.fail(f"the command ended without showing {wanted!r}:\n{self.shown}")
        before, _, self.shown = self.shown.partition(wanted)
        return before

    def answer(self, question, typed):
        before = self.expect(question)
        os.write(self._screen, f"{typed}\n".encode())
        return before


@contextmanager
def on_a_terminal(project, *command):
    screen, tty = os.openpty()
    argv = [sys.executable, "-c", _TAKE_TERMINAL, *command]
    process = subprocess.Popen(argv, cwd=project.path, env=project.env | {"NO_COLOR": "1"}, stdin=tty)
    os.close(tty)
    try:
        yield Terminal(screen, process)
    finally:
        os.close(screen)
        process.wait(30)


def test_an_accepted_fix_is_amended_and_the_next_push_needs_no_model(project, model):
    project.commit({"cart.py": f"# Totals.\n{BUGGY_CART}"}, "Add a heading")
    project.commit({"notes.txt": "Later.\n"}, "Add notes")
    project.agentd("init")
    model.respond(reviewer_that_knows(BUG))
    unattended = project.push()
    assert "To have it fixed: agentd fix " in unattended.stderr and "[y/N]" not in unattended.stderr

    with on_a_terminal(project, "git", "push") as terminal:
        terminal.answer("in a worktree? [y/N] ", "")
        terminal.expect("failed to push")
    assert project.json("proposals") == []

    model.script(*FIX)
    with on_a_terminal(project, "git", "push") as terminal:
        terminal.answer("in a worktree? [y/N] ", "y")
        assert "+    return amount - discount" in terminal.answer("with this fix? [y/N] ", "n")
        terminal.expect("failed to push")
    assert BUGGY_CART in (project.path / "cart.py").read_text()

    with on_a_terminal(project, "git", "push") as terminal:
        assert "A fix is ready" in terminal.answer("with this fix? [y/N] ", "y")
        terminal.expect("Now push again.")
        terminal.expect("failed to push")
    assert project.remote.git("rev-list", "--count", "main") == "1"

    asked = len(model.requests)
    assert project.push().returncode == 0 and len(model.requests) == asked
    assert project.remote.git("log", "-2", "--format=%s", "main").splitlines() == ["Add notes", "Add a heading"]
    assert project.remote.git("show", "main~:cart.py") == f"# Totals.\n{CART}".strip()
    assert project.git("status", "--porcelain") == ""


@pytest.mark.long
def test_where_an_amend_is_refused_a_commit_is_offered(project, model):
    project.commit({"cart.py": BUGGY_CART})
    project.add_remote("backup")
    project.git("push", "backup", "main")
    project.agentd("init")
    model.script(report(BUG), verdict(), *FIX, report())

    with on_a_terminal(project, "git", "push") as terminal:
        terminal.answer("in a worktree? [y/N] ", "y")
        terminal.answer("with this fix? [y/N] ", "y")
        assert "already pushed to backup/main" in terminal.answer("a new commit instead? [y/N] ", "y")
        terminal.expect("failed to push")

    assert project.push().returncode == 0
    assert project.remote.git("show", "main:cart.py") == CART.strip()


def test_prepare_has_the_proposal_ready_by_the_time_of_the_push(project, model):
    project.configure(review={"fix": "prepare"})
    project.agentd("init")
    model.script(report(BUG), verdict(), *FIX, report())

    project.commit({"cart.py": BUGGY_CART})
    model.wait_for(6)
    jobs = project.finished_jobs(2)

    assert "A fix is ready: agentd diff p" in project.push().stderr
    assert all(job["background"] for job in jobs) and len(model.requests) == 6
    assert project.git("status", "--porcelain") == ""


@pytest.fixture
def desk(project, model):
    with closing(Desk(project, model)) as opened:
        yield opened


def gate(desk):
    ref = {"local_ref": "refs/heads/main", "remote_ref": "refs/heads/main"}
    ids = {"local_id": desk.project.git("rev-parse", "HEAD"), "remote_id": desk.project.git("rev-parse", "origin/main")}
    return desk.call("gate", scope={"kind": "push", "remote": "origin", "refs": [ref | ids]})


def test_off_offers_nothing(desk):
    desk.configure(review={"fix": "off"})
    desk.bug()

    answer = gate(desk)

    assert (answer.exit_code, answer.offer) == (1, None) and "agentd fix" not in answer.text


def test_a_fix_that_failed_is_neither_called_ready_nor_paid_for_again(desk):
    desk.configure(review={"fix": "prepare"}, checkRounds=0)
    name = desk.bug()
    desk.fix(name, *replace("def total", "# Checked.\ndef total"), text("Done."), report(BUG))

    answer = gate(desk)

    assert f"To have it fixed: agentd fix {name}" in answer.text and not desk.daemon.scheduler.jobs


@pytest.mark.long
def test_nothing_is_applied_while_the_pre_commit_framework_holds_the_users_edits(project, model, tmp_path):
    model.script(write("new.txt", "new\n"), text("Done."))
    name = project.json("edit", "Add a file")["proposal"]
    attempt = f"agentd apply {name} > {tmp_path}/said 2>&1"
    entries = {"agentd": "agentd hook pre-push", "later": f"sh -c {shlex.quote(attempt)}"}
    common = {"language": "system", "always_run": True, "pass_filenames": False, "stages": ["pre-push"]}
    hooks = [{"id": id, "name": id, "entry": entry, **common} for id, entry in entries.items()]
    project.commit({".pre-commit-config.yaml": json.dumps({"repos": [{"repo": "local", "hooks": hooks}]})})
    project.commit({"cart.py": BUGGY_CART})
    assert project.run("pre-commit", "install", "--hook-type=pre-push").returncode == 0
    project.write({"cart.py": BUGGY_CART + "# Unstaged.\n"})
    model.respond(reviewer_that_knows(BUG))

    with on_a_terminal(project, "git", "push") as terminal:
        shown = terminal.expect("failed to push")

    assert "Stashing unstaged files" in shown and "agentd fix" in shown and "[y/N]" not in shown
    assert "pre-commit is holding your unstaged edits" in (tmp_path / "said").read_text()
    assert (project.path / "cart.py").read_text().endswith("# Unstaged.\n")
    assert project.json("apply", name)["files"] == ["new.txt"]
