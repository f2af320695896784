import json
from contextlib import suppress

import pytest

from agentd.daemon.upkeep import prune
from agentd.errors import AgentdError, UsageError
from agentd.orchestration.workflows.journal import CallJournal
from tests.support.cast import agent
from tests.support.desk import bash, replace, write
from tests.support.model import Hold, call, error, text
from tests.support.playbooks import stopped_in_a_merge
from tests.support.project import eventually, is_running

READ_CART = call("Read", file_path="cart.py")


def test_identical_calls_keep_their_own_answers_in_any_order(tmp_path):
    path = tmp_path / "journal"
    first = CallJournal(path, complete=False)
    _, b, c = (first.claim("agent", "same", place) for place in "abc")
    first.record(c, {"value": "C"})
    first.record(b, {"value": "B"})
    path.write_text(path.read_text() + '\n{"number": 0, "ans')

    again = CallJournal(path, complete=False)

    assert [again.claim("agent", "same", place).answer for place in "acbd"] == [
        None,
        {"value": "C"},
        {"value": "B"},
        None,
    ]


def test_an_edited_script_runs_only_what_changed_and_the_budget_is_replayed(flows, model):
    model.respond(lambda request: text(f"Reply {len(model.requests)}"))
    script = "a = await agent('A')\nleft = budget.remaining\nreturn [left, a, await agent('A'), await agent('B')]"
    first = flows.run(script).value

    flows.write(script.replace("'B'", "'C'").replace("a =", "phase('New')\na ="))
    second = flows.resume(id=first["run"], max_cost=1).value

    assert second["result"] == [*first["result"][:3], "Reply 4"] and 1 < first["result"][0] < 3
    assert second["agents"] == {"ran": 1, "replayed": 2, "failed": 0}


def test_a_run_that_the_budget_stopped_goes_on_with_more(flows, cast):
    cast.part("WORK")
    script = "await agent('WORK')\nlog(budget.remaining > 0)\nawait parallel(agent('WORK more'))"

    stopped = flows.run(script, max_cost=1e-9)
    resumed = flows.resume()

    assert (stopped.exit_code, resumed.exit_code, len(cast.requests["WORK"])) == (3, 0, 2)
    assert (flows.said(stopped), flows.said(resumed)) == (["False"], ["True"])


@pytest.mark.parametrize("after", [False, True])
def test_a_call_that_is_stopped_while_its_files_are_merged_is_not_repeated(desk, flows, cast, monkeypatch, after):
    cast.part("WRITE", write("a.txt", "a\n"), text("Written."))

    with stopped_in_a_merge(desk, monkeypatch, after=after):
        assert flows.run("return await agent('WRITE')").exit_code == 3
    resumed = flows.resume()

    assert (resumed.value["result"], len(cast.requests["WRITE"])) == ("Written.", 2)
    assert desk.files(resumed) == {"a.txt": "a\n"} and len(resumed.value["proposals"]) == 1


def test_a_review_is_redone_with_the_work_that_it_judged_and_discarded_work_stays_away(desk, flows, cast):
    cast.part("BUILD", error(400), write("a.txt", "a\n"))
    cast.part("JUDGE")
    script = "await parallel(agent('BUILD'))\nawait agent('JUDGE', type='reviewer')\nreturn await files('.//*.txt')"

    assert flows.run(script).exit_code == 3 and "changed no file" in cast.heard("JUDGE")
    resumed = flows.resume()
    assert (resumed.exit_code, resumed.value["result"]) == (0, ["a.txt"]) and "> +a" in cast.heard("JUDGE")

    desk.call("discard", id=resumed.value["proposal"])
    with pytest.raises(UsageError, match="you discarded"):
        flows.resume(id=resumed.value["run"])


def test_an_agent_is_asked_again_when_the_resumed_run_changes_a_file_that_it_looked_at(flows, cast):
    cast.part("BUILD", error(400), *replace("amount - discount", "amount"))
    cast.part("READ", READ_CART, text("Before."), text("After."))
    cast.part("SEARCH", call("Grep", pattern="discount"), text("Before."), text("After."))
    cast.part("COPY", READ_CART, write("a.txt", "a\n"), text("Before."), text("After."))
    cast.part("APART", write("b.txt", "b\n"), text("Before."), text("After."))
    later = "['READ', 'SEARCH', 'COPY', 'APART']"
    flows.run(f"await parallel(agent('BUILD'))\nreturn await parallel(map(agent, {later}))")

    resumed = flows.resume()

    assert (resumed.exit_code, resumed.value["result"]) == (0, ["After.", "After.", "After.", "Before."])
    assert "make no change a second time" in cast.heard("COPY") and "have changed: cart.py" in cast.heard("COPY")


