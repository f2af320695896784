"""What an agent finds in its worktree, and what it can take out of it."""

import asyncio
import re
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

from agentd.proposals.workspace import run_uncancellable
from tests.support.desk import Desk, bash, replace, write
from tests.support.model import call, text
from tests.support.project import CART, Project
from tests.support.sandbox import needs_sandbox

DONE = text("Done.")
WITH_AND_WITHOUT = pytest.mark.parametrize("sandbox", [pytest.param(True, marks=needs_sandbox), False])


def test_an_agent_starts_from_staged_unstaged_and_untracked_files_and_fires_no_hook(desk, project, model, tmp_path):
    project.commit({".gitignore": "*.log\n", "gone.txt": "gone\n"})
    project.write({"staged.txt": "staged\n"})
    project.git("add", "staged.txt")
    project.write({"cart.py": "unstaged\n", "untracked.txt": "untracked\n", "gone.txt": None, "a.log": "ignored\n"})
    for name in ("post-checkout", "post-commit", "pre-commit", "post-index-change", "reference-transaction"):
        project.write({f".git/hooks/{name}": f"#!/bin/sh\ntouch {tmp_path}/fired\n"})
        (project.path / ".git/hooks" / name).chmod(0o755)
    desk.configure(sandbox={"enabled": False})

    commit = "echo new > new.txt && git add new.txt && git commit -qm New"
    answer = desk.edit(bash("cat *"), bash(commit), DONE)

    assert model.requests[1].results[0].text.split() == ["unstaged", "staged", "untracked"]
    assert not model.requests[2].results[0].is_error
    assert desk.files(answer) == {"new.txt": "new\n"}
    assert not (tmp_path / "fired").exists() and not (project.path / "new.txt").exists()


def test_a_repository_with_no_commits_can_be_edited(tmp_path, env, model):
    project = Project.create(tmp_path / "new", env)
    project.use(model)
    project.write({"cart.py": CART})
    with closing(Desk(project, model)) as desk:
        answer = desk.edit(*replace("amount - discount", "0"), DONE)
        desk.call("apply", id=answer.value["proposal"])

    assert "return 0" in (project.path / "cart.py").read_text()
    assert project.git("branch") == ""


def test_included_files_are_lent_and_skipped_symlinks_are_named(desk, project, model):
    project.commit({".gitignore": "*.env\n", ".worktreeinclude": "a.env\nlink.env\nconf/\n"})
    project.write({"a.env": "A=1\n", "b.env": "B=1\n", "conf/c [1].env": "C=1\n"})
    (project.path / "link.env").symlink_to("a.env")

    answer = desk.edit(
        bash("cat *.env conf/*"), *replace("A=1", "A=2", "a.env"), bash(": > .gitignore; : > new.txt"), DONE
    )

    assert model.requests[1].results[0].text.split() == ["A=1", "C=1"]
    assert list(desk.files(answer)) == [".gitignore", "new.txt"]
    assert "link.env is a symlink" in answer.text and "wrote to a.env was not kept" in answer.text
    assert (project.path / "a.env").read_text() == "A=1\n"
    assert not list(Path(project.env["HOME"], ".cache").rglob("*.env"))


def test_git_shows_the_users_own_state_and_nothing_under_a_deny_rule(desk, project, model):
    project.git("switch", "-qc", "topic", "--track", "origin/main")
    project.commit({"private.txt": "salary one\n", "notes.txt": "one\n"})
    project.write({"notes.txt": "two\n", "private.txt": "salary two\n", "staged.txt": "new\n"})
    project.git("add", ".")
    project.write({"notes.txt": "three\n", "untracked.txt": ""})
    commands = ["git status -sb", "git diff", "git diff --cached", "git branch --show-current", "git log --oneline"]
    wanted = [project.git(*command.split()[1:]).split() for command in commands]

    desk.edit(*map(bash, commands), DONE)
    assert [request.results[0].text.split() for request in model.requests[1:]] == wanted

    desk.configure(permissions={"allow": ["Bash"], "deny": ["Read(private.txt)"]})
    desk.edit(bash("git status --short; git diff HEAD; git diff --cached; git grep salary; git log --oneline"), DONE)
    seen = model.requests[-1].results[0].text
    assert "MM notes.txt" in seen and "+two" in seen and not re.search("private|salary|Uncommitted", seen)


