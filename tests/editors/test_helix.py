"""Real Helix as a plain client, with the configuration that the docs give."""

import os
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.model import call, text
from tests.support.neovim import ROOT, Neovim, quit_terminal
from tests.support.project import BUG, BUGGY_CART, CART, reviewer_that_knows

pytestmark = [pytest.mark.editors, pytest.mark.timeout(300)]

HELIX = os.environ.get("PYTEST_HELIX") or str(ROOT / ".tools/editors/bin/hx")


@contextmanager
def helix(project, file):
    """Helix is driven through the terminal alone, so it needs only the tmux half of the Neovim driver."""
    [documented] = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/editors.md").read_text())
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(project.env.get("XDG_CONFIG_HOME") or Path(project.env["HOME"], ".config"), "helix")
        settings.mkdir(parents=True)
        (settings / "languages.toml").write_text(documented)
        terminal = Neovim(project, folder)
        terminal.tmux("new-session", "-d", "-x", "160", "-y", "32", HELIX, file)
        try:
            yield terminal
        finally:
            quit_terminal(terminal)


def choose_action(terminal, title):
    terminal.tmux("send-keys", "Space", "a")
    terminal.sees(title)
    rows = [row for row in terminal.screen.split("\n") if re.search(r"agentd: [A-Z]", row)]
    position = next(number for number, row in enumerate(rows) if title in row)
    terminal.tmux("send-keys", *["Down"] * position, "Enter")


def test_a_finding_is_fixed_with_permission_and_the_fix_is_applied(project, model):
    project.configure(permissions={"ask": ["Bash(make *)"], "askSeconds": 300})
    project.commit({"cart.py": BUGGY_CART})
    model.respond(reviewer_that_knows(BUG))
    project.json("review", exit_code=1)
    mend = call("Edit", file_path="cart.py", old_string="amount + discount", new_string="amount - discount")
    model.script(call("Read", file_path="cart.py"), mend, call("Bash", command="make check"), text("Subtracts."))
    with helix(project, "cart.py:3:8") as terminal:
        terminal.sees(BUG["title"])
        choose_action(terminal, "Fix in a worktree")
        terminal.sees("Run `agentd approvals`")
        [request] = project.json("approvals")
        project.agentd("deny", request["id"])
        terminal.sees("is ready")
        choose_action(terminal, "Apply p")
        terminal.sees("amount - discount")
        terminal.tmux("send-keys", ":write", "Enter")
        terminal.until(lambda: (project.path / "cart.py").read_text() == CART)
