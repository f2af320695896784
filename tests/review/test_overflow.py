"""A reviewer that runs out of window is never summarised: its shard is split and read again."""

import re
import tempfile
from pathlib import Path

from tests.support.model import call, error
from tests.support.project import BUG, BUGGY_CART, report, reviewer_that_knows

VALUES = "".join(f"value_{n} = {n}\n" for n in range(1500))


def test_a_window_that_is_smaller_than_believed_still_gets_every_line_read(project, model, reviewer):
    project.commit({"big.py": VALUES, "cart.py": BUGGY_CART})
    model.window = 6000
    model.respond(reviewer_that_knows(BUG))

    review = reviewer.review()

    read = "\n".join(request.prompt for request in model.requests if request.usage)
    assert sorted(map(int, re.findall(r"\+ value_(\d+)", read))) == list(range(1500))
    assert model.overflows and not any(request.wants_summary for request in model.requests)
    assert (review["status"], {file["read"] for file in review["coverage"]}) == ("complete", {"full"})
    assert [finding["evidence"] for finding in review["findings"]] == ["verified"]


def test_a_part_that_overflows_at_any_size_leaves_its_file_partial(project, model, reviewer):
    project.commit({"big.py": VALUES})
    model.respond(lambda request: error(413) if "+ value_700 " in request.prompt else report())

    review = reviewer.review()

    assert (review["status"], [file["read"] for file in review["coverage"]]) == ("incomplete", ["partial"])
    assert len(model.requests) < 20


def test_a_reviewers_long_result_can_be_read_and_is_gone_afterwards(project, model, reviewer, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    project.commit({"wide.txt": "".join(f"{n} {'word ' * 50}\n" for n in range(150))})

    def saved():
        return re.search(r"/\S+/texts/\w+\.txt", model.requests[1].results[0].text)[0]

    model.script(call("Grep", pattern="word"), lambda _: call("Read", file_path=saved(), offset=75, limit=1), report())

    assert reviewer.review()["status"] == "complete"
    assert "wide.txt:75:74 word" in model.requests[2].results[0].text
    assert not Path(saved()).parent.parent.exists()
