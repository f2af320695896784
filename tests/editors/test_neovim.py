"""Whole stories in real Neovim, with the real server and daemon and a scripted model."""

import re

import pytest

from tests.support.cast import Cast
from tests.support.installed import Installed
from tests.support.model import Hold, call, error, text
from tests.support.neovim import ROOT, neovim
from tests.support.project import BUG, BUGGY_CART, CART, report, reviewer_that_knows
from tests.support.tax_team import ANN, GOAL, RATES, tax_team

pytestmark = [pytest.mark.editors, pytest.mark.timeout(300)]

FIX = [
    call("Read", file_path="cart.py"),
    call("Edit", file_path="cart.py", old_string="amount + discount", new_string="amount - discount"),
]


@pytest.fixture
def nvim(project, model):
    project.configure(permissions={"ask": ["Bash(make *)"], "allow": ["Bash(mv *)", "Bash(rm *)"], "askSeconds": 300})
    model.respond(reviewer_that_knows(BUG | {"suggestion": "    return amount - discount"}))
    with neovim(project) as editor:
        yield editor


@pytest.fixture
def finding(nvim, project):
    """The id of a finding under the cursor."""
    project.commit({"cart.py": BUGGY_CART})
    [found] = project.json("review", exit_code=1)["findings"]
    nvim.edit("cart.py")
    nvim.type("3G")
    nvim.sees(BUG["title"], "1 finding")
    return found["id"]


def test_a_committed_bug_is_shown_fixed_with_permission_previewed_applied_and_undone(nvim, project, model):
    project.agentd("init")
    project.write({"cart.py": BUGGY_CART})
    nvim.edit("cart.py")
    project.commit(message="Apply the discount")
    nvim.sees(BUG["title"], "1 finding")

    model.script(*FIX, call("Bash", command="make check"), text("The discount is subtracted."))
    nvim.type("3G^")
    nvim.choose_action("Fix")
    nvim.type("ggO# Totals")
    nvim.sees("| make check", "waiting for you")
    nvim.type("<CR>1<CR><Esc>")
    typed = "# Totals\n1\n\n"
    nvim.holds("cart.py", typed + BUGGY_CART)
    assert len(project.json("approvals")) == 1
    nvim.answer("approve")
    nvim.no_longer_sees("| make check")
    nvim.type("A# More<Esc>")
    typed = "# Totals\n1\n# More\n"

    nvim.sees("is ready", "1 proposal")
    nvim.run("Agentd preview")
    nvim.sees("-    return amount + discount", "+    return amount - discount")
    nvim.type("ga")
    nvim.holds("cart.py", typed + CART)
    nvim.no_longer_sees("ga applies")
    nvim.lists("applied")
    assert (project.path / "cart.py").read_text() == BUGGY_CART

    nvim.run("Agentd undo")
    nvim.holds("cart.py", typed + BUGGY_CART)


def test_a_selection_of_an_unsaved_buffer_is_edited_and_one_undo_takes_it_back(nvim, project, model):
    saved = 'A = 1\n\f\nFACE = "😀😀é" + "bad"\nB = 2\nC = "bad"\n'
    project.commit({"faces.py": saved.replace("\n", "\r\n")})
    nvim.edit("faces.py")
    nvim.type("ggO# Unsaved 😀<Esc>")
    unsaved = "# Unsaved 😀\n" + saved
    model.script(
        call("Read", file_path="faces.py"),
        call("Edit", file_path="faces.py", old_string='"bad"', new_string='"good"', replace_all=True),
        text("It is good now."),
    )

    nvim.type("4Gv$h")
    nvim.choose_action("Edit")
    nvim.sees("Instruction:")
    nvim.type("Make it good<CR>")
    nvim.sees("1 proposal")
    assert "Make it good" in model.requests[0].prompt and "😀😀é" in model.requests[0].prompt
    assert "# Unsaved 😀" in model.requests[1].results[0].text

    nvim.type("<Esc>")
    nvim.run("Agentd apply")
    nvim.holds("faces.py", unsaved.replace("bad", "good"))
    nvim.type("u")
    nvim.holds("faces.py", unsaved)
    nvim.type("<C-r>:write<CR>")
    expected = unsaved.replace("bad", "good").replace("\n", "\r\n").encode()
    nvim.until(lambda: (project.path / "faces.py").read_bytes() == expected)


def test_created_renamed_and_deleted_files_are_applied_and_undone(nvim, project, model):
    project.commit({"old.py": "OLD = 1\n", "gone.py": "GONE = 1\n"})
    for name in ("old.py", "gone.py", "cart.py"):
        nvim.edit(name)
    model.script(
        call("Write", file_path="made.py", content="MADE = 1\n"),
        call("Bash", command="mv old.py new.py"),
        call("Bash", command="rm gone.py"),
        text("Tidied."),
    )

    def files():
        return {path.name: path.read_text() for path in project.path.glob("*.py")}

    before = files()
    nvim.run("Agentd edit Tidy up")
    nvim.sees("1 proposal")
    nvim.run("Agentd apply")
    nvim.until(lambda: nvim.lua("return vim.fn.bufloaded('old.py') + vim.fn.bufloaded('gone.py')") == 0)
    assert files() == {"cart.py": CART, "made.py": "MADE = 1\n", "new.py": "OLD = 1\n"}

    nvim.lists("applied")
    nvim.run("Agentd undo")
    nvim.sees("1 proposal")
    assert files() == before


