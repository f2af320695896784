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

    cast.part("MAIN", text("It is all done."))
    only_words = run(desk, instruction="Is it done?", resume=answer.value["job"])
    cast.part("MAIN", READ, write("cart.py", "rebate = 1\n"))
    mended = run(desk, instruction="Finish it", resume=answer.value["job"])

    assert (only_words.exit_code, only_words.value["proposals"][0]["state"]) == (3, "partial")
    assert (mended.exit_code, mended.value["proposals"][0]["state"]) == (0, "ready")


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

    resumed = run(desk, instruction="Go on", resume=desk.finish(job).value["job"])

    assert keys(resumed) == ["agent:general-purpose-1"], "nobody has done the slow task"
    stopped, kept = cast.told("MAIN")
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
