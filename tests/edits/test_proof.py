"""A finding is proven by exit codes that the daemon saw, and by nothing else."""

import pytest

from tests.support.desk import FIX, bash, replace, write
from tests.support.model import text
from tests.support.project import BUG, report, reproduced, verdict

TEST = write("repro.py", "from cart import total\nassert total([10], 2) == 8, total([10], 2)\n")
HAND_IN = reproduced("python -S repro.py")
GIVE_UP = verdict(reason="I cannot show it.")


def prove(desk, name, *steps):
    desk.model.script(*steps)
    return desk.call("prove", id=name)


def evidence(answer):
    finding = answer.value["finding"]
    return answer.exit_code, finding["evidence"], finding["proof"] and finding["proof"]["passes"]


def test_a_reproduction_that_passes_on_the_base_proves_its_finding_for_good(desk, project):
    name = desk.bug()

    answer = prove(desk, name, TEST, HAND_IN)

    assert evidence(answer) == (0, "proven", "base")
    project.git("gc", "--quiet", "--prune=now")
    [again] = desk.call("review", scope={"kind": "unpushed"}).value["findings"]
    shown = desk.call("findings", id=name).text
    assert again["evidence"] == "proven" and "python -S repro.py" in shown and "AssertionError: 12" in shown
    assert list(desk.files(desk.fix(name, *FIX, report(), keep_test=True))) == ["cart.py", "repro.py"]


@pytest.mark.long
def test_one_that_fails_everywhere_proves_nothing_until_it_passes_with_a_fix(desk):
    bug = BUG | {"path": "tax.py", "line": 1, "quote": "RATE = 20"}
    [name] = desk.findings({"tax.py": "RATE = 20\n"}, bug)

    answer = prove(desk, name, write("repro.py", "import tax\nassert tax.RATE < 1\n"), HAND_IN)
    assert evidence(answer) == (1, "verified", None) and "proves nothing" in answer.text

    fixed = desk.fix(name, *replace("20", "0.2", "tax.py"), text("Done."), report())
    assert list(desk.files(fixed)) == ["tax.py"]
    assert desk.call("findings").value[0]["evidence"] == "proven"
    assert evidence(prove(desk, name, write("repro.py", "import tax\nassert tax.RATE < 2\n"), HAND_IN))[2] == "fix"


def test_a_reproduction_overrules_a_reviewer_who_thinks_a_fix_or_its_revision_good(desk):
    name = desk.bug()
    prove(desk, name, TEST, HAND_IN)

    wrong = desk.fix(name, *replace("+ discount", "* discount"), text("Done."), report())
    assert (wrong.exit_code, desk.proposal(wrong)["fixes"]) == (1, {name: "remains"})

    revised = desk.edit(*replace("* discount", "/ discount"), text("Done."), report(), proposal=wrong.value["proposal"])
    assert (revised.exit_code, desk.proposal(revised)["fixes"]) == (1, {name: "remains"})


def test_one_that_passes_on_the_change_or_cannot_start_is_sent_back(desk, model):
    name = desk.bug()
    commands = map(reproduced, ("true", "no-such-program", "true"))

    answer = prove(desk, name, *commands)

    assert evidence(answer) == (1, "verified", None)
    assert "passes on the change" in model.requests[-2].results[0].text
    assert "could not start" in model.requests[-1].results[0].text


def test_its_edits_of_existing_files_do_not_count(desk, model):
    answer = prove(
        desk, desk.bug(), bash("echo 'raise SystemExit(1)' >> cart.py"), reproduced("python -S cart.py"), GIVE_UP
    )

    assert "may only add files" in model.requests[-1].results[0].text
    assert evidence(answer) == (1, "verified", None) and "passes on the change" in answer.text


def test_a_denied_command_is_never_run(desk, model, tmp_path):
    name = desk.bug()
    desk.configure(permissions={"allow": ["Bash"], "deny": ["Bash(touch *)"]}, sandbox={"enabled": False})

    answer = prove(desk, name, reproduced(f"touch {tmp_path}/ran; false"), GIVE_UP)

    assert "Permission denied" in model.requests[-1].results[0].text
    assert evidence(answer) == (1, "verified", None) and not (tmp_path / "ran").exists()


def test_a_long_output_reaches_the_verifier_as_a_preview_and_a_path(desk, model):
    prove(desk, desk.bug(), bash("seq 20000"), GIVE_UP)

    [result] = model.requests[-1].results
    assert "/texts/" in result.text and len(result.text) < 20_000
