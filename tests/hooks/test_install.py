"""Real commits and pushes through the installed hooks, with a stand-in for the entry point."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from agentd.errors import AgentdError, UsageError
from agentd_hooks import advice, lefthook
from agentd_hooks.install import install, uninstall
from agentd_hooks.managers import husky_start_up, locate
from agentd_hooks.script import Runtime
from agentd_hooks.state import inspect

DEFAULT = ("pre-push", "post-commit", "post-rewrite")
LINE = 'if command -v agentd >/dev/null; then agentd hook pre-push "$@" || exit $?; fi'
ENTRY = """\
import json, os, sys

def main(argv):
    call = {"argv": argv, "stdin": sys.stdin.read(), "path": sys.path, "site": "site" in sys.modules}
    with open(os.environ["HOME"] + "/calls", "a") as log:
        print(json.dumps(call), file=log)
    return int(os.environ.get("VERDICT", 0))
"""
RECORD = 'echo "${0##*/}" "$@" >>"$HOME/ran"; cat >"$HOME/input"'
FRAMEWORK_CONFIG = """\
repos:
- repo: local
  hooks:
  - {id: note, name: note, language: system, entry: 'sh -c "echo framework >>$HOME/ran"',
     always_run: true, pass_filenames: false, stages: [pre-push]}
"""


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def sh(path, body):
    return write(path, f"#!/bin/sh\n{body}\n", 0o755)


def snapshot(folder):
    """Every entry's mode and content, to the byte."""
    return {
        path: (path.lstat().st_mode, os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes())
        for path in folder.rglob("*")
    }


class Repo:
    def __init__(self, path, runtime):
        self.path, self.runtime, self.hooks = path, runtime, path / ".git/hooks"

    def run(self, *command, check=True, stdin="", **env):
        done = subprocess.run(command, cwd=self.path, env=os.environ | env, input=stdin, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def git(self, *args, **options):
        return self.run("git", *args, **options)

    def commit(self, *args, **options):
        return self.git("commit", "--allow-empty", "-m", "Change", *args, **options)

    def push(self, *refs, **options):
        return self.git("push", "origin", *(refs or ["main"]), **options)

    def framework(self, *args):
        self.run(sys.executable, "-m", "pre_commit", *args, "-t", "pre-push")

    def install(self, **options):
        return install(str(self.path), runtime=self.runtime, **options)

    def uninstall(self):
        return uninstall(str(self.path))

    def inspect(self):
        return inspect(str(self.path))


def logged(name):
    path = Path.home() / name
    return path.read_text().splitlines() if path.exists() else []


def calls(hook):
    return [call for call in map(json.loads, logged("calls")) if call["argv"][0] == hook]


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """A repository with one commit and a remote, in a folder whose name needs quoting."""
    root = tmp_path.resolve() / "it's $a #dir {é}"
    for name in list(os.environ):
        if name.startswith(("GIT_", "ANTHROPIC_", "CLAUDE_", "AGENTD_", "PRE_COMMIT", "XDG_")):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    write(home / ".gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")
    (home / "bin").mkdir()
    (home / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", f"{home}/bin:/usr/bin:/bin")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    write(root / "lib/agentd_hooks/entry.py", ENTRY)
    write(root / "lib/agentd_hooks/__init__.py", "")
    (root / "python").symlink_to(sys.executable)
    (root / "repo").mkdir()
    repo = Repo(root / "repo", Runtime(str(root / "python"), str(root / "core"), str(root / "lib")))
    repo.git("init")
    repo.git("init", "--bare", str(home / "remote"))
    repo.git("remote", "add", "origin", str(home / "remote"))
    repo.commit()
    for hook in (*DEFAULT, "pre-commit"):  # These tests are about the files, and hold with any version of git.
        repo.git("config", "--global", f"hook.agentd-standby-{hook}.enabled", "false")
    return repo


@pytest.fixture
def agentd_on_path(repo):
    return sh(Path.home() / "bin/agentd", RECORD + '; exit "${VERDICT:-0}"')


def test_commits_rewrites_and_pushes_reach_agentd(repo):
    result = repo.install()
    repo.commit("--amend")
    repo.push()

    head = repo.git("rev-parse", "HEAD").stdout.strip()
    assert (result.active, result.changed, result.kept, result.advice) == (DEFAULT, DEFAULT, (), "")
    assert len(calls("post-commit")) == 1
    assert calls("post-rewrite")[0]["argv"] == ["post-rewrite", "amend"]
    assert calls("post-rewrite")[0]["stdin"].endswith(f" {head}\n")
    assert calls("pre-push")[0]["argv"] == ["pre-push", "origin", str(Path.home() / "remote")]
    assert calls("pre-push")[0]["stdin"] == f"refs/heads/main {head} refs/heads/main {'0' * 40}\n"


@pytest.mark.parametrize("existing", [False, True])
def test_agentd_can_stop_a_push(repo, existing):
    if existing:
        sh(repo.hooks / "pre-push", "exit 0")
    repo.install()
    assert repo.push(check=False, VERDICT="1").returncode == 1
    assert repo.git("ls-remote", "origin").stdout == ""


def test_python_is_isolated_and_needs_no_other_program(repo):
    write(repo.path / "json.py", "raise SystemExit(9)")
    repo.install()
    assert repo.run(repo.hooks / "post-commit", PATH="/nowhere", PYTHONPATH=str(repo.path)).stderr == ""
    [call] = calls("post-commit")
    assert call["path"][-2:] == [repo.runtime.agentd_root, repo.runtime.hooks_root]
    assert not call["site"]


def test_the_default_runtime_is_this_installation():
    runtime = Runtime()
    assert runtime.python == sys.executable
    assert Path(runtime.agentd_root, "agentd/errors.py").is_file()
    assert Path(runtime.hooks_root, "agentd_hooks/script.py").is_file()


def test_a_second_install_changes_nothing(repo):
    sh(repo.hooks / "pre-push", RECORD)
    first = repo.install()
    before = snapshot(repo.path)
    assert repo.install() == replace(first, changed=()) == repo.inspect()
    assert snapshot(repo.path) == before


def test_init_writes_nothing_for_husky_in_a_project_without_npm(repo):
    repo.install()
    assert not husky_start_up().exists()


def test_huskys_start_up_file_keeps_its_lines_and_is_left_alone_where_it_is_tracked(repo):
    file = write(husky_start_up(), "export MINE=1")
    assert str(file) in advice.add_to_husky_start_up()[0] and advice.add_to_husky_start_up() == []
    assert file.read_text().startswith("export MINE=1\n") and file.read_text().count("hook husky") == 1

    write(file, "export MINE=1")
    repo.run("sh", "-c", "cd ~/.config && git init && git add husky")
    assert advice.add_to_husky_start_up() == [] and file.read_text() == "export MINE=1"


def test_simultaneous_installs_keep_the_existing_hook(repo):
    sh(repo.hooks / "pre-push", RECORD)
    before = snapshot(repo.path)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: repo.install(), range(6)))
    repo.uninstall()
    assert snapshot(repo.path) == before


