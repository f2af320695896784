"""The installed hooks under real git commands, with the real daemon."""

import os
import shutil
import signal

import pytest

from agentd_hooks.install import install
from tests.support.model import Hold, error
from tests.support.project import BUG, BUGGY_CART, CART, Project, eventually, report, reviewer_that_knows

BROKEN_CART = CART.replace("sum(prices)", "sum(prices")
QUICK = {"depth": "quick"}


def hooked(project, *, pre_commit=False, **review):
    """Without background reviews unless asked, so that each request belongs to the hook under test."""
    project.configure(review=review)
    install(project.path, pre_commit=pre_commit)
    if not review.get("background"):
        for name in ("post-commit", "post-rewrite"):
            project.git("config", f"hook.agentd-standby-{name}.enabled", "false")
            (project.path / ".git/hooks" / name).unlink()
    return project


def remote_refs(project):
    return project.remote.git("for-each-ref")


def break_the_daemon(project):
    project.write({".git/agentd": "a file where its folder should be"})


@pytest.mark.parametrize("command", ["init", "findings"])
def test_the_local_settings_are_ignored_in_every_worktree_after_any_command(keyless, command):
    keyless.git("worktree", "add", "../linked")
    keyless.agentd(command)
    for checkout in (keyless, Project(keyless.path.with_name("linked"), keyless.env)):
        checkout.write({".agentd/settings.local.json": "{}"})
        checkout.git("add", "-A")
        assert checkout.git("status", "--porcelain") == ""


def test_a_commit_and_a_review_say_when_another_tool_has_replaced_the_push_hook(keyless):
    install(keyless.path)
    keyless.git("config", "hook.agentd-standby-pre-push.enabled", "false")  # As with a git before 2.54.
    keyless.write({".git/hooks/pre-push": "#!/bin/sh\nnpm test\n", "notes.txt": "New.\n"})
    keyless.git("add", "notes.txt")

    for done in (keyless.run("git", "commit", "-m", "Add notes", AGENTD_SKIP="1"), keyless.agentd("review")):
        assert "no push is reviewed. Run `agentd init`." in done.stderr
    install(keyless.path)
    assert keyless.run("git", "commit", "--allow-empty", "-m", "Nothing", AGENTD_SKIP="1").stderr == ""


# pre-push


def test_a_mirror_push_does_not_send_the_snapshots_that_an_earlier_release_left(keyless):
    keyless.git("update-ref", "refs/agentd/proposals/p1", "HEAD")
    before = remote_refs(hooked(keyless))

    stopped = keyless.push("--mirror", "origin", AGENTD_SKIP="1")
    assert stopped.returncode != 0 and "agentd gc" in stopped.stderr and remote_refs(keyless) == before

    keyless.agentd("gc")
    assert keyless.push("--mirror", "origin").returncode == 0 and "refs/agentd" not in remote_refs(keyless)


def test_a_bug_in_the_second_of_several_refs_stops_them_all(project, model):
    model.respond(reviewer_that_knows(BUG))
    project.git("switch", "-c", "second")
    project.commit({"cart.py": BUGGY_CART})
    project.git("switch", "main")
    project.commit({"notes.txt": "Fine.\n"})
    before = remote_refs(hooked(project, **QUICK))

    blocked = project.push("origin", "main", "second")

    assert blocked.returncode != 0
    assert "main: no findings" in blocked.stderr
    assert "cart.py:3: high" in blocked.stderr
    assert remote_refs(project) == before
    assert project.push("origin", "main").returncode == 0
    assert len(model.requests) == 2


def test_an_outage_warns_or_blocks_as_set_and_never_hides_a_blocking_finding(project, model):
    model.respond(lambda _: error(401, message="the key was revoked"))
    hooked(project).commit({"notes.txt": "Fine.\n"})

    blocked = project.push()
    project.configure(review={"onIncomplete": "warn"})
    warned = project.push()

    assert (blocked.returncode, warned.returncode) == (1, 0)
    assert "as review.onIncomplete is block" in blocked.stderr
    for done in (blocked, warned):
        assert "not reviewed" in done.stderr and "the key was revoked" in done.stderr
        assert "no findings" not in done.stderr

    project.commit({"cart.py": BROKEN_CART})
    found = project.push()

    assert found.returncode != 0
    assert "cart.py:2: high" in found.stderr and "not reviewed" in found.stderr


