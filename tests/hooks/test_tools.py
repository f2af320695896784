"""agentd beside the real husky, lefthook, pre-commit and prek, and under a git that has hooks in its configuration."""

import math
import subprocess
from pathlib import Path

import pexpect
import pytest

from agentd.files import take_lock
from tests.support.installs import ROOT
from tests.support.keychain import on_a_desktop
from tests.support.model import call, text
from tests.support.project import BUG, BUGGY_CART, Project, eventually, reviewer_that_knows

pytestmark = [pytest.mark.installs, pytest.mark.timeout(900)]

TOOLS, NEWEST = ROOT / ".tools/hook-tools/bin", ROOT / ".tools/newest/bin"
TOKEN = "ghp_" + "Zq8vLm3KpR7wXc2NbT5yHd9FgJ4sAe6UoV1i"
OWN_WORK = 'echo ran >>"$HOME/own-hook"'
FRAMEWORK = {
    ".pre-commit-config.yaml": f"""\
repos:
- repo: local
  hooks:
  - id: own
    name: own
    language: system
    entry: sh -c '{OWN_WORK}'
    always_run: true
    pass_filenames: false
"""
}
SET_UPS = {
    "husky": (["husky"], {".husky/pre-push": f"{OWN_WORK}\n"}),
    "lefthook": (
        ["lefthook", "install"],
        {"lefthook.yml": f"pre-push:\n  commands:\n    own:\n      run: {OWN_WORK}\n"},
    ),
    "pre-commit": (["pre-commit", "install", "-t", "pre-push"], FRAMEWORK),
    "prek": (["prek", "install", "-t", "pre-push"], FRAMEWORK),
}
OLD_LINE = 'if command -v agentd >/dev/null; then agentd hook pre-push "$@" || exit $?; fi\n'
OLD_BLOCK = """\
pre-push:
  commands:
    agentd:
      run: if command -v agentd >/dev/null; then agentd hook pre-push "{1}" "{2}" || exit $?; fi
      use_stdin: true
"""


@pytest.fixture(scope="session")
def tools():
    with open(__file__, "rb") as lock:
        take_lock(lock, math.inf)
        subprocess.run([ROOT / "scripts/install-hook-tools"], check=True)


@pytest.fixture
def user(tools, keyless):
    keyless.env["PATH"] += f":{TOOLS}"
    return keyless


def use_newest_git(user):
    folder = user.path.with_name("newest-git")
    folder.mkdir()
    (folder / "git").symlink_to(NEWEST / "git")
    user.env["PATH"] = f"{folder}:{user.env['PATH']}"


