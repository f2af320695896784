"""Reading a file of cases."""

import json

import pytest

from agentd.cli.evaluation.cases import EXAMPLE, read_cases
from agentd.errors import UsageError

CASE = {"id": "one", "repo": ".", "base": "a", "head": "b", "bug": [{"path": "a.py", "start": 2, "end": 3}]}


def test_the_example_has_its_23_model_labelled_cases():
    cases = read_cases(EXAMPLE)

    assert (len(cases), sum(len(case.bugs) for case in cases)) == (23, 24)
    assert {json.loads(line)["labelled_by"] for line in EXAMPLE.read_text().splitlines()} == {"model"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": ', "Invalid JSON"),
        ("[]", "object"),
        (json.dumps(CASE), "the id one is used twice"),
        (json.dumps({"id": "two", "repo": ".", "base": "a", "head": "b"}), "bug: Field required"),
        (json.dumps(CASE | {"needs": [{"path": "a.py", "start": 3, "end": 2}]}), "needs.0: end is before start"),
        (json.dumps(CASE | {"head": "a\0"}), "head"),
    ],
)
def test_a_bad_case_is_refused_with_its_line(tmp_path, line, cause):
    (file := tmp_path / "cases.jsonl").write_text(f"{json.dumps(CASE)}\n\n{line}\n")

    with pytest.raises(UsageError, match=f"cases.jsonl, line 3: .*{cause}"):
        read_cases(file)


def test_a_case_is_chosen_by_the_unique_start_of_its_id():
    assert [case.id for case in read_cases(EXAMPLE, ["werk", "gin-0"])] == ["werkzeug-ad0ef8c5", "gin-0cbf2903"]
    for start, cause in (("gin", "fits several cases"), ("rails", "no case")):
        with pytest.raises(UsageError, match=cause):
            read_cases(EXAMPLE, [start])
