import asyncio
import json

import pytest

from agentd.agent.context import ContextWindow
from agentd.errors import UsageError
from tests.support.cast import agent
from tests.support.chain import hook
from tests.support.desk import bash, replace, write
from tests.support.model import Hold, call, reply, text, thinking

NOISE = [bash(f"seq {n}000 {n}999") for n in range(1, 7)]


def say(desk, words, after=None, **more):
    return desk.call("edit", instruction=words, kind="run", chat=True, resume=after and after.value["job"], **more)


def test_words_typed_during_a_turn_reach_the_next_request(desk, cast):
    held = Hold(text("All done."))
    cast.part("MAIN", held, text("In French too."))
    task = desk.start("edit", instruction="MAIN", kind="run")
    desk.reach(held)
    [job] = desk.daemon.scheduler.jobs

    assert desk.call("tell", id=job, text="And in French").value == {"delivered": True, "agents": ["agent"]}
    held.release()

    assert desk.finish(task).value["result"] == "In French too."
    assert desk.call("conversation", id=job).value["requests"] == ["MAIN", "And in French"]
    assert desk.call("tell", id=job, text="Too late").value["delivered"] is False


def test_words_that_a_cancelled_turn_never_heard_are_there_in_the_next(desk, cast):
    held = Hold(text("Never."))
    cast.part("MAIN", held)
    task = desk.start("edit", instruction="MAIN", kind="run")
    desk.reach(held)
    desk.call("tell", id=next(iter(desk.daemon.scheduler.jobs)), text="Use tabs")
    desk.call("cancel")

    say(desk, "Go on", desk.finish(task))

    assert "Use tabs" in cast.heard("MAIN")


def test_a_chat_keeps_one_record_its_agent_type_and_what_was_read(desk, cast):
    desk.project.write({".agentd/agents/neat.md": "---\nname: neat\ndescription: x\ntools: Read, Edit\n---\nBe neat."})
    read, edit = replace("amount - discount", "amount")
    cast.part("MAIN", read, text("Seen."), edit, bash("ls"))

    second = say(desk, "Now edit", say(desk, "MAIN", agent="neat"))

    assert list(desk.files(second)) == ["cart.py"] and "no tool named Bash" in cast.told("MAIN")[-1]
    assert len(desk.daemon.proposals.all()) == 1


def test_a_summary_by_hand_keeps_instructions_and_rules_and_runs_the_hooks(desk, cast, tmp_path):
    log = tmp_path / "hooks"
    hooks = {
        "PreCompact": hook(f"cat >> {log}", "manual", sandbox=False),
        "PostCompact": hook(f"cat >> {log}", sandbox=False),
    }
    desk.configure(hooks=hooks | {"SessionStart": hook("echo Still on main", "compact")})
    desk.project.write({"CLAUDE.md": "Root rule.", "lib/CLAUDE.md": "Library rule.", "lib/a.py": "a = 1\n"})
    cast.scripts_summaries = True
    cast.part("MAIN", call("Read", file_path="lib/a.py"), *NOISE, text("Counted."), text("NOTES of the count"))
    first = say(desk, "MAIN: never rename anything")
    assert "Library rule." in cast.heard("MAIN") and "Library rule." not in cast.requests["MAIN"][0].system
    before = desk.call("context", id=first.value["job"]).value["tokens"]

    assert desk.call("compact", id=first.value["job"], focus="the numbers").exit_code == 0
    assert "the numbers" in cast.heard("MAIN")
    assert desk.call("context", id=first.value["job"]).value["tokens"] < before
    say(desk, "Go on", first)

    heard = cast.heard("MAIN")
    assert all(text in heard for text in ("MAIN: never rename anything", "Library rule.", "Still on main", "NOTES"))
    assert "Root rule." in cast.requests["MAIN"][-1].system
    assert "NOTES of the count" in desk.call("checkpoints", id=first.value["job"], number=1).text
    assert '"custom_instructions": "the numbers"' in log.read_text() and '"compact_summary"' in log.read_text()


