"""What a review of a selection or of unsaved work does to the branch's findings."""

from tests.support.project import BUG, BUGGY_CART, report, verdict


def select(reviewer, line):
    scope = {"kind": "selection", "path": "cart.py", "line": line, "end_line": line}
    return reviewer.call("review", scope=scope).value


def test_a_clean_selection_closes_no_finding_outside_it(reviewer, project, model):
    project.write({"cart.py": BUGGY_CART})
    model.script(report(BUG), verdict(), report())
    [finding] = reviewer.review("uncommitted")["findings"]

    select(reviewer, 1)

    assert reviewer.states() == {finding["id"]: "open"}


def test_a_finding_in_selected_code_that_is_pushed_blocks_no_later_push(reviewer, project, model):
    project.commit({"cart.py": BUGGY_CART})
    project.git("push", "--quiet")
    model.script(report(BUG), verdict(), report())
    [finding] = select(reviewer, 3)["findings"]
    project.commit({"cart.py": BUGGY_CART + "\n\nRATE = 2\n"})

    assert not reviewer.review()["blocking"]
    assert reviewer.states() == {finding["id"]: "open"}