@pytest.mark.parametrize(
    ("user", "local", "passes"),
    [
        ("warn", None, True),
        ("block", None, False),
        ("warn", '{"baseUrl": "http://127.0.0.1:1", "review": {"onIncomplete": "block"}}', False),
        ("block", '{"review": {"onIncomplete": "warn"}}', False),  # A repository cannot loosen it untrusted.
        ("warn", '{"review": {"onIncomplete": "warn" /* "onIncomplete": "block" */}}', True),
        ("warn", "{review: {onIncomplete: 'block'}}", False),
        ("warn", '{"review": {"onIncomplete": "block"}}'.encode("utf-16"), False),
        ("warn", '{"review": ', False),
    ],
)
def test_on_incomplete_holds_even_if_no_daemon_could_ever_start(keyless, user, local, passes):
    hooked(keyless, onIncomplete=user).commit({"notes.txt": "Fine.\n"})
    keyless.write({".agentd/settings.local.json": local} if local else {})
    break_the_daemon(keyless)

    done = keyless.push()

    assert (done.returncode == 0) == passes
    assert "not reviewed: cannot start the daemon" in done.stderr


def test_a_change_cannot_switch_blocking_off_when_the_daemon_no_longer_starts(keyless):
    keyless.commit({".agentd/settings.json": '{"review": {"onIncomplete": "block"}}'})
    keyless.git("push")
    hooked(keyless).commit({"notes.txt": "Fine.\n"})
    keyless.git("push")
    keyless.agentd("daemon", "stop")
    keyless.commit({".agentd/settings.json": None})
    log = keyless.state / "daemon.log"
    log.unlink()
    log.symlink_to("no/such/folder")

    done = keyless.push()

    log.unlink()
    log.touch()
    assert done.returncode != 0
    assert "not reviewed: cannot start the daemon" in done.stderr


def test_bad_settings_stop_a_push(keyless):
    hooked(keyless, blockon="high").commit({"notes.txt": "Fine.\n"})
    done = keyless.push()
    assert done.returncode != 0
    assert "blockOn" in done.stderr and "AGENTD_SKIP=1" in done.stderr


def test_a_review_that_outlasts_wait_seconds_goes_on_and_answers_the_next_push(project, model):
    model.script(slow := Hold(report(BUG)))
    hooked(project, waitSeconds=0.1, **QUICK).commit({"cart.py": BUGGY_CART})
    blocked = project.push()
    project.configure(review={"waitSeconds": 0.1, "onIncomplete": "warn", **QUICK})
    warned = project.push("--dry-run")

    assert (blocked.returncode, warned.returncode) == (1, 0)
    assert "not reviewed: the review took more than 0.1 seconds" in warned.stderr

    slow.release()
    assert [job["state"] for job in project.finished_jobs()] == ["complete"]
    assert "cart.py:3: high" in project.push().stderr
    assert len(model.requests) == 1


def test_ctrl_c_stops_the_push_and_leaves_the_job_running(project, model):
    model.script(slow := Hold(report(BUG)))
    hooked(project, **QUICK).commit({"cart.py": BUGGY_CART})
    before = remote_refs(project)
    push = project.start("git", "push")
    assert slow.reached.wait(60)

    os.killpg(push.pid, signal.SIGINT)
    said = push.communicate()[1]

    assert "agentd: interrupted" in said and "Traceback" not in said
    assert remote_refs(project) == before
    slow.release()
    assert [job["state"] for job in project.finished_jobs()] == ["complete"]
    assert "cart.py:3: high" in project.push().stderr
    assert len(model.requests) == 1


def test_skipped_hooks_and_pushes_without_commits_start_no_daemon(keyless):
    hooked(keyless, pre_commit=True, background=True).write({"cart.py": BROKEN_CART})

    keyless.git("commit", "-am", "Break it", AGENTD_SKIP="1")
    keyless.git("push", "origin", "main", "main:spare", AGENTD_SKIP="1")
    keyless.git("push", "origin", "main")
    keyless.git("push", "origin", ":spare")

    assert keyless.remote.git("rev-parse", "main") == keyless.git("rev-parse", "HEAD")
    assert not keyless.state.exists()


def test_a_fix_that_is_not_in_the_pushed_commit_does_not_count(keyless):
    hooked(keyless).commit({"cart.py": BROKEN_CART})
    keyless.commit({"cart.py": CART})
    assert "cart.py:2: high" in keyless.push("origin", "HEAD~:main", AGENTD_SKIP="0").stderr


