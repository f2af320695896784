"""What a review of a selection or of unsaved work does to the branch's findings, and to its gaps."""

from contextlib import closing

from agentd.daemon.features import open_daemon
from agentd.protocol import Unread
from tests.support.model import error
from tests.support.project import BUG, BUGGY_CART, report, verdict


def select(reviewer, line):
    scope = {"kind": "selection", "path": "cart.py", "line": line, "end_line": line}
    return reviewer.call("review", scope=scope).value


def gap(project):
    daemon = open_daemon(project.path / ".git")
    with closing(daemon.repository), closing(daemon.store):
        return daemon.store.result(Unread, "refs/heads/main").reason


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


def test_a_gap_in_a_selection_goes_when_it_is_reviewed_again(reviewer, project, model):
    model.script(error(400, message="out of order"), report(), report())
    select(reviewer, 3)
    select(reviewer, 1)
    assert "out of order" in gap(project)

    select(reviewer, 3)

    assert gap(project) is None


def test_a_gap_in_the_branch_outlasts_any_review_of_a_selection(reviewer, project, model):
    project.commit({"cart.py": BUGGY_CART})
    model.script(error(400, message="the first"), error(400, message="the second"), report())
    reviewer.review()
    select(reviewer, 3)
    select(reviewer, 3)

    assert "the first" in gap(project)
