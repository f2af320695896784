"""The language server when the editor, the workspace or the user does something awkward."""

import asyncio

import pytest

from tests.support.lsp import editing, story, until
from tests.support.model import call, text
from tests.support.project import BUG, BUGGY_CART, CART, Project, report, verdict
from tests.support.proposals import propose


@story
@pytest.mark.long
async def test_a_closed_file_in_a_symlinked_folder_of_repositories_follows_a_branch_switch(keyless, tmp_path):
    inner = Project.create(tmp_path / "réal folder" / "inner", keyless.env)
    inner.commit({"a.py": "x = 1\n"})
    inner.git("switch", "--quiet", "--create", "broken")
    inner.commit({"a.py": "x = (\n"})
    inner.json("review", "--depth", "checks", exit_code=1)
    (tmp_path / "the link").symlink_to(inner.path.parent)

    async with editing(Project(tmp_path / "the link", keyless.env)) as editor:
        await until(lambda: editor.diagnostics("inner/a.py"))
        inner.git("switch", "--quiet", "main")
        await until(lambda: not editor.diagnostics("inner/a.py"))
        inner.git("switch", "--quiet", "broken")
        await until(lambda: editor.diagnostics("inner/a.py"))


@story
@pytest.mark.long
async def test_a_plain_client_gets_all_of_an_edit_or_none_even_if_it_quits(keyless):
    keyless.commit({"cart.py": BUGGY_CART, "tax.py": "RATE = 1\n"})
    kept = propose(keyless, "p1", {"cart.py": CART, "tax.py": "RATE = 2\n", "new.py": "x = 1\n"})
    async with editing(keyless, ours=False) as editor:
        editor.open("cart.py")
        editor.open("tax.py")

        def refuse_tax(edit):
            for change in edit.document_changes:
                if change.text_document.uri == editor.uri("tax.py"):
                    return False
                editor.apply_edit(type(edit)(document_changes=[change]))
            return True

        editor.on_edit = refuse_tax
        assert await editor.run("apply", id="p1") is None
        assert editor.text("cart.py") == BUGGY_CART and not (keyless.path / "new.py").exists()

        editor.edits.clear()
        editor.on_edit = lambda _: True
        applying = asyncio.create_task(editor.run("apply", id="p1"))
        await until(lambda: editor.edits)
        assert (keyless.path / "new.py").exists()
    await asyncio.gather(applying, return_exceptions=True)
    await until(lambda: kept.find("p1").state == "ready")
    assert not (keyless.path / "new.py").exists()


@story
@pytest.mark.long
async def test_an_apply_whose_server_is_killed_is_called_partial_until_it_is_repeated(keyless):
    keyless.commit({"cart.py": BUGGY_CART})
    kept = propose(keyless, "p1", {"cart.py": CART, "new.py": "x = 1\n"})
    async with editing(keyless) as editor:
        editor.open("cart.py")
        editor.on_edit = lambda _: editor.kill_server()
        await asyncio.gather(editor.run("apply", id="p1"), return_exceptions=True)

    shown = keyless.agentd("proposals", "p1").stdout
    assert "(partly applied;" in shown and "may not have changed cart.py" in shown
    assert (keyless.path / "new.py").exists()
    async with editing(keyless) as editor:
        editor.open("cart.py")
        await until(lambda: "is partly applied" in str(editor.heard["state"]))
        assert await editor.run("apply", id="p1")

    assert (keyless.path / "cart.py").read_text() == CART and (keyless.path / "new.py").exists()
    assert (kept.find("p1").state, kept.find("p1").awaits_editor) == ("applied", [])


@story
@pytest.mark.long
async def test_an_ignored_prompt_holds_up_no_other_and_a_mask_is_never_written(project, model):
    project.configure(permissions={"ask": ["Bash(touch *)"]})
    project.commit({"cart.py": BUGGY_CART})
    model.script(report(BUG | {"suggestion": "return pay('[masked:1a2b]')"}), verdict())
    model.script(call("Bash", command="touch a"), call("Bash", command="touch b"), text("Done."))
    async with editing(project, ours=False) as editor:
        editor.open("cart.py")
        await editor.run("review", scope="branch")
        [shown] = await until(
            lambda: any("1 finding" in message for message in editor.messages) and editor.diagnostics("cart.py")
        )
        assert await editor.run("applySuggestion", id=shown.code) is None
        assert editor.text("cart.py") == BUGGY_CART

        editor.ignores_prompts = True
        await editor.run("edit", instruction="Touch two files")
        await until(lambda: editor.prompts)
        [request] = await asyncio.to_thread(project.json, "approvals")
        await editor.run("respond", id=request["id"], verdict="deny")
        await until(lambda: "touch b" in editor.prompts[-1].message)
        editor.ignores_prompts = False