def test_pre_commit_is_on_request_and_then_stays_refreshed(repo):
    sh(repo.hooks / "pre-push", "exit 0")
    sh(repo.hooks / "pre-commit", RECORD)
    assert "pre-commit" not in repo.install().active
    assert repo.install(pre_commit=True).changed == ("pre-commit",)
    repo.runtime = replace(repo.runtime, python=sys.executable)
    assert repo.install().changed == (*DEFAULT, "pre-commit")
    assert repo.commit(check=False, VERDICT="1").returncode == 1
    assert logged("ran") == ["pre-commit"]


@pytest.mark.parametrize("gone", ["python", "lib/agentd_hooks/entry.py"])
def test_a_hook_whose_agentd_is_gone_says_so_and_lets_git_proceed(repo, gone):
    repo.install()
    (repo.path.parent / gone).unlink()
    [line] = repo.commit().stderr.splitlines()
    assert "agentd is gone" in line
    assert "agentd is gone" in repo.push().stderr
    assert (repo.inspect().stale, repo.inspect().active) == (DEFAULT, ())


def test_the_kept_hook_still_decides_when_agentd_is_gone(repo):
    sh(repo.hooks / "pre-push", 'exit "$KEPT"')
    repo.install()
    os.unlink(repo.runtime.python)
    assert repo.push(check=False, KEPT="1").returncode == 1
    assert repo.push(KEPT="0").returncode == 0


def test_an_agentd_on_path_stands_in_for_one_that_is_gone(repo, agentd_on_path):
    repo.install()
    os.unlink(repo.runtime.python)
    assert repo.push(check=False, VERDICT="1").returncode == 1
    assert logged("ran")[0].startswith("agentd hook pre-push origin ")
    assert logged("input")[0].startswith("refs/heads/main ")