def test_a_proposal_that_conflicts_with_typing_changes_nothing_and_says_why(nvim, finding, model):
    model.script(*FIX, text("Subtracts."))
    nvim.run("Agentd fix")
    nvim.sees("1 proposal")
    nvim.type("A * 2<Esc>")
    nvim.run("Agentd apply")
    nvim.sees("Nothing was changed, as the changes conflict")
    assert nvim.text("cart.py") == BUGGY_CART.replace("+ discount", "+ discount * 2")


def test_a_proposal_is_revised_listed_and_discarded(nvim, model):
    nvim.edit("cart.py")
    model.script(call("Write", file_path="a.py", content="A = 1\n"), text("Wrote it."))
    nvim.run("1,2Agentd edit Add a constant")
    nvim.sees("The job has started", "is ready", "1 proposal")
    model.script(call("Write", file_path="b.py", content="B = 1\n"), text("Wrote both."))
    nvim.run("Agentd revise add another")
    nvim.until(
        lambda: [(proposal["state"], len(proposal["files"])) for proposal in nvim.state["proposals"]] == [("ready", 2)]
    )

    nvim.run("Agentd proposals")
    nvim.sees("(a.py, b.py; on main, ")
    nvim.type("<CR>")
    nvim.sees("+B = 1")
    nvim.run("Agentd discard")
    nvim.lists()


def test_the_quickfix_list_follows_the_findings(nvim, finding, project):
    nvim.run("Agentd findings")
    nvim.sees(f"cart.py|3 error| {BUG['title']} (high, verified) [{finding}]")
    nvim.run("Agentd dismiss on purpose")
    nvim.until(lambda: nvim.lua("return vim.fn.getqflist()") == [])
    assert project.json("findings") == []
    nvim.sees("agentd: reviewed")
    nvim.run("Agentd")
    nvim.sees("There are no open findings")


def test_the_suggestion_under_the_cursor_is_applied(nvim, finding):
    nvim.run("Agentd suggestion")
    nvim.holds("cart.py", CART)


def test_an_explanation_opens_without_taking_the_cursor(nvim, finding, model):
    model.script(text("It **adds** in `total`, as [this](https://example.com) says.\n\n```\nf(**a, **b)\n```"))
    nvim.run("Agentd explain")
    nvim.sees("It adds in total, as [this](https://example.com) says.", "f(**a, **b)")
    assert nvim.lua("return vim.fn.bufname()") == "cart.py"


def test_subcommands_scopes_and_ids_are_completed(nvim, finding):
    def offered(line):
        return nvim.lua("return vim.fn.getcompletion(..., 'cmdline')", line)

    assert offered("Agentd pr") == ["preview", "proposals", "prove"]
    assert offered("1,2Agentd ed") == ["edit"]
    assert offered("Agentd review ") == ["uncommitted", "staged", "branch", "last", "unread", "deep"]
    assert offered("Agentd review deep s") == ["staged"]
    assert offered("Agentd fix ") == [finding]
    assert offered("Agentd apply ") == []
    assert offered("Agentd edit -") == ["--base"]
    assert offered("Agentd edit --base ") == ["main", "origin/main"]


def test_a_range_is_reviewed_and_explained(nvim, project, model):
    project.write({"cart.py": BUGGY_CART})
    nvim.edit("cart.py")
    model.script(report(BUG))
    nvim.run("2,3Agentd review")
    nvim.sees("1 finding in the selection")
    model.script(text("It sums the prices."))
    nvim.run("2Agentd explain")
    nvim.sees("It sums the prices.")


@pytest.mark.parametrize("from_the_list", [False, True])
def test_a_running_job_is_shown_and_cancelled(nvim, project, model, from_the_list):
    nvim.edit("cart.py")
    held = Hold(text("Too late."))
    model.script(held)
    nvim.run("Agentd tests")
    nvim.until(held.reached.is_set)
    nvim.sees("agentd: edit: ")
    nvim.type(":Agentd jobs<CR>dd" if from_the_list else ":Agentd cancel<CR>")
    assert project.finished_jobs()[0]["state"] == "cancelled"
    nvim.no_longer_sees("agentd: edit: ")


def test_a_failed_job_gives_back_its_instruction_and_has_its_transcript(nvim, model):
    model.script(error(400, message="out of order"))
    nvim.run("Agentd! edit First this.")
    nvim.sees(":w sends")
    nvim.type("<Esc>:q<CR>:Agentd! edit Then that.<CR><Esc>:w<CR>")
    nvim.sees("The agent did not finish", "Show the Transcript: :Agentd log", "was not carried out", "edit failed")
    assert nvim.text("agentd://report") == "First this.\nThen that.\n"
    nvim.run("Agentd log")
    nvim.until(lambda: "out of order" in nvim.text("agentd://transcript"))


