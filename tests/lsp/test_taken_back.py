"""A change that has left the files without agentd's undo is not shown as applied, and can be applied again."""

import pytest

from agentd.protocol import FileChange
from tests.support.desk import replace, write
from tests.support.lsp import editing, story, until
from tests.support.model import text
from tests.support.proposals import propose
from tests.support.rates import rates

pytestmark = pytest.mark.long


def offer(project, changes):
    kept = propose(project, "p1", changes)
    kept.save(kept.find("p1"), files=[FileChange(path=path, added=1, removed=1) for path in changes])


async def shows(editor, state, *, partly=False):
    def rows():
        return [(row["state"], row["partlyTaken"]) for row in editor.state.get("proposals", ())]

    await until(lambda: rows() == [(state, partly)])


@story
async def test_the_editors_own_undo_and_redo_are_followed_beside_other_typing(keyless):
    keyless.commit({"rates.py": rates(1, 9)})
    offer(keyless, {"rates.py": rates(2, 9)})
    async with editing(keyless) as editor:
        editor.open("rates.py", rates(1, 10))
        assert await editor.run("apply", id="p1") is True
        await shows(editor, "applied")
        editor.type("rates.py", rates(1, 10))
        await shows(editor, "ready")
        editor.type("rates.py", rates(2, 10))
        await shows(editor, "applied")

        editor.type("rates.py", rates(1, 10))
        await shows(editor, "ready")
        assert (await editor.run("preview", id="p1"))["stage"] == "waiting"
        assert await editor.run("apply", id="p1") is True
        assert editor.text("rates.py") == rates(2, 10)
        await shows(editor, "applied")

        editor.type("rates.py", rates(3, 10))  # The user works on from the applied line.
        assert [row["state"] for row in await editor.run("proposals")] == ["applied"]
        editor.type("rates.py", rates(1, 10))
        assert await editor.run("discard", id="p1") is True


@story
async def test_what_a_stash_or_a_checkout_removed_is_applied_again_and_one_undo_takes_out_all(keyless):
    keyless.commit({"rates.py": rates(1, 9)})
    offer(keyless, {"rates.py": rates(2, 9), "new.py": "NEW = 1\n"})
    keyless.json("apply", "p1")
    async with editing(keyless) as editor:
        await shows(editor, "applied")
        keyless.git("stash", "--include-untracked")
        await shows(editor, "ready")
        keyless.git("stash", "pop")
        await shows(editor, "applied")

        keyless.git("checkout", ".")  # This leaves the new file.
        await shows(editor, "ready", partly=True)
        assert editor.state["proposals"][0]["files"] == ["rates.py"]
        assert await editor.run("apply", id="p1") is True
        await shows(editor, "applied")

    keyless.git("checkout", ".")
    assert keyless.json("apply", "p1")["files"] == ["rates.py"]
    assert (keyless.path / "rates.py").read_text() == rates(2, 9)
    keyless.json("undo", "p1")
    assert keyless.git("status", "--porcelain") == ""


@story
async def test_a_part_or_conflict_markers_that_the_editor_undid_wait_again(keyless):
    keyless.commit({"rates.py": rates(1, 9)})
    offer(keyless, {"rates.py": rates(2, 9), "new.py": "NEW = 1\n"})
    async with editing(keyless) as editor:
        editor.open("rates.py")
        assert await editor.run("apply", id="p1", paths=["rates.py"]) is True
        await shows(editor, "ready", partly=True)
        editor.type("rates.py", rates(1, 9))
        await shows(editor, "ready")
        assert await editor.run("apply", id="p1") is True
        assert editor.text("rates.py") == rates(2, 9)
        assert await editor.run("undo", id="p1") is True

        editor.type("rates.py", rates(5, 9))
        assert await editor.run("merge", id="p1") is True
        await shows(editor, "applied")
        editor.type("rates.py", rates(5, 9))
        (keyless.path / "new.py").unlink()
        await shows(editor, "conflicting")


def test_a_change_that_a_checkout_removed_can_be_committed(desk, project):
    name = desk.edit(*replace("amount - discount", "amount - 1", "cart.py"), text("Done.")).value["proposal"]
    desk.call("apply", id=name)
    project.git("checkout", ".")

    desk.call("apply", id=name, commit=True, message="Take one off")

    assert "amount - 1" in project.git("show", "HEAD:cart.py") and not project.git("status", "--porcelain")


def test_a_change_that_a_checkout_removed_is_still_there_after_a_revision(desk, project):
    name = desk.edit(*replace("amount - discount", "amount - 1", "cart.py"), text("Done.")).value["proposal"]
    desk.call("apply", id=name)
    project.git("checkout", ".")

    revised = desk.edit(write("new.py", "NEW = 1\n"), text("Done."), proposal=name).value["proposal"]

    assert desk.call("apply", id=revised).value["files"] == ["cart.py", "new.py"]
