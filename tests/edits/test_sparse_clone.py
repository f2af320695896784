"""In a sparse, partial clone, jobs fetch nothing from outside the checkout, and say what they could not see."""

import json
import shutil

import pytest

from tests.support.desk import FIX, bash, write
from tests.support.model import call, text
from tests.support.project import BUGGY_CART, CART, Project, eventually, report

FAR = {f"far/m{number}.py": f"from cart import total\n\nTOTAL = total([{number}], 0)\n" for number in range(3)}


@pytest.fixture
def clone(project, model):
    project.commit({"cart.py": BUGGY_CART, "near/key.pem": "None\n", **FAR})
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "--quiet", "--filter=blob:none", "--sparse", project.path.as_uri(), "../clone")
    clone = Project(project.path.with_name("clone"), project.env)
    clone.git("sparse-checkout", "set", "near")
    clone.use(model)
    clone.configure(permissions={"allow": ["Bash", "Edit"]})
    return clone


def fetches(clone):
    return sorted(clone.path.glob(".git/**/*.promisor"))


@pytest.mark.parametrize("offline", [True, pytest.param(False, marks=pytest.mark.long)])
def test_an_edit_is_made_reviewed_and_applied_without_fetching(clone, project, model, offline):
    if offline:
        shutil.rmtree(project.path / ".git/objects")
    before = fetches(clone)
    clone.write({"near/draft.txt": "Uncommitted\n"})
    looks = [call("Grep", pattern="TOTAL"), call("Read", file_path="far/m0.py"), write("far/m0.py", "Blind\n")]
    model.script(*looks, bash("ls; git status --short"), call("Symbol", name="total"), *FIX)
    model.respond(lambda request: report())

    proposal = clone.json("edit", "Subtract the discount")["proposal"]

    *unseen, listing, uses = (request.results[-1].text for request in model.requests[1:6])
    assert all("sparse checkout" in result for result in [*unseen, uses])
    assert "far" not in listing and "?? near/draft.txt" in listing
    clone.json("apply", proposal)
    assert (clone.path / "cart.py").read_text() == CART
    assert "3 files outside the sparse checkout" in clone.agentd("review", "--uncommitted", "--depth", "quick").stdout
    eventually(lambda: not clone.json("daemon", "status")["indexing"])
    assert fetches(clone) == before


@pytest.mark.long
def test_a_workflow_fetches_nothing_and_names_what_it_could_not_read(clone, project, model, tmp_path):
    shutil.rmtree(project.path / ".git/objects")
    (script := tmp_path / "flow.py").write_text(
        "meta = {}\nawait agent('Read', must_read=['cart.py', 'far/m1.py'])\n"
        "return [await files('*.py'), await files(source=True)]"
    )
    model.script(call("Read", file_path="cart.py"), text("Read."))

    done = clone.json("workflow", "run", str(script), exit_code=3)

    assert done["result"] == [["cart.py"], ["cart.py"]] and "3 files outside the sparse" in done["notices"][0]
    assert [shortfall["text"].partition(" outside")[0] for shortfall in done["shortfalls"]] == [
        "agent-1 left out 1 file",
        "the run left out 3 files",
    ]


@pytest.mark.long
def test_a_review_fetches_the_files_that_its_change_touches(clone, project, model):
    clone.configure(permissions={"deny": ["Read(*.pem)"]})
    project.commit({"far/m0.py": "TOTAL = 'changed'\n"})
    clone.git("pull", "--quiet")
    model.script(call("Read", file_path="far/m0.py"), report())

    printed = clone.agentd("review", "HEAD", "--depth", "quick").stdout

    assert "changed" in model.requests[1].results[-1].text
    assert "2 files outside the sparse checkout" in printed


@pytest.mark.long
def test_a_review_does_not_go_on_without_settings_that_it_cannot_fetch(clone, project):
    project.commit({".agentd/settings.json": "{}"})
    clone.git("pull", "--quiet")
    shutil.rmtree(project.path / ".git/objects")
    clone.write({"cart.py": CART})

    done = clone.agentd("review", "--uncommitted")

    assert done.returncode == 3 and ".agentd/settings.json, and git could not fetch it" in done.stdout + done.stderr


@pytest.mark.long
def test_a_command_that_writes_over_an_unfetched_file_leaves_the_work_incomplete(clone, model):
    clone.configure(permissions={"allow": ["Bash", "Edit"], "deny": ["Read(*.pem)"]})
    model.script(bash("mkdir far; echo blind >far/m0.py; echo new >near/new.txt"), text("Done."))
    model.respond(lambda request: text("Done."))

    done = clone.agentd("edit", "Change it")

    assert done.returncode and "far/m0.py could not be kept" in done.stdout + done.stderr


@pytest.mark.long
def test_settings_outside_the_checkout_hold_and_offline_what_is_lacking_is_named(clone, project, model):
    denial = json.dumps({"permissions": {"deny": ["Read(private.txt)"]}})
    project.commit({".agentd/settings.json": denial, "near/private.txt": "hush\n"})
    clone.git("pull", "--quiet")
    model.script(call("Read", file_path="near/private.txt"), text("Done."))
    clone.agentd("run", "Read it")
    assert "hush" not in str(model.requests[-1].body)
    clone.json("gc")

    project.commit({".claude/CLAUDE.md": "Be brief.\n", ".agentd/memory/note.md": "A note.\n"})
    clone.git("pull", "--quiet")
    project.commit({".agentd/settings.json": "{}"})
    clone.git("fetch", "--quiet")
    shutil.rmtree(project.path / ".git/objects")
    clone.write({"cart.py": CART})
    model.script(write("near/new.txt", "new\n"), text("Done."), report())

    edited, reviewed = clone.agentd("edit", "Add it"), clone.agentd("review", "--uncommitted", "--depth", "quick")

    assert edited.returncode == 0 and ".claude/CLAUDE.md: left out" in edited.stderr
    assert reviewed.returncode == 0 and "Ignored: a version of .agentd/settings.json" in reviewed.stdout


@pytest.mark.long
def test_offline_no_agent_starts_without_the_settings_that_say_what_is_private(clone, project, model):
    project.commit({".agentd/settings.json": json.dumps({"permissions": {"deny": ["Read(private.txt)"]}})})
    clone.git("pull", "--quiet")
    shutil.rmtree(project.path / ".git/objects")

    done = clone.agentd("edit", "Add it")

    assert done.returncode and ".agentd/settings.json, and git could not fetch it" in done.stderr
    assert not model.requests
