"""Deny rules hold for commands too: what may not be read is not there, and what may not be changed is left out."""

import json
from pathlib import Path

import pytest

from tests.support.cast import agent
from tests.support.desk import bash, write
from tests.support.model import Hold, call, text
from tests.support.project import Project, reproduced
from tests.support.repo import Repo
from tests.support.sandbox import needs_sandbox
from tests.support.teams import CREATE, WAIT, send

DONE = text("Done.")
PRIVATE = "V=walnut-lantern\n"
SEARCH_EVERYTHING = """\
grep -rn V= . ; git log --all -p; git show HEAD:private.txt HEAD~1:private.txt
git --no-replace-objects cat-file --batch-all-objects --batch | grep -a V=
git log --format=%s && git describe --tags && git status --short && echo ended
"""


def deny(desk, *rules, **settings):
    desk.configure(permissions={"allow": ["Bash", "Edit"], "deny": list(rules), "askSeconds": 0}, **settings)


def sent(model):
    return "\n".join(result.text for request in model.requests for result in request.results)


def private_objects(desk):
    git = desk.daemon.repository.git.with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES="")
    return git.run("cat-file", "--batch-all-objects", "--batch").decode(errors="replace")


@needs_sandbox
def test_no_command_finds_a_read_denied_file_or_any_version_of_it(desk, project, model):
    lines = "".join(f"setting {number}\n" for number in range(20))
    project.commit({"earlier-name.txt": f"{lines}V=walnut-oldest\n", "public.txt": "V=public\n"}, "Add the files")
    project.git("tag", "-a", "v1", "-m", "First")
    project.commit({"earlier-name.txt": None, "private.txt": f"{lines}V=walnut-older\n"})
    project.commit({"search.sh": SEARCH_EVERYTHING, ".gitignore": "*.env\n", ".worktreeinclude": "*.env\n"})
    project.write({"private.txt": "V=walnut-once-staged\n"})
    project.git("add", "private.txt")
    project.git("reset", "--quiet")
    project.write({"private.txt": PRIVATE, "vault/untracked.txt": PRIVATE, "vault/ignored.env": PRIVATE})
    deny(desk, "Read(private.txt)", "Read(vault/**)")

    answer = desk.edit(bash("sh search.sh"), write("new.txt", "New\n"), DONE)

    assert "walnut" not in sent(model) + private_objects(desk)
    assert all(part in sent(model) for part in ("+V=public", "Add the files", "v1-2-g", "ended"))
    assert "vault/ignored.env is under a Read deny rule" in answer.text
    assert desk.call("apply", id=answer.value["proposal"], commit=True).value["files"] == ["new.txt"]
    assert project.git("show", "--name-status", "--format=") == "A\tnew.txt"
    assert (project.path / "private.txt").read_text() == PRIVATE


@needs_sandbox
def test_a_rule_holds_for_an_older_proposal_and_for_a_sub_agents_worktree(desk, project, model):
    project.commit({"private.txt": PRIVATE, "search.sh": SEARCH_EVERYTHING})
    project.git("tag", "v1")
    name = desk.edit(write("first.txt", "First\n"), DONE).value["proposal"]
    deny(desk, "Read(private.txt)", checks=["true"])
    helper = call("Agent", description="Search", prompt="Search", isolation="worktree")

    answer = desk.edit(helper, bash("sh search.sh"), DONE, bash("sh search.sh; : > second.txt"), DONE, proposal=name)

    assert "walnut" not in sent(model) and sent(model).count("ended") >= 2
    assert list(desk.files(answer)) == ["first.txt", "second.txt"]


def define_helper(project, rules):
    definition = f"---\nname: helper\ndescription: Helps\ndisallowedTools: {rules}\n---\n"
    project.commit({".agentd/agents/helper.md": definition})


