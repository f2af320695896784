"""An agent's work on a proposal: stopped early, revised, resumed, and handled afterwards."""

import pytest

from agentd.errors import AgentdError, UsageError
from tests.support.desk import bash, replace, write
from tests.support.model import error, reply, text
from tests.support.project import CART, eventually

DONE = text("Done.")
DOLLAR = {"input_tokens": 500_000, "output_tokens": 0, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}


def test_the_answer_says_that_a_request_expired(desk):
    desk.configure(permissions={"allow": ["Edit"], "ask": ["Bash"], "askSeconds": 0.01})

    answer = desk.edit(write("a", "1"), bash("make"), DONE)

    assert "1 request of the agent expired unanswered" in answer.text


def test_work_that_runs_out_of_budget_is_kept_as_partial(desk):
    answer = desk.edit(write("a", "1"), reply(write("b", "2"), usage=DOLLAR), max_cost=0.5)

    proposal = desk.proposal(answer)
    assert (answer.exit_code, answer.value["status"]) == (3, "incomplete")
    assert proposal["partial"] and "ceiling" in proposal["reason"] and proposal["usage"] == answer.value["usage"]
    assert desk.files(answer)["a"] == "1"
    assert "It is partial" in desk.call("apply", id=proposal["id"]).text


def test_work_cancelled_in_the_middle_of_a_call_is_kept_and_can_be_revised(desk, model, tmp_path):
    model.script(bash("echo half > a; touch running.pyc; sleep 60"))
    job = desk.start("edit", instruction="Write a")
    desk.meanwhile(eventually, lambda: any(tmp_path.glob("home/.cache/**/running.pyc")))
    [working] = desk.call("proposals").value
    with pytest.raises(UsageError, match="still being worked on"):
        desk.call("apply", id=working["id"])

    desk.call("cancel")

    stopped = desk.finish(job)
    assert stopped.exit_code == 3 and desk.proposal(stopped)["partial"] and desk.files(stopped) == {"a": "half\n"}
    revised = desk.edit(write("b", "rest\n"), DONE, proposal=working["id"], instruction="Go on")
    assert model.requests[1].results[0].is_error
    assert desk.files(revised) == {"a": "half\n", "b": "rest\n"} and not desk.proposal(revised)["partial"]


def test_a_revision_continues_the_conversation_and_adds_to_the_cost(desk, model):
    first = desk.edit(write("a", "1"), text("Wrote a."))

    second = desk.edit(write("b", "2"), text("Wrote b."), proposal=first.value["proposal"][:4], instruction="And b")

    request = model.requests[2]
    assert (request.prompt, request.turn) == ("Make a change", 2) and "And b" in request.last_text
    assert second.value["proposal"] == first.value["proposal"] and desk.files(second) == {"a": "1", "b": "2"}
    assert desk.proposal(second)["usage"]["requests"] == 4


def test_a_revision_that_fails_before_it_changes_anything_leaves_the_proposal_whole(desk):
    desk.configure(checks=["true"])
    first = desk.edit(write("a", "1"), DONE)

    failed = desk.edit(error(400), proposal=first.value["proposal"])

    proposal = desk.proposal(first)
    assert failed.exit_code == 3
    assert (proposal["state"], proposal["partial"], proposal["checks"][0]["status"]) == ("ready", False, "passed")


def test_a_question_makes_no_proposal_and_its_job_can_be_resumed(desk, project, model):
    asked = desk.edit(text("It adds up prices."), kind="run", instruction="What does cart.py do?")
    assert (asked.exit_code, asked.text, asked.value["proposal"]) == (0, "It adds up prices.", None)
    assert desk.call("proposals").value == []
    project.write({"later.txt": "later\n"})

    resumed = desk.edit(bash("cp later.txt copy.txt"), DONE, kind="run", resume=asked.value["job"])

    assert model.requests[1].prompt == "What does cart.py do?"
    assert desk.files(resumed) == {"copy.txt": "later\n"}


def test_a_conflict_changes_nothing_and_undo_keeps_later_edits(desk, project):
    name = desk.edit(*replace("amount - discount", "0"), write("new", ""), DONE).value["proposal"]
    project.write({"cart.py": CART.replace("amount - discount", "1")})
    with pytest.raises(AgentdError, match=r"cart\.py") as conflict:
        desk.call("apply", id=name)
    assert conflict.value.exit_code == 1 and not (project.path / "new").exists()

    project.write({"cart.py": CART})
    assert desk.call("apply", id=name).value["files"] == ["cart.py", "new"]
    project.write({"cart.py": "# Mine.\n" + (project.path / "cart.py").read_text()})
    desk.call("undo", id=name)

    assert (project.path / "cart.py").read_text() == "# Mine.\n" + CART and not (project.path / "new").exists()


def test_gc_removes_an_old_discarded_proposal_but_never_a_waiting_one(desk, project):
    kept, discarded = (desk.edit(write(name, ""), DONE).value["proposal"] for name in "ab")
    desk.call("discard", id=discarded)
    assert [proposal["id"] for proposal in desk.call("proposals").value] == [kept]
    with pytest.raises(UsageError, match="was discarded"):
        desk.call("apply", id=discarded)

    desk.configure(retentionDays=1e-9)
    removed = desk.call("gc").value
    project.git("gc", "--quiet", "--prune=now")

    assert (removed["proposals"], removed["worktrees"]) == (1, 1)
    assert desk.call("apply", id=kept).value["files"] == ["a"]
