"""The language server with a real daemon, through pytest-lsp. Each test is a story, as both are slow to start."""

import asyncio
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.uris import to_fs_path

from tests.support.lsp import editing, story, until
from tests.support.model import Hold, call, error, text
from tests.support.project import BUG, BUGGY_CART, CART, Project, report, reviewer_that_knows, verdict

READ = call("Read", file_path="cart.py")
MEND = call("Edit", file_path="cart.py", old_string="amount + discount", new_string="amount - discount")


async def cli(project, *args, **options):
    return await asyncio.to_thread(project.json, *args, **options)


def places(diagnostics):
    return [
        (diagnostic.range.start.line, diagnostic.range.start.character, diagnostic.range.end.character)
        for diagnostic in diagnostics
    ]


@pytest.mark.parametrize(("encoding", "end"), [("utf-16", 35), ("utf-8", 38)])
@story
@pytest.mark.long
async def test_a_finding_appears_follows_its_code_and_is_fixed_by_its_suggestion(project, model, encoding, end):
    buggy = ("\f\n# \u2028\n" + BUGGY_CART.replace("+ discount", "+ discount  # 😀é")).replace("\n", "\r\n")
    bug = BUG | {"explanation": "See cart.py:4, and [x](command:y).", "suggestion": "return amount - discount  # 😀"}
    model.respond(reviewer_that_knows(bug))
    project.agentd("init")
    async with editing(project, encoding=encoding) as editor:
        editor.open("cart.py", buggy)
        project.commit({"cart.py": buggy})

        [shown] = await until(lambda: editor.diagnostics("cart.py"))
        assert places([shown]) == [(4, 4, end)]
        assert (shown.severity, shown.message) == (types.DiagnosticSeverity.Error, f"{BUG['title']} (high, verified)")
        assert shown.related_information[0].location.range.start.line == 3
        where = types.HoverParams(types.TextDocumentIdentifier(editor.uri("cart.py")), types.Position(4, 8))
        hover = (await editor.client.text_document_hover_async(where)).contents
        assert hover.kind == types.MarkupKind.Markdown and bug["explanation"] in hover.value.replace("`", "").strip()
        assert BUG["title"] not in hover.value, "the diagnostic beside the hover has it"

        editor.type("cart.py", "import os\r\n" + buggy)
        await until(lambda: places(editor.diagnostics("cart.py")) == [(5, 4, end)])
        actions = await editor.actions("cart.py", 5)
        assert list(actions) == ["Apply suggestion", "Fix in a worktree", "Explain", "Prove", "Dismiss"]

        editor.type("cart.py", "import os\r\nimport re\r\n" + buggy)  # While the menu is open.
        assert await editor.choose(actions["Apply suggestion"]) is True
        mended = buggy.replace("+ discount  # 😀é", "- discount  # 😀")
        assert editor.text("cart.py") == "import os\r\nimport re\r\n" + mended
        await until(lambda: "changed since its review" in editor.diagnostics("cart.py")[0].message)
        editor.client.text_document_did_save(types.DidSaveTextDocumentParams(where.text_document))
        assert await editor.choose(actions["Apply suggestion"]) is None
    assert len(model.requests) == 2  # Typing, saving and listing actions spent nothing.


@story
@pytest.mark.long
async def test_every_editor_keeps_up_through_a_restart_a_dismissal_and_an_outage(project, model, tmp_path):
    project.commit({"cart.py": BUGGY_CART})
    linked = Project(tmp_path / "linked", project.env)
    project.git("worktree", "add", "--quiet", "--detach", str(linked.path))
    other = Project.create(tmp_path / "other", project.env)
    other.commit({"a.py": "x = (\n"})
    model.script(report(BUG), verdict(), error(400, message="out of order"))
    async with editing(project, folders=[other.path]) as first, editing(linked, ours=False) as second:
        await cli(project, "review", exit_code=1)
        await cli(other, "review", "--depth", "checks", exit_code=1)
        [shown] = await until(lambda: first.diagnostics("cart.py"))
        await until(lambda: second.diagnostics("cart.py"))
        await until(lambda: first.client.diagnostics.get((other.path / "a.py").as_uri()))

        await asyncio.to_thread(project.kill_daemon)
        await until(lambda: first.state["connected"] is False)
        assert first.diagnostics("cart.py")
        await first.run("dismiss", id=shown.code, reason="A surcharge")
        await until(lambda: not first.diagnostics("cart.py") and not second.diagnostics("cart.py"))

        project.commit({"tax.py": "RATE = 0.2\n"})
        first.open("tax.py")
        await first.run("review", uri=first.uri("tax.py"), scope="branch")
        [gap] = await until(lambda: first.diagnostics("tax.py"))
        assert gap.message.startswith("Not reviewed:") and "out of order" in gap.message
        await until(lambda: first.state["incomplete"] and any("is incomplete" in message for message in first.messages))


