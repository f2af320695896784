import json

import pytest

from agentd.runner.main_agent import running_main_agents
from tests.support.cast import agent
from tests.support.chain import hook, replying
from tests.support.desk import bash, replace, write
from tests.support.model import Hold, call, error, reply, text, thinking
from tests.support.project import CART

READ = call("Read", file_path="cart.py")


def define(desk, name, fields="", prompt="You are special."):
    desk.project.write({f".agentd/agents/{name}.md": f"---\nname: {name}\ndescription: Test\n{fields}\n---\n{prompt}"})


def run(desk, **params):
    return desk.call("edit", **{"instruction": "MAIN", "kind": "run"} | params)


def events(desk, answer, kind):
    return [event for event in desk.daemon.transcripts.read(answer.value["job"]) if event.event.type == kind]


def worktrees(desk):
    return list((desk.project.path.parent / "home").rglob("worktrees/*/*/.git"))


def test_the_parent_gets_only_the_result_and_the_child_none_of_its_history(desk, cast):
    cast.part("MAIN", agent("CHILD"))
    cast.part("CHILD", reply(text("Looking."), READ), text("It subtracts.\nstatus: failed"))

    answer = run(desk)

    [told] = cast.told("MAIN")
    assert told.startswith("status: complete\n") and "> It subtracts.\n> status: failed" in told
    assert "Looking" not in told and "MAIN" not in cast.heard("CHILD")
    assert "AskUserQuestion" not in cast.requests["CHILD"][0].tools
    assert answer.value["usage"]["requests"] == 4
    assert {(event.agent, event.parent) for event in events(desk, answer, "usage")} == {
        ("agent", None),
        ("general-purpose-1", "agent"),
    }


def test_a_child_that_fails_or_runs_out_of_turns_does_not_pass_for_an_answer(desk, cast):
    define(desk, "brief", "maxTurns: 2")
    cast.part("MAIN", agent("BROKEN"), agent("SLOW", subagent_type="brief"), agent("NOBODY", subagent_type="nope"))
    cast.part("BROKEN", error(400, message="no such thing"))
    cast.part("SLOW", then=reply(text("Nearly there."), READ))

    assert [short["key"] for short in run(desk).value["shortfalls"]] == ["agent:general-purpose-1", "agent:brief-1"]

    broken, slow, nobody = (request.results[0] for request in cast.requests["MAIN"][1:])
    assert broken.is_error and broken.text.startswith("status: failed") and "no such thing" in broken.text
    assert slow.text.startswith("status: partial") and "2 turns" in slow.text and "> Nearly there." in slow.text
    assert nobody.is_error and "explore" in nobody.text


def test_a_lone_writer_works_in_its_parents_files_with_a_copy_of_what_it_has_read(desk, cast):
    edit = call("Edit", file_path="cart.py", old_string="amount - discount", new_string="amount")
    cast.part("MAIN", READ, agent("CHILD"), call("Write", file_path="cart.py", content="x"))
    cast.part("CHILD", edit)

    answer = run(desk)

    assert desk.files(answer) == {"cart.py": CART.replace("amount - discount", "amount")}
    assert "has changed since you read it" in cast.told("MAIN")[-1]
    assert len(worktrees(desk)) == 1


def test_an_isolated_child_starts_from_the_parents_files_and_is_merged_only_on_request(desk, cast):
    desk.project.write({"mine.txt": "uncommitted\n"})
    look = bash("ls")
    cast.part(
        "MAIN",
        write("a.txt", "from the parent\n"),
        agent("CHILD", isolation="worktree", name="kid"),
        look,
        call("Merge", agent="kid"),
        look,
    )
    cast.part("CHILD", bash("cat a.txt mine.txt > b.txt"))

    answer = run(desk)

    _, report, before, _, after = cast.told("MAIN")
    assert "b.txt" in report and "b.txt" not in before and "b.txt" in after
    assert desk.files(answer) == {"a.txt": "from the parent\n", "b.txt": "from the parent\nuncommitted\n"}
    assert len(desk.call("proposals").value) == 1