def test_install_repairs_a_hook_that_is_not_executable(repo):
    repo.install()
    (repo.hooks / "pre-push").chmod(0o644)
    assert repo.inspect().stale == ("pre-push",)
    result = repo.install()
    assert (result.changed, result.stale) == (("pre-push",), ())


@pytest.mark.parametrize("hook", ["pre-push", "post-rewrite"])
@pytest.mark.parametrize(
    "text", ["", "no newline.", " a\\n %s *\n\n\n", "ref\n" * 100_000], ids=["empty", "dot", "odd", "large"]
)
def test_both_hooks_get_the_same_arguments_and_input(repo, hook, text):
    sh(repo.hooks / hook, RECORD)
    assert repo.install().kept == (hook,)
    repo.run(repo.hooks / hook, "a  b", "*", stdin=text, AGENTD_SKIP="1")
    assert logged("ran") == [f"{hook} a  b *"]
    assert (Path.home() / "input").read_text() == text
    assert [(call["argv"], call["stdin"]) for call in calls(hook)] == [([hook, "a  b", "*"], text)]


@pytest.mark.parametrize(
    ("hook", "agentd_runs"), [("pre-push", 0), ("pre-commit", 0), ("post-commit", 1), ("post-rewrite", 1)]
)
def test_a_failing_kept_hook_keeps_its_exit_code(repo, hook, agentd_runs):
    sh(repo.hooks / hook, "exit 7")
    repo.install(pre_commit=True)
    done = repo.run(repo.hooks / hook, check=False, stdin="unread\n" * 100_000)
    assert (done.returncode, done.stderr, len(calls(hook))) == (7, "", agentd_runs)


def test_a_kept_hook_that_is_not_executable_stays_off(repo):
    sh(repo.hooks / "pre-push", "exit 1").chmod(0o644)
    repo.install()
    repo.push()
    assert len(calls("pre-push")) == 1


def test_a_kept_hook_finds_its_name_and_neighbours_after_the_repository_moves(repo):
    write(repo.hooks / "library.sh", 'note() { echo "$1" >>"$HOME/ran"; }')
    sh(repo.hooks / "pre-push.d/one", 'echo one >>"$HOME/ran"')
    sh(repo.path / "dispatch", '. "$(dirname "$0")/library.sh"; note "$(basename "$0")"; "$0.d/one"')
    (repo.hooks / "pre-push").symlink_to("../../dispatch")
    repo.install()
    repo.path = repo.path.rename(repo.path.with_name("moved"))
    repo.push()
    assert logged("ran") == ["pre-push", "one"]


@pytest.mark.parametrize("target", ["post-commit", "../hooks/post-commit"])
def test_hooks_that_link_to_a_kept_hook_keep_working(repo, target):
    sh(repo.hooks / "post-commit", RECORD)
    (repo.hooks / "post-checkout").symlink_to(target)
    (repo.hooks / "pre-push").symlink_to(target)
    repo.install()
    repo.git("checkout", "-b", "topic")
    repo.push()
    assert len(logged("ran")) == 2
    assert logged("ran")[0].startswith("post-checkout ")
    assert (len(calls("post-commit")), len(calls("pre-push"))) == (0, 1)


def test_a_push_made_by_a_kept_hook_is_reviewed_too(repo):
    sh(repo.hooks / "pre-push", '[ -n "$INNER" ] || INNER=1 git push origin main:backup')
    repo.install()
    repo.push()
    assert [call["stdin"].split()[2] for call in calls("pre-push")] == ["refs/heads/backup", "refs/heads/main"]


def test_uninstall_restores_bytes_modes_and_links(repo):
    (repo.hooks / "pre-push").write_bytes(b"#!/bin/sh\r\n\xff\0")
    (repo.hooks / "pre-push").chmod(0o710)
    sh(repo.path / "mine", "exit 0")
    (repo.hooks / "post-commit").symlink_to("../../mine")
    (repo.hooks / "post-rewrite").symlink_to("dangling")
    sh(repo.hooks / "pre-commit", "exit 0")
    before = snapshot(repo.path)
    repo.install()
    result = repo.uninstall()
    assert (result.changed, result.kept, result.active) == (DEFAULT, DEFAULT, ())
    assert snapshot(repo.path) == before
    assert repo.uninstall().changed == ()