@needs_sandbox
@pytest.mark.parametrize(
    "below", [None, *(pytest.param(kind, marks=pytest.mark.long) for kind in ("general-purpose", "verifier"))]
)
def test_a_sub_agents_own_rules_hold_for_its_commands_and_those_below_it(desk, project, cast, below):
    project.commit({"private.txt": PRIVATE, "locked.txt": "Kept\n", "search.sh": SEARCH_EVERYTHING})
    project.git("tag", "v1")
    define_helper(project, "Read(private.txt), Edit(locked.txt)")
    project.commit({"change.sh": "echo changed | tee locked.txt private.txt free.txt"})
    cast.part("MAIN", agent("HELPER", subagent_type="helper"), bash("cat private.txt locked.txt free.txt"))
    search = agent("BELOW", subagent_type=below) if below else bash("sh search.sh")
    cast.part("HELPER", search, bash("sh change.sh"))
    cast.part("BELOW", bash("sh search.sh"))

    answer = desk.call("edit", instruction="MAIN", kind="run")

    searched = cast.told("BELOW" if below else "HELPER")[0]
    assert "ended" in searched and "walnut" not in searched
    report, files = cast.told("MAIN")
    assert "Merge" not in report and files.split() == [PRIVATE.strip(), "Kept", "changed"]
    assert desk.files(answer) == {"free.txt": "changed\n"} and not answer.value["shortfalls"]
    assert desk.proposal(answer)["notes"] == [
        "A change to locked.txt, private.txt was left out: a deny rule covers it."
    ]


@needs_sandbox
@pytest.mark.long
def test_a_teammate_neither_sees_nor_undoes_its_leads_changes_to_files_that_it_is_denied(desk, project, cast):
    project.commit({"vault/old.txt": PRIVATE, "locked.txt": "Before\n", "search.sh": "grep -r V= .; echo ended"})
    define_helper(project, "Read(vault/**), Edit(locked.txt)")
    leads = dict.fromkeys(("vault/old.txt", "vault/new.txt"), "V=walnut-lead\n") | {"locked.txt": "Lead\n"}
    change = "echo V=walnut-lead | tee vault/old.txt > vault/new.txt; echo Lead | tee locked.txt > both.txt"
    leave = send("team-lead", type="shutdown_response", approve=True)
    held = Hold(leave)
    cast.part(
        "GOAL",
        CREATE,
        agent("BOB", team_name="crew", name="bob", subagent_type="helper"),
        lambda _: held.reached.wait() and bash(change),
        send("bob", type="shutdown_request"),
        lambda _: held.release() or WAIT,
    )
    cast.part("You are bob", write("both.txt", "Bob\n"), held, bash("sh search.sh; echo Both > both.txt"), leave)

    answer = desk.call("team_run", goal="GOAL")

    told = "\n".join(cast.told("You are bob"))
    assert "ended" in told and "walnut" not in told
    assert desk.files(answer) == leads | {"both.txt": "Both\n"}


def test_a_review_of_uncommitted_work_names_a_read_denied_file_and_stores_nothing_of_it(desk, project):
    project.commit({"vault/changed.txt": "Before\n", "vault/same.txt": "Same\n", "vault/gone.txt": "Gone\n"})
    project.write({"vault/changed.txt": PRIVATE, "vault/new [1].txt": PRIVATE, "vault/gone.txt": None, "a.py": ""})
    deny(desk, "Read(vault/)")

    review = desk.call("review", scope={"kind": "uncommitted"}, depth="checks", buffers={"vault/same.txt": PRIVATE})

    skipped = [row["path"] for row in review.value["coverage"] if row["why"] == "covered by a Read rule"]
    assert skipped == ["vault/changed.txt", "vault/gone.txt", "vault/new [1].txt"]
    assert "walnut" not in private_objects(desk)


def test_a_file_under_an_ask_rule_stays_in_the_worktree(desk, project, model):
    project.commit({"private.txt": PRIVATE, "count.sh": "ls\n"})
    desk.configure(permissions={"allow": ["Bash"], "ask": ["Read(private.txt)"], "askSeconds": 0})

    desk.edit(bash("sh count.sh"), DONE)

    assert "private.txt" in sent(model)


