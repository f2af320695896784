"""Who owns a repository's hooks folder, and what to tell the user when agentd may not write there."""

from __future__ import annotations

import json
import os
import re
import subprocess
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentd.errors import AgentdError, UsageError
from agentd_hooks.script import HOOKS, READS_STDIN, read

# Left over from a hook or an alias, these would point git at another repository than `cwd`.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE")
_HUSKY_4_CONFIGS = (".huskyrc*", "husky.config.*")
_LEFTHOOK_CONFIGS = [
    f"{prefix}lefthook{local}.{extension}"
    for local in ("", "-local")
    for prefix in ("", ".", ".config/")
    for extension in ("yml", "yaml", "toml", "json", "jsonc")
]


@dataclass(frozen=True)
class Manager:
    """The owner of the hooks. `files` are those that may hold a hook's line; the first is advised."""

    name: str
    reason: str
    files: Callable[[str], Sequence[Path]]
    snippet: Callable[[str], str]
    note: str

    def mentions(self) -> dict[str, Path]:
        """The hooks that already call agentd, and the file that says so."""
        return {
            hook: file
            for hook in HOOKS
            for file in self.files(hook)
            if re.search(rf"(?m)^(?!\s*#).*\bagentd hook {hook}(?![\w-])", read(file))
        }

    def advice_to_add(self, *, pre_commit: bool) -> str:
        present = self.mentions()
        required = ("pre-push", "pre-commit") if pre_commit else ("pre-push",)
        steps = [self._step("Add", hook) for hook in required if hook not in present]
        if not steps:
            return ""
        steps += [
            self._step("Optional, to review in the background: add", hook)
            for hook in ("post-commit", "post-rewrite")
            if hook not in present
        ]
        return "\n\n".join([f"{self.reason}, so agentd leaves the hooks alone.", *steps, self.note])

    def advice_to_remove(self) -> str:
        return "\n".join(
            f"Remove the command with `agentd hook {hook}` from {file}." for hook, file in self.mentions().items()
        )

    def _step(self, lead: str, hook: str) -> str:
        return f"{lead} this to {self.files(hook)[0]}:\n\n{textwrap.indent(self.snippet(hook), '    ')}"


@dataclass(frozen=True)
class Site:
    """Where git looks for hooks, and who owns that folder if agentd may not install there."""

    directory: Path
    manager: Manager | None
    # Where uninstall may write: hooks stay behind in the default folder when core.hooksPath moves on.
    private: tuple[Path, ...]


def locate(cwd: str) -> Site:
    hooks = _git(cwd, "rev-parse", "--git-path", "hooks")
    if hooks is None:
        raise UsageError(
            f"{cwd} is not in a git repository that git will use.",
            "Change into one, or run `git init`. If it is one, `git status` says what is wrong.",
        )
    here = _real(Path(cwd))
    common = _real(here / (_git(cwd, "rev-parse", "--git-common-dir") or ""))
    top = Path(_git(cwd, "rev-parse", "--show-toplevel") or common)
    scope, _, value = (_git(cwd, "config", "--show-scope", "core.hooksPath") or "").partition("\t")
    directory, default = _real(here / hooks), _real(common / "hooks")

    def owner(folder: Path, linked: bool) -> Manager | None:
        if _is_tracked(folder):
            return _plain("tracked", f"{folder} holds tracked files", folder)
        if linked and not (folder.is_relative_to(top) or folder.is_relative_to(common)):
            return _plain("shared", f"The hooks folder is a link to {folder}, which may be shared", folder)
        return None

    default_owner = owner(default, os.path.islink(common / "hooks"))
    private: tuple[Path, ...] = () if default_owner else (default,)
    if scope and value in ("", os.devnull):
        reason = f"The {scope} core.hooksPath is {value or 'empty'}, which turns hooks off"
        note = "No hook runs until you unset core.hooksPath. After that, `agentd init` can install them."
        return Site(directory, _plain("disabled", reason, default, note), private)

    manager = owner(directory, os.path.islink(here / hooks)) if scope else default_owner
    if not manager and scope not in ("", "local", "worktree"):
        manager = _plain("shared", f"The {scope} core.hooksPath applies to other repositories too", directory)
    if not manager and directory not in private:
        private += (directory,)
    return Site(directory, _husky(top, directory, bool(scope)) or _lefthook(top, directory) or manager, private)


