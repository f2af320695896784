import errno
import os
import re

import pytest

from agentd.agent.context.folder import ConversationFolder
from agentd.agent.context.results import Fitted, Reads
from agentd.agent.context.spill import Spills
from agentd.agent.tool import ToolError
from agentd.secrets import mask
from agentd.tools.workspace import Seen
from tests.support.agent import TOKEN

CHANGES = {"Edit": {"old_string": "one", "new_string": "two"}, "Write": {"content": "two\n"}}
either = pytest.mark.parametrize("tool", CHANGES)


@either
def test_a_file_must_have_been_read_as_it_is_now(writer, tool):
    file = writer.root / "a.txt"
    file.write_text("one\n")
    assert writer(tool, file_path="a.txt", **CHANGES[tool]).text == "Read a.txt before you change it."

    writer("Read", file_path="a.txt")
    was = file.stat()
    file.write_text("one!")
    os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert "changed since" in writer(tool, file_path="a.txt", **CHANGES[tool]).text

    file.write_text("one\n")
    assert writer(tool, file_path="./a.txt", **CHANGES[tool]).text == "Changed ./a.txt."
    assert writer.bytes() == b"two\n"


def test_write_replaces_a_file_only_once_all_of_it_has_been_shown(writer):
    text = "same\n" * 2600
    (writer.root / "a.txt").write_text(text)

    writer("Read", file_path="a.txt", limit=40)
    assert "starting with line 41" in writer("Write", file_path="a.txt", content="same\n" * 39).text
    writer("Read", file_path="a.txt", offset=2001)
    assert "starting with line 41" in writer("Write", file_path="a.txt", content="same\n" * 39).text
    assert writer.bytes().decode() == text

    writer("Read", file_path="a.txt", offset=41)
    assert not writer("Write", file_path="a.txt", content="new\n").is_error


def test_an_edit_does_not_count_as_having_seen_the_rest(writer):
    (writer.root / "a.txt").write_text("one\nrest\n")
    writer("Read", file_path="a.txt", limit=1)
    writer.edit("one", "two")

    assert writer("Write", file_path="a.txt", content="three\n").is_error
    assert writer.bytes() == b"two\nrest\n"


def test_a_clipped_line_is_never_written_as_it_was_shown(writer):
    shown = writer.has_read("x" * 4221 + "\nshort\n").partition("\t")[2].partition("\n")[0]

    assert "starting with line 1" in writer("Write", file_path="a.txt", content=f"{shown}\nlong\n").text
    assert "Read's note" in writer("Write", file_path="copy.txt", content=f"{shown}\n").text
    assert "Read's note" in writer.edit("short", shown).text
    writer.edit("short", "long")

    assert writer.bytes().decode() == "x" * 4221 + "\nlong\n" and os.listdir(writer.root) == ["a.txt"]


def test_lines_that_did_not_fit_in_a_result_have_not_been_shown(writer, tmp_path):
    reads, spills = Reads(), Spills(ConversationFolder(tmp_path / "conversation"))
    writer.tools["Read"] = Fitted(writer.tools["Read"], spills, reads)

    following = int(re.findall(r"offset (\d+)", writer.has_read(("x" * 30 + "\n") * 900))[0])
    assert f"starting with line {following}." in writer("Write", file_path="a.txt", content="new\n").text
    writer("Read", file_path="a.txt", offset=following)
    assert writer.ask("preview", "Write", file_path="a.txt", content="new\n").endswith("+new\n")

    reads.cut(["1"])  # As when the window has no room for the turn's results.
    assert writer("Write", file_path="a.txt", content="new\n").is_error


def test_a_sub_agent_has_not_been_shown_what_its_parent_has():
    parent = Seen()
    parent.note_read("a.txt", b"one\n", 1, "call", [1])

    parent.copy().require("a.txt", b"one\n", whole=False)
    with pytest.raises(ToolError, match="not been shown"):
        parent.copy().require("a.txt", b"one\n", whole=True)


def test_write_makes_folders_and_its_file_needs_no_reading(writer):
    assert writer("Write", file_path="new/deep/a.bat", content="one\r\n").text == "Created new/deep/a.bat."
    writer.edit("one", "two", "new/deep/a.bat")
    assert writer.bytes("new/deep/a.bat") == b"two\r\n"


def test_several_matches_are_listed_unless_all_are_wanted(writer):
    writer.has_read("x = 1\ny = 2\nx = 3\naaa\n")

    assert "2 matches, on lines 1, 3." in writer.edit("x =", "z =").text
    assert "2 matches, on lines 4, 4." in writer.edit("aa", "b").text
    writer.edit("x =", "z =", replace_all=True)
    writer.edit("aa", "b", replace_all=True)

    assert writer.bytes() == b"z = 1\ny = 2\nz = 3\nba\n"


def test_a_near_miss_shows_the_text_that_is_there(writer):
    writer.has_read("a\nif x:\n\n\treturn 1\nb\n\tsay(“hi”)\n")

    assert writer.edit("if x:\n    return 1", "").text.endswith("here:\n    2\tif x:\n    3\t\n    4\t\treturn 1")
    assert writer.edit('  say("hi")', "").text.endswith("here:\n    6\t\tsay(“hi”)")
    assert writer.edit("b\nreturn 2", "").text.endswith("most similar line is:\n    4\t\treturn 1")
    assert writer.edit("import os", "").text.endswith("copy them exactly.")