@pytest.mark.parametrize("hooks_path", [None, "local/git/hooks"])
def test_uninstall_removes_the_folders_that_install_created(repo, hooks_path):
    shutil.rmtree(repo.hooks)
    if hooks_path:
        repo.git("config", "core.hooksPath", hooks_path)
    before = snapshot(repo.path)
    repo.install()
    assert repo.install().active == DEFAULT
    repo.uninstall()
    assert snapshot(repo.path) == before


def test_uninstall_brings_back_what_a_kept_hook_wrote_beside_itself(repo):
    sh(repo.hooks / "post-commit", 'echo once >"$0.log"')
    repo.install()
    repo.commit()
    repo.uninstall()
    assert (repo.hooks / "post-commit.log").read_text() == "once\n"


@pytest.mark.parametrize("reinstall", [False, True])
def test_no_hook_is_lost_when_ours_was_overwritten(repo, reinstall):
    older = sh(repo.hooks / "pre-push", "echo older").read_text()
    repo.install()
    newer = sh(repo.hooks / "pre-push", "echo newer").read_text()
    result = repo.install() if reinstall else repo.uninstall()
    assert "pre-push.before-agentd" in result.advice
    repo.uninstall()
    assert (repo.hooks / "pre-push").read_text() == newer
    assert (repo.hooks / "pre-push.before-agentd").read_text() == older


def test_a_tool_that_reinstalls_its_hook_over_ours_leaves_no_duplicate(repo):
    sh(repo.hooks / "pre-push", "echo tool")
    before = snapshot(repo.path)
    repo.install()
    sh(repo.hooks / "pre-push", "echo tool")
    assert repo.install().advice == ""
    repo.uninstall()
    assert snapshot(repo.path) == before


@pytest.mark.parametrize("renamed", ["pre-push.old", "pre-push.d/first"])
@pytest.mark.parametrize("older", [[], ["older"]])
def test_a_tool_that_renamed_ours_and_calls_it_keeps_working(repo, renamed, older):
    if older:
        sh(repo.hooks / "pre-push", 'echo older >>"$HOME/ran"')
    repo.install()
    os.renames(repo.hooks / "pre-push", repo.hooks / renamed)
    sh(repo.hooks / "pre-push", f'echo tool >>"$HOME/ran"; "$(dirname "$0")/{renamed}" "$@"')
    repo.install()
    repo.push()
    repo.uninstall()
    repo.push()
    assert logged("ran") == ["tool", *older] * 2
    assert len(calls("pre-push")) == 1


def test_a_copy_of_ours_outside_the_hooks_folder_does_not_recurse(repo):
    repo.install()
    os.renames(repo.hooks / "pre-push", repo.path / ".git/saved/pre-push")
    sh(repo.hooks / "pre-push", '[ -z "$SEEN" ] || exit 9; SEEN=1 .git/saved/pre-push "$@"')
    repo.install()
    repo.push()
    assert len(calls("pre-push")) == 1


@pytest.mark.parametrize("framework_first", [True, False])
def test_the_pre_commit_framework_and_agentd_both_run(repo, framework_first):
    write(repo.path / ".pre-commit-config.yaml", FRAMEWORK_CONFIG)
    repo.git("add", ".")
    repo.commit()
    mine = sh(repo.hooks / "pre-push", 'echo mine >>"$HOME/ran"').read_text()
    if framework_first:
        repo.framework("install")
    repo.install()
    repo.framework("install")

    assert (repo.inspect().active, repo.install().changed) == (DEFAULT, ())
    repo.push("main", "main:other")
    assert logged("ran") == ["mine", "framework"]
    assert [len(call["stdin"].splitlines()) for call in calls("pre-push")] == [2]
    assert repo.push("main:third", check=False, VERDICT="1").returncode == 1

    assert repo.uninstall().changed == DEFAULT
    repo.framework("uninstall")
    assert (repo.hooks / "pre-push").read_text() == mine


def test_a_hook_that_the_framework_runs_counts_as_active_and_uninstall_says_where_it_is(repo):
    hooks = "  - id: agentd-pre-push\n  # - id: agentd-post-commit\n"
    config = write(repo.path / ".pre-commit-config.yaml", f"repos:\n- repo: ../agentd\n  rev: v1\n  hooks:\n{hooks}")
    assert repo.inspect().active == ()

    repo.framework("install")

    assert repo.inspect().active == ("pre-push",)
    assert repo.uninstall().advice == f"Remove agentd's pre-push command from {config}."


