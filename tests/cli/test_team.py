"""What `agentd team` shows of a team's files, and what it asks of the daemon."""

import json

import pytest

from agentd.cli.live import fitted
from agentd.errors import UsageError
from agentd.protocol import Usage
from agentd.protocol.status import Update
from agentd.protocol.teams import Member, Roster, TeamFrame
from agentd.store.team_files.team import TeamFiles
from agentd_lsp.state import team_row
from tests.support.direct import Direct
from tests.support.model import Hold, call, text
from tests.support.project import eventually
from tests.support.tax_team import ANN, GOAL, tax_team

KEY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"


def member(name, cost=0.0, **more):
    return Member(name=name, agent_id=f"{name}@shop", agent_type="general-purpose", usage=Usage(cost_usd=cost), **more)


def team(desk, name="shop", **fields):
    board = TeamFiles(desk.daemon.folder, name)
    members = [
        member("team-lead", 0.25, state="idle"),
        member("ann", 0.5, mode="plan", awaits_plan_approval=True),
        member("bob", state="dead", reason="the API is down"),
    ]
    board.create(Roster(**{"name": name, "goal": "Add taxes", "members": members} | fields))
    board.tasks.create("Write the table", "")
    board.tasks.create("Use the table", "", blocked_by=["1"])
    board.tasks.claim("ann")
    return board


def rows(shown):
    return [" ".join(row.split()) for row in shown.split("\n")]


def frames(desk):
    return [notification for notification in desk.pushed if isinstance(notification, TeamFrame)]


@pytest.fixture
def held(desk, model):
    """A job that runs until its `release`."""
    hold = Hold(text("Done."))
    model.script(hold)
    desk.start("edit", instruction="Wait")
    desk.reach(hold)
    [hold.job] = desk.daemon.scheduler.jobs
    return hold


def test_status_shows_members_tasks_messages_and_cost_of_the_running_team(desk, held):
    board = team(desk, job=held.job)
    team(desk, "later")
    board.mail.send("ann", "team-lead", f"Use {KEY}\n\x1b[2Jnow")
    board.mail.send("team-lead", "ann", json.dumps({"type": "plan_approval_request", "plan": "Read first"}))

    shown = desk.call("team_status")

    assert rows(shown.text)[0] == f"Team shop: running, 0/2 tasks done, $0.75 [job {held.job}]"
    assert {
        "ann general-purpose 1 $0.50 working, awaits plan approval, plan mode",
        "bob general-purpose $0.00 dead (the API is down)",
        "1 in progress ann Write the table",
        "2 blocked by 1 Use the table",
    } <= set(rows(shown.text))
    assert "ann > team-lead: [plan approval request] plan: Read first" in shown.text
    assert "\x1b" not in shown.text and KEY not in shown.text + json.dumps(shown.value)
    assert [member["agentId"] for member in shown.value["members"]] == ["team-lead@shop", "ann@shop", "bob@shop"]
    assert [(message["from"], message["to"]) for message in shown.value["messages"]] == [
        ("team-lead", "ann"),
        ("ann", "team-lead"),
    ]
    assert shown.value["tasks"][1]["blockedBy"] == ["1"]


def test_no_member_of_a_team_that_has_ended_is_shown_as_working(desk, held):
    team(desk, job=held.job)
    desk.finish(desk.daemon.scheduler.cancel_all("interrupted", "the daemon was stopped"))

    shown = desk.call("team_status", team="sh")

    assert (shown.value["state"], shown.value["reason"]) == ("interrupted", "the daemon was stopped")
    assert [member["state"] for member in shown.value["members"]] == ["idle", "interrupted", "dead"]
    assert "agentd team resume shop" in shown.text


def test_watching_tells_what_another_process_changes_and_ends_with_the_team(desk, held):
    board = team(desk, job=held.job)
    watching = desk.start("team_watch")
    desk.meanwhile(eventually, lambda: frames(desk))

    board.tasks.update("1", status="completed")
    desk.meanwhile(eventually, lambda: len(frames(desk)) == 2)
    held.release()

    assert desk.finish(watching).value["state"] == "complete"
    first, second, *_, last = frames(desk)
    assert first.changes == first.text
    assert [row[9:] for row in rows(second.changes)] == [
        "task 1: completed (ann): Write the table",
        "task 2: pending: Use the table",
    ]
    assert "Team shop: complete, 1/2 tasks done" in last.changes


