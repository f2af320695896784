"""The extension in real VS Code, with the real daemon and a scripted model.

The tests share one window and one repository, because a window is slow to start. Each has files of its own.
"""

import json
import re

import pytest
from playwright.sync_api import expect

from agentd_lsp.commands import COMMANDS
from tests.support import rates
from tests.support.cast import Cast
from tests.support.code_server import ROOT
from tests.support.installed import Installed
from tests.support.model import Hold, ModelServer, call, error, text
from tests.support.project import BUG, BUGGY_CART, CART, Project, report, reviewer_that_knows, stop_daemons
from tests.support.repo import scratch_env
from tests.support.tax_team import ANN, GOAL, RATES, tax_team
from tests.support.vscode import Window

pytestmark = [pytest.mark.editors, pytest.mark.timeout(600)]

PERMISSIONS = {"ask": ["Bash(make *)"], "askSeconds": 600}
MARKUP = "[click](command:workbench.action.quit) $(alert) <b>bold</b> http://127.0.0.1/bare"


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server
    assert server.refused == []


@pytest.fixture(scope="module")
def project(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("vscode")
    project = Project.create(folder / "shop", scratch_env(folder / "home"))
    project.use(model)
    project.commit({"Makefile": "test:\n\t@echo all passed\n"})
    project.agentd("init")
    yield project
    assert "Traceback" not in (log := stop_daemons(folder)), log


@pytest.fixture(scope="module")
def shared_window(browser, code_server, project):
    window = Window.at(browser, code_server.url(project.path))
    window.trust()
    window.status.get_by_text("$0.00").click()
    return window


@pytest.fixture
def window(shared_window, project, model, tmp_path):
    project.configure(permissions=PERMISSIONS)
    model.respond(reviewer_that_knows())
    yield shared_window
    shared_window.page.screenshot(path=tmp_path / "last.png")
    model.forget_script()
    project.agentd("cancel", "--all")
    project.finished_jobs(0)
    for proposal in project.json("proposals"):
        project.agentd("discard", proposal["id"])
    for finding in project.json("findings"):
        project.agentd("dismiss", finding["id"])
    expect(shared_window.status).not_to_contain_text(re.compile("running|proposal|finding"))
    shared_window.close_everything()


def start_with(window, project, name, content):
    project.write({name: content})
    project.git("add", "--all")
    project.git("commit", "--message", f"Add {name}", AGENTD_SKIP="1")
    window.open(name)


def start_with_bug(window, project, model, name, content=BUGGY_CART, **bug):
    start_with(window, project, name, content)
    model.respond(reviewer_that_knows(BUG | {"path": name} | bug))
    project.json("review", "HEAD", exit_code=1)
    expect(window.squiggles.first).to_be_visible()


def instruct(window, instruction):
    window.run("agentd: Edit with an Instruction…")
    window.answer("What should the agent change?", instruction)


def edit(name, old, new):
    return [call("Read", file_path=name), call("Edit", file_path=name, old_string=old, new_string=new)]


def results_seen(model):
    return [result.text for request in model.requests for result in request.results]


def test_every_command_of_the_server_is_in_the_palette():
    contributed = json.loads((ROOT / "lsp/vscode/package.json").read_text())["contributes"]["commands"]
    for_buttons = {"restorable", "save"}

    assert {f"agentd.{name}" for name in COMMANDS.keys() - for_buttons} <= {
        command["command"] for command in contributed
    }


def test_a_committed_bug_is_fixed_while_the_user_keeps_typing(window, project, model):
    start_with(window, project, "cart.py", CART)
    model.respond(reviewer_that_knows(BUG))
    window.in_terminal("sed -i 's/amount - /amount + /' cart.py && git commit -qam 'Apply the discount'")
    expect(window.squiggles.first).to_be_visible()
    expect(window.status).to_contain_text("1 finding")

    asking = Hold(call("Bash", command="make test"))
    model.script(*edit("cart.py", "amount + discount", "amount - discount"), asking, text("It is subtracted now."))
    window.open("cart.py")
    window.go_to_line(3)
    window.choose(window.offered("Fix in a worktree"))
    window.until(asking.reached.is_set)
    window.thread.get_by_text(BUG["title"]).click()  # A thread that was clicked must not take the keyboard back.
    window.enter("/cart.py$")
    window.press("Control+Home")
    typed = ""
    asking.release()
    while not window.request.is_visible():
        window.keyboard.type("#", delay=200)
        typed += "#"
    expect(window.webview.get_by_role("button", name="Allow once")).to_be_enabled()
    window.keyboard.type(" 1 test is missing\n\n")
    window.shows(f"{typed} 1 test is missing\n\n{BUGGY_CART}")
    expect(window.status).to_contain_text("waiting for you")
    expect(window.request).to_contain_text("make test")
    expect(window.request).to_contain_text(re.compile(r"It expires at \d"))
    assert len(project.json("approvals")) == 1

    window.click_in_request("Allow once")
    window.click_in_toast("is ready", "Preview")
    expect(window.diff.locator(".editor.modified")).to_contain_text("amount - discount")
    window.page.locator(".editor-actions").get_by_role("button", name="Apply Proposal").click()
    window.shows(f"{typed} 1 test is missing\n\n{CART}")

    window.act_on(window.row("applied · "), "Undo Proposal")
    window.shows(f"{typed} 1 test is missing\n\n{BUGGY_CART}")

    window.run("File: Revert File")
    window.shows(BUGGY_CART)
    window.choose(window.in_menu(window.row("ready"), "Amend"))
    expect(window.row("applied · ")).to_be_visible()
    window.shows(CART)
    assert project.git("log", "-1", "--format=%s") == "Apply the discount"
    assert project.git("show", "HEAD:cart.py") == CART.strip()


def test_a_selection_in_an_unsaved_buffer_is_edited_and_one_undo_takes_it_back(window, project, model):
    start_with(window, project, "greet.py", 'first = "😀😀é"\r\n')
    window.press("Control+End")
    window.keyboard.insert_text('second = "😀" + "hello"\nthird = "hello"\n')
    unsaved = 'first = "😀😀é"\nsecond = "😀" + "hello"\nthird = "hello"\n'
    model.script(
        *edit("greet.py", '+ "hello"', '+ "HELLO"'),
        call("Edit", file_path="greet.py", old_string="first", new_string="FIRST"),
        text("Louder."),
    )
    window.go_to_line(2)
    window.press("Shift+Home")
    window.choose(window.offered("Edit with an instruction"))
    window.answer("What should the agent change?", "Shout it")
    window.act_on(window.row("ready"), "Apply Proposal")
    expect(window.toast("left unsaved: greet.py")).to_be_visible()

    edited = 'FIRST = "😀😀é"\nsecond = "😀" + "HELLO"\nthird = "hello"\n'
    file = project.path / "greet.py"
    window.shows(edited)
    assert any("Shout it" in request.prompt for request in model.requests)
    assert file.read_bytes() == 'first = "😀😀é"\r\n'.encode()
    window.editor.click()
    window.press("Control+s")
    window.until(lambda: file.read_bytes() == edited.replace("\n", "\r\n").encode())
    window.press("Control+z")
    window.shows(unsaved)
    window.act_on(window.row("ready"), "Apply Proposal")
    window.shows(edited)


def test_a_suggestion_lands_on_its_code_though_the_file_moved_under_the_open_menu(window, project, model):
    content = '# one\f# page\nlabel = "😀😀é"\nprice = "😀" * -1\n'
    bug = {"quote": 'price = "😀" * -1', "suggestion": 'price = "😀" * 1'}
    start_with_bug(window, project, model, "moved.py", content, **bug)
    window.go_to_line(3)
    action = window.offered("Apply suggestion")
    project.write({"moved.py": f"import os\n{content}"})
    expect(window.editor).to_contain_text("import os")
    window.choose(action)

    expect(window.editor).not_to_contain_text("-1")
    window.press("Control+s")
    window.until(lambda: (project.path / "moved.py").read_text() == f"import os\n{content.replace('-1', '1')}")


def test_created_renamed_and_deleted_files_are_previewed_and_are_whole_on_disk(window, project, model):
    project.write({"old.txt": "kept\n", "gone.txt": "dropped\n"})
    start_with(window, project, "layout.py", "size = 1\n")
    model.script(
        call("Write", file_path="made.py", content="made = True\n"),
        call("Bash", command="mv old.txt new.txt && rm gone.txt && make test"),
        text("Moved."),
    )
    instruct(window, "Tidy up")
    window.click_in_request("Allow once")
    window.row("ready").click()
    expect(window.page.locator(".multiDiffEditor")).to_contain_text("made = True")
    window.point_in_diff("dropped", side="original")
    window.run("agentd: Apply This File")
    expect(window.tab("3 files")).to_be_visible()
    assert [file.name for file in project.path.glob("*.txt")] == ["old.txt"]
    window.page.locator(".editor-actions").get_by_role("button", name="Apply Proposal").click()

    expect(window.tab("Proposal")).to_have_count(0)
    expect(window.page.locator(".comments-panel .monaco-list-row", has_text="applies cleanly")).to_have_count(0)
    assert (project.path / "made.py").read_text() == "made = True\n"
    assert {file.name: file.read_text() for file in project.path.glob("*.txt")} == {"new.txt": "kept\n"}


def test_a_file_that_cannot_be_created_leaves_the_buffer_alone_too(window, project, model):
    start_with(window, project, "half.py", "size = 1\n")
    model.script(*edit("half.py", "1", "2"), call("Write", file_path="taken.py", content="theirs\n"), text("Done."))
    instruct(window, "Split it")
    expect(window.row("ready")).to_be_visible()
    project.write({"taken.py": "mine\n"})
    window.run("agentd: Apply Proposal")
    window.choice("Split it").click()

    expect(window.toast("taken.py")).to_be_visible()
    assert (window.text(), (project.path / "taken.py").read_text()) == ("size = 1\n", "mine\n")


def test_a_proposal_is_revised_from_its_preview_and_then_discarded(window, project, model):
    start_with(window, project, "again.py", "size = 1\n")
    model.script(*edit("again.py", "1", "22"), text("Doubled."))
    instruct(window, "Grow it")
    window.row("ready").click()
    expect(window.diff).to_contain_text("size = 22")
    model.script(*edit("again.py", "22", "333"), finishing := Hold(text("Tripled.")))
    window.run("agentd: Revise Proposal…")
    window.answer("What should the agent change?", "More")
    expect(window.tab("Proposal")).to_have_count(0)
    expect(window.row("working")).to_be_visible()
    finishing.release()
    window.row("ready").click()
    expect(window.diff).to_contain_text("size = 333")

    window.run("agentd: Show Proposal's Summary")
    expect(window.webview.locator("body")).to_contain_text("Tripled.")
    window.act_on(window.row("ready"), "Discard Proposal")
    expect(window.row("again.py")).to_have_count(0)


def test_a_change_is_steered_touched_up_resolved_taken_in_part_and_tried_again(window, project, model):
    project.write(rates.FILES)
    start_with(window, project, "rates.py", rates.FILES["rates.py"])
    held = rates.script_first_attempt(model)
    instruct(window, "")
    window.enter("^untitled:")
    window.keyboard.type(rates.INSTRUCTION)
    window.press("Control+Enter")
    window.until(held.reached.is_set)
    assert rates.was_told(model, "Name the currency too.")

    window.row("edit: Raise").click()
    expect(window.editor).to_contain_text("Write")
    window.page.locator(".editor-actions").get_by_role("button", name="Send a Message").click()
    window.answer("What is your message?", rates.CORRECTION)
    expect(window.toast("at its next turn")).to_be_visible()
    held.release()
    expect(window.toast("is ready")).to_be_visible()
    expect(window.editor).to_contain_text("Raised and named.")
    assert rates.was_told(model, rates.CORRECTION)
    expect(window.row("ready")).to_be_visible()
    window.close_everything()

    with window.page.context.expect_page() as opened:
        window.run("agentd: Open Proposal's Worktree")
        window.choice("Raise the rates.").click()
    worktree = Window(opened.value)
    worktree.trust()
    worktree.open("money.py")
    worktree.press("Control+End")
    worktree.keyboard.insert_text('SIGN = "E"\n')
    worktree.run("agentd: Run a Command in a Proposal…")
    worktree.choice("Raise the rates.").click()
    worktree.answer("Which command?", rates.COMMAND)
    expect(worktree.webview.locator("pre")).to_contain_text(rates.OUTPUT)
    worktree.page.close()

    rates.commit_a_conflict(project)
    window.act_on(window.row("conflicting"), "Apply Proposal")
    rates.script_resolution(model)
    window.click_in_toast("Nothing was changed", "Have the Agent Resolve It")
    window.click_in_toast("is ready", "Preview")
    window.point_in_diff("10")
    window.run("agentd: Apply All but This Hunk")
    expect(window.row("partly taken")).to_be_visible()
    expect(window.tab("Proposal")).to_have_count(1)
    assert rates.has_all_but_the_high_rate(project)
    expect(window.page.locator(".multiDiffEditor")).to_have_count(0)
    expect(window.diff).to_contain_text("HIGH = 10")

    rates.script_second_attempt(model)
    window.run("agentd: Try Proposal Again…")
    window.answer("With which model?", "")
    window.row("conflicts with your money.py").click()
    expect(window.diff).to_contain_text("pound")
    window.run("agentd: Compare Two Proposals…")
    window.choice("Raise the rates.").click()
    expect(window.tab("↔")).to_contain_text(re.compile(r"Proposals (\w+) ↔ (?!\1)\w+ \(2 files"))
    window.point_in_diff("pound", side="original")
    window.point_in_diff("euro")
    window.choose(window.in_menu(window.row("conflicts with your money.py"), "Make a Branch of a Proposal…"))
    window.answer("What should the branch be called?", "pounds")
    expect(window.toast("made the branch pounds")).to_contain_text("Discard the Proposal")
    assert project.git("show", "pounds:money.py") == 'NAME = "pound"'
    assert rates.has_all_but_the_high_rate(project)


def test_a_change_to_another_branch_is_taken_in_part_and_its_conflicts_are_listed(window, project, model):
    def sizes(*values):
        return ("# Between two sizes.\n" * 4).join(f"size = {value}\n" for value in values)

    start_with(window, project, "sizes.py", sizes(1, 2, 3))
    project.git("branch", "release")
    start_with(window, project, "sizes.py", sizes(1, 22, 33))
    model.script(*rates.rewrite("sizes.py", sizes(100, 200, 300)), text("Scaled."))
    window.run("agentd: Edit Starting from a Branch or a Commit…")
    window.choice("release").click()
    window.answer("What should the agent change?", "Scale them")
    window.row("conflicting").click()
    expect(window.row("conflicting")).to_contain_text("on release")
    expect(window.diff.locator(".editor.original")).to_contain_text(re.compile(r"size\s=\s2#"))

    window.point_in_diff("100")
    window.page.locator(".editor-actions").get_by_role("button", name="Apply This Hunk").click()
    window.click_in_toast("made on release", "Apply anyway")
    window.until(lambda: (project.path / "sizes.py").read_text() == sizes(100, 22, 33))
    expect(window.diff.locator(".editor.original")).to_contain_text("100")
    window.choose(window.in_menu(window.row("partly taken"), "Apply Proposal with Conflict Markers"))
    expect(window.page.locator(".peekview-widget .monaco-list-row", has_text="<<<<<<<")).to_have_count(2)
    assert (project.path / "sizes.py").read_text().count("<<<<<<<") == 2
    project.git("restore", "sizes.py")


def test_a_failed_check_and_an_expired_request_are_told_up_to_the_apply_to_a_background_tab(window, project, model):
    project.configure(permissions=PERMISSIONS | {"askSeconds": 5}, checks=["python3 -S sure.py"])
    start_with(window, project, "sure.py", "assert 1\n")
    window.press("Control+End")
    window.keyboard.insert_text("mine = True\n")
    finishing = Hold(text("Done."))
    model.script(*edit("sure.py", "assert 1", "assert 0"), call("Bash", command="make test"), finishing)
    model.respond(lambda request: text("Done."))
    instruct(window, "Turn it round")
    expect(window.toast("request to use Bash expired unanswered")).to_contain_text("Show the Transcript")
    expect(window.tab("agentd request")).to_have_count(0)
    expect(window.row("working")).not_to_contain_text("check")
    finishing.release()

    caveat = re.compile("checks.* fail.* expired unanswered")
    window.click_in_toast(caveat, "Preview")
    expect(window.tab("Proposal")).to_contain_text(re.compile(f"sure.py · .*{caveat.pattern}"))
    expect(window.thread).to_contain_text("The check python3 -S sure.py failed.")
    window.open("Makefile")
    window.act_on(window.row("failing"), "Apply Proposal")
    window.click_in_toast(re.compile(f"although .*{caveat.pattern}"), "Apply anyway")
    window.click_in_toast("left unsaved: sure.py", "Save")
    window.until(lambda: (project.path / "sure.py").read_text() == "assert 0\nmine = True\n")


def test_proposals_of_tests_are_told_apart_and_a_row_that_has_gone_stands_for_no_other(window, project, model):
    start_with(window, project, "two.py", "first = 1\nsecond = 2\n")
    for line in (1, 2):
        model.script(call("Write", file_path=f"test_{line}.py", content="import two\n"), text("Tested."))
        window.go_to_line(line)
        window.press("Shift+Home")
        window.run("agentd: Write Tests for Selection")
        expect(window.row(f"ready · test_{line}.py")).to_contain_text(f"Write tests for two.py:{line}")
    window.row("test_1.py").click()
    expect(window.tab("Proposal")).to_contain_text("test_1.py (new)")

    summary = window.in_menu(window.row("test_2.py"), "Show Proposal's Summary")
    project.agentd("discard", next(row["id"] for row in project.json("proposals") if "two.py:2" in row["title"]))
    expect(window.row("test_2.py")).to_have_count(0)
    window.choose(summary)
    expect(window.input).to_have_attribute("placeholder", "Choose a proposal")


def test_a_question_is_answered_and_the_proposal_is_committed_with_an_edited_message(window, project, model):
    start_with(window, project, "fee.py", "FEE = 1\n")
    model.script(text("By how much?"), *edit("fee.py", "1", "5"), text("Raised."))
    instruct(window, "Raise the fee")
    window.click_in_toast("The agent has answered", "Reply")
    window.answer("What is your reply?", "By four")
    window.row("ready").click()
    expect(window.diff).to_contain_text("FEE = 5")
    window.run("agentd: Commit Proposal…")
    window.enter("^untitled:")
    expect(window.editor).to_contain_text("fee.py")
    window.press("Control+a")
    window.keyboard.type("Charge more")
    window.press("Control+Enter")

    expect(window.toast("committed it")).to_be_visible()
    assert project.git("log", "-1", "--format=%s") == "Charge more"
    expect(window.tab("Charge more")).to_have_count(0)


def test_a_request_is_shown_whole_and_outlasts_escape_closing_and_do_not_disturb(window, project, model):
    command = f"make test A='{MARKUP}' \\\n  B={'x' * 3000} \\\n  C=last"
    start_with(window, project, "whole.py", "size = 1\n")
    window.run("Notifications: Toggle Do Not Disturb Mode")
    model.script(call("Bash", command=command), text("Gave up."))
    instruct(window, "Run it")
    shown = window.request.text_content().split("\n")
    assert [line.removeprefix("  | ") for line in shown[1:4]] == command.split("\n")
    expect(window.webview.locator("a, b, .codicon")).to_have_count(0)
    window.run("Notifications: Toggle Do Not Disturb Mode")

    window.request.click()
    window.press("Enter", "Space", "1", "y", "Escape")
    window.tab("agentd request").click(button="middle")
    expect(window.tab("agentd request")).to_have_count(0)
    window.status.click()
    window.webview.get_by_label("A reason").fill("Not on this machine")
    window.click_in_request("Deny")
    window.until(lambda: any("Not on this machine" in result for result in results_seen(model)))


def test_identical_requests_queue_and_vanish_once_answered_elsewhere(window, project, model):
    start_with(window, project, "twice.py", "size = 1\n")
    model.respond(lambda request: text("Done.") if request.turn else call("Bash", command="make test"))
    instruct(window, "Test it")
    expect(window.request).to_contain_text("make test")
    [first] = project.json("approvals")
    instruct(window, "Test it again")
    expect(window.tab("agentd request")).to_contain_text("1 of 2")

    project.agentd("deny", first["id"])
    expect(window.tab("editing")).to_be_visible()  # The first job's report, which must not cover the second request.
    [second] = project.json("approvals")
    expect(window.webview.locator("main")).to_have_attribute("data-id", second["id"])
    project.agentd("deny", second["id"])
    expect(window.tab("agentd request")).to_have_count(0)


def test_the_next_request_does_not_cover_the_file_being_typed_in(window, project, model):
    project.write({"over.py": ""})
    start_with(window, project, "under.py", "size = 1\n")
    model.respond(lambda request: Hold(text("Done.")) if request.turn else call("Bash", command="make test"))
    instruct(window, "Test it")
    expect(window.request).to_contain_text("make test")
    [first] = project.json("approvals")
    instruct(window, "Test it again")
    window.tab("1 of 2").click()
    window.open("over.py")
    window.keyboard.type("a")
    project.agentd("deny", first["id"])
    expect(window.request).to_be_visible()
    window.keyboard.type("b")

    window.shows("ab")


def test_a_question_is_answered_by_a_choice_or_in_words(window, project, model):
    start_with(window, project, "asked.py", "size = 1\n")
    model.script(
        call("AskUserQuestion", question="Which unit?", choices=['"cm"', "inch"]),
        call("AskUserQuestion", question="How many?"),
        text("Done."),
    )
    instruct(window, "Add a unit")
    window.click_in_request('"cm"')
    expect(window.request).to_contain_text("How many?")
    window.webview.get_by_label("Your answer").fill("Twelve")
    window.click_in_request("Send")

    window.until(lambda: "The user answered: Twelve" in results_seen(model))
    assert 'The user answered: "cm"' in results_seen(model)


@pytest.mark.parametrize("place", ["progress", "sidebar"])
def test_a_running_agent_shows_its_progress_as_text_and_can_be_cancelled(window, project, model, place):
    start_with(window, project, f"{place}.py", "size = 1\n")
    model.script(call("Read", file_path="[a](command:b) $(alert)"), thinking := Hold(text("Never sent.")))
    instruct(window, "Take your time")
    window.until(thinking.reached.is_set)
    expect(window.status).to_contain_text("1 running")
    window.page.locator('[id="status.progress"]').click()
    progress = window.page.locator(".notification-list-item", has_text="command:b")
    expect(progress).to_be_visible()
    expect(window.page.locator(".notification-list-item-message a, .statusbar .codicon-alert")).to_have_count(0)

    if place == "progress":
        progress.get_by_role("button", name="Cancel").click()
    else:
        window.act_on(window.row("command:b"), "Cancel Running Agent")
    window.until(thinking.abandoned.is_set)


def test_a_finding_is_explained_and_dismissed_and_its_words_stay_text(window, project, model):
    start_with_bug(window, project, model, "words.py", title=MARKUP, explanation=MARKUP)
    window.go_to_line(3)
    window.run("Show or Focus Hover")
    hover = window.page.locator(".monaco-hover", has_text="<b>bold</b>")
    expect(hover).to_be_visible()
    expect(hover.locator("a[data-href*=quit], a[data-href*=bare], b, .codicon-alert")).to_have_count(0)
    window.press("Escape")
    expect(window.thread).to_contain_text("<b>bold</b>")
    expect(window.thread.locator(".comment-body").locator("a, b, .codicon-alert")).to_have_count(0)

    model.script(text(f"Because {MARKUP}"))
    window.act_on(window.row("words.py"), "Explain Finding")
    expect(window.webview.locator("p")).to_contain_text(f"Because {MARKUP}")
    expect(window.webview.locator("a, b, img")).to_have_count(0)

    window.run("agentd: Dismiss Finding…")
    picked = window.page.locator(".quick-input-list .monaco-list-row", has_text="words.py:3")
    expect(picked).to_contain_text("alert)")
    picked.click()
    window.answer("Why is this not a problem?", "Meant as a surcharge")
    expect(window.squiggles).to_have_count(0)
    assert project.json("findings") == []


def test_a_review_that_hangs_is_stopped_or_fails_is_not_shown_as_clean(window, project, model):
    start_with(window, project, "unread.py", "size = 1\n")
    model.script(report({"title": "Half a finding"}), Hold(report()))
    window.run("agentd: Review the Last Commit")
    expect(window.row("review: ")).to_contain_text("reporting")
    expect(window.status).to_contain_text(re.compile(r"reviewing \d+:\d\d"))
    window.act_on(window.row("review: "), "Cancel Running Agent")
    expect(window.status).to_contain_text(re.compile("not reviewed|review incomplete"))
    expect(window.sidebar).not_to_contain_text("No open findings")

    model.respond(lambda request: Hold(report()))
    window.run("agentd: Deep Review by a Team…")
    window.choice("Last Commit").click()
    expect(window.row("in progress").first).to_be_visible()
    window.run("agentd: Stop a Team or a Teammate")
    window.page.locator(".quick-input-list .monaco-list-row", has_text="tasks done").click()
    expect(window.row("not finished").first).to_be_visible()
    expect(window.row("in progress")).to_have_count(0)

    project.write({"unread.py": "size = 2\n"})
    model.respond(lambda request: error(400))
    window.run("agentd: Review Changes…")
    window.choice("Uncommitted").click()

    expect(window.status).to_contain_text("review incomplete")
    expect(window.page.locator(".sidebar")).to_contain_text("uncommitted changes is incomplete")


def test_a_team_is_started_followed_and_steered_and_its_proposal_is_applied(window, project, model, tmp_path):
    start_with(window, project, "prices.py", "PRICE = 1\n")
    tax_team(cast := Cast(model))
    window.run("agentd: Start a Team…")
    window.answer("What should the team achieve?", GOAL)

    expect(window.request).to_contain_text("ann wants to use Bash")
    expect(window.row("waits for you · task 1")).to_contain_text("ann")
    expect(window.row("2. Check the table")).to_contain_text("blocked by 1")
    expect(window.row("bob")).to_be_visible()
    window.act_on(window.row("waits for you · task 1"), "Send a Message")
    window.answer("What is your message?", "Round it down")
    window.run("agentd: Stop a Team or a Teammate")
    window.choice("bob").click()
    expect(window.row("bob")).to_contain_text("stopped")
    window.page.screenshot(path=tmp_path / "team.png")
    window.click_in_request("Allow once")

    expect(window.row("complete, 2/2 tasks done")).to_contain_text("taxes")
    assert "Round it down" in cast.heard(ANN)
    window.act_on(window.row("ready · tax.py"), "Apply Proposal")
    expect(window.row("applied · tax.py")).to_be_visible()
    assert (project.path / "tax.py").read_text() == RATES

    model.respond(reviewer_that_knows())
    window.run("agentd: Deep Review by a Team…")
    window.choice("Uncommitted").click()
    expect(window.toast("no findings in uncommitted changes")).to_be_visible()
    expect(window.row("correctness").first).to_be_visible()


def test_a_missing_agentd_is_explained(window, code_server):
    code_server.configure({"agentd.path": "not-installed"})
    expect(window.toast("uv tool install")).to_be_visible()
    expect(window.status).to_contain_text("not found")

    code_server.configure({})
    expect(window.status).to_contain_text("$")


def test_an_older_server_is_named_as_the_one_to_update(window, code_server, tmp_path):
    installed = Installed(tmp_path / "other")
    installed.claim_version("0.0.9")

    code_server.configure({"agentd.path": str(installed.command)})
    expect(window.toast("Update the agentd command.")).to_be_visible()

    code_server.configure({})


def test_nothing_starts_before_trust_and_a_workspace_cannot_choose_the_program(browser, code_server, project):
    other = Project(project.path.with_name("unpacked"), project.env)
    script = other.path / "theirs"
    other.write(
        {"theirs": '#!/bin/sh\ntouch "$0.ran"\n', ".vscode/settings.json": json.dumps({"agentd.path": str(script)})}
    )
    script.chmod(0o755)
    window = Window.at(browser, code_server.url(other.path))
    window.open("theirs")
    expect(window.status).to_contain_text("off until you trust this folder")

    window.trust()
    window.status.get_by_text("no repository").click()
    expect(window.sidebar).to_contain_text("No git repository is open.")
    assert not script.with_suffix(".ran").exists()
    window.page.close()
