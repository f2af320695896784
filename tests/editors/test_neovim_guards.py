"""What Neovim's stock handlers get wrong. The messages come in orders that the server produces only in a race."""

import pytest

from tests.support.neovim import neovim
from tests.support.project import CART

pytestmark = [pytest.mark.editors, pytest.mark.timeout(300)]

RECORD_COMMANDS = """
_G.sent = {}
local server = require('agentd.server')
server.send = function(_, _, argument, done)
  table.insert(_G.sent, argument.id .. ' ' .. argument.verdict)
  done(true)
end
"""


@pytest.fixture
def nvim(keyless):
    keyless.commit({"other.py": "OTHER = 1\n"})
    with neovim(keyless) as editor:
        editor.edit("other.py")
        editor.edit("cart.py")
        yield editor


def change(document, new="# New\n", start=(0, 0), end=None):
    first, last = ({"line": line, "character": character} for line, character in (start, end or start))
    return {"textDocument": document, "edits": [{"range": {"start": first, "end": last}, "newText": new}]}


def apply(nvim, *changes):
    return nvim.deliver("workspace/applyEdit", {"edit": {"documentChanges": list(changes)}})["applied"]


def ask(nvim, name, text="make check", rules=()):
    nvim.lua("if not _G.sent then\n" + RECORD_COMMANDS + "end")
    nvim.deliver("agentd/approval", {"id": name, "kind": "permission", "text": text, "rules": [*rules], "choices": []})


def answers(nvim):
    return nvim.lua("return _G.sent")


@pytest.mark.parametrize("typed_before", ["", "A <Esc>"], ids=["as opened, at version 0", "later"])
def test_a_stale_edit_is_refused(nvim, typed_before):
    nvim.type(typed_before)
    stale = nvim.document("cart.py")
    assert (stale["version"] == 0) == (not typed_before)
    nvim.type("ggOtyped<Esc>")
    nvim.sees("typed")
    assert not apply(nvim, change(stale))
    assert "# New" not in nvim.text("cart.py")


def test_no_file_changes_if_the_second_is_stale(nvim):
    changes = change(nvim.document("other.py")), change(nvim.document("cart.py"))
    nvim.type("Otyped<Esc>")
    nvim.sees("typed")
    assert not apply(nvim, *changes)
    assert (nvim.text("other.py"), nvim.text("cart.py")) == ("OTHER = 1\n", "typed\n" + CART)


@pytest.mark.parametrize("kind", ["create", "delete"])
def test_an_edit_cannot_truncate_or_delete_a_file(nvim, keyless, kind):
    operation = {"kind": kind, "uri": nvim.document("other.py")["uri"], "annotationId": "confirm"}
    assert not apply(nvim, change(nvim.document("cart.py")), operation)
    assert ((keyless.path / "other.py").read_text(), nvim.text("cart.py")) == ("OTHER = 1\n", CART)


def test_edits_land_after_emoji_and_at_the_end_without_a_blank_line(nvim):
    nvim.type("cc😀😀é bad<Esc>")
    nvim.sees("bad")
    assert apply(nvim, change(nvim.document("cart.py"), "good", (0, 11), (0, 14)))
    assert apply(nvim, change(nvim.document("cart.py"), "last\n", (3, 0)))
    assert nvim.text("cart.py") == "😀😀é good\n" + CART.partition("\n")[2] + "last\n"


def test_an_edit_during_typing_keeps_the_cursor_and_is_an_undo_step_of_its_own(nvim):
    nvim.type("GA # before")
    nvim.sees("# before")
    before = CART[:-1] + " # before\n"
    assert apply(nvim, change(nvim.document("cart.py"), "# New\n" + before, (0, 0), (3, 0)))
    nvim.type(" after<Esc>")
    nvim.holds("cart.py", "# New\n" + before[:-1] + " after\n")
    for earlier in ("# New\n" + before, before, CART):
        nvim.type("u")
        nvim.holds("cart.py", earlier)


def test_other_servers_keep_the_stock_handler(nvim):
    source = nvim.lua("return debug.getinfo(vim.lsp.handlers['workspace/applyEdit']).source")
    assert source.removesuffix(".lua").endswith("vim/lsp/handlers")


def test_a_change_on_disk_reloads_a_saved_buffer_which_stays_attached(nvim, keyless):
    keyless.write({"other.py": "OTHER = 2\n"})
    nvim.deliver("agentd/filesChanged", {"changed": [nvim.document("other.py")["uri"]], "deleted": []})
    assert nvim.text("other.py") == "OTHER = 2\n"
    nvim.until(lambda: nvim.lua("return #vim.lsp.get_clients({ bufnr = vim.fn.bufnr('other.py') })") == 1)