def test_watching_waits_for_the_lead_to_name_a_team_that_has_just_been_started(desk, model):
    team(desk, "earlier")
    model.script(naming := Hold(call("TeamCreate", team_name="taxes")), last := Hold(text("Done.")))
    desk.start("team_run", goal=GOAL)
    desk.reach(naming)

    watching = desk.start("team_watch")
    naming.release()
    desk.meanwhile(eventually, lambda: frames(desk))
    last.release()

    assert desk.finish(watching).value["name"] == "taxes"


def test_watching_ends_when_the_team_is_deleted(desk, held):
    board = team(desk, job=held.job)
    watching = desk.start("team_watch")
    desk.meanwhile(eventually, lambda: frames(desk))

    board.delete()

    assert desk.finish(watching).value == {"name": "shop", "state": "deleted"}


def test_a_whole_name_wins_and_any_other_must_fit_one_team(desk):
    with pytest.raises(UsageError, match="there are no teams"):
        desk.call("team_status")
    team(desk, "shop")
    team(desk, "shopping")

    assert [desk.call("team_status", team=name).value["name"] for name in ("shop", "")] == ["shop", "shopping"]
    with pytest.raises(UsageError, match="fits several teams: shopping, shop"):
        desk.call("team_status", team="sh")
    with pytest.raises(UsageError, match="no team has the name"):
        desk.call("team_status", team="../shop")


def test_an_editor_is_told_of_a_team_that_was_started_elsewhere(desk, held):
    team(desk, job=held.job)
    watching = desk.start("watch")
    [[told]] = desk.meanwhile(eventually, lambda: [e.teams for e in desk.pushed if isinstance(e, Update) and e.teams])
    watching.cancel()

    row = team_row(told)

    assert (row["id"], row["status"], row["cost"]) == ("shop", "running, 0/2 tasks done", 0.75)
    assert [(member["name"], member["task"]) for member in row["members"]] == [
        ("team-lead", None),
        ("ann", "1"),
        ("bob", None),
    ]
    assert [task["status"] for task in row["tasks"]] == ["in progress, ann", "blocked by 1"]


def test_a_long_board_loses_the_ends_of_its_longest_sections():
    board = "\n\n".join(["title", "a1\na2\na3", "\n".join(f"b{number}" for number in range(1, 41))])

    assert fitted(board, 11).split("\n") == ["title", "", "a1", "a2", "a3", "", "b1", "b2", "b3", "b4", "and 36 more"]
    assert fitted(board, 46) == board


@pytest.mark.long
def test_a_team_is_run_watched_steered_and_deleted_from_the_command_line(project, cast):
    project.configure(permissions={"ask": ["Bash(make *)"], "askSeconds": 120})
    tax_team(cast)
    user = Direct.of(project)
    running = project.start("agentd", "team", "run", GOAL, "--format", "json")

    assert any(row.startswith("ann wants to use Bash") for row in running.stderr)
    eventually(lambda: len(user.json("team", "status")["members"]) == 3)
    assert "working, waits for you" in user.agentd("team", "status").stdout
    assert user.json("team", "send", "tax", "ann", "Round it down") == {"to": ["ann"]}
    assert user.json("team", "send", "tax", "Be brief") == {"to": ["team-lead"]}
    assert user.json("team", "mode", "tax", "bob", "plan")["mode"] == "plan"
    user.json("team", "stop", "tax", "bob")
    user.json("approve", user.json("approvals")[0]["id"])
    watched = user.agentd("team", "watch", "--format", "stream-json").stdout
    result = json.loads(running.communicate()[0])

    last = json.loads(watched.splitlines()[-1])
    assert (last["state"], [proposal["id"] for proposal in last["proposals"]]) == ("complete", [result["proposal"]])
    assert "Round it down" in cast.heard(ANN)
    resumed = user.json("team", "resume", "taxes", "Look once more")
    assert "Look once more" in cast.heard(GOAL)
    [listed] = user.json("team", "list")
    assert listed["usage"]["cost_usd"] == pytest.approx(result["usage"]["cost_usd"] + resumed["usage"]["cost_usd"])
    assert "A name is needed" in user.agentd("team", "delete", "").stderr
    user.json("team", "delete", "taxes")
    assert user.json("team", "list") == []