def test_agentd_outlives_the_pre_commit_framework(repo):
    repo.framework("install")
    repo.install()
    repo.framework("uninstall")
    repo.push()
    assert (repo.inspect().active, len(calls("pre-push"))) == (DEFAULT, 1)


@pytest.mark.parametrize(
    ("setup", "cwd", "directory"),
    [
        ("mkdir -p a/b", "a/b", ".git/hooks"),
        ("git worktree add linked", "linked", ".git/hooks"),
        ("git init fresh", "fresh", "fresh/.git/hooks"),
        ("git init --bare bare", "bare", "bare/hooks"),
        ("mkdir a && git config core.hooksPath mine", "a", "mine"),
        ("mv .git/hooks mine && ln -s ../mine .git/hooks", ".", "mine"),
    ],
)
def test_install_finds_the_hooks_folder(repo, setup, cwd, directory):
    repo.run("sh", "-c", setup)
    sh(repo.path / directory / "post-commit", RECORD)
    inside = Repo(repo.path / cwd, repo.runtime)
    assert inside.install().directory == str(repo.path / directory)
    inside.git("hook", "run", "post-commit")
    assert (logged("ran"), len(calls("post-commit"))) == (["post-commit"], 1)


def test_a_leaked_git_dir_does_not_redirect_install(repo, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(Path.home() / "remote"))
    assert repo.install().directory == str(repo.hooks)


def test_git_clean_spares_a_hook_kept_from_an_ignored_folder(repo):
    repo.git("config", "core.hooksPath", "mine")
    write(repo.path / ".git/info/exclude", "/mine\n")
    sh(repo.path / "mine/post-commit", RECORD)
    repo.install()
    repo.git("clean", "-fd")
    assert repo.inspect().kept == ("post-commit",)


TRACK = "mkdir tools && touch tools/pre-push && git add tools"


@pytest.mark.parametrize(
    ("setup", "manager", "file"),
    [
        ("mkdir .husky && git config core.hooksPath .husky", "husky", ".husky/pre-push"),
        (f"{TRACK} && git config core.hooksPath tools", "tracked", "tools/pre-push"),
        (f"{TRACK} && git config core.hooksPath tools && rm -r tools", "tracked", "tools/pre-push"),
        (f"{TRACK} && rm -r .git/hooks && ln -s ../tools .git/hooks", "tracked", "tools/pre-push"),
        ('git config --global core.hooksPath "$PWD/everyone"', "shared", "everyone/pre-push"),
        ("mv .git/hooks ../ours && ln -s ../../ours .git/hooks", "shared", "../ours/pre-push"),
    ],
)
def test_hooks_that_belong_to_someone_else_get_advice_and_no_writes(repo, agentd_on_path, setup, manager, file):
    repo.run("sh", "-c", setup)
    file = (repo.path / file).resolve()
    before = snapshot(repo.path.parent)
    result = repo.install()
    assert (result.manager, result.active, result.changed) == (manager, (), ())
    assert f"Put this at the top of {file}:" in result.advice
    assert repo.uninstall().advice == ""
    assert snapshot(repo.path.parent) == before

    write(file, f"#!/bin/sh\n{LINE}\n# agentd hook post-commit\n")
    assert repo.install().active == () and "not executable" in repo.inspect().problems[0]
    file.chmod(0o755)
    assert (repo.install().active, repo.install().advice) == (("pre-push",), "")
    assert "hook pre-commit" in repo.install(pre_commit=True).advice
    assert repo.uninstall().advice == f"Remove agentd's pre-push command from {file}."


def test_no_hook_is_active_while_hooks_are_turned_off(repo):
    repo.install()
    repo.git("config", "core.hooksPath", "/dev/null")
    result = repo.install()
    assert result.active == () and "Unset it" in result.advice


@pytest.fixture
def tracked_hook(repo):
    repo.run("sh", "-c", f"{TRACK} && git config core.hooksPath tools")
    return repo.path / "tools/pre-push"