def test_impossible_calls_are_explained_and_leave_nothing_behind(writer, caplog):
    writer.has_read("one\n")
    (writer.root / "logo.png").write_bytes(b"\0one")

    assert "the same" in writer.edit("one", "one").text
    assert writer.edit("", "x").is_error
    assert "no file" in writer.edit("one", "two", "b.txt").text
    for path in (".", "", "logo.png", "a.txt/b", "a.txt/b/c", "x" * 5000, "a\0", "\ud800"):
        assert writer("Write", file_path=path, content="x").is_error, path
    assert sorted(os.listdir(writer.root)) == ["a.txt", "logo.png"] and not caplog.records


def test_a_write_that_fails_leaves_the_file_whole(writer, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    writer.has_read("one\n")
    monkeypatch.setattr(os, "replace", full)

    assert "No space" in writer.edit("one", "two").text
    assert writer.bytes() == b"one\n" and os.listdir(writer.root) == ["a.txt"]


def test_no_write_leaves_the_worktree_or_enters_its_git_folder(writer, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    for name, target in {"folder": outside, "dangling": outside / "new", "up": "..", "git": ".git"}.items():
        (writer.root / name).symlink_to(target)

    for path in ("folder/new", "dangling", "up/outside/new", "no/../folder/new", f"{outside}/new", "git/config"):
        assert writer("Write", file_path=path, content="x").is_error, path
    assert os.listdir(outside) == [] and not (writer.root / ".git").exists()


def test_the_checkouts_paths_and_links_to_them_mean_the_worktrees_files(writer, tmp_path):
    real = tmp_path / "checkout/a.txt"
    real.write_text("the user's\n")
    (writer.root / "a.txt").write_text("one\n")
    (writer.root / "link").symlink_to(real)

    assert writer("Read", file_path=str(real)).text == "    1\tone"
    writer.edit("one", "two", "link")
    writer("Write", file_path=str(real.with_name("b.txt")), content="new")

    assert (writer.bytes(), writer.bytes("b.txt")) == (b"two\n", b"new") and (writer.root / "link").is_symlink()
    assert os.listdir(real.parent) == ["a.txt"] and real.read_text() == "the user's\n"


def test_a_preview_is_the_masked_diff_and_changes_nothing(writer):
    writer.has_read(f"{TOKEN}\none")

    assert writer.ask("preview", "Edit", file_path="a.txt", **CHANGES["Edit"]) == (
        f"--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n {mask(TOKEN)}\n"
        "-one\n\\ No newline at end of file\n+two\n\\ No newline at end of file\n"
    )
    assert writer.ask("preview", "Write", file_path="b", content="x\n") == "--- /dev/null\n+++ b/b\n@@ -0,0 +1 @@\n+x\n"
    with pytest.raises(ToolError):
        writer.ask("preview", "Edit", file_path="a.txt", old_string="absent", new_string="")
    assert writer.bytes().endswith(b"one") and os.listdir(writer.root) == ["a.txt"]


@either
def test_a_restorer_puts_back_the_bytes_and_what_had_been_read(writer, tool):
    writer.has_read(b"one\r\n")
    restore = writer.ask("restorer", tool, file_path="a.txt", **CHANGES[tool])
    writer(tool, file_path="a.txt", **CHANGES[tool])

    restore()

    assert writer.bytes() == b"one\r\n"
    assert not writer.edit("one", "three").is_error


def test_a_restorer_removes_a_new_file_and_its_new_folders(writer):
    restore = writer.ask("restorer", "Write", file_path="new/deep/a.txt", content="x")
    writer("Write", file_path="new/deep/a.txt", content="x")
    restore()
    assert os.listdir(writer.root) == []


def test_searches_see_edits_and_symbol_says_that_it_does_not(repo, writer_in):
    repo.commit({"cart.py": "total = 1\n"})
    writer = writer_in()

    writer("Write", file_path="new.py", content="total = 2\n")

    assert writer("Grep", pattern="2", path=str(repo.path)).text == "new.py:1:total = 2"
    assert writer("Glob", pattern="*.py").text == "cart.py\nnew.py"
    assert "new.py" not in writer("Symbol", name="total").text
    assert "not show your edits" in writer.tools["Symbol"].describe()


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("“Hello,” she said.", '"Hello," she said', 'She said "goodbye"', "She said “goodbye”."),
        ("It’s late — go.", "It's late - go", "It's early - stay", "It’s early — stay."),  # noqa: RUF001
        ("# “a”\r\nx = 1\r\n", '# "a"\nx = 1', '# "a"\nx = "b"', '# “a”\r\nx = "b"\r\n'),
        ('say("hi")', "say(“hi”)", "say(“bye”)", 'say("bye")'),
        ('“a” and "a"', '"a"', '"b"', '“a” and "b"'),
    ],
)
def test_an_edit_lands_across_typographic_marks_and_keeps_them(writer, before, old, new, after):
    writer.has_read(before)

    assert not writer.edit(old, new).is_error
    assert writer.bytes().decode() == after


def test_all_of_a_long_line_can_be_read(writer):
    shown = writer.has_read("first\n" + "word " * 5000 + "tail\n")
    assert "offset 2, limit 1, column 2001" in shown
    assert "column 18001" in writer("Read", file_path="a.txt", offset=2, limit=1, column=2001).text
    assert writer("Read", file_path="a.txt", offset=2, limit=1, column=18001).text.endswith("word tail")
    assert writer("Write", file_path="a.txt", content="x").is_error