@pytest.mark.parametrize("what", ["changed", "deleted"])
def test_a_change_on_disk_never_discards_an_unsaved_buffer(nvim, keyless, what):
    nvim.type("Otyped<Esc>")
    keyless.write({"cart.py": "NEW = 1\n" if what == "changed" else None})
    nvim.deliver("agentd/filesChanged", {"changed": [], "deleted": [], what: [nvim.document("cart.py")["uri"]]})
    nvim.sees("Your unsaved buffer is kept")
    assert nvim.text("cart.py") == "typed\n" + CART


def test_stray_keys_answer_no_request_even_inside_its_window(nvim):
    ask(nvim, "a1")
    nvim.let_a_second_pass()
    nvim.type("1<CR>yyiy<CR>1<CR><Esc><C-w>j1<CR>yy<Space><CR>")
    assert nvim.lua("return vim.fn.bufname()") == "agentd://request"
    assert answers(nvim) == []


def test_requests_are_answered_oldest_first(nvim):
    ask(nvim, "a1", "make first")
    ask(nvim, "a2", "make second", rules=["Bash(make second)"])
    nvim.sees("make first", "waiting for you (2)")
    nvim.answer("always")
    nvim.sees("Answer this one with")
    nvim.answer("deny")
    nvim.sees("make second")
    nvim.answer("always")
    nvim.no_longer_sees("waiting for you")
    assert answers(nvim) == ["a1 deny", "a2 always"]


def test_an_answer_typed_for_one_request_does_not_approve_the_next(nvim):
    ask(nvim, "a1", "make first")
    ask(nvim, "a2", "make second")
    nvim.type(":Agentd approve")
    nvim.deliver("agentd/approvalEnded", {"id": "a1"})
    nvim.let_a_second_pass()
    nvim.type("<CR>")
    nvim.sees("only just appeared", "make second")
    assert answers(nvim) == []


def test_a_long_request_is_whole_and_literal_and_is_approved_only_from_its_end(nvim):
    command = "[hi](command:x) **%s** \\\n" * 80 + "x" * 500 + " the end"
    ask(nvim, "a1", command)
    assert nvim.text("agentd://request").startswith(command + "\n")
    nvim.answer("approve")
    nvim.sees("Scroll to its end", "[hi](command:x) **%s**")
    assert answers(nvim) == []
    nvim.type("G")
    nvim.sees("the end")
    nvim.run("Agentd approve")
    nvim.until(lambda: answers(nvim) == ["a1 once"])


def test_a_request_that_is_out_of_sight_is_shown_instead_of_approved(nvim):
    ask(nvim, "a1")
    nvim.run("tabnew")
    nvim.no_longer_sees("make check")
    nvim.answer("approve")
    nvim.sees("make check")
    assert answers(nvim) == []


def test_a_request_waits_for_the_command_line_window_to_close(nvim):
    nvim.type("q:")
    nvim.sees("[Command Line]")
    ask(nvim, "a1")
    nvim.run("quit")
    nvim.sees("make check")


def test_long_messages_cause_no_prompt_and_are_kept(nvim):
    nvim.type("A")
    for number in range(5):
        nvim.deliver("window/showMessage", {"type": 1, "message": f"Failure {number}\n" + "words " * 30})
    nvim.sees("Failure 4")
    assert nvim.rpc.api.get_mode() == {"mode": "i", "blocking": False}
    nvim.type("<Esc>:Agentd messages<CR>")
    nvim.until(lambda: "Failure 0" in nvim.text("agentd://messages"))


def test_foreign_text_sets_no_option_and_is_no_status_line_format(nvim, keyless):
    nvim.deliver("agentd/show", {"title": "100%{1+1}%", "text": "vim: set tabstop=3 :"})
    nvim.sees("100%{1+1}%")
    nvim.type("<C-w>j:doautocmd BufRead<CR>")
    assert nvim.lua("return { vim.fn.bufname(), vim.bo.tabstop }") == ["agentd://report", 8]

    nvim.until(lambda: nvim.state.get("hooks") is False)  # After this, the server has nothing more to say.
    job = {"id": "j1", "kind": "fix", "title": "", "state": "running", "status": "50%{1+1}%=", "cost": 0}
    state = {"connected": True, "findings": [], "proposals": [], "jobs": [job], "incomplete": None, "costToday": 0.5}
    state |= {"failures": [], "status": {"state": "reviewed", "label": "reviewed", "text": ""}}
    nvim.deliver("agentd/state", {"repositories": [state | {"uri": keyless.path.as_uri()}]})
    nvim.sees("agentd: fix: 50%{1+1}%= · reviewed · $0.50")
