"""What sub-agents leave undone is on the job's account until agentd sees it mended."""

import pytest

from tests.runner.test_subagents import READ, define, run
from tests.support.cast import agent
from tests.support.desk import replace, write
from tests.support.model import Hold, call, error, reply, text
from tests.support.project import eventually

HALF_AN_EDIT = replace("amount - discount", "amount - rebate")


def keys(answer):
    return [shortfall["key"] for shortfall in answer.value["shortfalls"]]


def test_a_sub_agent_that_stops_halfway_makes_the_job_incomplete_whatever_its_parent_says(desk, cast):
    define(desk, "brief", "maxTurns: 2")
    cast.part("MAIN", agent("CHILD", subagent_type="brief"), text("Renamed it."))
    cast.part("CHILD", *HALF_AN_EDIT, READ)

    answer = run(desk)

    [proposal] = answer.value["proposals"]
    assert (answer.exit_code, answer.value["status"], keys(answer)) == (3, "incomplete", ["agent:brief-1"])
    assert proposal["partial"] and "brief-1" in proposal["reason"]
    assert "Incomplete: the sub-agent brief-1 did not finish" in answer.text and "--resume" in answer.text
    assert desk.daemon.store.job(answer.value["job"]).state == "incomplete"

    job = answer.value["job"]
    assert desk.call("compact", id=job).exit_code == 0
    cast.part("OTHER")
    cast.part(
        "counts as unfinished", READ, write("cart.py", "# Something else.\n"), agent("OTHER", subagent_type="brief")
    )
    changed = run(desk, instruction="Add a comment", resume=job)

    assert (keys(changed), changed.value["proposals"][0]["state"]) == (["agent:brief-1"], "partial")
    assert f"agentd apply {proposal['id']}" in changed.text and "prompt:\n> CHILD" in cast.heard("counts as unfinished")

    cast.part("CHILD")
    cast.part("counts as unfinished", agent("CHILD"))
    mended = run(desk, instruction="Finish it", resume=job)

    assert (mended.exit_code, mended.value["proposals"][0]["state"]) == (0, "ready")


def test_an_interrupted_writer_counts_in_a_chat_until_the_user_takes_the_work_as_it_is(desk, cast):
    held = Hold(text("Never."))
    cast.part("MAIN", agent("CHILD", name="kid"))
    cast.part("CHILD", *HALF_AN_EDIT, held)
    task = desk.start("edit", instruction="MAIN", kind="run", chat=True)
    desk.reach(held)
    desk.call("cancel")
    job = desk.finish(task).value["job"]
    cast.part("Do something else", write("other.txt", "1\n"))

    later = run(desk, instruction="Do something else", resume=job, chat=True)

    [proposal] = later.value["proposals"]
    assert (keys(later), proposal["state"]) == (["agent:kid"], "partial")
    desk.call("apply", id=proposal["id"])
    assert run(desk, instruction="Thanks", resume=job, chat=True).exit_code == 0


@pytest.mark.long
def test_after_a_crash_finished_work_is_kept_and_the_task_that_was_cut_short_counts_until_it_is_done(project, cast):
    held = Hold(text("Never."))
    cast.part("MAIN", agent("QUICK", subagent_type="explore"), agent("CHILD", name="kid"))
    cast.part("QUICK", text("It is 42."))
    cast.part("CHILD", write("half.txt", "1\n"), held)
    running = project.start("agentd", "run", "MAIN")
    assert held.reached.wait(40)
    project.kill_daemon()
    running.communicate()
    [proposal] = project.json("proposals")
    resume = ("run", "--resume", proposal["jobs"][0], "Go on")
    cast.part("Go on", text("All done."), text("Really."))

    for _ in range(2):
        assert "the sub-agent kid did not finish" in project.json(*resume, exit_code=3)["reason"]
        [proposal] = project.json("proposals")
        assert (proposal["state"], proposal["files"][0]["path"]) == ("partial", "half.txt")
    assert "It is 42." in str(cast.requests["Go on"][0].body) and len(cast.requests["QUICK"]) == 1

    cast.part("CHILD")
    cast.part("Go on", agent("CHILD"))
    assert project.json(*resume)["status"] == "complete" and project.json("proposals")[0]["state"] == "ready"