@story
@pytest.mark.long
async def test_a_fix_is_approved_previewed_applied_to_what_was_typed_meanwhile_and_undone(project, model):
    project.configure(permissions={"ask": ["Bash(touch *)"]})
    project.commit({"cart.py": BUGGY_CART, "old.py": "a = 1\n", "gone.py": "b = 2\n"})
    command = "touch new.py; mv old.py moved.py; rm gone.py # [x](command:y)"
    model.script(report(BUG), verdict(), READ, MEND, call("Bash", command=command), text("Done."), report())
    [finding] = (await cli(project, "review", exit_code=1))["findings"]
    async with editing(project) as editor:
        editor.open("cart.py")
        editor.open("gone.py")
        await until(lambda: editor.diagnostics("cart.py"))
        await editor.run("fix", id=finding["id"])

        [request] = await until(lambda: editor.heard["approval"])
        assert f"| {command}\n" in request["text"]
        assert await editor.run("respond", id=request["id"], verdict="once") is True
        await until(lambda: editor.heard["approvalEnded"] == [{"id": request["id"]}])
        [proposal] = await until(lambda: editor.heard["proposal"])
        preview = await editor.run("preview", id=proposal["id"])
        sides = {file["path"]: (file["before"], file["after"]) for file in preview["files"]}
        assert (sides["cart.py"], sides["gone.py"], sides["new.py"]) == (
            (BUGGY_CART, CART),
            ("b = 2\n", None),
            (None, ""),
        )

        def on_disk():
            return sorted(path.name for path in project.path.glob("*.py"))

        async def refused(why):
            count = len(editor.messages)
            assert await editor.run("apply", id=proposal["id"]) is None
            await until(lambda: len(editor.messages) > count)
            assert why in editor.messages[-1] and on_disk() == ["cart.py", "gone.py", "old.py"]

        editor.open("old.py", "a = 1\n" * 2)
        await refused("unsaved changes: old.py")
        editor.close("old.py")
        editor.type("cart.py", BUGGY_CART.replace("+ discount", "* discount"))
        assert await editor.run("apply", id=proposal["id"]) is False
        assert "conflict: cart.py" in (await until(lambda: editor.heard["conflict"]))[0]["text"]
        editor.type("cart.py", "import os\n" + BUGGY_CART)
        editor.on_edit = lambda _: False
        await refused("refused the edit")

        def type_then_apply(edit):
            editor.on_edit = editor.apply_edit
            editor.type("cart.py", "import re\nimport os\n" + BUGGY_CART)
            return editor.apply_edit(edit)

        editor.on_edit = type_then_apply
        assert await editor.run("apply", id=proposal["id"]) is True
        assert editor.text("cart.py") == "import re\nimport os\n" + CART
        assert (project.path / "cart.py").read_text() == BUGGY_CART  # The buffer is the user's to save.
        assert on_disk() == ["cart.py", "moved.py", "new.py"]
        assert editor.uri("gone.py") in editor.heard["filesChanged"][-1]["deleted"]
        assert all(
            isinstance(change, types.TextDocumentEdit) for edit in editor.edits for change in edit.document_changes
        )

        editor.type("cart.py", "import sys\n" + editor.text("cart.py"))
        project.git("gc", "--quiet", "--prune=now")
        assert await editor.run("undo", id=proposal["id"]) is True
        assert editor.text("cart.py") == "import sys\nimport re\nimport os\n" + BUGGY_CART
        assert on_disk() == ["cart.py", "gone.py", "old.py"]

        # What an editor applied and saved, the command line can undo.
        assert await editor.run("apply", id=proposal["id"]) is True
        project.write({"cart.py": editor.text("cart.py")})
        await cli(project, "undo", proposal["id"])
        assert (project.path / "cart.py").read_text().endswith(BUGGY_CART) and "gone.py" in on_disk()