def test_a_running_and_an_incomplete_review_show_in_the_status_line_with_no_file_open(nvim, project, model):
    project.commit({"cart.py": BUGGY_CART})
    model.script(held := Hold(error(401)))
    model.respond(lambda request: error(401))
    nvim.run("Agentd review branch")
    nvim.until(lambda: held.reached.is_set() and re.search(r"reviewing \d+:\d\d", nvim.status))
    held.release()
    nvim.sees("review incomplete")


def test_a_request_vanishes_once_answered_in_a_terminal(nvim, project, model):
    nvim.edit("cart.py")
    model.script(call("Bash", command="make check"), text("Nothing to do."))
    nvim.run("Agentd edit Check it")
    nvim.sees("| make check")
    [request] = project.json("approvals")
    project.agentd("deny", request["id"])
    nvim.no_longer_sees("waiting for you")


def test_a_question_is_answered_by_the_number_of_a_choice(nvim, model):
    nvim.edit("cart.py")
    model.script(call("AskUserQuestion", question="Round how?", choices=["Up", "Down"]), text("Noted."))
    nvim.run("Agentd edit Round it")
    nvim.sees("Round how?", "2. Down")
    nvim.answer("answer 2")
    model.wait_for(2, timeout=60)
    assert model.requests[1].results[0].text == "The user answered: Down"


def test_a_file_without_a_type_is_served_and_one_outside_a_repository_is_not(nvim, tmp_path):
    nvim.lua("vim.cmd.edit(...)", str(tmp_path / "outside.py"))
    outside = nvim.lua("return vim.fn.bufnr()")
    nvim.edit("NOTES")
    assert nvim.lua("return vim.bo.filetype") == ""
    assert nvim.lua("return #vim.lsp.get_clients({ bufnr = ..., _uninitialized = true })", outside) == 0


def test_a_missing_command_is_explained(nvim):
    nvim.lua("vim.lsp.config('agentd', { cmd = { 'no-such-agentd', 'lsp' } })")
    nvim.run("edit cart.py")
    nvim.run("Agentd review")
    nvim.sees("The agentd command was not found")
    nvim.run("checkhealth agentd")
    nvim.sees("no-such-agentd was not found")


def test_the_health_check_finds_a_daemon_that_started_later(nvim, project):
    nvim.edit("cart.py")
    nvim.sees("agentd: not reviewed")
    project.agentd("daemon", "start")
    nvim.until(lambda: nvim.state["connected"])
    nvim.run("checkhealth agentd")
    nvim.sees("Connected to the daemon")
    assert "ERROR" not in nvim.screen


def test_the_help_opens_and_names_every_subcommand(nvim, tmp_path):
    manual = (ROOT / "doc/agentd.txt").read_text()
    (tmp_path / "doc").mkdir()
    (tmp_path / "doc/agentd.txt").write_text(manual)
    nvim.lua("vim.opt.runtimepath:append(...); vim.cmd.helptags(... .. '/doc')", str(tmp_path))
    nvim.run("help agentd")
    nvim.sees("vim.lsp.enable('agentd')")
    subcommands = nvim.lua("return vim.fn.getcompletion('Agentd ', 'cmdline')")
    assert subcommands and [name for name in subcommands if f"Agentd {name}" not in manual.replace("[!]", "")] == []


def test_a_team_is_started_followed_and_steered_and_its_proposal_is_applied(nvim, project, model, tmp_path):
    tax_team(cast := Cast(model))
    nvim.edit("cart.py")

    nvim.run(f"Agentd team {GOAL}")
    nvim.sees("ann wants to use Bash", "working, waits for you, task 1", "2. Check the table (blocked by 1)", "  bob")
    (tmp_path / "screen.txt").write_text(nvim.screen)
    assert nvim.lua("return vim.fn.getcompletion('Agentd send a', 'cmdline')") == ["ann"]
    nvim.run("Agentd send ann Round it down")
    nvim.run("Agentd teams")
    nvim.type("/  bob<CR>dd")
    nvim.sees("  stopped")
    nvim.answer("approve")

    nvim.sees("taxes: complete, 2/2 tasks done", "1 proposal")
    assert "Round it down" in cast.heard(ANN)
    nvim.run("Agentd apply")
    nvim.sees("You applied")
    assert (project.path / "tax.py").read_text() == RATES

    project.write({"cart.py": BUGGY_CART})
    model.respond(reviewer_that_knows())
    nvim.run("Agentd review deep uncommitted")
    nvim.sees("no findings in uncommitted changes", "  correctness")


@pytest.mark.parametrize(("version", "older"), [("0.0.9", "the agentd command"), ("999.0.0", "the plugin")])
def test_a_server_of_another_version_gets_a_warning_that_says_which_to_update(nvim, tmp_path, version, older):
    installed = Installed(tmp_path / "other")
    installed.claim_version(version)
    nvim.lua("vim.lsp.config('agentd', { cmd = { ..., 'lsp' } }) vim.lsp.enable('agentd')", str(installed.command))

    nvim.edit("cart.py")

    nvim.sees(f"Update {older}.")
