"""A review by a team: who reads, what is paid for, and how its members' words become one report."""

import re

import pytest

from agentd.store.team_files.team import TeamFiles
from tests.support.desk import FIX, write
from tests.support.lsp import editing, story, until
from tests.support.model import Hold, error, text
from tests.support.project import BUG, BUGGY_CART, eventually, is_verifier, report, reproduced, verdict
from tests.support.sandbox import needs_sandbox

# A change that calls for the correctness, security and concurrency specialists.
CHANGE = {"cart.py": BUGGY_CART, "pay.py": "def pay(token, lock):\n    with lock:\n        return token.charge(8)\n"}
TRIO = ["correctness", "security", "concurrency"]
MINOR = BUG | {"severity": "medium"}
CALLER = {"path": "pay.py", "quote": "return token.charge(8)"}
REPRODUCE = [
    write("repro.py", "from cart import total\nassert total([10], 2) == 8\n"),
    reproduced("python -S repro.py"),
]


def member(request):
    if speciality := re.search(r"^# Your speciality: (\w+)", request.prompt, re.MULTILINE):
        return speciality[1]
    return "advocate" if is_verifier(request) else "reviewer"


def team(model, **parts):
    """A part is one step, a step for each turn, or a function of the request."""
    parts = {"advocate": verdict()} | parts

    def respond(request):
        part = parts.get(member(request), report())
        return part[request.turn] if isinstance(part, list) else part(request) if callable(part) else part

    model.requests.clear()
    model.respond(respond)


def asked(model):
    return sorted(map(member, model.requests))


def deep(desk, **params):
    return desk.call("review", **{"scope": {"kind": "unpushed"}, "depth": "deep"} | params)


def flat(answer):
    return " ".join(answer.text.split())


@pytest.fixture(autouse=True)
def change(project):
    project.commit(CHANGE)


def test_specialists_share_one_cached_pack_and_the_team_is_on_record(desk, model):
    team(model)

    answer = deep(desk)

    first, *siblings = model.requests
    assert asked(model) == sorted(TRIO) and first.usage["cache_read_input_tokens"] == 0
    # More than the system prompt and tools: only the role is new.
    assert all(sibling.tokens - sibling.usage["cache_read_input_tokens"] < 1200 for sibling in siblings)
    assert len({sibling.usage["cache_read_input_tokens"] for sibling in siblings}) == 1
    assert answer.exit_code == 0 and {file["read"] for file in answer.value["coverage"]} == {"full"}
    assert 'security ("token" in pay.py)' in flat(answer) and "tests (no sign of tests)" in flat(answer)
    board = TeamFiles(desk.daemon.folder, answer.value["team"])
    tasks, roster = board.tasks.all(), board.roster()
    assert [(task.owner, task.status) for task in tasks] == [(n, "completed") for n in [*TRIO, "advocate"]]
    assert tasks[3].blocked_by == ["1", "2", "3"] and roster.job == answer.value["job"]
    assert {member.state for member in roster.members} == {"stopped"}
    assert sum(member.usage.cost_usd for member in roster.members) == pytest.approx(answer.value["usage"]["cost_usd"])


def test_a_dry_run_shows_what_each_specialist_is_sent(desk, model):
    team(model)

    preview = deep(desk, dry_run=True)

    assert not model.requests and preview.text.count("# The change") == 1
    deep(desk)
    sent = {(request.system, request.prompt.replace("\n\n", "\n")) for request in model.requests}
    assert {
        (request["system"], request["prompt"].replace("\n\n", "\n")) for request in preview.value["requests"]
    } == sent


def test_duplicates_merge_and_distinct_defects_of_one_line_do_not(desk, model):
    reworded = MINOR | {"title": "Total has the discount added", "line": 2}
    obscure = MINOR | {"title": "Customers overpay", "explanation": "A coupon raises the bill."}
    other = MINOR | {"title": "A discount of None crashes", "explanation": "It raises TypeError."}

    def advocate(request):
        claim, _, beside = request.prompt.partition("# Other findings")
        same = re.search(r"## (\w+)\n.*\n> (The discount is added|Customers overpay)", beside)
        return verdict(same_as=None if other["title"] in claim else same[1])

    team(
        model,
        correctness=report(MINOR),
        security=report(reworded, other),
        concurrency=report(obscure),
        advocate=advocate,
    )

    findings = deep(desk).value["findings"]

    assert sorted(sorted(finding["found_by"]) for finding in findings) == [sorted(TRIO), ["security"]]
    assert asked(model).count("advocate") == 3 and {finding["evidence"] for finding in findings} == {"verified"}
    assert len(desk.call("findings").value) == 2


