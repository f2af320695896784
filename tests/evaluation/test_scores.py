"""The rules by which a pack and a review are scored."""

import pytest

from agentd.cli.evaluation.cases import Case
from agentd.cli.evaluation.scores import score_pack, score_review
from agentd.protocol import Finding, Review

FILE = ["the faulty line", *(f"    needed line number {n}" for n in range(5)), "}"]
CASE = Case(
    id="one",
    repo=".",
    base="a",
    head="b",
    bug=[{"path": "a.py", "start": 1, "end": 1}],
    needs=[{"path": "a.py", "start": 2, "end": 7}],
)


@pytest.mark.parametrize(("lines", "not_shown"), [(0, ["a.py:1-1", "a.py:2-7"]), (4, ["a.py:2-7"]), (5, [])])
def test_a_range_is_shown_with_four_fifths_of_its_longer_lines(lines, not_shown):
    request = {"system": "Review.", "prompt": "\n".join(FILE[:lines])}

    score = score_pack(CASE, [request], lambda lines: FILE[lines.start - 1 : lines.end])

    assert score.not_shown == not_shown and score.bytes == len(request["prompt"]) + 7


@pytest.mark.parametrize(
    ("path", "line", "end_line", "found"),
    [("a.py", 3, 4, 0), ("a.py", 3, 5, 1), ("a.py", 6, 9, 1), ("a.py", 7, 7, 0), ("b.py", 5, 6, 0)],
)
def test_a_bug_is_found_by_a_finding_that_shares_a_line_with_it(path, line, end_line, found):
    case = Case.model_validate(CASE.model_dump() | {"bug": [{"path": "a.py", "start": 5, "end": 6}]})
    words = {"id": "f", "title": "", "explanation": "", "quote": "", "severity": "low", "source": "model"}
    finding = Finding(path=path, line=line, end_line=end_line, **words)
    review = Review(status="complete", base="a", head="b", depth="quick", findings=[finding])

    assert score_review(case, review, "sonnet", 1.0, pytest.fail).bugs_found == found