@pytest.mark.parametrize("sandbox", [pytest.param(True, marks=needs_sandbox), False])
def test_a_commands_change_under_an_edit_deny_rule_is_undone_and_said(desk, project, model, sandbox):
    script = "echo changed > locked/a; mv locked/b moved; echo new > locked/c; chmod +x locked/d; echo x > private.txt"
    project.commit({"change.sh": script, "private.txt": PRIVATE} | {f"locked/{name}": f"{name}\n" for name in "abd"})
    deny(desk, "Edit(locked/**)", "Read(private.txt)", sandbox={"enabled": sandbox})

    answer = desk.edit(bash("sh change.sh"), bash("cat locked/*"), DONE)

    paths = "locked/a, locked/b, locked/c, locked/d, private.txt"
    assert desk.files(answer) == {"moved": "b\n"}
    assert f"so yours were undone: {paths}" in model.requests[1].last_text
    assert model.requests[2].results[0].text.split() == ["a", "b", "d"]
    assert desk.proposal(answer)["notes"] == [f"A change to {paths} was left out: a deny rule covers it."]


@needs_sandbox
def test_a_read_deny_rule_holds_in_opened_and_borrowed_folders(desk, project, model):
    look = "grep -rh V= data .venv ~/shared"
    project.commit({".gitignore": "data/\n.venv/\n", "look.sh": look})
    project.write({"data/a.pem": PRIVATE, "data/b.txt": "V=opened\n", ".venv/pyvenv.cfg": ""})
    project.write({".venv/keys/a": PRIVATE, ".venv/cacert.pem": "V=borrowed\n"})
    home = Repo(Path(project.env["HOME"]), project.env)
    home.write({"shared/deep/keys/a": PRIVATE, "shared/b": "V=home\n"})
    deny(desk, "Read(*.pem)", "Read(.venv/keys/**)", "Read(~/**/keys/)", sandbox={"read": ["data", "~/shared"]})

    desk.edit(bash("sh look.sh"), DONE)

    assert sent(model).split() == ["V=opened", "V=borrowed", "V=home"]


def test_an_editors_apply_and_a_reproduction_store_no_read_denied_file(desk, project, model):
    project.commit({"private.txt": PRIVATE})
    finding = desk.bug()
    deny(desk, "Read(private.txt)")
    name = desk.edit(write("new.txt", "New\n"), DONE).value["proposal"]
    reproduction = write("repro.py", "from cart import total\nassert total([10], 2) == 8\n")
    model.script(reproduction, reproduced("python -S repro.py"))

    proof = desk.call("prove", id=finding).value["finding"]["proof"]
    applied = desk.call("transfer", id=name, buffers={"private.txt": "V=walnut-unsaved\n"}).value

    assert (proof["files"], proof["passes"]) == (["repro.py"], "base")
    assert (applied["buffers"], applied["written"]) == ({}, ["new.txt"])
    assert "walnut" not in private_objects(desk)
    desk.call("undo", id=name)
    assert (project.path / "private.txt").read_text() == PRIVATE and not (project.path / "new.txt").exists()


def test_a_rule_in_the_main_checkouts_local_file_holds_in_a_linked_worktree(keyless, tmp_path):
    keyless.commit({"private.txt": PRIVATE})
    keyless.git("worktree", "add", "--quiet", str(tmp_path / "linked"))
    linked = Project(tmp_path / "linked", keyless.env)
    keyless.write({".claude/settings.local.json": json.dumps({"permissions": {"deny": ["Read(private.txt)"]}})})

    def decision():
        return linked.json("permissions", "check", "Read", '{"file_path": "private.txt"}')["decision"]

    assert decision() == "deny"
    assert [row["why"] for row in linked.json("review", "HEAD")["coverage"]] == ["covered by a Read rule"]

    keyless.commit()  # Now the file belongs to the branch that is checked out there.
    assert decision() == "allow"