def test_a_hook_can_refuse_a_summary(desk, cast):
    desk.configure(hooks={"PreCompact": hook("echo Not now >&2; exit 2")})
    cast.part("MAIN", *NOISE)

    answer = desk.call("compact", id=say(desk, "MAIN").value["job"])

    assert answer.exit_code == 3 and "Not now" in answer.text


def test_an_idle_chat_is_summarised_while_its_client_stays(desk, cast, monkeypatch):
    monkeypatch.setattr(ContextWindow, "idle_delay", lambda *_: 0.001)
    held, cast.scripts_summaries = Hold(text("NOTES")), True
    cast.part("MAIN", *NOISE, text("Counted."), held)
    first = say(desk, "MAIN")
    desk.reach(held)
    monkeypatch.undo()

    task = desk.start("edit", instruction="Go on", kind="run", chat=True, resume=first.value["job"])
    desk.finish(asyncio.sleep(0))
    held.release()
    desk.finish(task)

    assert "NOTES" in cast.heard("MAIN") and "Go on" in cast.heard("MAIN")


def test_skills_load_when_used_by_the_user_the_model_or_a_definition(desk, cast):
    skill = "---\ndescription: Ship it\n{}---\nShip $ARGUMENTS from !`echo main`."
    desk.project.write(
        {
            ".agentd/skills/ship/SKILL.md": skill.format(""),
            ".claude/commands/apart.md": "---\ndescription: x\ncontext: fork\n---\nAPART",
            ".agentd/agents/shipper.md": "---\nname: shipper\ndescription: x\nskills: ship\n---\nShip.",
        }
    )
    cast.part("Ship v2 from main", call("Skill", skill="apart"), agent("CHILD", subagent_type="shipper"))
    cast.part("APART", text("Did it apart."))
    cast.part("CHILD")

    answer = say(desk, "/ship v2")

    assert "> Did it apart." in cast.told("Ship v2 from main")[0] and "from main" in cast.heard("CHILD")
    with pytest.raises(UsageError, match="no command /shp"):
        say(desk, "/shp", answer)
    assert desk.call("conversation", id="").value["requests"] == ["/ship v2"]


def shipper(desk, fields=""):
    desk.project.write(
        {
            ".agentd/skills/ship/SKILL.md": "---\ndescription: x\n---\nSHIPPING STEPS",
            ".agentd/agents/shipper.md": f"---\nname: shipper\ndescription: x\nskills: SHIP\n{fields}\n---\nShip.",
        }
    )


@pytest.mark.parametrize(
    ("settings", "fields"),
    [
        ({"permissions": {"deny": ["Skill(ship)"]}}, ""),
        ({"permissions": {"deny": ["Skill"]}}, ""),
        ({"permissions": {"ask": ["Skill(ship)"], "defaultMode": "dontAsk"}}, ""),
        ({"hooks": {"PreToolUse": hook("exit 2", "Skill")}}, ""),
        ({}, "disallowedTools: Skill(ship)"),
    ],
)
def test_a_definition_cannot_preload_a_skill_that_is_refused(desk, cast, settings, fields):
    shipper(desk, fields)
    desk.configure(**settings)
    cast.part("MAIN", agent("CHILD", subagent_type="shipper"))
    cast.part("CHILD")

    say(desk, "MAIN")

    assert 'lists the skill "SHIP". Permission denied' in cast.told("MAIN")[0]
    assert not cast.requests["CHILD"]


def test_a_main_agent_cannot_preload_a_denied_skill_either(desk):
    shipper(desk)
    desk.configure(permissions={"deny": ["Skill(ship)"]})

    with pytest.raises(UsageError, match=r"The rule Skill\(ship\) denies"):
        say(desk, "MAIN", agent="shipper")


