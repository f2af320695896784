"""A proposal reaches the user through their filters, encodings and line endings, or is refused when it is written."""

import asyncio
import codecs
import json
from contextlib import closing

import pytest

from agentd.errors import AgentdError
from agentd.proposals.applier import Applier
from agentd.proposals.conversion import Loss, refuse_losses
from agentd.proposals.merge import Conflict
from agentd.protocol import Proposal
from agentd.protocol.proposals import TakeRequest, TransferRequest
from agentd.store.proposals import Proposals
from tests.support.desk import Desk, bash, replace, write
from tests.support.filters import DATA, SECRET, needs, notebook, strip_notebooks, use_git_crypt, use_lfs
from tests.support.model import text
from tests.support.user import User

lfs, git_crypt = needs("git-lfs"), needs("git-crypt")
HIDDEN = pytest.mark.parametrize(
    ("use", "path", "sibling", "content"),
    [
        pytest.param(use_lfs, "data.bin", "other.bin", DATA, marks=lfs, id="lfs"),
        pytest.param(use_git_crypt, "secrets/prod.yml", "secrets/other.yml", SECRET, marks=git_crypt, id="git-crypt"),
    ],
)


@pytest.fixture
def user(tmp_path, env):
    user = User.create(tmp_path / "repo", env)
    with closing(user.repository):
        yield user


def stored(user, path):
    """What an agent sees."""
    return user.repository.read(f"{user.git('rev-parse', 'HEAD')}:{path}")


def rehearse(user):
    refuse_losses(user.repository, user.checkout, user.base, user.head)


def commit(user, files):
    """Apply with a commit, which must hold what `git add` makes of the files, with all objects in the user's store."""
    user.propose(files)
    rehearse(user)
    user.apply("Change")
    user.git("add", "--renormalize", "--", *(path for path, content in files.items() if content is not None))
    assert user.git("status", "--short") == ""
    user.git("fsck", "--no-dangling")


def assert_refused(user, files, cause):
    user.propose(files)
    with pytest.raises(Loss, match=cause):
        rehearse(user)
    with user.unchanged_by(Loss, cause):
        user.apply()


def in_an_editor(user, files):
    """Returns a function that applies or undoes the proposal, given the editor's buffers."""
    user.propose(files)
    base = user.repository.commit_tree(user.base, [], "Before")
    head = user.repository.commit_tree(user.head, [base], "After")
    kept = Proposals(user.path / ".git/agentd/proposals")
    kept.save(Proposal(id="p1", kind="edit", title="A change", state="ready", base=base, head=head))
    user.applier = Applier(user.repository, kept)

    def transfer(buffers, undo=False):
        request = TransferRequest(id="p1", buffers=buffers, undo=undo)
        return asyncio.run(user.applier.transfer(request, user.checkout))[1]

    return transfer


@HIDDEN
def test_new_copied_and_moved_files_hold_content_and_are_committed_through_the_filter(
    user, use, path, sibling, content
):
    use(user)
    new, copy = sibling.replace("other", "new"), sibling.replace("other", "copy")

    commit(user, {new: "fresh words\n", path: None, sibling: stored(user, path), copy: stored(user, path)})

    assert [user.read(name) for name in (new, sibling, copy)] == ["fresh words\n", content, content]
    assert b"fresh words" not in stored(user, new)
    everything = user.run("git", "cat-file", "--batch", "--batch-all-objects").stdout
    assert "fresh words" not in everything and content not in everything
    assert user.undo() and user.read(path) == content


@HIDDEN
@pytest.mark.long
def test_content_that_a_filter_hides_is_not_changed_or_moved_out(user, use, path, sibling, content):
    use(user)
    stand_in = stored(user, path)

    assert_refused(user, {path: stand_in + b"more\n"}, "holds the real content")
    assert_refused(user, {path: "other text\n"}, "holds the real content")
    assert_refused(user, {path: None, "plain.txt": stand_in}, "holds the real content")
    assert_refused(user, {"plain.txt": stand_in}, "not the content")
    assert_refused(user, {sibling: stand_in + b"more\n"}, "not the content")


@HIDDEN
@pytest.mark.long
@pytest.mark.parametrize("applied_in", ["editor", "terminal"])
def test_an_editor_undoes_changes_under_a_filter(user, use, path, sibling, content, applied_in):
    use(user)
    before = user.files()
    transfer = in_an_editor(user, {path: None, sibling: "fresh words\n"})
    transfer({}) if applied_in == "editor" else asyncio.run(user.applier.apply(TakeRequest(id="p1"), user.checkout))
    assert user.read(sibling) == "fresh words\n"

    transfer({sibling: "fresh words\n"}, undo=True)

    assert user.files() == before