def test_the_advised_lines_share_the_input_and_find_an_agentd_that_is_not_on_path(repo, tracked_hook):
    command = sh(repo.path.with_name("agentd"), RECORD + '; exit "${VERDICT:-0}"')
    repo.runtime = replace(repo.runtime, command=str(command))
    sh(tracked_hook, 'cat >"$HOME/later"')
    advice.write(advice.additions(locate(str(repo.path)), repo.install().unmanaged))

    assert (repo.inspect().active, repo.inspect().problems) == (DEFAULT, ())
    assert repo.push(check=False, VERDICT="1").returncode == 1
    repo.push()
    assert logged("input") == logged("later") != []
    command.unlink()
    assert repo.push("main:other", VERDICT="1").returncode == 0
    assert "not on PATH" in repo.inspect().problems[0]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (f"npm test\n{LINE}\necho done", None),
        ('refs=$(cat)\necho "$refs" | git lfs pre-push "$@"\necho "$refs" | agentd hook pre-push "$@"', None),
        (f'git lfs pre-push "$@"\n{LINE}', "an earlier command reads"),
        (f"while read -r line; do :; done\n{LINE}", "an earlier command reads"),
        (f'{LINE}\ngit lfs pre-push "$@"', "none for a later command"),
        (f"exec npm test\n{LINE}", "ends before"),
        ('agentd hook pre-push "$@" || true', "exit code is ignored"),
        ('agentd hook pre-push "$@"\necho done', "exit code is ignored"),
    ],
)
def test_a_call_in_a_shell_hook_counts_only_if_it_can_stop_a_push(repo, agentd_on_path, tracked_hook, body, problem):
    sh(tracked_hook, body)
    found = repo.inspect()
    assert found.active == (() if problem else ("pre-push",))
    assert not problem or problem in found.problems[0]


@pytest.mark.parametrize(
    "config",
    [
        "",
        "# Ours.\npre-commit:\n  commands: {}",
        "pre-push:\n    # Ours.\n    commands:\n        test:\n            run: make\n",
        "pre-push:\n  scripts:\n    # Ours.\n    other.sh:\n      runner: sh\n",
    ],
)
def test_the_lefthook_block_is_merged_into_what_is_there(config):
    merged = lefthook.with_block(config, lefthook.block("pre-push"))
    assert yaml.safe_load(merged)["pre-push"]["scripts"]["agentd.sh"] == {"runner": "sh", "use_stdin": True}
    assert set(config.splitlines()) <= set(merged.splitlines())


def test_the_hooks_of_husky_4_are_kept_like_any_others(repo):
    write(repo.hooks / "husky.sh", RECORD)
    sh(repo.hooks / "pre-push", '# husky\n. "$(dirname "$0")/husky.sh"')
    before = snapshot(repo.hooks)

    assert repo.install().kept == ("pre-push",)
    repo.push()

    assert logged("ran") == [f"pre-push origin {Path.home() / 'remote'}"]
    assert logged("input") == calls("pre-push")[0]["stdin"].splitlines()
    repo.uninstall()
    assert snapshot(repo.hooks) == before


def test_our_hooks_stay_active_until_a_new_manager_replaces_them(repo):
    repo.install()
    write(repo.path / "lefthook.yml", "")
    assert (repo.inspect().manager, repo.inspect().active) == ("lefthook", DEFAULT)


def test_uninstall_finds_hooks_that_a_later_hooks_path_switched_off(repo):
    sh(repo.hooks / "pre-push", RECORD)
    before = snapshot(repo.hooks)
    repo.install()
    repo.git("config", "core.hooksPath", ".husky/_")
    assert repo.inspect().active == ()
    assert repo.uninstall().changed == DEFAULT
    assert snapshot(repo.hooks) == before


@pytest.mark.parametrize("action", [install, uninstall, inspect])
def test_outside_a_repository_the_error_names_the_next_step(repo, action):
    with pytest.raises(UsageError, match="not in a git repository") as caught:
        action(str(Path.home()))
    assert "git init" in caught.value.hint


def test_a_failed_install_leaves_the_existing_hook_in_place(repo):
    sh(repo.hooks / "pre-push", RECORD)
    write(repo.path / ".git/hooks.before-agentd", "a file in the way")
    before = snapshot(repo.path)
    with pytest.raises(AgentdError, match="Cannot change the hooks"):
        repo.install()
    assert snapshot(repo.path) == before


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
def test_a_read_only_folder_is_an_error_with_a_next_step(repo):
    repo.hooks.chmod(0o555)
    with pytest.raises(AgentdError, match="Permission denied") as caught:
        repo.install()
    assert "write to" in caught.value.hint