def succeed(user, *command):
    done = user.run(*command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def diagnosis(user):
    return succeed(user, "sh", "-c", "agentd doctor | sed '/ git  /,$d'")


def is_stopped(user, reason):
    """Push as a desktop client does, with no agentd on PATH."""
    path = ":".join(folder for folder in user.env["PATH"].split(":") if not Path(folder, "agentd").exists())
    before, done = user.remote.git("rev-parse", "main"), user.push(PATH=path)
    is_reported_once = (done.stdout + done.stderr).count(reason) == 1
    return is_reported_once and user.remote.git("rev-parse", "main") == before


def init_and_agree(user):
    command = ["-c", "agentd init"]
    with pexpect.spawn("sh", command, env=user.env, cwd=user.path, encoding="utf-8", timeout=120) as terminal:
        terminal.expect("Make these changes now")
        terminal.sendline("")
        assert "Done." in terminal.read()


@pytest.mark.parametrize("agentd_first", [True, False])
@pytest.mark.parametrize("tool", [*SET_UPS, "prek with the newest git"])
def test_a_user_who_has_logged_in_once_commits_a_bug_and_the_push_is_stopped(user, model, tool, agentd_first):
    if "newest" in tool:
        use_newest_git(user)
    install_tool, files = SET_UPS[tool.split()[0]]
    replaces_hooks = tool in ("husky", "lefthook")
    model.respond(lambda request: reviewer_that_knows(BUG)(request) if request.tools else text("OK"))
    with on_a_desktop(user):
        assert user.agentd("login", input=model.key, ANTHROPIC_BASE_URL=model.url).returncode == 0
        if agentd_first:
            user.agentd("init")
        user.commit(files)
        succeed(user, *install_tool)
        if agentd_first and replaces_hooks:
            assert diagnosis(user).startswith("fail  hooks        no hook reviews a push")
        if replaces_hooks or not agentd_first:
            user.agentd("init")
        user.commit({"cart.py": BUGGY_CART})
        assert is_stopped(user, BUG["title"]) and user.git("status", "--porcelain") == ""

        if replaces_hooks:
            assert diagnosis(user).startswith("warn")
            init_and_agree(user)
            user.commit()
            assert is_stopped(user, BUG["title"])
        succeed(user, *install_tool)
        assert is_stopped(user, BUG["title"]) and diagnosis(user).startswith("ok")

        user.agentd("dismiss", user.json("findings")[0]["id"], "--reason", "It is a surcharge")
        succeed(user, "git", "push")
        assert Path(user.env["HOME"], "own-hook").exists()
        user.agentd("uninstall")
        succeed(user, *install_tool)
        user.commit({"key.txt": TOKEN})
        assert not is_stopped(user, "key.txt:1")


@pytest.mark.parametrize("husky_first", [True, False])
def test_the_user_is_told_when_husky_has_replaced_the_hooks(user, husky_first):
    if husky_first:
        succeed(user, "husky")
    user.agentd("init")
    assert "agentd init" not in user.agentd("review").stderr

    succeed(user, "husky")

    assert diagnosis(user).startswith("fail") and "no hook reviews a push" in user.agentd("status").stdout
    assert "no push is reviewed. Run `agentd init`." in user.agentd("review").stderr
    user.agentd("uninstall")
    assert "agentd init" not in user.agentd("review").stderr


@pytest.mark.parametrize("script", ["pre-commit", "pre-push"])
def test_with_an_older_git_huskys_next_hook_puts_agentds_back(user, script):
    if user.run("git", "hook", "list", "pre-push").returncode == 1:
        pytest.skip("this git has configured hooks")
    user.write({"web/package.json": "{}"})
    user.agentd("init")
    user.write({f".husky/{script}": f"{OWN_WORK}\n"})
    for attempt in range(2):
        succeed(user, "husky")
        user.write({"key.txt": f"{TOKEN} {attempt}"})
        user.git("add", "--all")

        committed, pushed = user.run("git", "commit", "-m", "Add a key"), user.push()

        assert committed.returncode == 0 and pushed.returncode != 0
        assert (committed.stderr + pushed.stderr).count("now back") == 1
        assert "key.txt:1" in user.push().stderr and user.git("status", "--porcelain") == ""
    user.agentd("uninstall")
    assert "agentd" not in user.run("git", "commit", "--allow-empty", "-m", "Nothing").stderr + user.push().stderr


TAKE_OVERS = {
    "nothing": ("true", {}),
    "husky": ("husky", SET_UPS["husky"][1]),
    "husky that runs agentd after a read": ("husky", {".husky/pre-push": f"read -r line\n{OLD_LINE}"}),
    "lefthook": ("lefthook install", SET_UPS["lefthook"][1]),
    "pre-commit": ("pre-commit install -t pre-push", FRAMEWORK),
    "an empty folder": ("git config core.hooksPath nowhere", {}),
    "a shared folder that calls ours": (
        "chmod +x all/* && git config --global core.hooksPath all",
        {"all/pre-push": '#!/bin/sh\nexec .git/hooks/pre-push "$@"\n'},
    ),
    "a link to ours": ("cd .git/hooks && mv pre-push moved && ln -s moved pre-push", {}),
}


@pytest.mark.parametrize("tool", TAKE_OVERS)
def test_with_the_newest_git_a_push_is_reviewed_once_whatever_takes_over_the_hooks(user, tool):
    use_newest_git(user)
    command, files = TAKE_OVERS[tool]
    user.commit(files)
    config = user.git("config", "--local", "--list")
    user.agentd("init")
    succeed(user, "sh", "-c", command)

    user.commit({"key.txt": TOKEN})

    assert eventually(lambda: user.json("findings")) and diagnosis(user).startswith("ok")
    assert is_stopped(user, "key.txt:1") and (pushed := user.push()).returncode
    assert (pushed.stdout + pushed.stderr).count("key.txt:1") == 1 and "not reviewed" not in pushed.stderr
    succeed(user, "git", "-c", "core.hooksPath=/dev/null", "push", "--dry-run")
    user.agentd("uninstall")
    user.run("git", "config", "--unset", "core.hooksPath")
    assert user.git("config", "--local", "--list") == config and not Path(user.env["HOME"], ".config/husky").exists()


def test_the_next_commit_puts_back_the_hook_that_lefthook_has_replaced(user):
    user.agentd("init")
    install_tool, files = SET_UPS["lefthook"]
    user.commit(files)
    for attempt in range(2):
        succeed(user, *install_tool)
        assert "no hook reviews a push" in user.agentd("status").stdout
        user.write({"key.txt": f"{TOKEN} {attempt}"})
        user.git("add", "key.txt")

        assert "now back" in user.run("git", "commit", "-m", "Add a key").stderr
        assert "key.txt:1" in (pushed := user.push()).stderr and pushed.returncode


def test_lefthook_runs_agentd_for_a_push_that_changes_no_file_and_its_old_block_is_flagged(user):
    user.commit({"lefthook.yml": OLD_BLOCK})
    succeed(user, "lefthook", "install")
    succeed(user, "git", "push")
    assert "lefthook skips a command" in diagnosis(user)

    user.write({"lefthook.yml": "pre-push:\n  parallel: false\n"})
    user.configure(apiKeyHelper="false", review={"depth": "checks"})  # So that `init` does not offer to log in.
    init_and_agree(user)
    user.commit()
    succeed(user, "lefthook", "install")
    succeed(user, "git", "push")
    user.commit({"key.txt": TOKEN})
    user.commit({"key.txt": None})

    assert is_stopped(user, "key.txt:1")


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({".husky/pre-push": OLD_LINE}, "npx husky"),
        (
            {
                "lefthook.yml": "pre-push: {scripts: {review.sh: {runner: sh, use_stdin: true}}}",
                ".lefthook/pre-push/review.sh": OLD_LINE,
            },
            "lefthook install",
        ),
    ],
)
def test_a_line_for_a_tool_that_is_not_set_up_is_no_gate(user, files, command):
    user.commit(files | {"key.txt": TOKEN})
    assert "no hook reviews a push" in (found := diagnosis(user)) and command in found
    assert command in (said := user.agentd("init").stdout) and "Already" not in said
    assert is_stopped(user, "key.txt:1")

    succeed(user, *command.removeprefix("npx ").split())
    assert "no hook" not in diagnosis(user) and "key.txt:1" in user.run("sh", "-c", "git push 2>&1").stdout


