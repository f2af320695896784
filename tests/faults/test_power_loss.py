"""What is synced, in which order, and what agentd makes of the files that a loss of power can leave."""

import os
import re
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from agentd.errors import AgentdError
from agentd.store.store import Store
from tests.support.desk import FIX, Desk, replace, write
from tests.support.model import text

DONE = text("Done.")
NOTES = "Uncommitted, and nowhere else.\n"
DAMAGE = {
    "empty": lambda data: b"",
    "zeros": lambda data: bytes(len(data)),
    "torn": lambda data: data[: len(data) // 2],
}


class Disk(list):
    """This process's syncs and renames, in order. A sync is known by its inode, and a rename by its new name."""

    def syncs_of(self, path):
        return [number for number, event in enumerate(self) if event == path.stat().st_ino]


@pytest.fixture
def disk(monkeypatch):
    events, fsync, replace = Disk(), os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda file: (events.append(os.fstat(file).st_ino), fsync(file)))
    monkeypatch.setattr(os, "replace", lambda old, new: (events.append(Path(new).name), replace(old, new)))
    return events


@contextmanager
def started(project, model):
    with closing(Desk(project, model)) as desk:
        yield desk


def loose_objects(project):
    return list(project.state.glob("objects/??/*"))


def object_of(project, content):
    name = project.run("git", "hash-object", "--stdin", input=content).stdout.strip()
    return project.state / "objects" / name[:2] / name[2:]


def spoil(file, damage):
    file.chmod(0o600)
    file.write_bytes(DAMAGE[damage](file.read_bytes()))


def test_a_proposal_outlasts_the_loss_of_every_object_that_was_not_synced(project, model, disk):
    with started(project, model) as desk:
        project.write({"notes.txt": NOTES, "draft.py": "a = (\n"})
        desk.call("review", scope={"kind": "uncommitted"}, depth="checks")
        project.write({"draft.py": None})
        steps = [write("deep/new.txt", "Proposed\n"), *replace("else", "near", "notes.txt"), DONE]
        name = desk.edit(*steps).value["proposal"]
    unsynced = [file for file in loose_objects(project) if not disk.syncs_of(file)]
    assert object_of(project, "a = (\n") in unsynced
    for file in unsynced:
        spoil(file, "empty")

    with started(project, model) as desk:
        assert not desk.daemon.take_warnings()
        desk.call("gc")
        assert desk.call("apply", id=name).value["files"] == ["deep/new.txt", "notes.txt"]
        project.write({"draft.py": "a = (\n"})
        assert [finding["path"] for finding in desk.call("findings").value] == ["draft.py"]


def test_a_proposals_objects_are_synced_before_its_record(desk, project, disk):
    name = desk.edit(write("new.txt", "Proposed\n"), DONE).value["proposal"]

    blob, folder = object_of(project, "Proposed\n"), project.state / "proposals" / name
    saves = [number for number, event in enumerate(disk) if event == "proposal.json"]
    assert disk.syncs_of(blob)[0] < disk.syncs_of(blob.parent)[-1] < saves[-1] < disk.syncs_of(folder)[-1]
    assert disk.syncs_of(folder.parent)


def test_a_review_of_uncommitted_work_syncs_no_object(desk, project, disk):
    project.write({"notes.txt": NOTES})

    desk.call("review", scope={"kind": "uncommitted"}, depth="checks")

    assert loose_objects(project) and not any(map(disk.syncs_of, loose_objects(project)))


def test_findings_are_committed_with_a_sync(desk, project, monkeypatch):
    project.write({"draft.py": "a = (\n"})
    desk.call("review", scope={"kind": "uncommitted"}, depth="checks")
    statements, connect = [], sqlite3.connect

    def traced(*args, **options):
        (db := connect(*args, **options)).set_trace_callback(statements.append)
        return db

    monkeypatch.setattr(sqlite3, "connect", traced)
    with closing(Store(project.state)) as store:
        store.save_findings(store.findings())

    assert re.findall(r"FULL$|NORMAL$|^COMMIT", "\n".join(statements), re.M)[-3:] == ["FULL", "COMMIT", "NORMAL"]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_object_does_not_spoil_later_snapshots_of_the_same_content(project, model, damage):
    project.write({"notes.txt": NOTES})
    with started(project, model) as desk:
        desk.call("review", scope={"kind": "uncommitted"}, depth="checks")
    for file in loose_objects(project):
        spoil(file, damage)

    with started(project, model) as desk:
        assert desk.call("review", scope={"kind": "uncommitted"}, depth="checks").exit_code == 0
        name = desk.edit(write("new.txt", "Proposed\n"), DONE).value["proposal"]
        assert desk.daemon.repository.read(f"{desk.daemon.proposals.find(name).base}:notes.txt").decode() == NOTES


