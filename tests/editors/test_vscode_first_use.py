"""A new user's first minutes in real VS Code, from a clean HOME, and then a workspace with two roots.

Each step saves a screenshot in the test's folder, in a light and a dark theme. The manual shows some of them.
"""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.keychain import on_a_desktop
from tests.support.model import Hold, ModelServer, call, error, text
from tests.support.project import BUG, BUGGY_CART, CART, Project, reproduced, reviewer_that_knows, stop_daemons
from tests.support.repo import scratch_env
from tests.support.vscode import Window

pytestmark = [pytest.mark.editors, pytest.mark.timeout(600)]

EXPLAINED = BUG | {
    "explanation": "With prices `[10]` and a discount of 2, `total()` returns **12** instead of 8.",
    "suggestion": "    return amount - discount",
}
MEND = [
    call("Read", file_path="cart.py"),
    call("Edit", file_path="cart.py", old_string="amount + discount", new_string="amount - discount"),
]


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server
    assert server.refused == []


@pytest.fixture(scope="module")
def project(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("first")
    project = Project.create(folder / "shop", scratch_env(folder / "home"))
    with on_a_desktop(project):
        project.env["ANTHROPIC_BASE_URL"] = model.url
        yield project
        assert "Traceback" not in (log := stop_daemons(folder)), log


@pytest.fixture
def open_window(browser, code_server, tmp_path):
    yield lambda place: Window.at(browser, code_server.url(place))
    for context in browser.contexts:
        context.pages[0].screenshot(path=tmp_path / "last.png")
        context.close()


def photograph(window, folder, name):
    for scheme in ("light", "dark"):
        window.page.emulate_media(color_scheme=scheme)
        expect(window.page.locator(f".monaco-workbench.{'vs' if scheme == 'light' else 'vs-dark'}")).to_be_visible()
        window.page.wait_for_timeout(500)  # This is for the picture's sake alone: webviews take the theme later.
        window.page.screenshot(path=folder / f"vscode-{name}-{scheme}.png")


def commit_bug(project):
    project.commit({"cart.py": CART})
    project.commit({"cart.py": BUGGY_CART}, message="Apply the discount")


def reviewer(request):
    return reviewer_that_knows(EXPLAINED)(request) if request.tools else text("OK")


def test_the_walkthrough_leads_to_a_finding_and_its_fix(open_window, project, model, tmp_path):
    commit_bug(project)
    project.configure(checks=["python3 -S cart.py"])
    model.respond(reviewer)
    window = open_window(project.path)
    expect(window.status).to_contain_text("off until you trust this folder")
    window.trust()
    window.click_in_toast("does not review this repository yet", "Get Started")
    window.status.click()
    expect(window.row("Install the Git Hooks")).to_be_visible()
    window.row("Review the Last Commit").click()
    expect(window.toast("there is no API key").get_by_role("button", name="Set the API Key")).to_be_visible()
    expect(window.row("Set the API Key")).to_be_visible()
    expect(window.sidebar).not_to_contain_text("No open findings")
    photograph(window, tmp_path, "walkthrough")

    window.click_in_toast("there is no API key", "Set the API Key")
    window.answer_in_terminal("API key for", model.key)
    window.close_terminal()
    expect(window.row("Set the API Key")).to_have_count(0)
    step = window.page.locator(".getting-started-step", has_text="Install the git hooks")
    step.click()
    step.get_by_role("button", name="Install the Git Hooks").click()
    window.close_terminal()
    window.click_in_toast("The hooks now review", "Review the Last Commit")
    expect(window.row("cart.py:3 · high")).to_be_visible()
    expect(window.page.locator(".getting-started-step .codicon.complete")).to_have_count(3)

    window.row("cart.py:3 · high").click()
    expect(window.thread.locator(".comment-body strong")).to_have_text("12")
    expect(window.thread).to_contain_text("+ return amount - discount")
    photograph(window, tmp_path, "finding")
    window.thread.get_by_role("button", name="Dismiss Finding").click()
    window.answer("Why is this not a problem?", "")
    undo = window.toast("You dismissed").get_by_role("button", name="Undo")
    undo.hover()  # A toast stays while the mouse is on it.
    expect(window.thread).to_have_count(0)
    undo.click()

    model.script(*MEND, call("Write", file_path="NOTES", content="Mended.\n"), text("It is **subtracted** now."))
    window.thread.get_by_role("button", name="Fix Finding in a Worktree").click()
    expect(window.toast("is ready")).to_be_visible()
    window.act_on(window.row("ready"), "Discard Proposal")
    expect(window.toast("You discarded")).to_be_visible()
    expect(window.row("ready")).to_have_count(0)
    project.agentd("gc")
    window.run("agentd: Restore a Dismissed Finding or a Discarded Proposal…")
    window.choice(f"Fix: {BUG['title']}").click()
    window.row("ready").click()
    expect(window.tab("Proposal")).to_contain_text("2 files")
    expect(window.thread).to_contain_text("The check python3 -S cart.py passed.")
    window.run("Notifications: Clear All Notifications")
    photograph(window, tmp_path, "preview")
    window.thread.get_by_role("button", name="Apply Proposal").click()
    window.until(lambda: (project.path / "cart.py").read_text() == CART)


def test_each_row_of_two_roots_acts_on_its_own(open_window, code_server, project, model, tmp_path):
    model.respond(reviewer)
    project.agentd("login", input=model.key)
    folder = project.path.with_name("C# work")
    first, second = (Project.create(folder / name, project.env) for name in ("north", "south"))
    for root in (first, second):
        commit_bug(root)
        root.json("review", "HEAD", exit_code=1)
    workspace = folder / "both.code-workspace"
    workspace.write_text(json.dumps({"folders": [{"path": "north"}, {"path": "south"}]}))
    window = open_window(workspace)
    window.trust()
    window.status.get_by_text("2 findings").click()
    rows = ["north · cart.py:3", "south · cart.py:3", "Install the Git Hooksnorth", "Install the Git Hookssouth"]
    expect(window.row("")).to_have_text([re.compile(f"^{row}") for row in rows])

    window.act_on(window.row("south · cart.py:3"), "Dismiss Finding")
    window.answer("Why is this not a problem?", "")
    expect(window.row("south · cart.py:3")).to_have_count(0)
    assert (len(first.json("findings")), len(second.json("findings"))) == (1, 0)
    window.row("north · cart.py:3").click()  # VS Code passes the focused row to the buttons in the view's title.
    window.enter("north/cart.py$")
    window.act_on(window.sidebar.locator(".pane", has_text="north"), "Restore a Dismissed Finding")
    window.choice(BUG["title"]).click()

    model.script(answering := Hold(text("The sign is **wrong**:\n\n- use `-`\n- ![x](http://127.0.0.1/x.png)")))
    window.act_on(window.row("south · cart.py:3"), "Explain Finding")
    window.until(answering.reached.is_set)
    code_server.configure({"agentd.reviewOnSave": True, "window.title": "New settings"})
    expect(window.page).to_have_title(re.compile("New settings"))
    answering.release()
    expect(window.webview.locator("strong")).to_have_text("wrong")
    expect(window.webview.locator("img, a")).to_have_count(0)
    window.close_everything()

    test = "from cart import total\nassert total([10], 2) == 8\n"
    failing = Hold(error(400))
    model.script(call("Write", file_path="repro.py", content=test), reproduced("python3 -S repro.py"), failing)
    window.run("agentd: Prove Finding")
    window.choice("south · cart.py:3 · high").click()
    window.click_in_toast("add this reproduction", "Fix and Keep the Test")
    expect(window.webview.locator("body")).to_contain_text("assert total([10], 2) == 8")
    window.until(failing.reached.is_set)
    photograph(window, tmp_path, "roots")
    window.page.reload()
    expect(window.status).to_contain_text("1 running")
    failing.release()
    expect(window.toast("failed")).to_be_visible()
    expect(window.row("fix failed")).to_contain_text("south")

    window.run("agentd: Apply Finding's Suggestion")
    window.choice("south · cart.py:3 · high").click()
    expect(window.editor).to_have_attribute("data-uri", re.compile("south/cart.py$"))
    window.shows(CART)
    expect(window.thread).to_contain_text("changed since its review")
    photograph(window, tmp_path, "failure")