@git_crypt
def test_attributes_that_the_proposal_adds_count_for_its_files(user):
    use_git_crypt(user)
    attributes = user.read(".gitattributes") + "*.key filter=git-crypt\n"

    commit(user, {".gitattributes": attributes, "a/b.key": SECRET, "c/.gitattributes": "* eol=crlf\n", "c/d": "d\n"})

    assert stored(user, "a/b.key").startswith(b"\0GITCRYPT") and user.read("c/d") == "d\r\n"


@git_crypt
def test_attributes_outside_a_sparse_checkout_still_count(user):
    use_git_crypt(user)
    user.git("sparse-checkout", "set", "--no-cone", "/secrets/")
    user.propose({"secrets/new.yml": SECRET})

    user.apply("Add")

    assert stored(user, "secrets/new.yml").startswith(b"\0GITCRYPT")


def test_a_filter_that_fails_never_lets_plain_text_into_a_commit(user):
    user.commit({".gitattributes": "*.key filter=seal\n"})
    user.git("config", "filter.seal.clean", "false")
    user.propose({"a.key": SECRET})

    with user.unchanged_by(AgentdError, "could not convert"):
        user.apply("Add")


def test_any_filter_that_hides_content_is_treated_alike(user):
    user.git("config", "filter.seal.clean", "base64")
    user.git("config", "filter.seal.smudge", "base64 --decode")
    user.commit({".gitattributes": "*.key filter=seal\n", "a.key": SECRET})

    assert_refused(user, {"a.key": stored(user, "a.key") + b"user: me\n"}, "holds the real content")
    commit(user, {"b.key": "user: me\n"})

    assert user.read("b.key") == "user: me\n"


def test_a_notebook_keeps_its_outputs_through_an_edit_a_move_and_an_undo(user):
    strip_notebooks(user)

    commit(user, {"plot.ipynb": None, "moved.ipynb": notebook("a = 1", "b = 3")})

    assert user.read("moved.ipynb") == notebook("a = 1", "b = 3", ran=True)
    assert user.undo() and user.read("plot.ipynb") == notebook("a = 1", "b = 2", ran=True)


def test_a_notebook_that_the_agent_ran_has_outputs_on_disk_and_none_in_the_commit(user):
    strip_notebooks(user)

    commit(user, {"new.ipynb": notebook("c = 3", ran=True)})

    assert (user.read("new.ipynb"), stored(user, "new.ipynb")) == (
        notebook("c = 3", ran=True),
        notebook("c = 3").encode(),
    )


def test_a_change_that_cannot_keep_the_outputs_is_refused(user):
    strip_notebooks(user)

    assert_refused(user, {"plot.ipynb": notebook("a = 1", "b = 2").replace("\n ", "\n  ")}, "outputs")
    assert_refused(user, {"plot.ipynb": None, "plot.json": stored(user, "plot.ipynb")}, "outputs")


def test_an_editor_keeps_a_notebooks_outputs_in_its_buffer_and_on_disk(user):
    strip_notebooks(user)
    user.commit({"old.ipynb": notebook("unused", ran=True)})
    saved = user.read("plot.ipynb")
    transfer = in_an_editor(user, {"plot.ipynb": notebook("a = 1", "b = 3"), "old.ipynb": None})
    unsaved = saved.replace("result 1", "newer")

    applied = transfer({"plot.ipynb": unsaved}).buffers

    assert applied == {"plot.ipynb": unsaved.replace("b = 2", "b = 3")}
    assert transfer(applied, undo=True).buffers == {"plot.ipynb": unsaved}
    assert user.read("old.ipynb") == notebook("unused", ran=True)


@pytest.mark.parametrize(
    ("attribute", "mark", "codec", "word"),
    [
        ("ISO-8859-1", b"", "latin-1", "café"),
        ("SHIFT-JIS", b"", "shift_jis", "日本語"),
        ("UTF-16", codecs.BOM_UTF16_BE, "utf-16-be", "café"),
        ("UTF-16LE", b"", "utf-16-le", "café"),
    ],
)
def test_a_file_stays_in_its_working_tree_encoding(user, attribute, mark, codec, word):
    user.write({".gitattributes": f"*.txt text working-tree-encoding={attribute}\n"})
    user.commit({"a.txt": mark + f"{word}\r\nb\r\n".encode(codec)})

    commit(user, {"a.txt": f"{word}\nb\n{word}\n", "new.txt": f"{word}\n"})

    assert (user.path / "a.txt").read_bytes() == mark + f"{word}\r\nb\r\n{word}\r\n".encode(codec)
    transfer = in_an_editor(user, {"a.txt": f"{word}!\nb\n{word}\n"})
    unsaved = f"{word}\r\nb\r\n{word}\r\nmine\r\n"
    assert transfer({"a.txt": unsaved}).buffers == {"a.txt": unsaved.replace(word, f"{word}!", 1)}


