import asyncio
import os
import socket
import sys
import venv
from dataclasses import replace
from pathlib import Path

import pytest

from agentd.errors import AgentdError, UsageError
from agentd.git.checkout import Checkout
from agentd.git.pool import WorktreePool
from agentd.git.repository import Repository
from agentd.git.run import Git
from agentd.policy.sandbox import explain, open_shell, probe
from agentd.settings.schema import SandboxSettings
from tests.support.repo import Repo
from tests.support.sandbox import needs_sandbox

either_way = pytest.mark.parametrize("enabled", [pytest.param(True, marks=needs_sandbox), False])
PYTHON = os.path.realpath(sys.executable)


class User:
    """Someone with a checkout in their home folder."""

    def __init__(self, env):
        self.env = {**env, "PATH": f"{Path(PYTHON).parent}:/usr/bin:/bin"}
        self.home = Repo(env["HOME"], env)
        self.repo = Repo.create(self.home.path / "src/shop", env)
        self.repo.commit({".gitignore": ".venv/\nnode_modules/\ndata/\n", "src/cart.py": "WHOSE = 'committed'\n"})
        self.shell = None

    def install(self, name, script="echo ran"):
        self.home.write({name: f"#!/bin/sh\n{script}\n"})
        (self.home.path / name).chmod(0o755)

    def add_to_path(self, *names):
        self.env["PATH"] = ":".join([*(str(self.home.path / name) for name in names), self.env["PATH"]])

    def open(self, protected=(), **settings):
        common_dir = Path(self.repo.git("rev-parse", "--path-format=absolute", "--git-common-dir"))

        async def prepare():
            pool, head = WorktreePool(Repository(common_dir)), self.repo.git("rev-parse", "HEAD")
            async with pool.lease(self.home.path / ".cache/agentd/worktrees", head) as ready:
                worktree = replace(await ready, checkout=self.repo.path)
            self.root = worktree.root
            untracked = Checkout(Git(worktree.checkout / ".git", worktree.checkout)).untracked()
            return await open_shell(worktree, common_dir, self.env, SandboxSettings(**settings), protected, untracked)

        self.shell = asyncio.run(prepare())
        assert self.shell.sandboxed == settings.get("enabled", True)

    def run(self, command, seconds=60):
        return asyncio.run(self.shell.run(command, seconds))

    def output(self, command):
        ran = self.run(command)
        assert ran.exit_code == 0, ran.output
        return ran.output.strip()

    def explain(self, command):
        return explain(self.run(command), command, self.env, self.shell)


@pytest.fixture
def user(env):
    user = User(env)
    yield user
    if user.shell:
        user.shell.close()


@either_way
def test_a_command_changes_the_worktree_and_not_the_checkout(user, enabled):
    user.open(enabled=enabled)
    ran = user.run("echo new > src/cart.py; echo out; echo err >&2; exit 1")
    assert (ran.exit_code, ran.output) == (1, "out\nerr\n")
    assert (user.root / "src/cart.py").read_text() == "new\n"
    assert user.repo.git("status", "--porcelain") == ""


@either_way
def test_the_key_and_proxies_reach_no_command_even_if_named(user, enabled):
    user.env |= {"ANTHROPIC_API_KEY": "withheld", "https_proxy": "withheld", "OTHER": "withheld", "STAGE": "dev"}
    user.open(enabled=enabled, env=["STAGE", "ANTHROPIC_API_KEY", "https_proxy"])
    shown = user.output("env")
    assert "withheld" not in shown and {"STAGE=dev", "PYTHONDONTWRITEBYTECODE=1"} <= set(shown.splitlines())


@either_way
def test_output_is_masked_and_bounded(user, enabled):
    user.open(enabled=enabled)
    shown = user.output("seq 300000; echo postgres://app:$(echo h7Kq2Zx9Lm)@localhost/db")
    assert len(shown) < 2**20 + 100 and "bytes not shown]" in shown
    assert "[masked:" in shown and "h7Kq2Zx9Lm" not in shown


@either_way
def test_an_editable_install_imports_the_worktrees_code(user, enabled):
    venv.create(user.repo.path / ".venv", symlinks=True)
    (packages,) = user.repo.path.glob(".venv/lib/*/site-packages")
    (packages / "shop.pth").write_text(f"{user.repo.path}/src\n")
    user.open(enabled=enabled)
    (user.root / "src/cart.py").write_text("WHOSE = 'edited'\n")
    assert user.output("python -c 'import cart; print(cart.WHOSE)'") == "edited"
    assert user.shell.borrowed == (".venv",)
    user.shell.close()
    assert not os.path.lexists(user.root / ".venv") and (packages / "shop.pth").exists()