def test_a_caller_that_passes_nothing_on_has_head_reviewed(keyless):
    keyless.commit({"cart.py": BROKEN_CART})
    done = keyless.agentd("hook", "pre-push")
    assert (done.returncode, "cart.py:2: high" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("reader", "push"),
    [
        ("read -r line\n", "origin main other"),
        *(
            pytest.param(reader, push, marks=pytest.mark.long)
            for reader, push in [
                ("sh -c 'IFS= read line'; ", "--all"),
                ("sh ./check\n", "origin refs/heads/*:refs/heads/*"),
                ("sh ./check\n", "origin -o ci.skip"),
                ("sh ./check\n", "origin main@{0}:refs/heads/copy other"),
            ]
        ),
    ],
)
def test_a_ref_that_an_earlier_command_has_read_is_not_let_through(keyless, reader, push):
    keyless.remote.git("config", "receive.advertisePushOptions", "true")
    keyless.write({"check": "read -r line\n", ".git/hooks/pre-push": f'#!/bin/sh\n{reader}agentd hook pre-push "$@"\n'})
    (keyless.path / ".git/hooks/pre-push").chmod(0o755)
    keyless.git("branch", "other")
    keyless.commit({"cart.py": BROKEN_CART})
    before = remote_refs(keyless)

    stopped = keyless.push(*push.split())

    assert "not reviewed: this push may hold refs" in stopped.stderr and remote_refs(keyless) == before


@pytest.mark.long
def test_a_call_after_another_command_still_reviews_a_push_whose_refs_it_got(keyless):
    keyless.write({".git/hooks/pre-push": '#!/bin/sh\ngit --version\nagentd hook pre-push "$@"\n'})
    (keyless.path / ".git/hooks/pre-push").chmod(0o755)
    keyless.git("switch", "-c", "unfinished")
    keyless.commit({"cart.py": BROKEN_CART})
    keyless.git("switch", "main")
    keyless.commit({"notes.txt": "Fine.\n"})

    assert [keyless.push(*words).returncode for words in ([], [], ["origin", "main:copy"])] == [0, 0, 0]
    assert "cart.py:2: high" in keyless.push("--all").stderr


@pytest.mark.long
def test_a_call_after_another_command_does_not_stop_a_push_for_commits_that_it_does_not_send(keyless):
    keyless.git("switch", "--detach")
    keyless.commit({"release.txt": "On no branch.\n"})
    keyless.git("tag", "old")
    keyless.git("push", "origin", "old", "main", "main:topic")
    keyless.git("tag", "new", "main")
    keyless.git("switch", "topic")
    keyless.commit({"cart.py": BROKEN_CART})
    keyless.write({".git/hooks/pre-push": '#!/bin/sh\ngit --version\nagentd hook pre-push "$@"\n'})
    (keyless.path / ".git/hooks/pre-push").chmod(0o755)

    assert [keyless.push(*words).returncode for words in (["--tags"], ["origin", "--delete", "topic"])] == [0, 0]


def test_a_sha256_repository_is_gated_from_its_first_push(tmp_path, env, model, daemons):
    project = Project.create(tmp_path / "project", env, "--object-format=sha256")
    project.remote = project.add_remote()
    project.use(model)
    model.respond(reviewer_that_knows(BUG))
    hooked(project, **QUICK).commit({"cart.py": BUGGY_CART})

    assert "cart.py:3: high" in project.push().stderr
    assert remote_refs(project) == ""

    head = project.commit({"cart.py": CART})
    assert "no findings" in project.push().stderr
    assert project.remote.git("rev-parse", "main") == head


def test_a_path_and_a_branch_that_are_not_utf8_are_blocked_dismissed_and_pushed(project, model):
    name = os.fsdecode(b"caf\xe9")
    model.respond(reviewer_that_knows(BUG | {"path": '"caf\\udce9.py"'}))
    project.git("switch", "-c", name)
    hooked(project, **QUICK).commit({f"{name}.py": BUGGY_CART + "def broken(:\n"})

    blocked = project.push()

    assert blocked.returncode != 0 and "not reviewed" not in blocked.stderr, blocked.stderr
    findings = project.json("findings")
    assert [(finding["path"], finding["source"]) for finding in findings] == [
        (f"{name}.py", "model"),
        (f"{name}.py", "check"),
    ]
    assert ".py:3: high" in blocked.stderr
    for finding in findings:
        assert project.agentd("dismiss", finding["id"]).returncode == 0
    assert project.push().returncode == 0
    assert len(model.requests) == 1


# post-commit and post-rewrite


def test_post_commit_returns_before_the_review_and_the_push_finds_the_answer(project, model):
    model.script(slow := Hold(report(BUG)))
    hooked(project, background=True, **QUICK).write({"cart.py": BUGGY_CART})

    # No daemon runs yet, and `cat` ends only once nothing holds the pipe under any number.
    done = project.run("sh", "-c", "git commit -qam Bug 2>&1 7>&1 | cat")

    assert (done.returncode, done.stdout) == (0, "")
    assert slow.reached.wait(60)
    slow.release()
    project.finished_jobs()
    blocked = project.push()
    assert "cart.py:3: high" in blocked.stderr and "reviewed before" in blocked.stderr
    assert len(model.requests) == 1


