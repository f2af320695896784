from tests.support.desk import write
from tests.support.model import call, text
from tests.support.playbooks import cue, deliver, plays, task, wave

ONE = {"items": [1]}
SOME = {"count": "a.items", "min": 1}
ROLE = "# Planning"


def orchestrate(desk, **params):
    return desk.call("edit", **{"instruction": "Rework the totals", "kind": "run", "agent": "orchestrator"} | params)


def plan(*waves, **more):
    return call("RunPlan", waves=list(waves), **more)


def test_it_declines_in_one_line(desk, cast):
    cast.part(ROLE, text("This does not divide.\nUse agentd edit."))

    answer = orchestrate(desk)

    assert (answer.exit_code, answer.value["run"], answer.text) == (0, None, "This does not divide. Use agentd edit.")
    assert "- explore:" in (tools := str(cast.requests[ROLE][0].body["tools"])) and "- orchestrator:" not in tools


def test_a_faulty_plan_comes_back_and_a_valid_one_runs(desk, cast):
    note = desk.call("memory_add", text="Totals are kept in cents").value["id"]
    faulty = plan(wave("one", task("a"), task("b", consumes=["a"])), departures=[{"decision": "x", "why": "So."}])
    valid = plan(
        wave("one", task("a"), exit=[{"command": "test -f a.txt", "sendBack": ["a"]}]),
        answers=[{"decision": note, "verdict": "followed"}],
    )
    cast.part(ROLE, faulty, valid)
    plays(cast, a=[write("a.txt", "a\n"), *deliver(ONE)])

    answer = orchestrate(desk)

    [refusal] = cast.told(ROLE)
    assert all(
        part in refusal
        for part in ("in its own wave", "needs an exit criterion", "no note x", f"whether the note {note}")
    )
    assert "kept in cents" in cast.heard(ROLE) and answer.value["plan"]["decisions"][0]["id"] == note
    assert (answer.exit_code, answer.value["result"], desk.files(answer)) == (0, "All is done.", {"a.txt": "a\n"})


def test_it_cannot_replace_a_plan_that_failed_but_the_user_can_resume_it(desk, cast):
    cast.part(ROLE, plan(wave("one", task("a"), exit=[SOME])), plan(wave("one", task("a"), exit=[SOME | {"min": 0}])))
    plays(cast, a=[*deliver({"items": []}), text("None."), *deliver(ONE)])

    failed = orchestrate(desk)
    assert (failed.exit_code, failed.value["state"], len(cast.requests[ROLE])) == (1, "failed", 1)

    orchestrate(desk, instruction="Try a lower bar", resume=failed.value["job"])
    assert "The plan is frozen" in cast.told(ROLE)[-1]

    assert desk.call("playbook_resume").exit_code == 0 and "must be at least 1" in cast.heard(cue("a"))


def test_its_commands_pass_the_permission_chain_also_after_a_resume(desk, cast):
    desk.configure(permissions={"deny": ["Bash(touch *)"]})
    cast.part(ROLE, plan(wave("one", task("a"), exit=[{"command": "touch x"}])))
    plays(cast, a=deliver(ONE))

    for answer in (orchestrate(desk), desk.call("playbook_resume")):
        assert (answer.exit_code, answer.value["failures"]) == (3, []) and "Permission denied" in answer.text