@either_way
def test_node_workspaces_lead_to_the_worktree_and_caches_stay_out_of_the_checkout(user, enabled):
    user.repo.commit({"web/index.js": "committed"})
    user.repo.write({"web/node_modules/dep/index.js": "dep ", "node_modules/.cache/old": "", "node_modules/@s/x": ""})
    user.install("src/shop/node_modules/.bin/lint")
    (user.repo.path / "node_modules/@s/web").symlink_to("../../web")
    user.open(enabled=enabled)
    user.output("echo edited > web/index.js; mkdir -p node_modules/.cache; touch node_modules/.cache/new")
    assert user.output("cat web/node_modules/dep/index.js node_modules/@s/web/index.js; lint") == "dep edited\nran"
    assert user.shell.borrowed == ("node_modules", "web/node_modules")
    user.shell.close()
    assert os.listdir(user.repo.path / "node_modules/.cache") == ["old"]


@needs_sandbox
class TestSandboxed:
    def test_installed_packages_cannot_be_changed_even_without_overlays(self, user, monkeypatch):
        attempt = probe.attempt
        monkeypatch.setattr(probe, "attempt", lambda bwrap, *more: attempt(bwrap, *["--unknown"] * bool(more)))
        user.repo.write({".venv/pyvenv.cfg": "", "node_modules/.vite/old": "", "node_modules/vite/index.js": "js"})
        (user.repo.path / "node_modules/linked").symlink_to("vite")
        user.open()
        assert user.run("touch .venv/x node_modules/vite/x").output.count("Read-only") == 2
        assert user.output("cd node_modules; mkdir -p .vite .vite-temp && touch .vite/x && cat linked/*") == "js"
        assert not (user.repo.path / "node_modules/.vite-temp").exists()

    def test_home_and_tmp_are_private_and_last_until_close(self, user):
        user.home.write({"diary": "private"})
        user.open()
        user.output("echo a > ~/note; echo b > /tmp/note; mkdir -p ~/x/y; chmod 500 ~/x; test ! -e ~/diary")
        assert user.output("cat ~/note /tmp/note; pwd") == f"a\nb\n{user.repo.path}"
        user.shell.close()
        assert not (user.home.path / "note").exists() and not user.shell.inputs.scratch.exists()

    def test_there_are_no_capabilities_and_nothing_outlives_a_command(self, user):
        user.open()
        assert user.output("grep CapEff /proc/self/status").endswith("0" * 16)
        user.output("exec 3> /tmp/lock; flock 3; setsid sleep 600 &")
        assert user.run("flock /tmp/lock setsid sleep 600", seconds=0.2).exit_code is None
        assert user.output("flock /tmp/lock echo free") == "free"

    @pytest.mark.parametrize("network", [False, True])
    def test_the_network_is_closed_until_it_is_opened(self, user, network):
        user.open(network=network)
        with socket.create_server(("127.0.0.1", 0)) as server:
            command = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
            assert (user.run(command).exit_code == 0) == network
            assert network or "sandbox.network" in user.explain(command)

    def test_git_reads_history_through_a_chain_of_alternates_and_cannot_write(self, user):
        user.repo.git("clone", "--quiet", "--shared", ".", "../clone")
        user.repo = Repo(user.home.path / "src/clone", user.env)
        user.repo.git("remote", "set-url", "origin", "private")
        user.open()
        shown = user.output("echo >> src/cart.py; git status --short; git log --format=%s; git diff --name-only")
        assert shown == "M src/cart.py\nChange\nsrc/cart.py"
        assert "private" not in user.output("git config --list")
        assert user.run("git add . || git branch x || mv .git x || touch /.objects/0/x").exit_code == 1

    def test_opening_home_shows_no_git_folder_credentials_or_daemon_socket(self, user, monkeypatch):
        user.repo.git("worktree", "add", "--quiet", "../linked")
        user.repo = Repo(user.home.path / "src/linked", user.env)
        user.env["XDG_RUNTIME_DIR"] = str(user.home.path / "run")
        sockets = f"run/agentd-{os.getuid()}"
        user.home.write({"notes": "open", ".ssh/key": "x", ".cargo/credentials.toml": "x", f"{sockets}/x": ""})
        monkeypatch.chdir(user.home.path / sockets)
        with socket.socket(socket.AF_UNIX) as server:
            server.bind("socket")
            user.open(write=["~"])
            assert user.output("cat ~/notes ~/.cargo/credentials.toml; git status --short") == "open"
            assert user.output(f"find ~/src/shop/.git ~/.ssh ~/{sockets} ~/.cache/agentd -mindepth 1") == ""
            assert "busy" in user.run("mv ~/src/shop ~/src/moved").output

    def test_settings_open_paths_for_reading_or_writing(self, user):
        user.home.write({"models/a": "model ", "out/old": "", ".npmrc": "named ", "src/shop/data/rows": "rows"})
        user.open(read=["~/models", "~/.npmrc", "data", "absent", ".git"], write=[str(user.home.path / "out")])
        assert user.output("cat ~/models/a ~/.npmrc data/rows; touch ~/out/new; git branch --list main") == (
            "model named rows"
        )
        assert (user.home.path / "out/new").exists() and user.shell.borrowed == ("data",)
        assert "sandbox.write" in user.explain("touch data/x")

    def test_the_checkout_itself_cannot_be_opened(self, user):
        with pytest.raises(UsageError, match="cannot open all of"):
            user.open(write=["."])

    def test_a_protected_file_cannot_be_changed_or_moved_aside(self, user):
        user.repo.commit({".agentd/settings.json": "{}"})
        user.open(protected=[".agentd/settings.json", "absent.json"])
        assert user.run("echo > .agentd/settings.json || rm .agentd/settings.json || mv .agentd x").exit_code == 1
        user.output("touch .agentd/notes")
        assert (user.root / ".agentd/settings.json").read_text() == "{}" and user.shell.borrowed == ()

    def test_a_symlink_left_by_a_command_redirects_no_mount(self, user):
        user.repo.commit({"web/index.js": ""})
        user.home.write({"src/shop/web/node_modules/x": "", ".cargo/registry/x": "", "other/node_modules/keep": ""})
        user.open()
        user.output("mv web old; ln -s ~/other web; mv ~/.cargo ~/old; ln -s ~/other ~/.cargo")
        user.output("test -L web && test ! -e ~/other && test -e ~/.cargo/registry/x")
        user.shell.close()
        assert [path.name for path in (user.home.path / "other").rglob("*")] == ["node_modules", "keep"]

    def test_a_repository_cannot_choose_what_is_mounted(self, user):
        user.home.write({"private/diary": ""})
        (user.repo.path / "node_modules").symlink_to(user.home.path / "private")
        user.repo.commit({"env/pyvenv.cfg": f"home = {user.home.path}/private\n", "env/bin/python": ""})
        user.open()
        assert user.run("ls node_modules/diary || ls ~/private").exit_code == 2

    def test_toolchains_under_home_work_without_their_credentials(self, user):
        user.install(".pyenv/shims/snake", "exec ~/.pyenv/versions/$(cat ~/.pyenv/version)/bin/snake")
        user.install(".pyenv/versions/3/bin/snake", "echo pyenv")
        user.install(".nvm/v22/bin/nodule", "cat ~/.nvm/v22/lib/node_modules/x ~/.nvm/v22/etc/npmrc")
        user.install(".local/share/uv/tools/t/bin/tool", "exec ~/.local/share/uv/python/3/bin/snake")
        user.install(".local/share/uv/python/3.1/bin/snake", "echo uv")
        (user.home.path / ".local/share/uv/python/3").symlink_to("3.1")
        (user.home.path / ".local/bin").mkdir()
        (user.home.path / ".local/bin/tool").symlink_to("../share/uv/tools/t/bin/tool")
        secret = [".nvm/v22/etc/npmrc", ".cargo/credentials.toml", ".m2/settings.xml", ".local/share/x", ".config/x"]
        user.home.write(dict.fromkeys([*secret, "diary", ".cargo/config.toml"], "token = 'private'"))
        user.home.write(
            {
                ".pyenv/version": "3",
                ".nvm/v22/lib/node_modules/x": "nvm\n",
                ".local/share/uv/tools/t/pyvenv.cfg": f"home = {user.home.path}/.local/share/uv/python/3/bin\n",
                ".m2/repository/x": "maven",
            }
        )
        user.add_to_path(".pyenv/shims", ".nvm/v22/bin", ".local/bin", ".", ".local", ".config")
        user.open()
        assert user.output("snake; nodule; tool; cat ~/.m2/repository/x") == "pyenv\nnvm\nuv\nmaven"
        assert user.run("grep -rl private ~").output == ""
        assert "Read-only" in user.run("touch ~/.pyenv/versions/x").output

    def test_a_cargo_home_elsewhere_takes_locks_and_shows_only_its_cache(self, user, tmp_path):
        Repo(tmp_path / "cargo", user.env).write({"registry/crate": "", "credentials.toml": ""})
        user.env["CARGO_HOME"] = str(tmp_path / "cargo")
        user.open()
        assert user.output("cd $CARGO_HOME; touch lock; ls . registry | xargs") == ".: lock registry registry: crate"
        assert not (tmp_path / "cargo/lock").exists()

    def test_a_failure_of_bubblewrap_is_not_an_exit_code(self, user):
        user.home.write({"models/a": ""})
        user.open(read=["~/models/a"])
        user.home.write({"models/a": None})
        with pytest.raises(AgentdError, match="could not start: bwrap"):
            user.run("true")

    def test_a_failure_is_explained_by_what_is_hidden(self, user):
        user.install("checker")
        user.home.write({"fixtures/a": ""})
        user.add_to_path(".")
        user.open()
        assert f"checker is at {user.home.path}/checker" in user.explain("checker")
        assert f"{user.home.path}/fixtures/a. Add it to `sandbox.read`" in user.explain("cat ~/fixtures/a")
        assert user.explain("cat ~/absent /dev/null /tmp $PWD/src/cart.py; no-such-program") is None