@pytest.mark.parametrize("lost", ["file", "commit", "missing file", "missing commit", "record"])
def test_a_damaged_proposal_is_named_and_harms_no_other(project, model, lost):
    with started(project, model) as desk:
        damaged, whole = (desk.edit(write(f"{n}.txt", f"Text {n}\n"), DONE).value["proposal"] for n in (1, 2))
        head = desk.daemon.proposals.find(damaged).head
    file = {
        "file": object_of(project, "Text 1\n"),
        "commit": project.state / "objects" / head[:2] / head[2:],
        "record": project.state / "proposals" / damaged / "proposal.json",
    }[lost.removeprefix("missing ")]
    if lost.startswith("missing"):
        file.unlink()
    else:
        spoil(file, "empty")

    with started(project, model) as desk:
        if lost in ("file", "commit"):
            [warning] = desk.daemon.take_warnings()
            assert f"the files of {damaged} were damaged" in warning
        for method in ("diff", "apply"):
            with pytest.raises(AgentdError, match=f"{damaged} is damaged|{file.name}"):
                desk.call(method, id=damaged)
        assert project.git("status", "--porcelain") == ""
        assert whole in desk.call("proposals").text
        if lost != "record":
            desk.call("discard", id=damaged)
        desk.call("gc")
        assert desk.call("apply", id=whole).value["files"] == ["2.txt"]
        assert desk.call("review", scope={"kind": "uncommitted"}, depth="checks").exit_code == 0


def test_the_journal_then_the_users_files_and_then_the_journals_end_are_synced(desk, project, disk):
    project.write({"deep/notes.txt": NOTES})
    name = desk.edit(*replace("else", "near", "deep/notes.txt"), DONE).value["proposal"]
    disk.clear()

    desk.call("apply", id=name)

    folder, notes = project.state / "proposals" / name / "applied", project.path / "deep/notes.txt"
    [journal], [draft], [users_folder] = map(disk.syncs_of, (folder / "done.json", notes, notes.parent))
    began, ended = disk.syncs_of(folder)
    order = [journal, disk.index("pending.json"), began, draft, disk.index("notes.txt"), users_folder]
    order += [disk.index("done.json"), ended]
    assert order == sorted(order)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("journal", ["pending.json", "done.json"])
def test_a_damaged_journal_is_named_and_the_users_files_stay_as_they_are(project, model, journal, damage):
    with started(project, model) as desk:
        name = desk.edit(write("new.txt", "Proposed\n"), DONE).value["proposal"]
        desk.call("apply", id=name)
    done = project.state / "proposals" / name / "applied/done.json"
    spoil(done.rename(done.with_name(journal)), damage)

    with started(project, model) as desk:
        [warning] = desk.daemon.take_warnings()
        assert name in warning and "is damaged, so your files stay as they are" in warning
        assert (project.path / "new.txt").read_text() == "Proposed\n"
        assert desk.call("proposals", id=name).value["standing"]["applies"] == "present"
        assert desk.call("apply", id=name).exit_code == 0


@pytest.mark.parametrize("how", ["commit", "amend"])
def test_git_syncs_the_objects_the_index_and_the_branch_of_a_commit(desk, tmp_path, monkeypatch, how):
    desk.bug()
    name = desk.edit(write("new.txt", "Proposed\n"), *FIX).value["proposal"]
    (traces := tmp_path / "traces").mkdir()
    monkeypatch.setenv("GIT_TRACE2_EVENT", str(traces))

    desk.call("apply", id=name, **{how: True})

    logs = [file.read_text() for file in sorted(traces.iterdir())]
    synced = [re.search(r'"cmd_name".*?"name":"(.*?)"', log)[1] for log in logs if '"category":"fsync"' in log]
    assert {*synced} == {"unpack-objects", "commit-tree", "update-index", "update-ref"} and synced[-1] == "update-ref"


def test_an_opened_checkout_is_synced_before_its_record(desk, disk, monkeypatch):
    name, run = desk.edit(write("new.txt", "Proposed\n"), DONE).value["proposal"], subprocess.run
    monkeypatch.setattr(
        subprocess, "run", lambda command, **options: (disk.append(command), run(command, **options))[1]
    )

    root = Path(desk.call("open", id=name).value["path"])

    assert "proposal.json" in disk[disk.index(["sync", "-f", root]) :]


def test_a_damaged_checkout_hides_no_proposal_from_the_list(desk):
    names = [desk.edit(write(f"{word}.txt", "Proposed\n"), DONE).value["proposal"] for word in ("one", "two")]
    spoil(Path(desk.call("open", id=names[0]).value["path"], ".git/agentd-sync/index"), "empty")

    assert {proposal["id"] for proposal in desk.call("proposals").value} == set(names)
    with pytest.raises(AgentdError, match="index"):
        desk.call("apply", id=names[0])
