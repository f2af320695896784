"""What the language server says of work that is under way, stopped or failed is true, and in the user's words."""

import pytest

from agentd.errors import UsageError
from agentd_lsp.notices import as_notice, step_for
from tests.support.lsp import editing, story, until
from tests.support.model import Hold, call, text
from tests.support.project import BUG, BUGGY_CART, report, verdict


def lines(first, last):
    return {"start": {"line": first - 1, "character": 0}, "end": {"line": last, "character": 0}}


@pytest.mark.parametrize(
    ("message", "notice"),
    [
        ("no proposal has the id 'x'", "No proposal has the id 'x'."),
        ("cart.py has changed on disk. Reload it.", "cart.py has changed on disk. Reload it."),
        ("the.py is ignored", "the.py is ignored."),
    ],
)
def test_a_notice_is_a_sentence_and_a_name_keeps_its_case(message, notice):
    assert as_notice(message) == notice


@pytest.mark.parametrize(
    ("hint", "step"),
    [
        ("`agentd fix a1` has an agent write the fix.", ("fix", "a1")),
        ("Resolve them with `agentd revise p1`.", ("revise", "p1")),
        ("`agentd proposals p1` says why.", ("preview", "p1")),
        ("`agentd log j1 --follow` shows it.", ("transcript", "j1")),
        ("`agentd apply p1 --merge` writes conflict markers.", None),
    ],
)
def test_a_hinted_command_becomes_a_button_if_the_editor_has_the_same(hint, step):
    found = step_for(UsageError("it failed", hint))
    assert (found and (found.command, found.argument["id"])) == step


@story
@pytest.mark.long
async def test_proposals_of_tests_have_their_own_titles_and_a_running_one_has_no_checks_yet(project, model):
    project.configure(checks=["true"])
    model.script(call("Write", file_path="test_a.py", content="A = 1\n"), text("Wrote it."))
    model.script(call("Write", file_path="test_b.py", content="B = 1\n"), held := Hold(text("Wrote it.")))
    async with editing(project) as editor:
        await editor.run("writeTests", uri=editor.uri("cart.py"), range=lines(1, 2))
        [first] = await until(lambda: editor.heard["proposal"])
        await editor.run("writeTests", uri=editor.uri("cart.py"), range=lines(3, 3))
        await until(lambda: held.reached.is_set() and len(editor.state["proposals"]) == 2)
        second = editor.state["proposals"][0]
        assert [first["title"], second["title"]] == ["Write tests for cart.py:1-2", "Write tests for cart.py:3-3"]

        running = await editor.run("preview", id=second["id"])
        assert "No checks have run yet." in running["markdown"] and "lists none" not in running["text"]
        held.release()
        ended = (await editor.run("preview", id=first["id"]))["markdown"]
        assert "`test_a.py` (new) +1 -0" in ended and "The check `true` passed." in ended


@story
@pytest.mark.long
async def test_progress_names_no_tool_of_the_reviewer_and_a_stopped_deep_review_has_no_task_in_progress(project, model):
    project.commit({"cart.py": BUGGY_CART})
    malformed = call("ReportFindings", findings=3)  # The reviewer is asked again, so its report stays the latest news.
    model.script(malformed, held := Hold(report(BUG)), verdict())
    async with editing(project) as editor:
        await editor.run("review", scope="last")
        await until(lambda: held.reached.is_set() and [job["status"] for job in editor.state["jobs"]] == ["reporting"])
        held.release()
        await until(lambda: editor.heard["notice"])
        assert "ReportFindings" not in str([editor.client.progress_reports, editor.heard["state"]])

        def tasks():
            return [task for team in editor.state["teams"] for task in team["tasks"]]

        model.respond(lambda request: Hold(report()))
        await editor.run("review", scope="last", depth="deep")
        await until(lambda: any(task["state"] == "in_progress" for task in tasks()))
        await editor.run("teamStop", team=editor.state["teams"][0]["id"])
        await until(lambda: editor.state["teams"][0]["state"] != "running")
        assert {task["status"] for task in tasks()} == {"not finished"}


@story
@pytest.mark.long
async def test_with_no_key_a_review_and_an_edit_each_offer_to_set_one(keyless):
    keyless.commit({"cart.py": BUGGY_CART})
    async with editing(keyless) as editor:
        await editor.run("review", scope="last")
        await until(lambda: editor.heard["notice"] and editor.state["status"]["remedy"] == "credentials")
        await editor.run("edit", instruction="Subtract")
        await until(lambda: len(editor.messages) == 2)
        assert [(notice["type"], notice["command"]) for notice in editor.heard["notice"]] == [(1, "agentd.login")] * 2
        assert editor.state["hooks"] is False and editor.state["status"]["state"] != "reviewed"