def test_post_commit_does_not_wait_for_a_daemon_that_is_stuck(keyless):
    hooked(keyless, background=True).agentd("daemon", "start")
    pid = keyless.json("daemon", "status")["pid"]
    keyless.write({"cart.py": BROKEN_CART})
    os.kill(pid, signal.SIGSTOP)
    try:
        # Less than a client's patience with a silent daemon.
        assert keyless.start("git", "commit", "-qam", "Break it").communicate(timeout=14) == ("", "")
    finally:
        os.kill(pid, signal.SIGCONT)
    assert [finding["line"] for finding in eventually(lambda: keyless.json("findings"))] == [2]


@pytest.mark.parametrize("backend", ["--merge", "--apply"])
def test_a_rebase_of_30_commits_causes_one_review(project, model, backend):
    model.respond(lambda _: report())
    project.commit({"upstream.txt": "Theirs.\n"})
    project.git("push")
    project.git("switch", "-c", "topic", "HEAD~")
    for number in range(30):
        project.commit({f"note-{number}.txt": f"Note {number}.\n"})

    hooked(project, background=True, **QUICK).git("rebase", backend, "main")

    assert [(job["title"], job["state"]) for job in project.finished_jobs()] == [("topic", "complete")]
    [request] = model.requests
    assert "note-0.txt" in request.prompt and "note-29.txt" in request.prompt


def test_a_cherry_pick_and_an_amend_are_reviewed_in_the_background_and_a_clean_merge_at_the_push(keyless):
    keyless.git("switch", "-c", "side")
    picked, _ = keyless.commit({"picked.py": BROKEN_CART}), keyless.commit({"merged.py": "def merged(:\n"})
    keyless.git("switch", "main")
    hooked(keyless, pre_commit=True, background=True)

    def paths():
        return [finding["path"] for finding in keyless.json("findings", "--here")]

    keyless.git("cherry-pick", "-x", picked)
    eventually(lambda: paths() == ["picked.py"])
    keyless.write({"picked.py": CART})
    keyless.git("commit", "-a", "--amend", "--no-edit")
    eventually(lambda: paths() == [])
    keyless.git("merge", "-Xours", "side")
    assert "merged.py:1: high" in keyless.push().stderr


@pytest.mark.long
def test_a_commit_is_reviewed_although_its_terminal_closes_at_once(keyless):
    keyless.commit({"cart.py": BROKEN_CART})
    keyless.configure(review={"background": True})
    hangs_up_after_the_fork = """
import os, signal
from agentd_hooks.entry import main
fork, terminal = os.fork, os.getpgrp()
os.fork = lambda: fork() or os.killpg(terminal, signal.SIGHUP) or 0
main(["post-commit"])
"""

    keyless.run("sh", "-c", 'python -c "$0"; sleep 60', hangs_up_after_the_fork)

    eventually(lambda: [finding["path"] for finding in keyless.json("findings")] == ["cart.py"])


@pytest.mark.long
@pytest.mark.parametrize("merged_into", ["main", "topic"])
def test_a_merge_of_pushed_branches_that_breaks_an_import_is_stopped_until_it_is_mended(keyless, merged_into):
    keyless.commit({"sums.py": "def grand_total():\n    return 1\n"})
    keyless.git("switch", "-c", "topic")
    keyless.commit({"report.py": "from sums import grand_total\n", "old.py": "from sums import never_there\n"})
    keyless.git("switch", "main")
    keyless.commit({"sums.py": "def whole_sum():\n    return 1\n", "a.txt": "a\n", "b.txt": "b\n"})
    keyless.git("push", "origin", "main", "topic")
    hooked(keyless).git("switch", merged_into)
    keyless.git("merge", "--no-edit", "main", "topic")

    stopped = keyless.push("origin", merged_into)

    assert stopped.returncode == 1 and "report.py:1: high" in stopped.stderr and "old.py" not in stopped.stderr
    keyless.commit({"report.py": "from sums import whole_sum\n"})
    assert keyless.push("origin", merged_into).returncode == 0 and keyless.json("findings", "--here") == []


# pre-commit


