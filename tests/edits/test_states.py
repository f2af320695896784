"""A proposal is ready only if it is whole, free of conflicts and checked."""

import json

import pytest

from agentd.errors import AgentdError
from agentd.proposals.checks import compare, failures_in
from tests.support.desk import write
from tests.support.model import text

DONE = text("Done.")


def junit(*failed):
    cases = "".join(f'<testcase classname="t" name="{name}"><failure/></testcase>' for name in failed)
    return f'<testsuites><testcase name="fine"/>{cases}</testsuites>'


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("", "", "incomparable"),
        ("1 test failed", "1 test failed", "incomparable"),
        ("x old\n at a.test.js:3", "x old\n at a.test.js:3\nx new\n at a.test.js:9", "incomparable"),
        ("x old (3.1ms)\n at a.test.js:3", "x old (12ms)\n at a.test.js:3", "failed_before"),
        ("FAILED t.py::a\nFAILED t.py::b", "FAILED t.py::a", "failed_before"),
        ("FAILED t.py::a[x 1]", "FAILED t.py::a[x 1]\nFAILED t.py::a[x 2]", "failed"),
        ("FAILED t.py::a", "Segmentation fault", "incomparable"),
        (*["FAILED t.py::a\n!!!! stopping after 1 failures !!!!"] * 2, "incomparable"),
        (junit("old"), junit("old"), "failed_before"),
        (junit("old"), junit("new"), "failed"),
    ],
)
def test_failures_are_harmless_only_if_known_to_be_the_old_ones(before, after, verdict):
    assert compare(failures_in(before, []), failures_in(after, [])) == verdict


def test_a_junit_report_tells_failures_apart_and_without_one_the_proposal_is_failing(desk):
    desk.configure(checks=[f"mkdir build; echo '{junit('old')}' > build/report.xml; exit 1", "exit 1"])

    answer = desk.edit(write("new", ""), DONE)

    proposal = desk.proposal(answer)
    assert [check["status"] for check in proposal["checks"]] == ["failed_before", "incomparable"]
    assert (answer.exit_code, proposal["state"]) == (1, "failing")


def test_failing_work_is_committed_only_by_force(desk, project):
    desk.configure(checks=["test ! -e bad"], checkRounds=0)
    name, head = desk.edit(write("bad", ""), DONE).value["proposal"], project.git("rev-parse", "HEAD")

    with pytest.raises(AgentdError, match="is failing"):
        desk.call("apply", id=name, commit=True)
    assert project.git("rev-parse", "HEAD") == head and not (project.path / "bad").exists()

    assert desk.call("apply", id=name, commit=True, force=True).value["commit"]
    desk.call("undo", id=name)
    assert desk.call("proposals", id=name).value["state"] == "failing"


def test_conflict_markers_are_never_applied(desk, project):
    answer = desk.edit(write("a.txt", "<<<<<<< ours\n1\n=======\n2\n>>>>>>> theirs\n"), DONE)
    name = answer.value["proposal"]

    assert (answer.exit_code, desk.proposal(answer)["state"]) == (3, "conflicted")
    for method, options in (("apply", {"commit": True, "force": True}), ("apply", {}), ("transfer", {})):
        with pytest.raises(AgentdError, match=r"conflict markers: a\.txt"):
            desk.call(method, id=name, **options)
    assert not (project.path / "a.txt").exists()

    revised = desk.edit(write("a.txt", "1\n"), DONE, proposal=name)
    assert (revised.exit_code, desk.proposal(revised)["state"]) == (0, "ready")


def test_a_record_that_was_stored_as_ready_opens_in_its_true_state(desk):
    name = desk.edit(write("new", ""), DONE).value["proposal"]
    record = desk.daemon.proposals.folder(name) / "proposal.json"
    stored = json.loads(record.read_text())
    del stored["awaits_checks"]
    record.write_text(json.dumps(stored | {"state": "ready", "partial": True}))

    assert desk.call("proposals", id=name).value["state"] == "partial"
    assert desk.call("apply", id=name).value["files"] == ["new"]
