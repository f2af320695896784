"""Real Neovim in a private tmux: the screen is read from the terminal, and keys and state travel over RPC."""

import os
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pynvim

from tests.support.project import eventually, is_running

ROOT = Path(__file__).parents[2]
# Read at import, as a test's environment keeps only the variables of pytest.
NVIM = os.environ.get("PYTEST_NVIM") or str(ROOT / ".tools/editors/bin/nvim")
PATIENCE_SECONDS = 60

INIT = f"""
vim.opt.runtimepath:prepend([[{ROOT}]])
vim.lsp.enable('agentd')

vim.o.statusline = "%f %m%=%{{%v:lua.require'agentd'.status()%}} "
vim.o.swapfile = false
vim.diagnostic.config({{ virtual_text = true }})
"""

DELIVER = """
local method, params = ...
local client = vim.lsp.get_clients({ name = 'agentd' })[1]
return client.handlers[method](nil, params, { client_id = client.id })
"""


class Neovim:
    def __init__(self, project, folder):
        self.project = project
        self.env = project.env | {"TMUX_TMPDIR": folder}
        self.name = f"agentd-test-{uuid.uuid4().hex}"
        self.rpc = None

    def tmux(self, *args):
        command = ["tmux", "-u", "-f", os.devnull, "-L", self.name, *args]
        options = {"cwd": self.project.path, "env": self.env, "capture_output": True, "text": True}
        return subprocess.run(command, check=True, **options).stdout

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p")

    def type(self, text):
        """Keys in Vim's notation. They arrive as a user's do, behind any prompt that is waiting for one."""
        self.rpc.input(text)

    def run(self, command):
        self.type(f":{command}<CR>")

    def until(self, condition):
        try:
            return eventually(condition, PATIENCE_SECONDS)
        except AssertionError:
            raise AssertionError(f"it did not happen in time:\n{self.screen}") from None

    def sees(self, *texts):
        """Waits until each text has been on the screen. A notice may have gone by the time that another text comes."""
        unseen = set(texts)

        def has_seen_all():
            screen = self.screen
            unseen.difference_update(text for text in texts if text in screen)
            return not unseen

        self.until(has_seen_all)

    def no_longer_sees(self, text):
        self.until(lambda: text not in self.screen)

    def lua(self, code, *args):
        # A call would hang at a prompt, where this fails with the screen.
        self.until(lambda: not self.rpc.api.get_mode()["blocking"])
        return self.rpc.exec_lua(code, *args)

    @property
    def mode(self):
        return self.rpc.api.get_mode()["mode"]

    @property
    def cursor(self):
        return tuple(self.lua("return vim.api.nvim_win_get_cursor(0)"))

    def text(self, name):
        return self.lua("return table.concat(vim.fn.getbufline(..., 1, '$'), '\\n') .. '\\n'", name)

    def holds(self, name, text):
        self.until(lambda: self.text(name) == text)

    def edit(self, name):
        """Opens a file, and waits until the server has it."""
        self.lua("vim.cmd.edit(...)", name)
        self.until(lambda: self.lua("return #vim.lsp.get_clients({ name = 'agentd', bufnr = 0 }) == 1"))
        self.until(lambda: self.state["status"]["label"] != "starting")

    @property
    def state(self):
        """What the server last said of the current repository."""
        return self.lua("return require('agentd.state').of(require('agentd.server').current().id)")

    def lists(self, *states):
        """Waits until the plugin knows of proposals in just these states, newest first, as its commands go by that."""
        self.until(lambda: tuple(proposal["state"] for proposal in self.state["proposals"]) == states)

    @property
    def status(self):
        return self.lua("return require('agentd').status()")

    def choose_action(self, title):
        self.type("gra")
        self.sees(title, "Type number")
        [row] = [row for row in self.screen.split("Code actions:")[1].split("\n") if title in row]
        self.type(row.partition(":")[0].strip() + "<CR>")

    def answer(self, subcommand):
        """Answers the request on the screen, after the second in which it takes no answer."""
        self.let_a_second_pass()
        self.run(f"Agentd {subcommand}")

    def let_a_second_pass(self):
        start = self.lua("return vim.uv.now()")
        self.until(lambda: self.lua("return vim.uv.now()") > start + 1000)

    def deliver(self, method, params):
        """Hands the plugin a message as if from its server, for those that the server sends only in a race."""
        return self.lua(DELIVER, method, params)

    def document(self, name):
        version = self.lua("return vim.lsp.util.buf_versions[vim.fn.bufnr(...)]", name)
        return {"uri": (self.project.path / name).as_uri(), "version": version}


@contextmanager
def neovim(project):
    assert Path(NVIM).exists(), "Neovim is missing: run scripts/install-editors"
    # Not under tmp_path, which can be too long for a socket.
    with tempfile.TemporaryDirectory() as folder:
        editor = Neovim(project, folder)
        init, socket = Path(folder, "init.lua"), Path(folder, "socket")
        init.write_text(INIT)
        editor.tmux("new-session", "-d", "-x", "110", "-y", "32", NVIM, "--clean", "-u", init, "--listen", socket)
        try:
            editor.sees("[No Name]")
            editor.rpc = pynvim.attach("socket", path=str(socket))
            yield editor
            assert "Press ENTER" not in editor.screen, editor.screen
            assert editor.lua("return vim.v.errmsg") == ""
        finally:
            quit_terminal(editor)


def quit_terminal(editor):
    """Waits for the language servers to end too, or one could start a daemon after the test has stopped it."""
    server = editor.tmux("display-message", "-p", "#{pid}").strip()
    family = _descendants(server)
    if editor.rpc:
        editor.rpc.close()
    editor.tmux("kill-server")
    eventually(lambda: not any(map(is_running, family)))


def _descendants(pid):
    """Without daemons, which `stop_daemons` ends."""
    listed = subprocess.run(["pgrep", "-a", "-P", pid], capture_output=True, text=True).stdout
    children = [row.split()[0] for row in listed.splitlines() if "agentd.daemon" not in row]
    return children + [process for child in children for process in _descendants(child)]
