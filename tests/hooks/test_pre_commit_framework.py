""".pre-commit-hooks.yaml under the real pre-commit."""

import json

import pytest

from tests.support.installs import FOR_PIP, MANIFEST, PACKAGE, copy_of_project
from tests.support.project import CART, Project, eventually

BROKEN_CART = CART.replace("sum(prices)", "sum(prices")


@pytest.fixture
def user(tmp_path, env, daemons):
    """A repository with no commits, and an empty remote."""
    project = Project.create(tmp_path / "project", env)
    project.remote = project.add_remote()
    return project


def adopt(user, stages, files=(MANIFEST,), **overrides):
    """Commit a configuration that takes the hooks from a scratch copy of these files of the project."""
    copy = copy_of_project(user.path.with_name("agentd-copy"), user.env, files)
    hooks = [{"id": f"agentd-{stage}", **overrides} for stage in stages]
    config = {"repos": [{"repo": str(copy.path), "rev": copy.git("rev-parse", "HEAD"), "hooks": hooks}]}
    user.commit({".pre-commit-config.yaml": json.dumps(config), "cart.py": CART})


def activate(user, *stages):
    done = user.run("pre-commit", "install", *(f"--hook-type={stage}" for stage in stages))
    assert done.returncode == 0, done.stdout


def test_a_first_push_and_later_ones_are_gated(user):
    adopt(user, ["pre-push"], language="system")
    activate(user, "pre-push")
    user.commit({"cart.py": BROKEN_CART})

    first = user.push()
    assert first.returncode != 0 and "cart.py:2: high" in first.stdout

    user.commit({"cart.py": CART})
    fixed = user.push()
    assert fixed.returncode == 0 and "Only the built-in checks ran" in fixed.stdout

    user.git("switch", "-c", "topic")
    user.commit({f"note-{number}.txt": "Fine.\n" for number in range(20)} | {"later.py": BROKEN_CART})
    user.git("switch", "main")
    later = user.push("origin", "topic:main")
    assert later.returncode != 0
    assert later.stdout.count("later.py:2: high") == 1 and "21 files changed" in later.stdout

    user.commit({"cart.py": None})
    assert "1 file changed" in user.push().stdout


@pytest.mark.long
def test_a_push_of_several_refs_is_not_let_through_on_the_review_of_one(user):
    adopt(user, ["pre-push"], language="system")
    activate(user, "pre-push")
    user.git("switch", "-c", "topic")
    user.commit({"cart.py": BROKEN_CART})

    done = user.push("origin", "main", "topic")

    assert "not reviewed: this push may hold refs" in done.stdout and user.remote.git("for-each-ref") == ""


@pytest.mark.long
@pytest.mark.parametrize(("stage", "command"), [("pre-push", "push origin main"), ("pre-commit", "commit -am Again")])
def test_after_init_the_frameworks_own_call_does_not_review_again(user, stage, command):
    adopt(user, [stage], language="system")
    user.commit({"cart.py": BROKEN_CART} if stage == "pre-push" else {})
    user.write({"cart.py": BROKEN_CART})
    user.agentd("init", "--pre-commit")
    activate(user, stage)

    done = user.run("git", *command.split())

    assert done.returncode != 0 and (done.stdout + done.stderr).count("cart.py:2: high") == 1


def test_a_first_push_from_a_linked_worktree_is_gated_even_with_stray_arguments(user):
    adopt(user, ["pre-push"], language="system", args=["--stray"])
    activate(user, "pre-push")
    user.git("worktree", "add", "../linked")
    linked = Project(user.path.with_name("linked"), user.env)
    linked.commit({"cart.py": BROKEN_CART})

    done = linked.push()

    assert done.returncode != 0 and "cart.py:2: high" in done.stdout


def test_the_commit_stage_reviews_what_is_staged_and_unstaged_edits_survive(user):
    adopt(user, ["pre-commit"], language="system")
    activate(user, "pre-commit")

    def commit(staged, unstaged):
        user.write({"cart.py": staged})
        user.git("add", "cart.py")
        user.write({"cart.py": unstaged})
        done = user.run("git", "commit", "-m", "Change")
        assert (user.path / "cart.py").read_text() == unstaged
        return done

    blocked = commit(BROKEN_CART, CART + "# Not staged.\n")
    assert blocked.returncode != 0 and "cart.py:2: high" in blocked.stderr
    assert commit(CART + "# Staged.\n", BROKEN_CART).returncode == 0
    assert user.git("show", "HEAD:cart.py").endswith("# Staged.")


@pytest.mark.parametrize("stage", ["pre-commit", pytest.param("pre-push", marks=pytest.mark.long)])
def test_run_by_hand_it_reviews_a_range_and_says_that_it_cannot_review_files(user, stage):
    adopt(user, [stage], language="system")
    user.commit({"cart.py": BROKEN_CART})
    user.push()

    ranged = user.run("pre-commit", "run", "--hook-stage", stage, "--from-ref", "HEAD~", "--to-ref", "HEAD")
    assert ranged.returncode != 0 and "cart.py:2: high" in ranged.stdout

    for files in (["--all-files"], ["--files", "cart.py"]):
        named = user.run("pre-commit", "run", "--hook-stage", stage, *files)
        assert named.returncode != 0 and "cannot review --all-files or --files" in named.stdout


@pytest.mark.long
def test_a_rebase_and_a_commit_each_start_one_background_review(user):
    stages = ["post-commit", "post-rewrite"]
    adopt(user, stages, language="system")
    user.commit({"upstream.txt": "Theirs.\n"})
    user.git("push", "origin", "main")
    user.git("switch", "-c", "topic", "HEAD~")
    user.commit({"notes.txt": "Fine.\n"})
    user.commit({"cart.py": BROKEN_CART})
    activate(user, *stages)

    user.git("rebase", "main")
    assert [job["title"] for job in user.finished_jobs()] == ["topic"]
    assert [finding["path"] for finding in user.json("findings")] == ["cart.py"]

    user.commit({"cart.py": CART})
    eventually(lambda: user.json("findings") == [])
    assert len(user.finished_jobs()) == 2


@pytest.mark.installs
@pytest.mark.timeout(900)
def test_pre_commit_installs_the_package_and_blocks_a_bad_push(user):
    user.env |= FOR_PIP
    adopt(user, ["pre-push"], PACKAGE)
    user.git("push", "origin", "main")
    activate(user, "pre-push")
    user.commit({"cart.py": BROKEN_CART})

    blocked = user.push()

    assert blocked.returncode != 0 and "cart.py:2: high" in blocked.stdout, blocked.stdout
    daemon = user.run("ps", "-ww", "-o", "args=", "-p", str(user.json("daemon", "status")["pid"])).stdout
    assert daemon.startswith(f"{user.env['HOME']}/.cache/pre-commit/")