def test_the_better_supported_severity_stands_and_both_are_shown(desk, model):
    team(model, correctness=report(MINOR | {"evidence": CALLER}), security=report(BUG | {"severity": "critical"}))

    answer = deep(desk)

    [finding] = answer.value["findings"]
    [dispute] = finding["disagreements"]
    assert (finding["severity"], dispute["about"], dispute["better_supported"]) == ("medium", "severity", "correctness")
    assert "security says critical" in answer.text and "(cites pay.py:3)" in flat(answer)
    [result] = deep(desk, sarif=True).value["runs"][0]["results"]
    assert dispute["summary"] in result["message"]["text"]


@pytest.mark.parametrize(
    ("specialists", "advocates", "winner"),
    [
        (None, None, "advocate"),
        (CALLER, CALLER, "advocate"),
        (CALLER, None, "correctness"),
        (None, CALLER | {"quote": "assert discount == 0"}, "correctness"),
    ],
)
def test_a_refutation_is_weighed_by_its_evidence_and_never_hidden(desk, model, specialists, advocates, winner):
    denial = verdict("refuted", "It is a surcharge.", evidence=advocates, settled_by="made-up")
    team(model, correctness=report(BUG | {"evidence": specialists}), advocate=denial)

    answer = deep(desk)

    stands = winner != "advocate"
    [finding] = answer.value["findings" if stands else "refuted"]
    assert answer.exit_code == stands
    assert (finding["disagreements"][0]["better_supported"], finding["evidence"]) == (winner, "reported")
    assert "advocate says no defect: It is a surcharge." in answer.text and f"supported: {winner}" in answer.text


@needs_sandbox
def test_a_grave_finding_is_proven_and_nothing_is_paid_for_twice(desk, model):
    team(model, security=report(BUG), advocate=REPRODUCE)

    [finding] = deep(desk).value["findings"]

    assert (finding["evidence"], finding["proof"]["passes"]) == ("proven", "base")
    team(model)
    for depth in ("deep", "standard"):
        again = deep(desk, depth=depth).value
        assert again["cached"] and again["findings"] == [finding] and not model.requests

    team(model, security=report(BUG), advocate=verdict("refuted", evidence=CALLER))
    [disputed] = deep(desk, no_cache=True).value["findings"]
    assert "reproduction" in disputed["disagreements"][0]["why"]


def test_a_challenge_that_the_api_refuses_makes_it_incomplete_and_only_that_is_tried_again(desk, model):
    team(model, correctness=report(BUG), advocate=error(403))
    first = deep(desk).value
    assert (first["status"], first["blocking"]) == ("incomplete", True) and "could not be verified" in first["reason"]

    team(model)
    assert deep(desk).value["status"] == "complete" and asked(model) == ["advocate"]


def test_a_specialist_that_fails_is_named_and_alone_reads_again(desk, model):
    team(model, correctness=report(MINOR), security=text("Looks fine."))

    answer = deep(desk)

    review = answer.value
    assert answer.exit_code == 3 and "the security specialist did not finish" in review["reason"]
    assert {(file["read"], file["why"]) for file in review["coverage"]} == {("partial", "missed by security")}
    assert [specialist["state"] for specialist in review["specialists"][:3]] == ["finished", "failed", "finished"]
    members = TeamFiles(desk.daemon.folder, review["team"]).roster().members
    assert [member.name for member in members if member.state == "dead"] == ["security"]

    team(model)
    second = deep(desk).value
    assert asked(model) == ["security"] and (second["status"], second["findings"]) == ("complete", review["findings"])


def test_a_shard_that_overflows_is_halved_without_failing_anyone(desk, model):
    too_long = error(413)
    team(model, security=lambda request: report() if "reviewed separately" in request.prompt else too_long)

    review = deep(desk).value

    assert review["status"] == "complete" and asked(model).count("correctness") == 1
    assert [specialist["state"] for specialist in review["specialists"][:3]] == ["finished"] * 3