@story
@pytest.mark.long
async def test_a_selection_in_an_unsaved_buffer_is_reviewed_explained_edited_and_cancelled(project, model):
    project.write({"cart.py": b"\xef\xbb\xbf" + CART.encode(), ".gitignore": ".env\n", ".env": "A=1\n"})
    async with editing(project) as editor:
        editor.open("cart.py", BUGGY_CART)
        editor.open(".env", "A=2\n")
        editor.open("draft.py", "never = 'saved'\n")
        actions = await editor.actions("cart.py", 2, 3)
        assert list(actions) == [
            "Edit with an instruction",
            "Review the selection",
            "Explain the selection",
            "Write tests",
        ]

        model.script(report(BUG), verdict())
        await editor.choose(actions["Review the selection"])
        await until(lambda: editor.diagnostics("cart.py") and editor.heard["notice"])
        assert [line for line in model.requests[0].prompt.split("# Changed")[0].split("\n") if line[5:8] == " + "] == [
            "    3 +     return amount + discount"
        ]

        model.script(call("Glob", pattern="*"), text("It adds the discount."))
        await editor.choose(actions["Explain the selection"])
        assert (await until(lambda: editor.heard["show"]))[0]["text"] == "It adds the discount."
        assert "Edit" not in model.requests[2].tools and ">     return amount + discount" in model.requests[2].prompt
        assert model.requests[3].results[0].text.split() == [".gitignore", "cart.py", "draft.py"]

        model.script(READ, MEND, text("Subtracts."))
        await editor.run("edit", **actions["Edit with an instruction"].command.arguments[0], instruction="Subtract it")
        [proposal] = await until(lambda: editor.heard["proposal"])
        assert await editor.run("apply", id=proposal["id"]) is True
        assert editor.text("cart.py") == CART

        model.script(held := Hold(text("Never.")))
        tokens = set(editor.client.progress_reports)
        await editor.choose(actions["Write tests"])
        await until(held.reached.is_set)
        [job] = await until(lambda: editor.state["jobs"])
        assert [job["id"] for job in await editor.run("jobs")] == [job["id"]]
        [token] = set(editor.client.progress_reports) - tokens
        editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(token))
        await until(held.abandoned.is_set)
        await until(lambda: isinstance(editor.client.progress_reports[token][-1], types.WorkDoneProgressEnd))


@story
@pytest.mark.long
async def test_a_plain_client_cannot_approve_by_one_stray_key_or_lie_about_an_edit(project, model):
    project.configure(permissions={"ask": ["Bash(touch *)"]})
    asking = BUGGY_CART + "# agentd: subtract it\n"
    sly = "touch a\n# [x](command:y)"
    steps = [call("Bash", command=sly), call("Bash", command="touch b"), call("Bash", command="touch c")]
    model.script(*steps, READ, MEND, text("Done."))
    async with editing(project, ours=False) as editor:
        editor.open("cart.py", asking)
        editor.answers = [0, 1, 0, 1, 2]  # Deny. Allow..., Deny. Allow..., Allow once.
        await editor.choose((await editor.actions("cart.py", 0, 4))["Edit with an instruction"])
        await until(lambda: len(editor.prompts) == 6)

        assert [request.results[0].is_error for request in model.requests[1:4]] == [True, True, False]
        assert "subtract it" in model.requests[0].prompt
        assert all(
            prompt.actions[0].title in ("Deny", "Later") and "command:" not in prompt.message
            for prompt in editor.prompts
        )
        assert "  | touch a\n  | # [x](command:y)" in Path(to_fs_path(editor.client.shown_documents[0].uri)).read_text()

        offered = {}
        while not (applies := [action for title, action in offered.items() if title.startswith("Apply p")]):
            offered = await editor.actions("cart.py", 0)  # The daemon's overview may follow the job's answer.
        [apply] = applies
        editor.on_edit = lambda _: True
        assert await editor.choose(apply) is None
        assert not (project.path / "c").exists()
        editor.on_edit = editor.apply_edit
        assert await editor.choose(apply) is True
        assert "amount - discount" in editor.text("cart.py") and (project.path / "c").exists()


@story
@pytest.mark.long
async def test_nothing_starts_until_it_is_wanted_and_saving_reviews_only_on_request(project, model, tmp_path):
    model.respond(reviewer_that_knows(BUG))
    async with editing(project, options={"reviewOnSave": True}) as editor:
        editor.open("cart.py", BUGGY_CART)
        editor.open("../loose.py", "x = 1\n")
        assert await editor.actions("../loose.py", 0, 1) == {}
        assert await editor.run("review", uri=(tmp_path / "loose.py").as_uri()) is None
        assert await editor.run("review", scope="everything") is None
        assert "not a git repository" in editor.messages[0] and "no scope 'everything'" in editor.messages[1]
        assert not project.state.exists()

        editor.client.text_document_did_save(
            types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(editor.uri("cart.py")))
        )
        await until(lambda: editor.diagnostics("cart.py"))