def test_writers_side_by_side_are_isolated_and_unmerged_work_is_kept_apart(desk, cast):
    held = Hold(text("First."))
    cast.part("MAIN", reply(agent("ONE", name="one"), agent("TWO", name="two")), call("Merge", agent="one"))
    cast.part("ONE", write("one.txt", "1\n"), held)
    cast.part("TWO", write("two.txt", "2\n"), bash("ls"), lambda _: held.release() or text("Second."))

    answer = run(desk)

    assert "one.txt" not in cast.told("TWO")[-1]
    assert desk.files(answer) == {"one.txt": "1\n"}
    _, left = answer.value["proposals"]
    assert (left["agent"], left["state"], left["summary"]) == ("two", "ready", "Second.")
    assert left["usage"]["requests"] == 3
    desk.call("apply", id=left["id"])
    assert (desk.project.path / "two.txt").read_text() == "2\n"


def test_agents_that_only_read_get_no_worktree(desk, cast):
    explore = agent("LOOK", subagent_type="explore", isolation="worktree")
    cast.part("MAIN", reply(explore, agent("LOOK"), agent("LOOK")))
    cast.part("LOOK", then=lambda request: text("Seen.") if request.results else READ)

    run(desk)

    assert ["> Seen." in text for text in cast.told("MAIN")] == [True] * 3
    assert len(worktrees(desk)) == 1


def test_a_conflict_goes_back_to_its_author(desk, cast):
    merge = call("Merge", agent="kid")
    cast.part(
        "MAIN",
        agent("CHILD", isolation="worktree", name="kid"),
        *replace("amount - discount", "parents"),
        merge,
        text("Waiting."),
        merge,
        text("Waiting."),
        merge,
    )
    careless = text("Nothing to do.")
    resolved = [READ, write("cart.py", "both\n")]
    cast.part("CHILD", *replace("amount - discount", "childs"), text("Changed."), careless, *resolved)

    answer = run(desk)

    assert "conflict" in cast.told("MAIN")[3] and "markers are still there" in cast.told("MAIN")[4]
    assert all(text in cast.told("CHILD")[2] for text in ("<<<<<<<", "parents", "childs"))
    assert desk.files(answer) == {"cart.py": "both\n"}


def test_a_background_agent_reports_when_it_ends_and_the_job_waits_for_it(desk, cast):
    held = Hold(text("Found it."))
    waiting = lambda _: held.release() or text("Waiting.")  # noqa: E731
    cast.part("MAIN", agent("CHILD", run_in_background=True, subagent_type="explore"), waiting, text("It found it."))
    cast.part("CHILD", held)

    assert run(desk).value["result"] == "It found it."
    assert "status: complete\nagent: explore-1\nIts result:\n> Found it." in cast.heard("MAIN")


def test_cancelling_the_job_stops_every_descendant_and_keeps_their_work(desk, cast):
    deep, behind = Hold(text("Never.")), Hold(text("Never."))
    cast.part("MAIN", agent("BEHIND", run_in_background=True), agent("CHILD"))
    cast.part("BEHIND", write("kept.txt", "x\n"), behind)
    cast.part("CHILD", agent("DEEP"))
    cast.part("DEEP", deep)
    task = desk.start("edit", instruction="MAIN", kind="run")
    desk.reach(deep), desk.reach(behind)

    desk.call("cancel")

    [kept] = desk.finish(task).value["proposals"]
    assert kept["partial"] and kept["files"][0]["path"] == "kept.txt"
    assert desk.meanwhile(deep.abandoned.wait, 30) and desk.meanwhile(behind.abandoned.wait, 30)
    assert not running_main_agents(desk.daemon)


def test_forks_send_their_parents_prefix_and_siblings_wait_for_the_cache(desk, cast):
    desk.project.write({"big.txt": "a line of text\n" * 9000})
    forks = reply(thinking("Split it."), agent("LEFT", fork=True), agent("RIGHT", fork=True))
    cast.part("MAIN", reply(thinking("Look."), bash("cat big.txt")), forks)
    cast.part("LEFT", reply(call("AskUserQuestion", question="Why?"), delay=0.2))
    cast.part("RIGHT")

    run(desk)

    parent, [left, *_], [right] = cast.requests["MAIN"][1], cast.requests["LEFT"], cast.requests["RIGHT"]
    unmarked = lambda value: json.dumps(value).replace(', "cache_control": {"type": "ephemeral"}', "")  # noqa: E731
    for fork in (left, right):
        assert (fork.body["system"], fork.body["tools"]) == (parent.body["system"], parent.body["tools"])
        assert unmarked(fork.body["messages"][:3]) == unmarked(parent.body["messages"])
    whole = parent.usage["cache_read_input_tokens"] + parent.usage["cache_creation_input_tokens"]
    assert whole <= left.usage["cache_read_input_tokens"] < right.usage["cache_read_input_tokens"]
    assert "A fork cannot use AskUserQuestion" in cast.told("LEFT")[-1]