def test_a_character_that_the_working_tree_encoding_lacks_is_refused(user):
    user.commit({".gitattributes": "*.txt working-tree-encoding=ISO-8859-1\n", "a.txt": b"caf\xe9\n\n\n"})

    assert_refused(user, {"a.txt": "café\n2 €\n"}, "ISO-8859-1")
    assert_refused(user, {"new.txt": "2 €\n"}, "ISO-8859-1")
    with pytest.raises(Conflict, match="cannot hold"):
        in_an_editor(user, {"a.txt": "thé\n\n\n"})({"a.txt": "café\n\n\n2 €\n"})


@pytest.mark.parametrize("codec", ["cp932", "utf-16"])
def test_a_command_cannot_add_a_second_encoding(user, codec):
    user.commit({"a.txt": "日本語\n".encode(codec)})

    assert_refused(user, {"a.txt": stored(user, "a.txt") + "# 合計\n".encode()}, "another encoding")


def test_line_endings_that_a_command_wrote_follow_the_attributes(user):
    user.commit({".gitattributes": "*.bat eol=crlf\n*.txt text=auto eol=crlf\n", "a.txt": "a\r\n", "empty.txt": ""})

    commit(user, {"new.bat": "a\r\nb\r\n", "a.txt": "a\nb\r\nc\n", "empty.txt": "a\n"})

    assert [user.read(path) for path in ("new.bat", "a.txt", "empty.txt")] == ["a\r\nb\r\n", "a\r\nb\r\nc\r\n", "a\r\n"]
    assert stored(user, "new.bat") == b"a\nb\n"


def test_a_file_that_was_committed_with_crlf_keeps_it_under_autocrlf(user):
    user.commit({"a.txt": "a\r\nb\r\n"})
    user.git("config", "core.autocrlf", "true")
    user.propose({"a.txt": "a\r\nc\r\n"})

    user.apply("Change")

    assert user.read("a.txt").encode() == stored(user, "a.txt") == b"a\r\nc\r\n"


def test_an_id_that_git_never_expanded_is_left_alone(user):
    user.commit({".gitattributes": "*.c ident\n", "a.c": "/* $Id: old $ */\n\nint a;\n"})

    commit(user, {"a.c": "/* $Id$ */\n\nint b;\n"})

    assert user.read("a.c") == "/* $Id: old $ */\n\nint b;\n"


def test_a_commit_is_converted_apart_from_uncommitted_work_in_the_same_file(user):
    strip_notebooks(user)
    user.write({"plot.ipynb": notebook("mine", "b = 2", ran=True)})
    user.propose({"plot.ipynb": notebook("mine", "b = 3")})

    user.apply("Change")

    assert stored(user, "plot.ipynb").decode() == notebook("a = 1", "b = 3")
    assert user.read("plot.ipynb") == notebook("mine", "b = 3", ran=True)


def test_each_line_of_a_long_repetitive_file_keeps_its_ending(user):
    user.git("config", "core.autocrlf", "true")
    half = "".join(f"{number % 150}\r\n" for number in range(15_000))
    user.commit({"a.txt": f"top\n{half}middle\n{half}end"})
    user.propose({"a.txt": f"{half}centre\nmore\n{half}end\nlast".replace("\r\n", "\n")})

    user.apply()

    assert user.read("a.txt") == f"{half}centre\nmore\n{half}end\r\nlast"


@lfs
@git_crypt
@pytest.mark.long
def test_an_agent_is_refused_at_once_and_goes_another_way(project, model):
    use_lfs(project)
    use_git_crypt(project)
    with closing(Desk(project, model)) as desk:
        answer = desk.edit(
            *replace("size", "length", "data.bin"),
            bash("mv data.bin data.csv"),
            bash("echo more >>secrets/prod.yml; false"),
            write("secrets/staging.yml", "host: staging\n"),
            text("Added staging."),
        )
        assert desk.files(answer) == {"secrets/staging.yml": "host: staging\n"}
        desk.call("apply", id=answer.value["proposal"], commit=True)

    for request in model.requests[2:5]:
        assert request.results[0].is_error and "holds the real content" in str(request.body["messages"][-1])
    remote = project.add_remote("backup")
    project.git("push", "--no-verify", "backup", "main")
    assert remote.git("show", "main:secrets/staging.yml").startswith("\0GITCRYPT")
    assert (project.path / "data.bin").read_text() == DATA and project.git("status", "--short") == ""


@pytest.mark.parametrize("position", [0, 1, 2])
def test_outputs_stay_with_their_cells_when_a_cell_is_added(user, position):
    def with_new_cell(written):
        cells = json.loads(written)["cells"]
        cells.insert(position, json.loads(notebook("c = 3"))["cells"][0])
        return json.dumps({**json.loads(written), "cells": cells}, indent=1) + "\n"

    strip_notebooks(user)
    expected = with_new_cell(user.read("plot.ipynb"))

    commit(user, {"plot.ipynb": with_new_cell(stored(user, "plot.ipynb"))})

    assert user.read("plot.ipynb") == expected
