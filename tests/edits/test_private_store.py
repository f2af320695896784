"""Snapshots and proposals are agentd's own: no push carries them, no `git gc` harms them, and they can be freed."""

import shutil
from contextlib import closing

import pytest

from agentd.git.repository import Repository
from agentd.proposals.recovery import take_over_refs
from tests.support.desk import FIX, Desk, bash, write
from tests.support.model import text
from tests.support.project import CART, Project

DONE = text("Done.")
SALARIES = "name,salary\nfirst,100\n"


def all_objects(repository):
    return repository.git.run("cat-file", "--batch-all-objects", "--batch").decode(errors="replace")


def rewrite_and_prune(project):
    """No commit stays, and cart.py's old content goes with them."""
    project.git("checkout", "--quiet", "--orphan", "rewritten")
    project.commit({"cart.py": "# Rewritten.\n" + CART})
    project.git("branch", "-M", "main")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "--quiet", "--prune=now")


def test_a_snapshot_is_in_no_ref_or_object_of_the_users_and_discarding_frees_it(desk, project):
    project.write({"salaries.csv": SALARIES})
    remote = project.add_remote("mirror")
    before = project.git("for-each-ref"), project.git("count-objects", "-v")

    desk.call("review", scope={"kind": "uncommitted"}, depth="checks")
    name = desk.edit(write("new.txt", "Proposed\n"), DONE).value["proposal"]

    assert (project.git("for-each-ref"), project.git("count-objects", "-v")) == before
    project.git("push", "--quiet", "--mirror", "mirror")
    assert "salaries.csv" not in remote.git("rev-list", "--all", "--objects")
    assert SALARIES in all_objects(desk.daemon.repository)
    desk.call("discard", id=name)
    assert not [path for path in desk.daemon.repository.objects.folder.rglob("*") if path.is_file()]


def test_freeing_waits_for_a_job_that_may_need_its_snapshot(desk, project, model):
    project.write({"salaries.csv": SALARIES})
    name = desk.edit(write("new.txt", "Proposed\n"), DONE).value["proposal"]
    desk.daemon.requests.add(under_way := object())

    desk.call("discard", id=name)
    assert SALARIES in all_objects(desk.daemon.repository)
    desk.daemon.requests.remove(under_way)

    async def next_tick():
        desk.upkeep.while_idle()

    desk.finish(next_tick())
    assert SALARIES not in all_objects(desk.daemon.repository)


@pytest.mark.parametrize("staged", [False, True])
def test_a_waiting_proposal_outlives_the_history_under_it(desk, project, model, staged):
    project.commit({"other.txt": "Other\n"})
    project.write({"notes.txt": "Soon gone\n"})
    if staged:  # git then has the blob, and so does not write it to the private store by itself.
        project.git("add", "notes.txt")
    name = desk.edit(write("new.txt", "Proposed\n"), DONE).value["proposal"]
    desk.call("discard", id=desk.edit(write("unwanted.txt", "Unwanted\n"), DONE).value["proposal"])
    project.write({"notes.txt": None})
    rewrite_and_prune(project)
    desk.call("gc")

    revised = desk.edit(bash("git log --oneline && cat cart.py"), DONE, proposal=name)

    [result] = model.requests[-1].results
    assert not result.is_error and CART in result.text and revised.exit_code == 0
    assert "+Proposed" in desk.call("diff", id=name).text and "Unwanted" not in all_objects(desk.daemon.repository)
    assert desk.call("apply", id=name).value["files"] == ["new.txt"]


def test_gc_keeps_the_snapshot_of_an_open_finding_and_frees_the_others(desk, project):
    for content in ("first = 1\n", "second = (\n"):
        project.write({"draft.py": content})
        desk.call("review", scope={"kind": "uncommitted"}, depth="checks")

    assert desk.call("gc").value["objects"] == 4  # Two commits, and the first one's tree and file.
    stored = all_objects(desk.daemon.repository)
    assert "second = (" in stored and "first = 1" not in stored


def test_a_commit_is_whole_in_the_users_store_and_brings_nothing_else(desk, project):
    desk.bug()
    project.write({"salaries.csv": SALARIES})
    name = desk.edit(write("deep/new.txt", "Proposed\n"), *FIX).value["proposal"]

    desk.call("apply", id=name, commit=True)
    shutil.rmtree(desk.daemon.repository.objects.folder)

    project.git("fsck", "--strict")
    assert project.git("show", "HEAD:deep/new.txt") == "Proposed"
    salaries = project.git("hash-object", "salaries.csv")
    assert project.run("git", "cat-file", "-e", salaries).returncode == 1


def test_the_refs_of_earlier_releases_go_and_their_commits_stay(project):
    project.write({"test_cart.py": "assert False\n"})
    project.git("add", "test_cart.py")
    proof = project.git("commit-tree", "-p", "HEAD", "-m", "Reproduction", project.git("write-tree"))
    project.git("update-ref", "refs/agentd/proofs/f1", proof)
    project.git("rm", "--quiet", "--force", "test_cart.py")

    with closing(Repository(project.path / ".git")) as repository:
        take_over_refs(repository)
        rewrite_and_prune(project)

        assert project.git("for-each-ref", "refs/agentd") == ""
        assert repository.read(f"{proof}:test_cart.py") == b"assert False\n"
        assert repository.read(f"{proof}^:cart.py") == CART.encode()


def test_a_repository_may_have_any_path_and_hash(tmp_path, env, model):
    project = Project.create(tmp_path / 'a:b "c" \\d', env, "--object-format=sha256")
    project.use(model)
    project.commit({"cart.py": CART})
    with closing(Desk(project, model)) as desk:
        desk.call("apply", id=desk.edit(write("new.txt", "Proposed\n"), DONE).value["proposal"], commit=True)

    assert project.git("show", "HEAD:new.txt") == "Proposed"


@pytest.mark.long
def test_a_linked_worktree_of_a_partial_clone_is_edited_under_a_deny_rule_and_committed(project, model, tmp_path):
    project.commit({"private.txt": "First\n"})
    project.commit({"private.txt": "Second\n"})
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "--quiet", "--filter=blob:none", f"file://{project.path}", str(tmp_path / "clone"))
    project.git("-C", str(tmp_path / "clone"), "worktree", "add", "--quiet", str(tmp_path / "linked"))
    linked = Project(tmp_path / "linked", project.env)
    linked.configure(permissions={"allow": ["Bash", "Edit"], "deny": ["Read(private.txt)"]})
    linked.write({"salaries.csv": SALARIES})
    model.script(bash("git log --oneline"), write("new.txt", "Proposed\n"), DONE)

    name = linked.json("edit", "Write a file")["proposal"]
    linked.json("gc")
    linked.json("apply", name, "--commit")

    assert not model.requests[1].results[0].is_error
    assert linked.git("show", "--name-status", "--format=") == "A\tnew.txt"
    linked.git("fsck")