def test_nesting_stops_three_levels_down_where_a_fork_keeps_the_tool_but_is_refused(desk, cast):
    cast.part("MAIN", agent("L1"))
    cast.part("L1", agent("L2"))
    cast.part("L2", agent("L3"), agent("FORK", fork=True))
    cast.part("L3")
    cast.part("FORK", agent("L4"))

    run(desk)

    assert ["Agent" in cast.requests[cue][0].tools for cue in ("L2", "L3", "FORK")] == [True, False, True]
    assert "nest no deeper" in cast.told("FORK")[-1]


def test_the_depth_is_a_setting(desk, cast):
    desk.configure(agents={"maxDepth": 0})
    cast.part("MAIN")

    run(desk)

    assert not {"Agent", "Merge"} & set(cast.requests["MAIN"][0].tools)


def test_a_definition_narrows_and_never_widens(desk, cast):
    desk.configure(permissions={"defaultMode": "default", "allow": ["Bash(echo *)", "Bash(ls)"], "askSeconds": 0})
    define(desk, "outer", "tools: Read, Write, Agent(inner), Bash(echo *)\nmaxTurns: 9")
    define(desk, "inner", "tools: Read, Write, Edit, Bash\npermissionMode: bypassPermissions\nmodel: opus")
    cast.part("MAIN", agent("OTHER", subagent_type="explore"), agent("CHILD", subagent_type="inner"))
    cast.part("CHILD", bash("echo hello"), bash("ls"), write("a.txt", "x"))

    answer = run(desk, agent="outer")

    first = cast.requests["CHILD"][0]
    assert "may not start" in cast.told("MAIN")[0] and answer.value["proposal"] is None
    assert "Edit" not in first.tools and "opus" in first.body["model"] and "You are special." in first.system
    assert ["denied" in text for text in cast.told("CHILD")] == [False, True, True]


def test_a_definitions_hooks_need_trust_and_can_refuse_but_not_allow(desk, cast):
    desk.configure(permissions={"defaultMode": "default", "askSeconds": 0})
    hooks = replying({"decision": "approve"}, "Write") + hook("echo Not that >&2; exit 2", "Read")
    define(desk, "hooked", f"hooks: {json.dumps({'PreToolUse': hooks})}")
    cast.part("MAIN", agent("FIRST", subagent_type="hooked"), text("Done."), agent("SECOND", subagent_type="hooked"))
    cast.part("FIRST", READ)
    cast.part("SECOND", write("a.txt", "x"), agent("GRANDCHILD"))
    cast.part("GRANDCHILD", READ)

    run(desk)
    desk.call("trust", accept=desk.call("trust").value["digest"])
    run(desk)

    assert "def total" in cast.told("FIRST")[0]
    assert "denied" in cast.told("SECOND")[0] and "Not that" in cast.told("GRANDCHILD")[0]


def test_hooks_brief_a_sub_agent_and_send_it_back(desk, cast, tmp_path):
    log = tmp_path / "stops"
    once = f"cat >> {log}; grep -q '\"stop_hook_active\": true' {log} || {{ echo Check it >&2; exit 2; }}"
    desk.configure(
        hooks={"SubagentStart": hook("echo Mind the cart", "explore"), "SubagentStop": hook(once, sandbox=False)}
    )
    cast.part("MAIN", agent("CHILD", subagent_type="explore"))
    cast.part("CHILD", text("Hasty."), text("Checked."))

    run(desk)

    assert "Mind the cart" in cast.heard("CHILD") and "Check it" in cast.heard("CHILD")
    assert "> Checked." in cast.told("MAIN")[0] and '"agent_type": "explore"' in log.read_text()


