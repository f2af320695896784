"""The real Git LFS beside agentd's hooks, whichever comes first."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

import pytest

from agentd_hooks.install import install, uninstall
from agentd_hooks.script import Runtime
from agentd_hooks.state import inspect
from tests.support.filters import needs

LFS_HOOKS = ("pre-push", "post-checkout", "post-commit", "post-merge")
# The review has no part in most of these, and its daemon is slow to start.
UNREVIEWED = {"AGENTD_SKIP": "1"}

pytestmark = needs("git-lfs")


@pytest.fixture
def clone(keyless):
    """A project of a user who has Git LFS installed, but has not used it here."""
    keyless.git("lfs", "install", "--skip-repo")
    keyless.git("remote", "set-url", "origin", keyless.remote.path.as_uri())
    keyless.env |= UNREVIEWED
    return keyless


def add_large_file(clone, content, *track_options):
    clone.git("lfs", "track", *track_options, "*.bin")
    clone.commit({f"{content}.bin": content})


def is_uploaded(clone, content):
    return any(clone.remote.path.glob(f"lfs/objects/*/*/{hashlib.sha256(content.encode()).hexdigest()}"))


def write_hook(clone, name, text):
    path = clone.path / ".git/hooks" / name
    path.write_text(text)
    path.chmod(0o755)


def leave_as_0_2_0_did(clone):
    """A pointer has been pushed without its content, and the scripts are those that 0.2.0 wrote."""
    for hook in ("pre-push", "post-commit"):
        write_hook(clone, hook, "#!/bin/sh\n: in the way\n")
    add_large_file(clone, "missed")
    clone.git("push")
    assert not is_uploaded(clone, "missed")
    for hook in ("pre-push", "post-commit"):
        text = (Path(__file__).parent / f"fixtures/{hook}-0.2.0").read_text()
        for name, value in vars(Runtime()).items():
            text = text.replace(f"@{name.upper()}@", value)
        write_hook(clone, hook, text)


def lfs_diagnosis(clone, exit_code=0):
    [found] = [row for row in clone.json("doctor", exit_code=exit_code) if row["check"] == "git-lfs"]
    return found


@pytest.mark.parametrize("order", ["before", "tracked after", "installed after"])
def test_content_is_uploaded_and_uninstall_leaves_the_hooks_of_lfs(clone, order):
    if order == "before":
        clone.git("lfs", "install")
    install(clone.path)
    if order == "installed after":
        assert "nothing more is needed" in clone.run("git", "lfs", "install").stderr
    add_large_file(clone, "first")

    pushed = clone.push()

    assert pushed.returncode == 0 and "agentd" not in pushed.stderr
    assert is_uploaded(clone, "first")
    assert (inspect(clone.path).lfs, inspect(clone.path).active[0]) == ("uploads", "pre-push")
    uninstall(clone.path)
    assert all(f"git lfs {hook}" in (clone.path / ".git/hooks" / hook).read_text() for hook in LFS_HOOKS)
    clone.git("lfs", "install")


def test_uninstall_before_any_push_hands_over_to_lfs(clone):
    install(clone.path)
    add_large_file(clone, "first")
    assert uninstall(clone.path).advice == ""
    clone.git("push")
    assert is_uploaded(clone, "first")


@pytest.mark.long
def test_the_review_gets_the_refs_after_lfs_has_read_them(clone):
    install(clone.path)
    add_large_file(clone, "first")
    clone.commit({"broken.py": "def broken(:\n"})
    blocked = clone.push(AGENTD_SKIP="0")
    assert blocked.returncode != 0 and "broken.py:1: high" in blocked.stderr
    assert lfs_diagnosis(clone)["status"] == "ok"


@pytest.mark.long
def test_an_upload_that_fails_stops_the_push(clone):
    install(clone.path)
    add_large_file(clone, "first")
    shutil.rmtree(clone.path / ".git/lfs/objects")
    (clone.path / "first.bin").unlink()
    stopped = clone.push()
    assert stopped.returncode != 0 and "`git lfs pre-push` failed" in stopped.stderr


@pytest.mark.long
def test_lfs_runs_beside_a_hook_of_the_users_and_uninstall_says_that_it_no_longer_does(clone):
    write_hook(clone, "pre-push", "#!/bin/sh\n# git lfs pre-push\ncat >.git/refs-seen\n")
    install(clone.path)
    add_large_file(clone, "first")

    clone.git("push")

    assert is_uploaded(clone, "first")
    assert (clone.path / ".git/refs-seen").read_text().startswith("refs/heads/main ")
    assert "No hook uploads Git LFS content now" in uninstall(clone.path).advice
    assert inspect(clone.path).lfs == "no hook"


@pytest.mark.parametrize("setting", ["lfs.storage", "core.hooksPath"])
@pytest.mark.long
def test_content_is_uploaded_with_a_folder_moved(clone, tmp_path, setting):
    clone.git("config", setting, tmp_path / "moved")
    install(clone.path)
    add_large_file(clone, "first")
    clone.git("push")
    assert is_uploaded(clone, "first")


@pytest.mark.long
def test_a_linked_worktree_uploads_too(clone, tmp_path):
    install(clone.path)
    clone.git("worktree", "add", tmp_path / "linked")
    clone.path = tmp_path / "linked"
    add_large_file(clone, "first")
    clone.git("push", "origin", "linked")
    assert is_uploaded(clone, "first")


@pytest.mark.long
def test_lfs_runs_under_the_pre_commit_framework(clone):
    clone.commit({".pre-commit-config.yaml": "repos: []\n"})
    install(clone.path)
    assert clone.run(sys.executable, "-m", "pre_commit", "install", "-t", "pre-push").returncode == 0
    add_large_file(clone, "first")
    clone.git("push")
    assert is_uploaded(clone, "first")


@pytest.mark.long
def test_lfs_runs_when_agentd_is_gone(clone):
    install(clone.path, runtime=Runtime(python="/gone"))
    clone.env["PATH"] = os.pathsep.join([*(os.path.dirname(shutil.which(name)) for name in ("git", "git-lfs")), "/bin"])
    add_large_file(clone, "first")
    assert "agentd is gone" in clone.push().stderr
    assert is_uploaded(clone, "first")


@pytest.mark.long
def test_a_commit_makes_lockable_files_read_only(clone):
    install(clone.path)
    add_large_file(clone, "first", "--lockable")
    assert not (clone.path / "first.bin").stat().st_mode & 0o200


def test_a_repository_that_does_not_use_lfs_gets_none_of_its_hooks(clone):
    before = sorted((clone.path / ".git").glob("hooks*/*"))
    install(clone.path)
    clone.commit({"notes.txt": "Fine.\n"})
    clone.git("push")
    assert uninstall(clone.path).lfs == "unused"
    assert sorted((clone.path / ".git").glob("hooks*/*")) == before


def test_the_next_push_mends_what_0_2_0_left_and_says_once_how_to_upload_the_rest(clone):
    leave_as_0_2_0_did(clone)
    clone.git("switch", "-c", "private")
    add_large_file(clone, "unpublished")
    clone.git("switch", "main")
    add_large_file(clone, "next")
    found = lfs_diagnosis(clone, exit_code=1)
    assert found["status"] == "fail" and "git lfs push --all origin" in found["fix"]

    pushed = clone.push()

    assert pushed.returncode == 0 and is_uploaded(clone, "next")
    [command] = [line for line in pushed.stderr.splitlines() if "git lfs push" in line]
    assert clone.run("sh", "-c", command).returncode == 0
    assert is_uploaded(clone, "missed") and not is_uploaded(clone, "unpublished")
    add_large_file(clone, "later")
    assert "agentd" not in clone.push().stderr
    assert is_uploaded(clone, "later") and inspect(clone.path).lfs == "uploads"


@pytest.mark.parametrize("action", [install, uninstall])
@pytest.mark.long
def test_init_and_uninstall_also_say_what_0_2_0_missed(clone, action):
    leave_as_0_2_0_did(clone)
    done = action(clone.path)
    assert "git lfs push --all origin" in done.advice and done.lfs == "uploads"