def test_a_definition_preloads_its_skills_without_having_the_skill_tool(desk, cast):
    shipper(desk, "tools: Read")
    cast.part("MAIN")

    say(desk, "MAIN", agent="shipper")

    assert "SHIPPING STEPS" in cast.heard("MAIN")


def test_a_plan_from_the_background_outlasts_a_summary_that_starts_no_server(desk, cast, tmp_path):
    cast.part("MAIN", agent("PLANNER", subagent_type="plan", run_in_background=True), text("Waiting."), *NOISE)
    cast.part("PLANNER", reply(text("1. First the cart."), delay=0.1))
    first = say(desk, "MAIN")
    servers = {"mcpServers": {"shop": {"command": "touch", "args": [str(tmp_path / "started")]}}}
    (tmp_path / "home/.config/agentd/mcp.json").write_text(json.dumps(servers))

    assert desk.call("compact", id=first.value["job"]).exit_code == 0

    [kept] = desk.daemon.proposals.all()
    opening = json.dumps(desk.daemon.proposals.conversation(kept.id).messages[0])
    assert "1. First the cart." in opening and not (tmp_path / "started").exists()


def test_a_summary_that_is_under_way_when_a_turn_ends_is_kept(desk, cast, model):
    desk.configure(context={"autoCompactWindow": 20_000, "idleSummary": False})
    summaries = []

    def respond(request):
        if request.wants_summary:
            summaries.append(request)
            return reply(text("NOTES"), delay=0.2)
        return text("Done.") if summaries else reply(text("word " * 600), bash(f"echo {request.turn}"))

    model.respond(respond)
    answer = say(desk, "MAIN")

    assert len(summaries) == len(desk.call("checkpoints", id=answer.value["job"]).value) == 1


def test_the_next_turn_hears_of_a_stopped_agent_and_can_merge_its_work(desk, cast):
    held = Hold(text("Never."))
    cast.part("MAIN", agent("CHILD", run_in_background=True, name="kid"))
    cast.part("CHILD", write("kept.txt", "kept\n"), held)
    task = desk.start("edit", instruction="MAIN", kind="run")
    desk.reach(held)
    desk.call("cancel")
    first = desk.finish(task)
    cast.part("MAIN", call("Merge", agent="kid"))

    second = say(desk, "Take what there is", first)

    assert "will not report: kid" in cast.heard("MAIN")
    assert desk.files(second) == {"kept.txt": "kept\n"} and len(desk.call("proposals").value) == 1


def test_a_further_turn_is_told_to_read_again_only_if_the_files_differ(desk, cast):
    cast.part("MAIN")
    second = say(desk, "And this", say(desk, "MAIN"))
    assert cast.heard("MAIN") == "MAIN\nAnd this"

    desk.project.write({"new.txt": "new\n"})
    say(desk, "And that", second)

    assert "fresh copy" in cast.requests["MAIN"][-1].last_text


def test_a_resumed_conversation_gets_the_tools_and_the_role_that_it_is_now_given(desk, cast):
    desk.project.write({".agentd/agents/neat.md": "---\nname: neat\ndescription: x\n---\nBe neat."})
    cast.part("MAIN", reply(thinking("Hm."), text("I cannot write.")))

    say(desk, "Now you can", say(desk, "MAIN", allowed_tools=["Read"]), agent="neat")

    before, after = cast.requests["MAIN"]
    assert "Write" not in before.tools and "Write" in after.tools and "Be neat." in cast.heard("MAIN")


def test_files_that_are_read_again_do_not_outweigh_what_a_summary_freed(desk, cast):
    desk.project.write({"big.txt": "a line of text\n" * 2000})
    cast.part("MAIN", call("Read", file_path="big.txt", limit=200), NOISE[0])
    job = say(desk, "MAIN").value["job"]
    before = desk.call("context", id=job).value["tokens"]

    desk.call("compact", id=job)

    assert desk.call("context", id=job).value["tokens"] < before