@pytest.mark.parametrize("script", [OWN_WORK, OLD_LINE], ids=["agentd's hook", "husky runs agentd"])
def test_a_new_worktree_of_a_husky_project_has_its_pushes_reviewed(user, script):
    user.commit({".husky/pre-push": script, ".husky/pre-commit": "true\n", "package.json": "{}"})
    succeed(user, "husky")
    user.agentd("init")
    succeed(user, "husky")  # As `npm install` does.
    user.git("commit", "--allow-empty", "-m", "Go on")
    user.git("worktree", "add", "../linked")
    linked = Project(user.path.with_name("linked"), user.env)
    linked.remote = user.remote
    linked.commit({"key.txt": TOKEN})

    assert is_stopped(linked, "key.txt:1") and linked.git("status", "--porcelain") == ""
    user.git("worktree", "remove", "../linked")


def test_husky_runs_nothing_in_a_new_worktree_until_init_mends_that(user):
    user.commit({".husky/pre-push": OLD_LINE})
    succeed(user, "husky")
    user.git("worktree", "add", "../linked")
    linked = Project(user.path.with_name("linked"), user.env)
    linked.remote = user.remote
    linked.commit({"key.txt": TOKEN})

    assert diagnosis(user).startswith("ok") and diagnosis(linked).startswith("fail")
    linked.agentd("init")
    assert is_stopped(linked, "key.txt:1") and linked.git("status", "--porcelain") == ""


def test_a_push_whose_refs_an_earlier_command_has_read_is_not_let_through(user):
    user.commit({".husky/pre-push": f'git lfs pre-push "$@"\n{OLD_LINE}', "key.txt": TOKEN})
    succeed(user, "husky")

    pushed = user.push()

    assert pushed.returncode != 0 and "not reviewed: this push may hold refs" in pushed.stderr
    assert "an earlier command reads git's input" in diagnosis(user)
    user.agentd("init")
    assert is_stopped(user, "key.txt:1")


@pytest.mark.parametrize("reinstalled", [True, False])
def test_init_mends_a_prek_hook_that_an_older_agentd_had_kept_behind_its_own(user, reinstalled):
    install_prek, files = SET_UPS["prek"]
    user.commit(files)
    succeed(user, *install_prek)
    hook = user.path / ".git/hooks/pre-push"
    if not hook.exists():
        pytest.skip("with this git, prek writes no hook file")
    prek_script = hook.read_text()
    hook.write_text(prek_script.replace("generated by prek", "unknown to agentd"))
    user.agentd("init")
    user.write({".git/hooks.before-agentd/pre-push": prek_script})
    if reinstalled:
        succeed(user, *install_prek)
        assert user.push().returncode != 0 and diagnosis(user).startswith("fail")

    user.agentd("init")
    succeed(user, *install_prek)

    succeed(user, "git", "push")
    user.commit({"key.txt": TOKEN})
    assert is_stopped(user, "key.txt:1")


def test_agentd_is_seen_as_a_configured_hook_only_while_git_would_run_it(user):
    user.git("config", "hook.review.command", "agentd hook pre-push")
    user.git("config", "hook.review.event", "pre-push")
    use_newest_git(user)
    user.commit({"key.txt": TOKEN})

    assert diagnosis(user).startswith("ok") and "key.txt:1" in user.push().stderr
    assert "pre-push" not in user.json("init")["changed"]
    assert user.push().stderr.count("key.txt:1") == 1
    user.agentd("uninstall")
    user.git("config", "hook.review.enabled", "false")
    assert "this git does not run that hook" in diagnosis(user)


def test_no_configured_hook_fires_inside_the_git_commands_of_a_job(user, model):
    use_newest_git(user)
    user.use(model)
    user.git("config", "--global", "hook.own.command", OWN_WORK)
    for event in ("post-checkout", "post-index-change", "reference-transaction", "pre-commit", "post-commit"):
        user.git("config", "--global", "--add", "hook.own.event", event)
    model.script(call("Write", file_path="notes.txt", content="New.\n"), text("Written."))

    user.json("apply", user.json("edit", "Add notes")["proposal"], "--commit")

    assert not Path(user.env["HOME"], "own-hook").exists()
    user.commit()
    assert Path(user.env["HOME"], "own-hook").exists()
