import json
import os

import pytest

from agentd.errors import UsageError
from agentd.orchestration.playbooks.runs import PlaybookRuns
from tests.support.desk import write
from tests.support.model import Hold, call, error, text
from tests.support.playbooks import SYNTHESIS, cue, deliver, plays, stopped_in_a_merge, task, wave
from tests.support.project import eventually

ONE, NONE = {"items": [1]}, {"items": []}
SOME = {"count": "a.items", "min": 1}


def run(desk, **params):
    return desk.call("playbook_run", **{"playbook": "job"} | params)


def test_artifacts_travel_by_path_and_are_read_as_summaries_unless_asked(desk, cast, shelve):
    shelve(
        wave("one", task("a")), wave("two", task("b", consumes=["a"], prompt="See {{part}}.")), inputs={"part": None}
    )
    reads = [
        call("BlackboardRead", **arguments)
        for arguments in ({}, {"path": "a/output"}, {"path": "a/output", "full": True})
    ]
    strays = [
        call("BlackboardRead", path="../run"),
        call("BlackboardWrite", name="../a/output", summary="s", content=1),
    ]
    plays(cast, a=deliver('{"items": ["NEEDLE"]}'), b=[*reads, *strays, *deliver(ONE)])

    answer = run(desk, goal="Sort it out", inputs={"part": "{{goal}}"})

    listing, summary, whole, missing, refused, _ = cast.told(cue("b"))
    told = cast.heard(cue("b"))
    assert (answer.exit_code, answer.value["state"], answer.value["result"]) == (0, "complete", "All is done.")
    assert "a/output" in told and "See {{goal}}." in told and "300 tokens" in told
    assert "a/output: A summary." in listing and "NEEDLE" in whole and "NEEDLE" not in told + listing + summary
    assert "no artifact" in missing and "Written" not in refused


def test_only_the_agent_with_an_invalid_artifact_is_sent_back(desk, cast, shelve):
    shelve(wave("one", task("a"), task("b")))
    plays(cast, a=[*deliver({"items": "many"}), *deliver(ONE)], b=deliver(ONE))

    assert run(desk).exit_code == 0
    assert "$.items: 'many' is not of type 'array'" in cast.heard(cue("a")) and len(cast.requests[cue("b")]) == 2


def test_after_two_failures_only_the_user_can_lower_the_criterion(desk, cast, shelve):
    file = shelve(wave("one", task("a"), exit=[{"value": "a.score", "min": 0.8}]))
    plays(cast, a=[*deliver(ONE | {"score": 0.5}), *deliver(ONE | {"score": 0.6}, "No higher.")])

    stopped = run(desk)
    line = int(stopped.text.partition(f"{file}:")[2].split()[0])
    assert (stopped.exit_code, stopped.value["state"]) == (1, "failed") and not cast.requests[cue("_synthesis")]
    assert (
        "a.score is 0.6, and must be at least 0.8" in stopped.text and "Sent back a, as a.score is 0.5" in stopped.text
    )
    assert "No higher." in stopped.text and '"a.score"' in file.read_text().splitlines()[line]

    file.write_text(file.read_text().replace("0.8", "0.6"))
    assert desk.call("playbook_resume", run=stopped.value["job"]).exit_code == 0 and len(cast.requests[cue("a")]) == 4
    with pytest.raises(UsageError, match="is complete"):
        desk.call("playbook_resume", run=stopped.value["run"])


def test_a_repositorys_command_needs_trust_and_leaves_nothing_behind(desk, cast):
    gate = {"command": "touch litter; test -f a.txt || { echo MISSING; false; }"}
    desk.project.commit({".agentd/playbooks/job.yml": json.dumps({"waves": [wave("one", task("a"), exit=[gate])]})})
    plays(cast, a=[*deliver(ONE), write("a.txt", "a\n"), text("Mended.")])

    with pytest.raises(UsageError, match=r"job\.yml:1: the command .* is not trusted"):
        run(desk)
    assert not desk.model.requests
    cast.part("Say OK")
    assert "not applied: playbooks.job" in [diagnosis["detail"] for diagnosis in desk.call("doctor").value]
    desk.call("trust", accept=desk.call("trust").value["digest"])

    assert desk.files(run(desk)) == {"a.txt": "a\n"} and "> MISSING" in cast.heard(cue("a"))


