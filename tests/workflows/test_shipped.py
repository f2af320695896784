from pathlib import Path

import pytest

from tests.support.desk import bash, write
from tests.support.model import call, text

FOUND = {"path": "cart.py", "line": 1, "quote": "amount - discount", "severity": "high"}
FOUND |= {"title": "The total can be negative", "explanation": "Nothing limits the discount."}
READ = call("Read", file_path="cart.py")
MISQUOTED = FOUND | {"quote": "amount - rebate"}
ONCE_OR_TWICE = pytest.mark.parametrize("for_good", [False, True], ids=["a gate fails once", "a gate keeps failing"])


def result(**fields):
    return call("StructuredOutput", **fields)


@ONCE_OR_TWICE
def test_audit_sweep(desk, cast, for_good):
    cast.part("Divide this code", result(subsystems=[{"name": "cart", "paths": ["cart.py"]}]))
    cast.part(
        "lens: correctness", READ, result(findings=[MISQUOTED]), result(findings=[FOUND, FOUND | {"title": "Slow"}])
    )
    cast.part("lens: security", READ, then=text("All fine.") if for_good else result(findings=[]))
    cast.part("refute each", result(findings=[FOUND]))

    answer = desk.call("workflow_run", workflow="audit-sweep", args={"lenses": "correctness,security"})

    [filed] = desk.call("findings").value
    assert answer.value["findings"] == [filed] and filed["branches"] == ["main"]
    assert (filed["title"], filed["evidence"]) == (FOUND["title"], "verified")
    assert "the quote is not in cart.py" in cast.told("lens: correctness")[1]
    assert (answer.value["status"] == "incomplete") == ("cart, security: NOT AUDITED" in answer.text) == for_good
    assert answer.exit_code == 1, "the finding blocks"


def test_audit_sweep_names_what_was_left_off_the_map_and_not_read(desk, cast):
    desk.project.write({"tax.py": "RATE = 1\n", "test_tax.py": "import tax\n", "notes.md": "Words\n"})
    cast.part("Divide this code", result(subsystems=[{"name": "cart", "paths": ["./cart.py"]}]))
    cast.part('"cart" through', READ, result(findings=[]))
    cast.part('"other files 1" through', then=result(findings=[]))

    answer = desk.call("workflow_run", workflow="audit-sweep", args={"lenses": "security"})
    assert answer.exit_code == 3 and answer.value["reason"].endswith("did not read 1 of 1 file: tax.py")

    cast.part('"other files 1" through', call("Read", file_path="tax.py"), result(findings=[]))
    resumed = desk.call("workflow_resume")
    assert (resumed.exit_code, resumed.value["agents"]) == (0, {"ran": 1, "replayed": 2, "failed": 0})


@pytest.mark.long
def test_feature_delivery_that_writes_nothing_is_incomplete(desk, cast):
    cast.part("Charge tax")
    cast.part("Divide this feature", result(decisions=[], tasks=["Add a rate"]))

    answer = desk.call("workflow_run", workflow="feature-delivery", args={"feature": "Charge tax"})

    assert answer.exit_code == 3 and "no file was changed" in answer.value["reason"]


@ONCE_OR_TWICE
def test_compliance_sweep(desk, cast, for_good):
    desk.configure(review={"blockOn": "critical"})
    desk.project.write({"tax.py": "RATE = 1\n", "notes.txt": "Words\n"})
    verdicts = {"cart.py": "breaches", "tax.py": "complies"}
    cast.part("List the rules", result(rules=[{"rule": "No negative totals", "files": ["*.py"]}]))
    cast.part(
        "Check these",
        READ,
        call("Read", file_path="tax.py"),
        result(findings=[], verdicts={}),
        result(findings=[FOUND], verdicts=verdicts),
    )
    cast.part("refute each", then=result(findings=[MISQUOTED if for_good else FOUND]))

    answer = desk.call("workflow_run", workflow="compliance-sweep")

    assert "'tax.py' is a required property" in "".join(cast.told("Check these"))
    assert answer.value["result"]["files"] == 2 and len(desk.call("findings").value) == int(not for_good)
    assert (answer.exit_code, "a finding was not filed" in answer.text) == (3 * for_good, for_good)


@ONCE_OR_TWICE
def test_feature_delivery(desk, cast, for_good):
    objection = result(unmet=["R1 has no test"], findings=[FOUND | {"path": "tax.py", "quote": "RATE = 1"}])
    for paper in ("the requirements", "a design record", "a threat model"):
        cast.part(f"Write {paper}", text(f"This is {paper}."))
    cast.part("Divide this feature", result(decisions=[], tasks=["Add a rate", "Add a note"]))
    cast.part("# Task\nAdd a rate", write("tax.py", "RATE = 1\n"))
    cast.part("# Task\nAdd a note", write("tax.md", "Tax\n"))
    cast.part("Mend what", write("test_tax.py", "import tax\n"))
    cast.part("Review this change", objection, objection if for_good else result(unmet=[], findings=[]))

    answer = desk.call("workflow_run", workflow="feature-delivery", args={"feature": "Charge tax"})

    assert list(desk.files(answer)) == ["tax.md", "tax.py", "test_tax.py"] and "R1 has" in cast.heard("Mend what")
    assert all(text in cast.heard("Review this change") for text in ("This is a threat model.", "+import tax"))
    assert answer.exit_code == len(desk.call("findings").value) == desk.proposal(answer)["partial"] == for_good


@pytest.mark.long
def test_the_reviewer_of_a_feature_sees_a_test_that_its_builder_deleted_in_silence(desk, cast):
    desk.project.commit({"test_cart.py": "def test_total(): ...\n"})
    cast.part("Charge tax")
    cast.part("Divide this feature", result(decisions=[], tasks=["Add a rate"]))
    cast.part("# Task\nAdd a rate", write("tax.py", "RATE = 1\n"), bash("rm test_cart.py"))
    cast.part("Review this change", result(unmet=[], findings=[]))

    desk.call("workflow_run", workflow="feature-delivery", args={"feature": "Charge tax"})

    assert "-def test_total" in cast.heard("Review this change")


@pytest.mark.parametrize(("folder", "unread"), [("./src", "src/routes.py"), ("absent", "no Python file in absent")])
def test_the_manuals_workflow_is_incomplete_if_it_has_read_nothing(desk, flows, cast, folder, unread):
    manual = (Path(__file__).parents[2] / "docs/workflows.md").read_text()
    flows.folder.mkdir(parents=True)
    (flows.folder / "routes.py").write_text(manual.partition("```python\n")[2].partition("```")[0])
    desk.project.commit({"src/routes.py": "ROUTES = []\n"})
    cast.part("Which routes", then=result(findings=[]))

    answer = desk.call("workflow_run", workflow="routes", args={"folder": folder})

    assert answer.exit_code == 3 and unread in answer.value["reason"]
