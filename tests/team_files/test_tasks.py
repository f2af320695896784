import json
from itertools import count

import pytest

from agentd.errors import UsageError
from agentd.store.team_files.team import TeamFiles


@pytest.fixture
def folder(state):
    return state / "tasks/cart"


@pytest.fixture
def tasks(board):
    """Task 2 waits for task 1."""
    board.tasks.create("Sum", "Add up the prices", "Summing")
    board.tasks.create("Show", "", blocked_by=["1"])
    return board.tasks


def test_a_task_is_a_file_with_the_documented_keys(tasks, folder):
    assert sorted(path.name for path in folder.iterdir()) == [".highwatermark", ".lock", "1.json", "2.json"]
    assert (folder / ".highwatermark").read_text() == "2\n"
    assert json.loads((folder / "1.json").read_text()) == {
        "id": "1",
        "subject": "Sum",
        "description": "Add up the prices",
        "activeForm": "Summing",
        "owner": None,
        "status": "pending",
        "blocks": ["2"],
        "blockedBy": [],
    }


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda tasks: tasks.claim("bob", "1"), "task 1 belongs to ann"),
        (lambda tasks: tasks.update("1", by="bob", status="completed"), "task 1 belongs to ann"),
        (lambda tasks: tasks.claim("bob", "2"), "task 2 is blocked by 1"),
        (lambda tasks: tasks.update("1", add_blocked_by=["2"]), "cycle"),
        (lambda tasks: tasks.update("1", owner="../x"), "not a valid name"),
        (lambda tasks: tasks.get("../cart/1"), "no task"),
        (lambda tasks: tasks.delete("../cart/1"), "no task"),
        (lambda tasks: tasks.create("Test", "", blocked_by=["3"]), "no task '3'"),
        (lambda tasks: tasks.create(" ", ""), "needs a subject"),
        (lambda tasks: tasks.create("Test", "x" * 100_001), "limit is 100,000"),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(tasks, use, message):
    tasks.claim("ann")
    before = tasks.all()
    with pytest.raises(UsageError, match=message):
        use(tasks)
    assert tasks.all() == before


def test_ids_are_ordered_as_numbers(board):
    for _ in range(11):
        board.tasks.create("Sum", "")
    assert [board.tasks.claim("ann").id for _ in range(11)] == [str(n) for n in range(1, 12)]


def test_what_another_program_writes_is_seen_at_once_and_its_own_keys_are_kept(tasks, folder):
    for owner in ("ann", "bob", "cyd"):
        (folder / "7.json").write_text(json.dumps({"id": "7", "subject": "Pack", "owner": owner, "metadata": {"a": 1}}))
        assert tasks.get("7").owner == owner
    assert tasks.claim("cyd").id == "7"
    assert json.loads((folder / "7.json").read_text())["metadata"] == {"a": 1}
    assert tasks.create("Test", "").id == "8"


@pytest.mark.parametrize("mark", [None, "", "many", "-1", "1", "9" * 5000], ids=lambda mark: f"{mark!s:.5}")
def test_the_id_of_a_deleted_task_is_not_used_again_whatever_became_of_the_mark(tasks, folder, state, mark):
    tasks.delete("2")
    tasks.delete("1")
    (folder / ".highwatermark").unlink()
    if mark is not None:
        (folder / ".highwatermark").write_text(mark)
    assert TeamFiles(state, "cart").tasks.create("Test", "").id == "3"


@pytest.mark.parametrize("text", ["", "{", "[]", '{"id": "2", "subject": "Sum"}', '{"id": "1", "subject": 5}'])
def test_a_damaged_task_is_set_aside_and_still_blocks(tasks, folder, reports, text):
    (folder / "1.json").write_text(text)
    assert tasks.claim("ann") is None
    with pytest.raises(UsageError, match=r"blocked by 1 \(damaged"):
        tasks.claim("ann", "2")
    tasks.delete("1")
    assert tasks.claim("ann").id == "2"
    [aside], [report] = folder.glob("1.json.damaged-*"), reports
    assert aside.read_text() == text
    assert aside.name in report


def test_a_damaged_task_can_be_put_back(tasks, folder):
    before, sound = tasks.all(), (folder / "2.json").read_text()
    (folder / "2.json").write_text("{")
    assert tasks.create("Test", "").id == "3"
    (folder / "2.json").write_text(sound)
    assert tasks.all()[:2] == before


@pytest.mark.parametrize(
    "change",
    [
        lambda tasks, a, b: tasks.create("Test", "", blocked_by=[a, b]),
        lambda tasks, a, b: tasks.update(a, add_blocked_by=["1", "2"]),
        lambda tasks, a, b: tasks.delete(b),
    ],
    ids=["create", "update", "delete"],
)
def test_both_sides_of_a_dependency_agree_wherever_a_change_is_cut_short(tasks, folder, state, cut_short, change):
    for nth in count():
        a, b = tasks.create("A", "").id, tasks.create("B", "", blocked_by=["1"]).id
        tasks.create("C", "", blocked_by=[b])
        killed = cut_short(lambda a=a, b=b: change(tasks, a, b), nth)
        TeamFiles(state, "cart").tasks.all()
        filed = [json.loads(path.read_text()) for path in folder.glob("*.json")]
        edges = {(blocker, task["id"]) for task in filed for blocker in task["blockedBy"]}
        assert edges == {(task["id"], blocked) for task in filed for blocked in task["blocks"]}
        if not killed:
            break
    assert nth > 2
