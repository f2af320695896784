"""`agentd triage` as a user meets it: in a pseudo-terminal of 80 by 24, with a real daemon."""

import sys

import pytest

from tests.support.backlog import make_backlog
from tests.support.desk import FIX, bash
from tests.support.model import call
from tests.support.project import BUG, BUGGY_CART, CART, eventually, reviewer_that_knows
from tests.support.terminal import Terminal

ENTER, DOWN, HOME, CTRL_R = "\r", "\x1b[B", "\x1b[H", "\x12"


@pytest.fixture
def triage(project):
    opened = []

    def start(*args, **env):
        opened.append(Terminal(project, ["triage", *args], 24, 80, **env))
        return opened[-1]

    yield start
    for terminal in opened:
        terminal.process.close(force=True)


def press(screen, keys, pattern):
    screen.type(keys)
    screen.until(pattern)


def test_it_needs_a_terminal_and_no_other_command_loads_textual(keyless):
    done = keyless.agentd("triage")
    assert done.returncode == 2 and "needs a terminal" in done.stderr
    code = "import sys; from agentd.cli.commands import build_app; build_app(); assert 'textual' not in sys.modules"
    assert keyless.run(sys.executable, "-c", code).returncode == 0


@pytest.mark.long
def test_twelve_findings_on_three_branches_are_cleared_without_an_id(project, model, triage, tmp_path):
    make_backlog(project, model)
    project.git("worktree", "add", "--quiet", tmp_path / "search", "search")
    model.respond(reviewer_that_knows())
    screen = triage()
    screen.until(r"12 open.*❱ 2 +return sum\(prices\) \+ discount")
    press(screen, "v", "9 of 12 open · every branch · medium or graver")
    press(screen, "b" + 2 * DOWN + ENTER, "3 of 12 open · login")
    press(screen, "b" + ENTER, "9 of 12 open")
    press(screen, "vvv" + HOME, r"12 open · every branch · every severity.*pricing\.py:2 ")

    left = 12
    for path in ("pricing.py", "accounts.py", "results.py"):
        screen.until(f"{path}:2 ")
        screen.type("s")
        if path == "accounts.py":  # The third branch has a worktree, so it needs no switch.
            screen.until("Switch your checkout")
            screen.type("y")
        screen.until(f"A fix for {path}:2 is waiting")
        press(screen, "p", r"\+    return .*a apply")
        press(screen, "c" if path == "results.py" else "m", f" {(left := left - 1)} open")
        for line in (6, 10, 14):
            screen.until(f"{path}:{line} ")
            # The reason is typed ahead, and is full of keys that mean something in the list.
            press(screen, "dfixed per spec" + ENTER, f" {(left := left - 1)} open")

    assert project.json("findings") == []
    assert {finding["reason"] for finding in project.json("findings", "--all")} == {None, "fixed per spec"}
    assert "sum(prices) - discount" in project.git("show", "checkout:pricing.py")
    assert "[:20]" in project.git("show", "search:results.py")
    assert [project.git("rev-list", "--count", f"main..{name}") for name in ("checkout", "search")] == ["1", "2"]
    assert project.git("branch", "--show-current") == "login" and project.git("status", "--porcelain") == ""
    press(screen, "r", " 1 open")


@pytest.mark.long
def test_a_new_finding_stays_text_and_its_fix_asks_on_the_screen(project, model, triage):
    project.configure(permissions={"ask": ["Bash"], "allow": ["Edit"]})
    screen = triage(EDITOR="echo >../opened")
    screen.until("No open findings")
    title = "[/b] [@click=app.quit]x \x1b]0;t\x07"
    model.respond(reviewer_that_knows(BUG | {"title": title, "explanation": "[red]\x1b[2J :smile:"}))
    project.commit({"cart.py": BUGGY_CART})
    project.json("review", exit_code=1)
    screen.until(r"\[/b\] \[@click=app.quit\]x \\x1b.*\[red\]\\x1b\[2J :smile:")

    press(screen, "s", "no suggestion")
    model.script(bash("echo [bold]hi"), call("AskUserQuestion", question="Which sign?"), *FIX)
    press(screen, "f", "wants to use Bash. Press w")
    press(screen, "w", r"\| echo \[bold\]hi")
    press(screen, "y", "has a question")
    press(screen, "wMinus" + ENTER, "A fix for cart.py:3 is waiting")
    press(screen, "pa", "Applied")
    assert (project.path / "cart.py").read_text() == CART
    assert any("Minus" in result.text for request in model.requests for result in request.results)
    press(screen, "pu", "Took")
    assert (project.path / "cart.py").read_text() == BUGGY_CART
    screen.type("e")  # This is last, since what is typed while the editor runs is the editor's.
    opened = project.path.parent / "opened"
    assert eventually(lambda: opened.exists() and opened.read_text()) == f"+3 {project.path / 'cart.py'}\n"

    project.json("daemon", "stop")
    screen.until("The daemon has stopped")
    press(screen, CTRL_R, "A push would be stopped")
    assert "\x1b]0;t" not in screen.raw