def test_a_write_that_no_proposal_could_hold_is_refused(desk, project, model):
    project.commit({".gitignore": "lib/\ntmp/\nbuild/\n", "build.sh": "mkdir -p build; echo x > build/app\n"})
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    (project.path / "vendor").mkdir()
    project.write({"draft.txt": "the only copy\n"})
    refused = [write("lib/money.py", "x\n"), write("vendor/a.py", "x\n"), bash("mkdir lib; echo x > lib/b.py")]
    refused += [bash(f"mkdir -p {folder}; mv draft.txt {folder}/") for folder in ("tmp", "tmp", "build", "vendor")]
    desk.configure(checks=["test ! -e lib/b.py -a ! -e build/app"])

    answer = desk.edit(*refused, bash("sh build.sh; rm cart.py"), DONE)

    assert [request.results[0].is_error for request in model.requests[1:]] == [True] * len(refused) + [False]
    assert list(desk.files(answer)) == ["cart.py"] and desk.proposal(answer)["state"] == "partial"
    assert "lib/money.py" in answer.text and "build/app " not in "".join(desk.proposal(answer)["notes"])


def test_a_snapshot_names_what_it_leaves_out_and_has_edits_that_git_overlooks(desk, project, model):
    project.git("init", "-q", "scratch")
    project.git("update-index", "--assume-unchanged", "cart.py")
    project.write({"cart.py": CART + "# mine\n", "git~1": ""})
    with (project.path / "dump.sql").open("wb") as dump:
        dump.truncate(300 << 20)

    answer = desk.edit(*replace("# mine", "# ours"), DONE)
    desk.call("apply", id=answer.value["proposal"])

    assert (project.path / "cart.py").read_text() == CART + "# ours\n" and (project.path / "dump.sql").exists()
    assert all(f"did not get {path}:" in answer.text for path in ("scratch/", "dump.sql", "git~1"))


def test_a_job_fails_when_no_worktree_can_be_made(desk, project, model, tmp_path):
    (tmp_path / "not-a-folder").touch()
    project.env["XDG_CACHE_HOME"] = str(tmp_path / "not-a-folder")

    answer = desk.edit()

    assert (answer.exit_code, answer.value["status"], answer.value["proposal"]) == (3, "incomplete", None)
    assert "could not make a worktree" in answer.text and model.requests == []


@WITH_AND_WITHOUT
def test_no_change_to_settings_or_git_reaches_a_proposal(desk, project, sandbox):
    project.commit({".agentd/settings.json": "{}", "change.sh": SCRIPT})
    desk.configure(sandbox={"enabled": sandbox})
    before = (project.path / ".git/config").read_text(), project.git("for-each-ref", "refs/heads")

    answer = desk.edit(bash("sh change.sh"), DONE)

    assert desk.files(answer) == {"new.txt": "new\n"}
    assert ((project.path / ".git/config").read_text(), project.git("for-each-ref", "refs/heads")) == before
    assert sandbox or "A change to .agentd/settings.json was left out" in answer.text


SCRIPT = """\
echo '{"checks": []}' > .agentd/settings.json
mkdir -p .claude; echo '{}' > .claude/settings.local.json
git config user.name Other; git branch other
echo new > new.txt
"""


def test_a_worktree_that_loses_its_git_folder_ends_the_job_and_keeps_the_work(desk, project):
    project.commit({"tidy.sh": "rm -rf ./.git\n"})
    desk.configure(sandbox={"enabled": False})

    answer = desk.edit(write("new.txt", "new\n"), bash("sh tidy.sh"))

    assert answer.exit_code == 3 and "removed the worktree's .git" in answer.text
    assert desk.files(answer) == {"new.txt": "new\n"}
    assert desk.edit(call("Read", file_path="cart.py"), DONE).exit_code == 0


def test_a_cancelled_caller_waits_for_its_thread():
    began, go_on, ended = threading.Event(), threading.Event(), []

    async def scenario():
        task = asyncio.create_task(run_uncancellable(lambda: (began.set(), go_on.wait(), ended.append(True))))
        await asyncio.to_thread(began.wait)
        task.cancel()
        asyncio.get_running_loop().call_later(0.05, go_on.set)
        with suppress(asyncio.CancelledError):
            await task
        return task.cancelled(), list(ended)

    assert asyncio.run(scenario()) == (True, [True])