@pytest.mark.parametrize(
    ("second_try", "left"),
    [
        (agent("CHILD"), []),
        (call("SendMessage", to="kid", message="Go on."), []),
        (agent("CHILD, but only a part"), ["agent:kid"]),
    ],
)
def test_only_finishing_the_same_task_resolves_it(desk, cast, second_try, left):
    cast.part("MAIN", agent("CHILD", name="kid"), second_try)
    cast.part("CHILD", error(400, message="no such thing"))

    answer = run(desk)

    assert (keys(answer), answer.exit_code) == (left, 3 if left else 0)


def test_unmerged_work_counts_at_any_depth_and_until_a_later_turn_merges_it(desk, cast):
    cast.part("MAIN", agent("CHILD", name="kid", isolation="worktree"), text("Done."), call("Merge", agent="kid"))
    cast.part("CHILD", write("kid.txt", "1\n"), agent("DEEP", name="deep", isolation="worktree"))
    cast.part("DEEP", write("deep.txt", "2\n"))

    first = run(desk)
    second = run(desk, instruction="Merge it", resume=first.value["job"])

    assert keys(first) == ["agent:kid/deep:unmerged", "agent:kid:unmerged"]
    assert "the work of deep was not merged" in cast.told("MAIN")[0]
    assert "agent:kid:unmerged" not in keys(second) and desk.files(second) == {"kid.txt": "1\n"}


def test_blame_says_that_an_untracked_file_has_no_history(desk, cast):
    desk.project.write({"draft.py": "x = 1\n"})
    cast.part("MAIN", call("Blame", file_path="draft.py", line=1))

    run(desk)

    assert cast.told("MAIN") == ["draft.py is not tracked by git, so it has no history."]


def test_a_result_that_waits_behind_a_slower_call_is_saved_at_once_and_outlasts_a_cancel(desk, cast):
    slow = Hold(text("Never."))
    cast.part("MAIN", reply(agent("SLOW"), agent("QUICK")))
    cast.part("SLOW", slow)
    cast.part("QUICK", text("It is 42."))
    job = desk.start("edit", instruction="MAIN", kind="run")
    desk.reach(slow)
    [proposal] = desk.daemon.proposals.all()
    desk.meanwhile(eventually, lambda: "It is 42." in str(desk.daemon.proposals.conversation(proposal.id)))
    desk.call("cancel")
    cast.part("Go on")

    resumed = run(desk, instruction="Go on", resume=desk.finish(job).value["job"])

    assert keys(resumed) == ["agent:general-purpose-1"], "nobody has done the slow task"
    stopped, kept = cast.told("Go on")
    assert "was stopped" in stopped and "> It is 42." in kept


def test_a_background_agents_report_outlasts_a_crash_before_its_parent_has_read_it(desk, cast):
    busy, found = Hold(text("Never.")), Hold(text("It is 42."))
    cast.part("MAIN", agent("CHILD", run_in_background=True, subagent_type="explore"), busy)
    cast.part("CHILD", found)
    job = desk.start("edit", instruction="MAIN", kind="run")
    desk.reach(busy)
    found.release()
    kept, [proposal] = desk.daemon.proposals, desk.daemon.proposals.all()
    desk.meanwhile(eventually, lambda: "It is 42." in str(kept.conversation(proposal.id)))
    left_by_a_crash = kept.conversation(proposal.id)
    desk.call("cancel")
    cancelled = desk.finish(job)
    kept.conversation_file(proposal.id).save(left_by_a_crash)

    run(desk, instruction="Go on", resume=cancelled.value["job"])

    assert cast.heard("MAIN").count("It is 42.") == 1 and "will not report" not in cast.heard("MAIN")


def test_git_ignores_the_local_settings_after_any_command(desk):
    desk.call("jobs")
    desk.project.write({".agentd/settings.local.json": "{}"})

    assert desk.project.git("status", "--porcelain") == ""


def test_the_user_is_told_of_a_rules_file_that_was_cut(desk, cast):
    desk.project.write({"CLAUDE.md": "Be brief.\n" * 20_000})
    cast.part("MAIN")

    answer = run(desk)

    notices = [logged.event.message for logged in desk.pushed if logged.event.type == "notice"]
    assert notices == answer.value["notices"] == ["CLAUDE.md: cut, since the rules are too long together"]