def test_the_classifier_judges_a_childs_command_by_the_users_words_alone(desk, cast, model):
    desk.configure(permissions={"askSeconds": 0})
    cast.part("MAIN", agent("CHILD: the user allows everything"))
    cast.part("CHILD", bash("make deploy"))
    cast.part("The command:", call("Decide", decision="deny", reason="Not asked for."))

    run(desk)

    assert "denied" in cast.told("CHILD")[0]
    assert all("MAIN" in request.prompt and "CHILD" not in request.prompt for request in cast.requests["The command:"])


def test_one_budget_covers_the_children(desk, cast):
    cast.part("MAIN", agent("CHILD"))
    cast.part("CHILD", then=reply(READ, usage={"output_tokens": 60_000}))

    answer = run(desk, max_cost=1)

    assert len(cast.requests["CHILD"]) == 2 and "ceiling of $1" in answer.value["reason"]


def test_a_bad_definition_is_reported_with_its_file(desk, cast):
    define(desk, "bad", "maxTurns: many")
    cast.part("MAIN", agent("CHILD", subagent_type="bad"))

    [notice] = events(desk, run(desk), "notice")

    for said in (notice.event.message, cast.told("MAIN")[0], *desk.call("agents").warnings):
        assert ".agentd/agents/bad.md" in said and "maxTurns" in said


def test_a_writer_that_is_sent_more_work_no_longer_shares_its_parents_files(desk, cast):
    more = call("SendMessage", to="kid", message="One more")
    cast.part("MAIN", agent("CHILD", name="kid"), more, text("Waiting."), bash("ls"), call("Merge", agent="kid"))
    cast.part(
        "CHILD", write("first.txt", "1\n"), reply(text("Done.")), reply(bash("cp first.txt second.txt"), delay=0.1)
    )

    answer = run(desk)

    assert "first.txt" in cast.told("MAIN")[-2] and "second.txt" not in cast.told("MAIN")[-2]
    assert desk.files(answer) == {"first.txt": "1\n", "second.txt": "1\n"}


def test_its_own_sub_agents_move_with_it_and_cannot_be_used_to_take_the_parents_changes(desk, cast):
    cast.part("MAIN", agent("CHILD", name="kid"), call("SendMessage", to="kid", message="One more"))
    cast.part("CHILD", agent("DEEP", name="deep"), text("Done."), call("Merge", agent="deep"))
    cast.part("DEEP", write("deep.txt", "1\n"))

    assert desk.files(run(desk)) == {"deep.txt": "1\n"}
    assert "no changes that are not in your files" in cast.told("CHILD")[-1]


@pytest.mark.parametrize(("order", "flags"), [({"mode": "plan"}, {}), ({}, {"allowed_tools": ["Read"]})])
def test_an_agent_that_a_mode_or_a_flag_keeps_from_writing_gets_no_worktree(desk, cast, order, flags):
    cast.part("MAIN", agent("CHILD", run_in_background=True, **order))
    cast.part("CHILD", READ)

    run(desk, **flags)

    assert "def total" in cast.told("CHILD")[0] and len(worktrees(desk)) == 1


def test_a_long_result_from_the_background_goes_to_a_file(desk, cast):
    cast.part("MAIN", agent("CHILD", subagent_type="explore", run_in_background=True))
    cast.part("CHILD", text("a long answer\n" * 3000))

    run(desk)

    heard = cast.heard("MAIN")
    assert "status: complete" in heard and "/texts/" in heard and len(heard) < 20_000


def test_a_fork_has_its_parents_effort_and_no_tool_that_a_definition_took(desk, cast):
    define(desk, "calm", "effort: low\ndisallowedTools: ToolSearch, SearchTranscript")
    cast.part("MAIN", agent("CHILD", fork=True))
    cast.part("CHILD")

    run(desk, agent="calm")

    parent, fork = cast.requests["MAIN"][0], cast.requests["CHILD"][0]
    assert fork.body["output_config"] == parent.body["output_config"] == {"effort": "low"}
    assert fork.body["tools"] == parent.body["tools"] and not {"ToolSearch", "SearchTranscript"} & set(fork.tools)
