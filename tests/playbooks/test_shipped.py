import pytest

from tests.support.desk import write
from tests.support.model import call
from tests.support.playbooks import cue, deliver, plays
from tests.support.project import BUG, BUGGY_CART

CLAIMED = deliver({"suspects": [], "read": ["cart.py"], "unread": []})
SEARCHED = [call("Read", file_path="cart.py"), *CLAIMED]
INVENTED = BUG | {"quote": "return nothing"}


def audit(desk, cast, *reports, security=SEARCHED):
    desk.project.commit({"cart.py": BUGGY_CART})
    verify = [step for report in reports for step in deliver({"findings": [report], "refuted": [], "undecided": []})]
    mapped = deliver({"subsystems": [{"name": "cart", "paths": ["cart.py"]}]})
    plays(cast, map=mapped, security=security, correctness=SEARCHED, reliability=SEARCHED, verify=verify)
    return desk.call("playbook_run", playbook="audit")


def feature(desk, cast, build, *verdicts):
    desk.configure(checks=["! grep -q broken export.py"])
    reviews = ({"verdicts": [{"point": "Exports", "met": verdict, "evidence": "export.py:1"}]} for verdict in verdicts)
    plays(
        cast,
        requirements=deliver({"requirements": [{"text": "Exports", "acceptance": "A file appears"}]}),
        design=deliver({"decision": "One module", "steps": ["Write it"]}),
        threats=deliver({"threats": []}),
        build=[
            step
            for code in build
            for step in (*[write("export.py", code)] * bool(code), *deliver({"changed": ["export.py"]}))
        ],
        review=[step for review in reviews for step in deliver(review)],
    )
    return desk.call("playbook_run", playbook="feature-delivery", goal="Add an export")


def test_an_audit_whose_gate_fails_once_ends_in_ordinary_findings(desk, cast):
    answer = audit(desk, cast, INVENTED, BUG)

    [finding] = desk.call("findings").value
    assert (answer.value["state"], answer.exit_code) == ("complete", 1) and finding["id"] in answer.text
    assert finding["title"] == BUG["title"] and "the quote is not in cart.py" in cast.heard(cue("verify"))


def test_an_audit_whose_gate_fails_twice_stops_and_files_nothing(desk, cast):
    answer = audit(desk, cast, INVENTED, INVENTED)

    assert (answer.value["state"], answer.exit_code) == ("failed", 1) and desk.call("findings").value == []
    assert all(part in answer.text for part in ("What failed", "What was tried", "Options", "playbook.yaml:"))


def test_an_audit_that_only_claims_to_have_read_a_file_is_incomplete_until_it_has(desk, cast):
    desk.configure(review={"blockOn": "never"})

    answer = audit(desk, cast, BUG, BUG, security=[*CLAIMED * 2, *SEARCHED])
    assert (answer.exit_code, answer.value["state"]) == (3, "incomplete") and len(desk.call("findings").value) == 1
    assert answer.value["reason"] == "security did not read 1 of 1 file: cart.py"

    plays(cast)
    assert desk.call("playbook_resume").exit_code == 0 and len(cast.requests[cue("correctness")]) == 3


@pytest.mark.long
def test_a_feature_whose_builder_only_claims_a_change_fails(desk, cast):
    answer = feature(desk, cast, [None, None])

    assert answer.exit_code == 1 and "the run has changed no file" in answer.value["reason"]


def test_a_feature_that_fails_its_review_once_is_mended_and_reviewed_again(desk, cast):
    answer = feature(desk, cast, ["first\n", "second\n"], False, True)

    assert (
        answer.exit_code == 0
        and desk.files(answer) == {"export.py": "second\n"}
        and "> +second" in cast.heard(cue("review"))
    )
    assert desk.proposal(answer)["checks"][0]["status"] == "passed" and "review/output" in cast.heard(cue("build"))


@pytest.mark.long
def test_a_feature_that_fails_the_checks_twice_stops_as_a_partial_proposal(desk, cast):
    answer = feature(desk, cast, ["broken\n", "still broken\n"])

    assert (answer.value["state"], answer.exit_code) == ("failed", 1) and desk.proposal(answer)["partial"]
    assert not cast.requests[cue("review")]