def _guarded(command: str) -> str:
    return f"if command -v agentd >/dev/null; then {command} || exit $?; fi"


def _plain(name: str, reason: str, folder: Path, note: str = "") -> Manager:
    """A manager whose hooks are sh files in `folder`."""
    placing = (
        "Put each line before any `exit` or `exec`. A new file needs `#!/bin/sh` and `chmod +x`.\n"
        "Git's input can be read only once: if another command reads it, save it and feed it to both."
    )
    return Manager(
        name,
        reason,
        lambda hook: [folder / hook],
        lambda hook: _guarded(f'agentd hook {hook} "$@"'),
        f"{note}\n{placing}".strip(),
    )


def _husky(top: Path, directory: Path, configured: bool) -> Manager | None:
    reason = "husky runs this repository's hooks"
    if directory.name == "_" and (directory.parent.name == ".husky" or (directory / "husky.sh").exists()):
        return _plain("husky", reason, directory.parent)
    if directory.name == ".husky":
        return _plain("husky", reason, directory)
    if any("husky.sh" in read(directory / hook) for hook in HOOKS):
        files = [*(file for name in _HUSKY_4_CONFIGS for file in top.glob(name)), top / "package.json"]
        note = 'Each entry goes in husky\'s "hooks". Join it to an existing command with &&.'
        return Manager("husky", reason, lambda _: files, _husky_4_entry, note)
    if not configured and (top / ".husky").is_dir():
        # Hooks in the default folder would stop running, silently, as soon as husky is set up.
        return _plain("husky", reason, top / ".husky", "Set husky up in this clone too: `npx husky`.")
    return None


def _husky_4_entry(hook: str) -> str:
    """husky 4 passes git's arguments and input in variables."""
    feed = 'printf %s "$HUSKY_GIT_STDIN" | ' if hook in READS_STDIN else ""
    return f'"{hook}": ' + json.dumps(_guarded(f"{feed}agentd hook {hook} $HUSKY_GIT_PARAMS"))


def _lefthook(top: Path, directory: Path) -> Manager | None:
    configs = [top / name for name in _LEFTHOOK_CONFIGS if (top / name).is_file()]
    if not configs and not any("call_lefthook" in read(directory / hook) for hook in HOOKS):
        return None
    files = configs or [top / "lefthook.yml"]
    note = (
        "Merge each block (shown as YAML) with any section of the same name, then run `lefthook install`.\n"
        "lefthook may skip a push of a ref other than HEAD; such a push is not reviewed."
    )
    return Manager("lefthook", "lefthook runs this repository's hooks", lambda _: files, _lefthook_block, note)


def _lefthook_block(hook: str) -> str:
    arguments = {"pre-push": ' "{1}" "{2}"', "post-rewrite": ' "{1}"'}.get(hook, "")
    stdin = "\n      use_stdin: true" if hook in READS_STDIN else ""
    return f"{hook}:\n  commands:\n    agentd:\n      run: {_guarded(f'agentd hook {hook}{arguments}')}{stdin}"


def _is_tracked(folder: Path) -> bool:
    """Whether any repository tracks a file in `folder`, which may be missing from the checkout."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.isdir(path))
    if _git(nearest, "rev-parse", "--is-inside-work-tree") != "true":
        return False
    return bool(_git(nearest, "--literal-pathspecs", "ls-files", "--", str(folder.relative_to(nearest))))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _git(cwd: str | Path, *args: str) -> str | None:
    """What git prints, or None if it fails."""
    env = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    try:
        done = subprocess.run(["git", "-C", cwd, *args], env=env, capture_output=True)
    except OSError as error:
        raise AgentdError(f"Cannot run git: {error.strerror}.", "Install git and put it on PATH.") from error
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")
