"""A new user's first minutes in real Neovim, from a clean HOME."""

import pytest

from tests.support.keychain import on_a_desktop
from tests.support.model import call, text
from tests.support.neovim import neovim
from tests.support.project import BUG, BUGGY_CART, CART, reviewer_that_knows

pytestmark = [pytest.mark.editors, pytest.mark.timeout(300)]

EXPLAINED = BUG | {
    "explanation": "With prices [10] and a discount of 2, `total()` returns **12** instead of 8.",
    "suggestion": "    return amount - discount",
}


def photograph(nvim, folder, name):
    """Save the screen with its colours, in a light and a dark theme."""
    for background in ("light", "dark"):
        nvim.lua("vim.o.termguicolors = true; vim.o.background = ...; vim.cmd.redraw()", background)
        nvim.let_a_second_pass()
        (folder / f"neovim-{name}-{background}.ansi").write_text(nvim.tmux("capture-pane", "-p", "-e", "-N"))


def test_setup_leads_to_a_finding_whose_dismissal_and_discarded_fix_are_undone(keyless, model, tmp_path):
    keyless.commit({"cart.py": BUGGY_CART})
    model.respond(lambda request: reviewer_that_knows(EXPLAINED)(request) if request.tools else text("OK"))
    with on_a_desktop(keyless):
        keyless.env["ANTHROPIC_BASE_URL"] = model.url
        with neovim(keyless) as nvim:
            nvim.run("Agentd")
            nvim.sees("Nothing has been reviewed")
            nvim.until(lambda: nvim.state.get("hooks") is False)
            nvim.run("Agentd")
            nvim.sees("Install them with :Agentd setup")
            nvim.run("Agentd review last")
            nvim.sees("there is no API key", ":Agentd login")
            nvim.run("Agentd setup")
            nvim.sees("Installed:", "Store one now?")
            nvim.type("<CR>")
            nvim.sees("API key for")
            nvim.type(f"{model.key}<CR>")
            nvim.sees("1 finding in the last commit", "push blocked · 1 finding")
            photograph(nvim, tmp_path, "setup")
            nvim.type("q")

            nvim.run("Agentd findings")
            nvim.sees("cart.py|3")
            nvim.run("Agentd suggestion")
            nvim.holds("cart.py", CART)
            nvim.type("u:only<CR>3G$")
            nvim.sees(f"{BUG['title']} (high, verified)")
            nvim.type("K")
            nvim.sees("With prices [10] and a discount of 2, total() returns 12", "+ return amount - discount")
            photograph(nvim, tmp_path, "finding")

            nvim.run("Agentd dismiss")
            nvim.sees("You dismissed", "Undo: :Agentd restore")
            nvim.no_longer_sees("(high, verified)")
            nvim.run("Agentd restore")
            nvim.sees("Enter restores", "cart.py:3, high")
            nvim.type("<CR>")
            nvim.sees(f"{BUG['title']} (high, verified)")

            mend = call("Edit", file_path="cart.py", old_string="+ discount", new_string="- discount")
            model.script(call("Read", file_path="cart.py"), mend, text("The discount is subtracted now."))
            nvim.run("Agentd fix")
            nvim.sees("is ready", "1 proposal")
            [proposal] = keyless.json("proposals")
            nvim.run("Agentd discard")
            nvim.sees(f"Undo: :Agentd restore {proposal['id']}")
            nvim.lists()
            nvim.run(f"Agentd restore {proposal['id']}")
            nvim.sees("You restored", "1 proposal")
            nvim.run("Agentd preview")
            nvim.sees("+    return amount - discount")
            assert nvim.screen.count("just now") + nvim.screen.count(" ago") == 1
            photograph(nvim, tmp_path, "preview")
            nvim.type("ga")
            nvim.holds("cart.py", CART)