def test_an_outage_is_no_gate_failure_and_finished_tasks_are_not_paid_again(desk, cast, shelve):
    shelve(wave("one", task("a"), task("b"), exit=[SOME]))
    plays(cast, a=[write("a.txt", "a\n"), *deliver(ONE)], b=[error(401), *deliver(ONE)])

    stopped = run(desk, allowed_tools=["Write"])
    assert (stopped.exit_code, stopped.value["failures"]) == (3, []) and desk.proposal(stopped)["partial"]

    resumed = desk.call("playbook_resume")
    assert resumed.exit_code == 0 and desk.files(resumed) == {"a.txt": "a\n"} and not desk.proposal(resumed)["partial"]
    assert len(cast.requests[cue("a")]) == 3 and "Bash" not in cast.requests[cue("b")][-1].tools
    assert desk.call("playbook_status").value["usage"]["requests"] == 7


def test_a_run_pauses_between_waves_when_asked_and_where_planned(desk, cast, shelve):
    shelve(wave("one", task("a")), wave("two", task("b"), pause=True))
    hold = Hold(text("Done."))
    plays(cast, a=[deliver(ONE)[0], hold], b=deliver(ONE))

    running = desk.start("playbook_run", playbook="job")
    desk.reach(hold)
    with pytest.raises(UsageError, match="is running"):
        desk.call("playbook_resume")
    desk.call("playbook_pause")
    hold.release()
    answers = [desk.finish(running), desk.call("playbook_resume"), desk.call("playbook_resume")]

    assert [(answer.exit_code, answer.value["state"], len(answer.value["passed"])) for answer in answers] == [
        (3, "paused", 1),
        (3, "paused", 2),
        (0, "complete", 3),
    ]


def test_a_run_begins_with_memory_and_ends_by_proposing_to_it(desk, cast, shelve):
    note = desk.call("memory_add", text="Totals are kept in cents").value["id"]
    shelve(wave("one", task("a")), departures=[{"decision": note, "why": "Yen have none."}])
    synthesis = SYNTHESIS | {"disagreements": ["A and B differ."], "risks": ["Rounding may drift."]}
    plays(cast, synthesis, a=[call("BlackboardRead", path="_run/plan"), *deliver(ONE)])

    answer = run(desk, goal="Rework the totals")

    assert answer.value["plan"]["schema"] == "plan.v1" and answer.value["plan"]["decisions"][0]["id"] == note
    assert "kept in cents" in cast.told(cue("a"))[0] and "Yen have none." in answer.text and "A and B" in answer.text
    assert [(note["kind"], note["text"]) for note in desk.call("memory_inbox").value] == [
        ("risk", "Rounding may drift.")
    ]


def test_the_synthesis_answers_for_a_note_that_the_playbook_could_not_know(desk, cast, shelve):
    note = desk.call("memory_add", text="Totals are kept in cents").value["id"]
    shelve(wave("one", task("a")))
    plays(cast, a=deliver(ONE))
    answers = ({note: "departed"}, {note: "departed: yen have none"})
    cast.part(cue("_synthesis"), *(step for said in answers for step in deliver(SYNTHESIS | {"answers": said})))

    answer = run(desk, goal="Rework the totals")

    assert answer.exit_code == 0 and "kept in cents (departed: yen have none)" in answer.text


def test_old_runs_expire_but_a_newer_agentds_is_left_alone(desk):
    folder = desk.daemon.folder / "blackboard"
    for name, format in (("rold", 1), ("rnew", 2)):
        (folder / name).mkdir(parents=True)
        (folder / name / "run.json").write_text(json.dumps({"format": format}))
        os.utime(folder / name, (0, 0))

    assert desk.call("gc").value["blackboards"] == 1 and os.listdir(folder) == ["rnew"]
    with pytest.raises(UsageError, match="newer agentd"):
        PlaybookRuns(desk.daemon.folder).find("rnew")


@pytest.mark.long
def test_a_run_is_resumed_after_the_daemon_is_killed(project, cast, tmp_path):
    file = tmp_path / "job.yaml"
    file.write_text(json.dumps({"waves": [wave("one", task("a")), wave("two", task("b"))]}))
    hold = Hold(text("Never heard."))
    plays(cast, a=[write("a.txt", "a\n"), *deliver(ONE)], b=[hold, *deliver(NONE)])

    with project.start("agentd", "playbook", "run", "../job.yaml") as client:
        assert hold.reached.wait(60)
        project.kill_daemon()
        client.communicate()
    file.unlink()

    assert [run["state"] for run in project.json("playbook", "runs")] == ["interrupted"]
    [proposal] = project.json("playbook", "resume")["proposals"]
    assert [file["path"] for file in proposal["files"]] == ["a.txt"] and len(cast.requests[cue("a")]) == 3