@pytest.mark.parametrize(
    ("edits", "asked_again"),
    [
        ({"cart.py": "TOTAL = 1\n"}, ["PLAN", "BUILD"]),
        ({"b.txt": "b\n"}, ["SEARCH"]),
        pytest.param({"a.txt": "mine\n"}, ["BUILD"], marks=pytest.mark.long),
        pytest.param({"other.py": "1\n"}, [], marks=pytest.mark.long),
        pytest.param({}, [], marks=pytest.mark.long),
    ],
)
def test_an_agent_is_asked_again_if_the_user_has_changed_what_it_looked_at(desk, flows, cast, edits, asked_again):
    cast.part("PLAN", READ_CART, text("Before."), text("After."))
    cast.part("BUILD", *replace("amount - discount", "amount"), write("a.txt", "a\n"), text("Before."), text("After."))
    cast.part("SEARCH", call("Glob", pattern="*.txt"), text("Before."), text("After."))
    first = flows.run("return {prompt: await agent(prompt) for prompt in ['PLAN', 'BUILD', 'SEARCH']}").value
    desk.call("apply", id=first["proposal"])
    for path, content in edits.items():
        (desk.project.path / path).write_text(content)

    resumed = flows.resume(id=first["run"])

    assert [name for name, reply in resumed.value["result"].items() if reply == "After."] == asked_again
    assert resumed.exit_code == 0 and flows.resume(id=first["run"]).value["agents"]["ran"] == 0


def test_a_run_that_wrote_nothing_goes_on_from_the_users_files_and_heeds_what_sub_agents_read(desk, flows, cast):
    cast.part("ASK", agent("HELP"), text("Before."), text("After."))
    cast.part("HELP", call("Read", file_path=str(desk.project.path / "cart.py")))
    flows.run("reply = await agent('ASK')\nincomplete('not yet')\nreturn reply")
    (desk.project.path / "cart.py").write_text("TOTAL = 1\n")

    assert flows.resume().value["result"] == "After."


def test_the_diff_of_a_run_shows_what_the_user_has_made_of_its_files(desk, flows, cast):
    cast.part("BUILD", write("a.txt", "theirs\n"))
    cast.part("JUDGE")
    first = flows.run("await agent('BUILD')\nawait agent('JUDGE', type='reviewer')\nreturn await diff()").value
    desk.call("apply", id=first["proposal"])
    desk.project.commit({"a.txt": "mine\n"})

    assert flows.resume(id=first["run"]).value["result"].endswith("+mine\n") and "> +mine" in cast.heard("JUDGE")


@pytest.mark.long
def test_an_edit_of_the_script_outdates_no_answer_but_any_other_outdates_one_from_a_command(desk, flows, cast):
    cast.part("TEST", bash("true"), text("Before."), text("After."))
    (script := desk.project.path / "flow.py").write_text("meta = {}\nreturn await agent('TEST')\n")

    def trusted(method, **params):
        with suppress(UsageError):
            desk.call(method, **params)
        desk.call("trust", accept=desk.call("trust").value["digest"])
        return desk.call(method, **params).value

    run = trusted("workflow_run", workflow=str(script))["run"]
    script.write_text(script.read_text() + "# Edited.\n")
    assert trusted("workflow_resume", id=run)["result"] == "Before."
    (desk.project.path / "other.py").write_text("1\n")
    assert flows.resume(id=run).value["result"] == "After."


def test_a_run_whose_args_held_a_secret_goes_on_only_when_they_are_given_again(desk, flows, cast):
    cast.part("WORK")
    args = {"key": "ghp_" + "aB3dE5fG7hJ9" * 3}
    flows.run("await agent('WORK')\nincomplete('not yet')\nreturn len(args.key)", args=args)

    with pytest.raises(UsageError, match="held a secret"):
        flows.resume()
    resumed = flows.resume(args=args).value

    assert (resumed["result"], resumed["agents"]["replayed"]) == (40, 1)
    assert not any(args["key"] in file.read_text() for file in (desk.daemon.folder / "workflows").glob("*/*"))


