"""Find the folder from which git runs a repository's hooks, and who manages it."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agentd.errors import AgentdError, UsageError
from agentd_hooks import lefthook
from agentd_hooks.files import KEPT_SUFFIX, is_ours
from agentd_hooks.script import HOOKS

# Left over from a hook or an alias, these would point git at another repository than `cwd`.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE")


@dataclass(frozen=True)
class Manager:
    """The tool or the arrangement that decides what the hooks are."""

    name: Literal["husky", "lefthook", "tracked", "shared", "disabled"]
    reason: str
    scripts: Path
    """The folder of the shell scripts that the user edits."""


@dataclass(frozen=True)
class HookLocation:
    directory: Path
    """Where git looks for hooks."""
    manager: Manager | None
    private: tuple[Path, ...]
    """Where agentd may write. Its hooks stay behind in the default folder when core.hooksPath changes."""
    top: Path
    common_dir: Path

    @property
    def is_writable(self) -> bool:
        return self.directory in self.private

    def other_hook(self, hook: str) -> Path:
        """Return the file that git runs for a hook, or the one that agentd's script runs first in its place."""
        path = self.directory / hook
        return Path(f"{self.directory}{KEPT_SUFFIX}", hook) if is_ours(path, hook) else path


def locate(cwd: str) -> HookLocation:
    hooks = git(cwd, "rev-parse", "--git-path", "hooks")
    if hooks is None:
        raise UsageError(
            f"{cwd} is not in a git repository that git will use.",
            "Change into one, or run `git init`. If it is one, `git status` says what is wrong.",
        )
    here = Path(cwd).resolve()
    common = (here / (git(cwd, "rev-parse", "--git-common-dir") or "")).resolve()
    top = Path(git(cwd, "rev-parse", "--show-toplevel") or common)
    scope, _, value = (git(cwd, "config", "--show-scope", "core.hooksPath") or "").partition("\t")
    directory, default = (Path(os.path.realpath(path)) for path in (here / hooks, common / "hooks"))

    def owner(folder: Path, linked: bool) -> Manager | None:
        if is_tracked(folder):
            return Manager("tracked", f"{folder} holds tracked files", folder)
        if linked and not (folder.is_relative_to(top) or folder.is_relative_to(common)):
            return Manager("shared", f"The hooks folder is a link to {folder}, which may be shared", folder)
        return None

    default_owner = owner(default, os.path.islink(common / "hooks"))
    private: tuple[Path, ...] = () if default_owner else (default,)
    if scope and value in ("", os.devnull):
        reason = f"The {scope} core.hooksPath is {value or 'empty'}, which turns hooks off"
        return HookLocation(directory, Manager("disabled", reason, default), private, top, common)

    manager = owner(directory, os.path.islink(here / hooks)) if scope else default_owner
    if not manager and scope not in ("", "local", "worktree"):
        manager = Manager("shared", f"The {scope} core.hooksPath applies to other repositories too", directory)
    if not manager and directory not in private and directory.name != ".husky":
        private += (directory,)
    if scripts := _husky_scripts(top, directory, has_hooks_path=bool(scope)):
        manager = Manager("husky", "husky manages this repository's hooks", scripts)
    elif lefthook.config_files(top) or any(lefthook.is_hook(directory / hook) for hook in HOOKS):
        manager = Manager("lefthook", "lefthook manages this repository's hooks", directory)
    return HookLocation(directory, manager, private, top, common)


def husky_start_up() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "husky/init.sh")


def _husky_scripts(top: Path, directory: Path, *, has_hooks_path: bool) -> Path | None:
    if directory.name == "_" and (directory.parent.name == ".husky" or (directory / "husky.sh").exists()):
        return directory.parent
    if directory.name == ".husky":
        return directory
    # husky is not set up in this clone yet. Once it is, git stops running the hooks in the default folder.
    return top / ".husky" if not has_hooks_path and (top / ".husky").is_dir() else None


def is_tracked(folder: Path) -> bool:
    """Return whether any repository tracks a file in `folder`, which may be missing from the checkout."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.isdir(path))
    if git(nearest, "rev-parse", "--is-inside-work-tree") != "true":
        return False
    return bool(git(nearest, "--literal-pathspecs", "ls-files", "--", str(folder.relative_to(nearest))))


def git(cwd: str | Path, *args: str) -> str | None:
    """Return what git prints, or None if it fails."""
    env = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    try:
        done = subprocess.run(["git", "-C", cwd, *args], env=env, capture_output=True)
    except OSError as error:
        raise AgentdError(f"Cannot run git: {error.strerror}.", "Install git and put it on PATH.") from error
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")