def test_a_task_that_is_stopped_while_its_files_are_merged_is_not_paid_again(desk, cast, shelve, monkeypatch):
    shelve(wave("one", task("a")))
    plays(cast, a=[write("a.txt", "a\n"), *deliver(ONE)])

    with stopped_in_a_merge(desk, monkeypatch, after=False):
        assert run(desk).exit_code == 3
    resumed = desk.call("playbook_resume")

    assert (resumed.exit_code, desk.files(resumed), len(cast.requests[cue("a")])) == (0, {"a.txt": "a\n"}, 3)


def test_a_changed_task_must_deliver_anew_and_meet_the_later_gates_again(desk, cast, shelve):
    file = shelve(wave("one", task("a", prompt="Old words.")), wave("two", task("b"), exit=[SOME], pause=True))
    plays(cast, a=[*deliver(ONE), text("It is there already."), *deliver(NONE)], b=deliver(ONE))
    run(desk)

    file.write_text(file.read_text().replace("Old words", "New words"))
    problems = [failure["misses"][0]["problem"] for failure in desk.call("playbook_resume").value["failures"]]

    assert problems[0] == "a/output: it was not written" and "must be at least 1" in problems[-1]


def test_resume_takes_the_latest_run_that_is_unfinished(desk, cast, shelve):
    shelve(wave("one", task("a")))
    plays(cast, a=deliver(ONE) * 2)
    cast.part(cue("_synthesis"), *deliver(SYNTHESIS) * 2)

    paused, _ = run(desk, pause=True), run(desk)

    assert desk.call("playbook_resume").value["run"] == paused.value["run"]


@pytest.mark.parametrize("command", ["true && touch x", 'eval "$(echo touch x)"'])
def test_deny_rules_hold_for_the_users_own_commands(desk, cast, shelve, command):
    desk.configure(permissions={"deny": ["Bash(touch *)"], "askSeconds": 0})
    shelve(wave("one", task("a"), exit=[{"command": command}]))
    plays(cast, a=deliver(ONE))

    answer = run(desk)

    assert (answer.exit_code, answer.value["failures"]) == (3, []) and "Permission denied" in answer.text


@pytest.mark.parametrize(
    ("edited", "redone"), [("cart.py", ["survey", "user"]), pytest.param("other.py", [], marks=pytest.mark.long)]
)
def test_a_task_is_done_again_if_the_user_has_changed_what_it_looked_at(desk, cast, shelve, edited, redone):
    shelve(wave("one", task("survey"), task("build")), wave("two", task("user", consumes=["survey"]), pause=True))
    survey = [call("Read", file_path="cart.py"), *deliver(ONE) * 2]
    plays(cast, survey=survey, build=[write("a.txt", "a\n"), *deliver(ONE)], user=deliver(ONE, "Old.") + deliver(ONE))
    desk.call("apply", id=run(desk).value["proposal"], force=True)
    (desk.project.path / edited).write_text("TOTAL = 1\n")
    before = {name: len(cast.requests[cue(name)]) for name in ("survey", "build", "user")}

    assert desk.call("playbook_resume").exit_code == 0
    assert [name for name, count in before.items() if len(cast.requests[cue(name)]) > count] == redone


def test_a_task_is_done_again_if_an_earlier_one_is_and_changes_what_it_looked_at(desk, cast, shelve):
    file = shelve(wave("one", task("a", prompt="Old words.")), wave("two", task("b"), task("c"), pause=True))
    search = [call("Grep", pattern="needle"), *deliver(ONE) * 2]
    plays(cast, a=[*deliver(ONE), write("a.txt", "needle\n"), *deliver(ONE)], b=search, c=deliver(ONE))
    run(desk)
    file.write_text(file.read_text().replace("Old words", "New words"))

    assert desk.call("playbook_resume").exit_code == 0
    assert "have changed: a.txt" in cast.heard(cue("b")) and len(cast.requests[cue("c")]) == 2


@pytest.mark.long
def test_the_gates_must_hold_on_the_users_files_even_after_the_synthesis(desk, cast, shelve):
    desk.project.commit({"ok.py": "1\n"})
    shelve(wave("one", task("a"), exit=[{"command": "test -f ok.py"}]))
    plays(cast, a=[write("a.txt", "a\n"), *deliver(ONE) * 2])
    desk.configure(checks=["sleep 60"])
    running = desk.start("playbook_run", playbook="job", events=True)
    desk.meanwhile(eventually, lambda: "checking: sleep" in str(desk.pushed))
    desk.call("cancel")
    desk.call("apply", id=desk.finish(running).value["proposal"], force=True)
    desk.configure()
    (desk.project.path / "ok.py").unlink()

    assert desk.call("playbook_resume").exit_code == 1