@pytest.mark.long
def test_a_run_whose_client_has_left_outlasts_an_overloaded_server(desk, flows, cast):
    cast.part("WORK", overloaded := Hold(error(529)), text("Worked."))
    flows.write("return await agent('WORK')")
    running = desk.start("workflow_run", workflow="flow")
    desk.reach(overloaded)
    [job] = desk.daemon.scheduler.jobs.values()

    running.cancel()
    desk.meanwhile(eventually, lambda: not job.attended())
    overloaded.release()
    desk.meanwhile(eventually, job.ended.is_set)

    assert (job.record.state, len(cast.requests["WORK"])) == ("complete", 2)


@pytest.mark.long
def test_an_isolated_agents_proposal_is_checked_by_the_job_that_resumes_its_run(desk, flows, cast):
    desk.configure(checks=["test ! -f bad.txt"])
    cast.part("APART", write("bad.txt", "a\n"))
    cast.part("LATER", later := Hold(text("Never.")))
    flows.write("await agent('APART', isolation='worktree')\nawait agent('LATER')")
    running = desk.start("workflow_run", workflow="flow")
    desk.reach(later)
    desk.call("cancel")
    desk.finish(running)

    resumed = flows.resume()

    assert (resumed.exit_code, [proposal["state"] for proposal in resumed.value["proposals"]]) == (1, ["failing"])


@pytest.mark.long
def test_a_run_whose_daemon_is_killed_during_its_checks_is_resumed(project, cast, tmp_path):
    cast.part("WRITE", write("a.txt", "a\n"))
    (script := tmp_path / "flow.py").write_text("meta = {}\nawait agent('WRITE')")
    project.configure(checks=["sleep 600"])
    client = project.start("agentd", "workflow", "run", str(script), "--format", "stream-json")
    assert any("checking: sleep" in line for line in client.stdout)
    project.kill_daemon()
    client.communicate()
    project.configure(checks=["true"])

    resumed = project.json("workflow", "resume")

    assert [proposal["state"] for proposal in resumed["proposals"]] == ["ready"] and resumed["agents"]["ran"] == 0


def test_a_running_script_cannot_be_resumed_and_dies_when_cancelled(desk, flows, tmp_path):
    pid = tmp_path / "pid"
    flows.write("import os, pathlib\npathlib.Path(args).write_text(str(os.getpid()))\nwhile True: pass")
    running = desk.start("workflow_run", workflow="flow", args=str(pid))
    desk.meanwhile(eventually, lambda: pid.exists() and pid.read_text())

    with pytest.raises(UsageError, match="still going"):
        flows.resume()
    desk.call("cancel")

    assert desk.finish(running).exit_code == 3
    # The job waits only a second for the killed process, which a busy machine may not run by then.
    desk.meanwhile(eventually, lambda: not is_running(int(pid.read_text())))


def test_old_runs_are_pruned_but_one_of_a_newer_format_is_left_alone(desk, flows):
    old, newer = (desk.daemon.folder / "workflows" / flows.run("pass").value["run"] for _ in range(2))
    (newer / "run.json").write_text('{"format": 2}')

    with pytest.raises(AgentdError, match="newer agentd"):
        flows.resume(id=newer.name)
    prune(desk.daemon, days=-1)

    assert not old.exists() and (newer / "run.json").read_text() == '{"format": 2}'


@pytest.mark.long
def test_a_crash_kills_the_script_and_loses_no_finished_work(project, cast, tmp_path):
    cast.part("WRITE 7", write("a.txt", "a\n"))
    cast.part("SLOW", slow := Hold(text("Lost.")), text("Slow."))
    cast.part("AFTER", after := Hold(text("Lost.")), write("b.txt", "b\n"))
    (script := tmp_path / "flow.py").write_text(
        "meta = {}\nimport os\nlog(os.getpid())\n"
        "async def both(): return await agent(f'WRITE {args.n + 1}'), await agent('AFTER')\n"
        "return await parallel(agent('SLOW'), both)"
    )
    client = project.start("agentd", "workflow", "run", str(script), "n=6", "--format", "stream-json")
    events = (json.loads(line)["event"] for line in client.stdout)
    pid = next((int(event["message"]) for event in events if event["type"] == "notice"), None)
    assert pid, client.communicate()
    assert slow.reached.wait(60) and after.reached.wait(60)

    project.kill_daemon()
    eventually(lambda: not is_running(pid))
    client.communicate()
    resumed = project.json("workflow", "resume")

    assert resumed["result"] == ["Slow.", ["Done.", "Done."]] and len(cast.requests["WRITE 7"]) == 2
    assert [file["path"] for proposal in resumed["proposals"] for file in proposal["files"]] == ["a.txt", "b.txt"]
