import json

import pytest

from agentd.errors import UsageError
from agentd.orchestration.fanout import results
from agentd.protocol.fanout import ItemResult

TO_DO_LIST = b'[{"index": 0, "item": "Buy milk", "status": "complete"}]'


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.json"


def started(out, items, *complete, resume=False):
    journal, remarks = results.begin(out, items, resume=resume)
    for index in complete:
        journal.record(ItemResult(index=index, item=items[index], status="complete", result=f"r{index}"))
    return journal, remarks


def left(out, items):
    journal, remarks = started(out, items, resume=True)
    pending = [(result.index, result.item) for result in journal.pending()]
    journal.finish("")
    return pending, remarks


def test_the_array_is_in_input_order_and_says_why_an_item_is_unfinished(out):
    started(out, ["a", "b", "c"], 2, 0)[0].finish("no time")

    rows = json.loads(out.read_text())
    assert [(row["result"], row["error"]) for row in rows] == [
        ("r0", None),
        (None, "not finished: no time"),
        ("r2", None),
    ]
    assert " ".join(rows[0]) == "index item status result error proposal shortfalls checks usage basis"
    assert list(out.parent.iterdir()) == [out]


def test_a_journal_with_a_torn_line_keeps_what_is_before_and_after_it(out):
    started(out, ["a", "b", "c"], 0)[0].close()
    with results.beside(out, "journal").open("a") as file:
        file.write('\n{"index": 1, "item": "b", "sta')
    journal = results.ResultJournal(out)
    journal.record(ItemResult(index=2, item="c", status="complete"))
    journal.close()

    assert left(out, ["a", "b", "c"]) == ([(1, "b")], [])


def test_the_array_alone_is_enough_to_resume_with_mended_and_further_items(out):
    started(out, [{"a": 1, "b": 2}, "typo"], 0)[0].finish("")

    pending, [remark] = left(out, [{"b": 2, "a": 1}, "mended", "new"])

    assert pending == [(1, "mended"), (2, "new")] and "1 of the unfinished items changed" in remark


@pytest.mark.parametrize(("items", "said"), [(["a", True], "item 1 differs"), (["a"], "item 1 is missing")])
def test_resuming_with_other_items_than_the_finished_ones_changes_nothing(out, items, said):
    started(out, ["a", 1], 0, 1)[0].finish("")
    before = out.read_text()

    with pytest.raises(UsageError, match=said):
        left(out, items)

    assert out.read_text() == before and list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("out.json", "[\n{", "out.json:2"),
        ("out.json", "[1]", "not hold"),
        ("out.json.journal", '{"format": 2}\n', "Up"),
    ],
)
def test_what_cannot_be_resumed_from_is_refused_untouched(out, name, content, said):
    out.with_name(name).write_text(content)

    with pytest.raises(UsageError) as raised:
        left(out, ["a"])

    assert said in raised.value.message + raised.value.hint and out.with_name(name).read_text() == content


@pytest.mark.parametrize("name", ["out.json", "out.json.earlier", "out.json.journal", "out.json.lock"])
@pytest.mark.parametrize("content", [b'{"to do": []}', b"[1, 2]", b"Notes.\n", b"\xff\0", TO_DO_LIST])
def test_a_fresh_run_refuses_a_file_that_is_not_its_own(out, name, content):
    out.with_name(name).write_bytes(content)

    with pytest.raises(UsageError, match=name), results.locked(out):
        started(out, ["a"], 0)[0].finish("")

    assert {path.name: path.read_bytes() for path in out.parent.iterdir()} == {name: content}


def test_a_run_takes_an_empty_file_and_spares_one_that_is_named_like_a_draft(out):
    out.touch()
    results.beside(out, "new").write_text("Mine.")
    started(out, ["a"], 0)[0].finish("")
    assert json.loads(out.read_text())[0]["result"] == "r0" and results.beside(out, "new").read_text() == "Mine."


def test_a_fresh_run_keeps_earlier_results_until_it_has_completed_every_item(out):
    started(out, ["a", "b"], 0)[0].close()  # As if killed.
    earlier = results.beside(out, "earlier")

    journal, [remark] = started(out, ["x"])
    journal.finish("the key was refused")
    started(out, ["x"])[0].finish("again")

    assert earlier.name in remark and json.loads(earlier.read_text())[0]["result"] == "r0"
    started(out, ["x"], 0)[0].finish("")
    assert not earlier.exists()


def test_one_run_at_a_time_writes_a_file(out):
    with results.locked(out), pytest.raises(UsageError, match="another fan-out"), results.locked(out, seconds=0):
        pass