@pytest.mark.parametrize("linked", [False, True], ids=["main checkout", "linked worktree"])
def test_pre_commit_reviews_what_each_kind_of_commit_holds_and_harms_nothing(project, model, linked):
    model.respond(reviewer_that_knows(BUG))
    project.commit({"notes.txt": "0\n"})
    here = project
    if linked:
        project.git("worktree", "add", "../linked")
        here = Project(project.path.with_name("linked"), project.env)
    hooked(project, pre_commit=True, **QUICK)

    def state():
        return here.git("for-each-ref"), here.git("ls-files", "--stage"), here.git("diff"), here.git("config", "-l")

    def refused(*flags):
        before = state()
        done = here.run("git", "commit", "-m", "Change", *flags)
        assert done.returncode != 0 and "cart.py:3: high" in done.stderr, done.stderr
        assert state() == before

    def committed(*flags):
        parent = here.git("rev-parse", "HEAD")
        done = here.run("git", "commit", "-m", "Change", *flags)
        assert done.returncode == 0 and "no findings" in done.stderr, done.stderr
        assert here.git("rev-parse", "HEAD~") == parent
        return here.git("show", "--format=", "--name-only"), here.git("status", "--porcelain=v2").split()[1::9]

    # The daemon is started from inside `commit -a`, whose variables would aim it at the user's index.
    here.write({"cart.py": BUGGY_CART, "notes.txt": "1\n"})
    refused("-a")
    refused("cart.py")
    here.git("add", "notes.txt")
    assert committed() == ("notes.txt", [".M"])

    here.git("add", "cart.py")
    here.write({"cart.py": CART, "notes.txt": "2\n"})
    refused()
    assert committed("notes.txt") == ("notes.txt", ["MM"])
    here.write({"notes.txt": "3\n"})
    assert committed("-a") == ("notes.txt", [])
    assert project.git("status", "--porcelain") == ""


def test_pre_commit_reviews_a_repositorys_first_commit(tmp_path, env, model, daemons):
    project = Project.create(tmp_path / "project", env)
    project.use(model)
    model.respond(reviewer_that_knows(BUG))
    hooked(project, pre_commit=True, **QUICK).write({"cart.py": BUGGY_CART})
    project.git("add", "cart.py")

    done = project.run("git", "commit", "-m", "First")

    assert done.returncode != 0
    assert "cart.py:3: high" in done.stderr and "not reviewed" not in done.stderr


# Every hook


def test_the_users_git_variables_do_not_reach_the_daemon(keyless):
    # Were git to print lines of context, these old conflict markers would count as added.
    keyless.commit({"old.py": "".join(f"{name} = 1\n" for name in "abc") + "<<<<<<< a\n=======\n>>>>>>> b\n"})
    keyless.git("push")
    hooked(keyless).commit({"old.py": "new = 1\n" + (keyless.path / "old.py").read_text()})
    done = keyless.push(GIT_DIFF_OPTS="-u9", GIT_EXTERNAL_DIFF="false")
    assert "no findings (1 file changed)" in done.stderr
    [request] = keyless.json("review", "HEAD", "--dry-run")["requests"]
    assert "1 + new = 1" in request["prompt"] and "2   a = 1" in request["prompt"]


def test_no_hook_imports_a_heavy_module(keyless):
    hooked(keyless, pre_commit=True, background=True).agentd("daemon", "start")
    for hook in (keyless.path / ".git/hooks").iterdir():
        hook.write_text(hook.read_text().replace(" -I -S ", " -I -S -X importtime "))
    keyless.write({"cart.py": BUGGY_CART})

    said = keyless.run("sh", "-ec", "git commit -qam Change; git commit -q --amend -m Again; git push")

    imported = [line.split("|")[-1].strip() for line in said.stderr.splitlines() if line.startswith("import time:")]
    assert (said.returncode, imported.count("agentd_hooks.entry")) == (0, 6)
    assert not {"json", "re", "typing", "socket", "subprocess", "pathlib", "enum", "pydantic"} & set(imported)


@pytest.mark.long
def test_the_built_in_checks_run_when_no_daemon_can_start(keyless):
    hooked(keyless)
    keyless.agentd("daemon", "stop")
    shutil.rmtree(keyless.state, ignore_errors=True)
    keyless.state.write_text("")
    keyless.commit({"notes.txt": "Fine.\n"})
    stopped = keyless.push()
    assert stopped.returncode != 0 and "AGENTD_CHECKS_ONLY=1 git push" in stopped.stderr
    assert keyless.push(AGENTD_CHECKS_ONLY="1").returncode == 0

    keyless.commit({"cart.py": BROKEN_CART})
    blocked = keyless.push(AGENTD_CHECKS_ONLY="1")

    assert blocked.returncode != 0 and "cart.py:2: high" in blocked.stderr
