"""Taking parts of a proposal through the language server, and the questions that come first."""

import pytest

from agentd.protocol import FileChange
from tests.support.lsp import editing, story, until
from tests.support.model import Hold, call, text
from tests.support.project import BUG, BUGGY_CART, CART, report, verdict
from tests.support.proposals import propose
from tests.support.rates import rates, rewrite, was_told

pytestmark = pytest.mark.long


def line_of(preview, start):
    return next(number for number, line in enumerate(preview["patch"].split("\n"), 1) if line.startswith(start))


@story
async def test_lines_of_a_preview_take_their_hunks_and_only_a_buffer_without_unsaved_work_is_saved(keyless):
    odd = 'naïve "a" b/c.py'
    keyless.commit({"rates.py": rates(1, 9), odd: "A = 1\n-- a comment\nB = 1\n", "gone.py": "GONE = 1\n"})
    changes = {"rates.py": rates(2, 10), odd: "A = 1\nB = 1\n", "gone.py": None}
    kept = propose(keyless, "p1", changes)
    kept.save(kept.find("p1"), files=[FileChange(path=path, added=1, removed=1) for path in changes])
    async with editing(keyless) as editor:
        editor.open("rates.py")
        editor.open(odd, "A = 1\n-- a comment\nB = 1\nC = 1\n")

        async def take(start, **more):
            preview = await editor.run("preview", id="p1")
            line = line_of(preview, start)
            return await editor.run("take", id="p1", view=preview["view"], first=line, last=line, **more)

        assert await take(" STEP_0") is None and "There is no change here." in editor.messages[-1]
        assert await take("+HIGH") is True
        assert keyless.git("diff", "--name-only") == "rates.py"
        assert (keyless.path / "rates.py").read_text() == editor.text("rates.py") == rates(1, 10)

        assert await take("--- a comment") is True
        assert editor.text(odd) == "A = 1\nB = 1\nC = 1\n" and "comment" in (keyless.path / odd).read_text()
        assert f"left unsaved: {odd}" in editor.messages[-1]

        assert await take("-LOW", allBut=True) is True
        assert not (keyless.path / "gone.py").exists() and editor.text("rates.py") == rates(1, 10)


@story
async def test_a_failing_proposal_is_not_called_ready_and_another_branch_needs_a_yes(project, model):
    project.configure(checks=["grep -q 'LOW = 1' rates.py"])
    project.commit({"rates.py": rates(1, 9)})
    model.script(*rewrite("rates.py", rates(2, 9)))
    model.respond(lambda request: text("Raised."))
    async with editing(project) as editor:
        await editor.run("edit", instruction="Raise it")
        [proposal] = await until(lambda: editor.heard["proposal"])
        assert proposal["headline"].startswith("is not ready")
        await until(lambda: [row["state"] for row in editor.state["proposals"]] == ["failing"])
        assert "**failed**" in (await editor.run("preview", id=proposal["id"]))["markdown"]

        project.git("switch", "--quiet", "--create", "stable")
        editor.answers = [0, 1]
        assert await editor.run("apply", id=proposal["id"]) is False
        assert "made on main" in editor.prompts[0].message and "checks" in editor.prompts[0].message
        assert await editor.run("apply", id=proposal["id"]) is True
        await until(lambda: editor.state["proposals"][0]["state"] == "applied")
        assert await editor.run("apply", id=proposal["id"]) is None
        assert editor.heard["notice"][-1]["command"] == "agentd.undo"
        project.commit(message="Raise it")
        project.git("switch", "--quiet", "main")
        await until(lambda: editor.state["proposals"][0]["state"] == "failing")


@story
async def test_a_fix_is_amended_once_the_unsaved_work_in_its_files_is_gone(project, model):
    project.commit({"cart.py": BUGGY_CART}, message="Apply the discount")
    model.script(report(BUG), verdict(), *rewrite("cart.py", CART + "MENDED = 1\n"), text("Mended."), report())
    [finding] = project.json("review", exit_code=1)["findings"]
    async with editing(project) as editor:
        await editor.run("fix", id=finding["id"])
        [proposal] = await until(lambda: editor.heard["proposal"])
        editor.open("cart.py", "# Mine\n" + BUGGY_CART)
        assert await editor.run("amend", id=proposal["id"]) is None and "unsaved work" in editor.messages[-1]
        editor.type("cart.py", BUGGY_CART)
        assert await editor.run("amend", id=proposal["id"]) is True
    assert project.git("log", "-1", "--format=%s") == "Apply the discount"
    assert "MENDED" in project.git("show", "HEAD:cart.py")


@story
async def test_a_late_message_starts_the_next_round_and_a_failed_instruction_is_given_back(project, model):
    model.script(call("Glob", pattern="*"), held := Hold(text("Nothing to do.")), text("Understood."))
    async with editing(project) as editor:
        in_a_file_browser = {"uri": project.path.as_uri(), "line": 4}
        await editor.run("edit", instruction="Look around", cursor=in_a_file_browser)
        [job] = await until(lambda: held.reached.is_set() and editor.state["jobs"])
        await editor.run("transcript", id=job["id"])
        await until(lambda: editor.heard["transcript"])
        held.release()
        await until(lambda: "Nothing to do." in str(editor.heard["transcript"][1:]) and editor.heard["show"])
        assert "cursor is on" not in model.requests[0].prompt
        assert "Glob" in str(editor.heard["transcript"][0]["lines"])

        assert await editor.run("tell", id=job["id"], instruction="One more thing") is True
        await until(lambda: was_told(model, "One more thing"))
        assert "Look around" in model.requests[-1].prompt

        await editor.run("revise", id="p0", instruction="First this.\nThen that.")
        await until(lambda: editor.heard["show"][-1]["text"] == "First this.\nThen that.")


@story
async def test_an_edit_starts_from_another_ref(project, model):
    project.commit({"rates.py": rates(1, 9)})
    project.git("branch", "stable")
    project.commit({"rates.py": rates(5, 9)})
    model.script(*rewrite("rates.py", rates(1, 10)), text("Raised."))
    async with editing(project) as editor:
        editor.open("rates.py", rates(6, 9))
        span = {"start": {"line": 0, "character": 0}, "end": {"line": 1, "character": 0}}
        await editor.run("edit", instruction="Raise it", base="stable", uri=editor.uri("rates.py"), range=span)
        assert "other code in stable" in editor.messages[-1]
        await editor.run("edit", instruction="Raise it", base="stabel")
        await until(lambda: "stabel names no commit" in editor.messages[-1])

        await editor.run("edit", instruction="Raise it", base="stable")
        [proposal] = await until(lambda: editor.heard["proposal"])
        [file] = (await editor.run("preview", id=proposal["id"]))["files"]
        assert (file["before"], file["after"]) == (rates(1, 9), rates(1, 10))
        assert "stable" in proposal["standing"]

        editor.type("rates.py", rates(6, 11))
        editor.answers = [1]
        assert await editor.run("apply", id=proposal["id"]) is False
        assert (await until(lambda: editor.heard["conflict"]))[0]["ways"] == ["merge"]
        assert await editor.run("resolve", id=proposal["id"]) is None and "made on stable" in editor.messages[-1]
        assert await editor.run("merge", id=proposal["id"]) is True and len(editor.prompts) == 1
        assert "<<<<<<<" in editor.text("rates.py")