def test_a_push_that_stops_waiting_is_blocked_by_what_one_specialist_has_found(desk, model):
    slow = Hold(report())
    team(model, correctness=report(BUG), security=slow)
    running = desk.start("review", scope={"kind": "unpushed"}, depth="deep")
    desk.reach(slow)
    desk.configure(review={"depth": "deep", "waitSeconds": 0}, permissions={"allow": ["Bash", "Edit"]})

    [early] = eventually(lambda: [r for r in desk.call("gate", scope={"kind": "unpushed"}).value if r["findings"]])

    assert (early["status"], early["blocking"]) == ("incomplete", True)
    slow.release()
    assert [finding["id"] for finding in desk.finish(running).value["findings"]] == [early["findings"][0]["id"]]


def test_a_standard_reading_does_not_pass_but_its_open_finding_is_challenged(desk, model):
    team(model, reviewer=report(MINOR))
    [before] = deep(desk, depth="standard").value["findings"]

    team(model)
    [after] = deep(desk).value["findings"]

    assert asked(model) == sorted([*TRIO, "advocate"]) and after["id"] == before["id"]


def test_a_dismissal_holds_in_any_specialists_words(desk, model):
    team(model, correctness=report(MINOR))
    [finding] = deep(desk).value["findings"]
    desk.call("dismiss", id=finding["id"])
    reworded = MINOR | {"title": "Customers overpay", "explanation": "A coupon raises the bill.", "evidence": CALLER}
    denial = verdict("refuted", settled_by=finding["id"])
    team(model, correctness=report(reworded), security=report(MINOR), advocate=denial)

    review = deep(desk, no_cache=True).value

    assert not review["findings"] and [finding["id"] for finding in review["dismissed"]] == [finding["id"]]


def test_a_specialist_that_a_later_commit_calls_for_is_alone_in_reading_the_earlier_files(desk, model, project):
    team(model)
    deep(desk)
    project.commit({"test_cart.py": "assert True\n"})
    team(model)

    assert deep(desk).value["status"] == "complete"

    assert [member(request) for request in model.requests if "## pay.py (new file)" in request.prompt] == ["tests"]


def test_the_second_review_of_a_fix_is_no_deep_one(desk, model):
    desk.configure(review={"depth": "deep"})
    team(model, correctness=report(MINOR))
    [finding] = deep(desk, depth=None).value["findings"]
    team(model)

    assert desk.fix(finding["id"], *FIX).exit_code == 0

    assert set(asked(model)).isdisjoint(TRIO)


@story
@needs_sandbox
@pytest.mark.long
async def test_a_push_is_stopped_by_a_deep_review_whose_disagreements_reach_the_editor(project, model):
    project.configure(review={"depth": "deep"}, permissions={"allow": ["Bash", "Edit"]})
    project.agentd("init")
    doubtful = MINOR | {"quote": "amount = sum(prices)", "title": "Floats lose cents"}

    def advocate(request):
        return verdict("refuted", "They are integers.") if "Floats" in request.prompt else REPRODUCE[request.turn]

    team(model, correctness=report(MINOR, doubtful), security=report(BUG), advocate=advocate)

    push = project.push()

    assert push.returncode and "proven" in push.stderr and "Better supported: advocate" in push.stderr
    async with editing(project) as editor:
        editor.open("cart.py")
        await editor.run("review", scope="branch")
        await until(lambda: editor.diagnostics("cart.py") and "They are integers" in str(editor.messages))
        [diagnostic] = editor.diagnostics("cart.py")
    assert all(text in diagnostic.message for text in ("correctness says medium", "Better supported: advocate"))
    assert diagnostic.message.endswith("passes on the base): python -S repro.py\nAssertionError")


@pytest.mark.parametrize("command", ["restore", pytest.param("prove", marks=pytest.mark.long)])
def test_what_the_advocate_set_aside_can_be_read_and_overruled(desk, model, command):
    sloppy = BUG | {"severity": "Critical", "path": "b/cart.py", "evidence": "none"}
    team(model, correctness=report(sloppy), advocate=verdict("Refuted", "It is a surcharge."))
    answer = deep(desk)
    name = answer.value["refuted"][0]["id"]
    assert f"agentd restore {name}" in answer.text and "It is a surcharge." in desk.call("findings", id=name).text

    team(model, advocate=REPRODUCE)
    desk.call(command, id=name)

    assert [finding["id"] for finding in desk.call("findings").value] == [name]
    assert deep(desk).exit_code == 1
