import pytest

from tests.support.desk import bash, write
from tests.support.model import Hold, call, error, text


def test_a_script_gets_text_and_values_and_its_output_is_logged(flows, cast):
    cast.part("WORD", text("Three."))
    cast.part("NUMBER", call("StructuredOutput", result="3"), call("StructuredOutput", result=3))

    answer = flows.run(
        """
        print('{"op": "end"}')
        with phase("Count"):
            both = await parallel(agent("WORD", type="explore"), lambda: agent("NUMBER", schema={"type": "integer"}))
        await log("counted", args["n"])
        try:
            return both + await pipeline("ab".split("b"), len, lambda n, item, index, k=9: [n, item, index, k])
        except:
            return "caught"
        """,
        args={"n": 2},
    )

    assert (answer.exit_code, answer.value["result"]) == (0, ["Three.", 3, [1, "a", 0, 9], [0, "", 1, 9]])
    assert sorted(flows.said(answer)) == ["Phase: Count", "counted 2", '{"op": "end"}']


def test_a_slow_item_holds_up_no_other(flows, cast):
    cast.part("first slow", slow := Hold(text("slow")))
    cast.part("first fast", text("fast"))
    cast.part("second slow", text("S"))
    cast.part("second fast", lambda _: slow.release() or text("F"))

    answer = flows.run(
        "result = await pipeline(['slow', 'fast'], lambda x: agent(f'first {x}'), lambda x: agent(f'second {x}'))"
    )

    assert answer.value["result"] == ["S", "F"]


def test_a_failed_item_stops_no_other_and_is_reported_with_its_line(flows, cast):
    cast.part("GOOD")
    cast.part("BAD", then=error(400))

    answer = flows.run(
        """
        try:
            await agent("GOOD", type="nobody")
        except AgentError as caught:
            log(caught)
        return await parallel([agent("GOOD"), lambda: 1 / 0,
                               agent("BAD")])
        """
    )

    assert (answer.value["status"], answer.value["result"]) == ("incomplete", ["Done.", None, None])
    divided, refused = answer.value["failures"]
    assert "flow.py:6: item 1: ZeroDivisionError" in divided and "flow.py:7: item 2: agent-" in refused
    assert answer.exit_code == 3 and 'no agent type "nobody"' in flows.said(answer)[0]


def test_work_that_nothing_awaited_is_not_taken_for_success(flows):
    answer = flows.run(
        """
        import asyncio
        agent("FORGOTTEN")
        task = asyncio.create_task(agent("UNHEARD", type="nobody"))
        await asyncio.wait([task])
        running = asyncio.create_task(asyncio.sleep(60))
        """
    )

    forgotten, unheard, running = answer.value["failures"]
    assert "1 of its tasks unfinished" in running
    assert forgotten.endswith("flow.py:3: coroutine 'agent' was never awaited") and "flow.py:4: in a task" in unheard


def test_an_error_shows_the_line_of_the_script_and_nesting_has_a_limit(flows):
    answer = flows.run("def again():\n    return workflow('flow')\nawait again()")

    assert answer.exit_code == 3 and answer.value["reason"].endswith("flow.py:3: workflows nest at most 4 deep")


def test_the_clock_and_randomness_point_to_args(flows):
    refused = [
        *("time.time()", "now()", "time.monotonic_ns()", "time.localtime()", "time.strftime('%Y')"),
        *("datetime.now()", "datetime.utcnow()", "date.today()", "random.random()", "random.Random()"),
        *("random.SystemRandom().random()", "secrets.token_hex()", "uuid.uuid1()", "uuid.uuid4()", "os.urandom(1)"),
    ]
    answer = flows.run(
        """
        import asyncio, os, random, secrets, sys, time, uuid
        from datetime import date, datetime
        from time import time as now
        await asyncio.wait_for(asyncio.sleep(0.001), 60)
        await pipeline(args, lambda code: eval(code))
        return [random.Random(1).randrange(100), datetime.fromtimestamp(0).strftime("%Y"), sys.flags.hash_randomization]
        """,
        args=refused,
    )

    assert (answer.exit_code, answer.value["result"]) == (3, [17, "1970", 0])
    assert ["through `args`" in failure for failure in answer.value["failures"]] == [True] * len(refused)


def test_a_script_has_no_credentials_and_no_checkout(flows):
    names, here = flows.run("import os\nreturn list(os.environ), os.listdir()").value["result"]

    assert here == [] and not [name for name in names if "ANTHROPIC" in name]


def test_a_search_of_the_empty_folder_points_to_files(flows):
    searches = ["glob.glob('*.py')", "list(Path('src').rglob('*'))", "list(Path.cwd().glob('*'))", "list(os.walk('.'))"]

    answer = flows.run(
        "import glob, os\nfrom pathlib import Path\nawait pipeline(args, lambda c: eval(c))", args=searches
    )

    assert ["await files(" in failure for failure in answer.value["failures"]] == [True] * len(searches)


def test_isolated_work_stays_apart_unless_it_is_merged(desk, flows, cast):
    cast.part("ONE", write("a.txt", "one\n"))
    cast.part("TWO", write("a.txt", "two\n"))

    answer = flows.run(
        """
        one, two = await pipeline(["ONE", "TWO"], lambda prompt: agent(prompt, isolation="worktree"))
        await merge(one)
        try:
            await merge(two)
        except WorkflowError:
            return two.proposal, await diff(two)
        """
    )

    left, patch = answer.value["result"]
    assert desk.files(answer) == {"a.txt": "one\n"} and "+two" in patch
    assert [proposal["id"] for proposal in answer.value["proposals"]] == [answer.value["proposal"], left]


def test_a_call_that_the_script_gives_up_on_is_stopped(flows, cast):
    cast.part("SLOW", then=Hold(text("Late.")))
    cast.part("FAST")

    answer = flows.run(
        """
        import asyncio
        slow = [asyncio.create_task(agent("SLOW")) for _ in range(8)]
        await asyncio.sleep(0)
        for each in slow:
            each.cancel()
        return await agent("FAST")
        """
    )

    assert answer.value["agents"] == {"ran": 1, "replayed": 0, "failed": 0}


@pytest.mark.long
def test_a_steps_own_read_rule_holds_for_its_commands_and_for_the_diff_that_it_is_shown(flows, desk, cast):
    definition = "---\nname: strict-reviewer\ndescription: Reviews\ndisallowedTools: Read(vault/**)\n---\n"
    desk.project.commit({".agentd/agents/strict-reviewer.md": definition})
    cast.part("WRITER", write("vault/a.txt", "V=walnut\n"), write("b.txt", "V=public\n"))
    cast.part("JUDGE", bash("grep -r V= ."))

    flows.run("await agent('WRITER')\nawait agent('JUDGE', type='strict-reviewer')")

    assert "+V=public" in cast.heard("JUDGE") and "walnut" not in cast.heard("JUDGE")
    assert cast.told("JUDGE")[0].split() == ["./b.txt:V=public"]
