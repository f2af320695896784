"""Reach a finding's files: find or check out its branch, and open the user's editor."""

from __future__ import annotations

import os
import shlex
import subprocess

from agentd.errors import AgentdError
from agentd.paths import Location, locate

_TAKE_FILE_COLON_LINE = ("hx", "helix", "subl", "zed")
_TAKE_GOTO = ("code", "code-insiders", "codium", "cursor")


def worktree_of(location: Location, branches: list[str]) -> Location | None:
    """Return a worktree in which one of these branches is checked out."""
    for worktree in _git(location, "worktree", "list", "--porcelain", "-z").split("\0\0"):
        facts = dict(row.partition(" ")[::2] for row in worktree.split("\0"))
        if facts.get("branch", "").removeprefix("refs/heads/") in branches and os.path.isdir(facts["worktree"]):
            return locate(facts["worktree"])
    return None


def require_clean(location: Location, branch: str) -> None:
    """Refuse to leave a branch with uncommitted changes, which git would carry over to the other one."""
    if _git(location, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no"):
        raise AgentdError(f"This is on {branch}, and your checkout has changes", "Commit or stash them first.")


def switch(location: Location, branch: str) -> None:
    require_clean(location, branch)
    is_local = _git(location, "branch", "--list", "--", branch)
    _git(location, "switch", "--no-overwrite-ignore", *([] if is_local else ["--track"]), "--", branch)


def edit(file: str, line: int) -> int:
    """Run the user's editor on a file, which is given by its absolute path, and return its exit code."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    program = os.path.basename(editor.strip().partition(" ")[0])
    if program in _TAKE_GOTO:
        place = ["--goto", f"{file}:{line}"]
    else:
        place = [f"{file}:{line}"] if program in _TAKE_FILE_COLON_LINE else [f"+{line}", file]
    # As in git, the variable holds a shell command.
    return subprocess.run(f"{editor} {shlex.join(place)}", shell=True).returncode


def _git(location: Location, *arguments: str) -> str:
    """Run git away from the terminal, since it may run the user's hooks."""
    command = ["git", "-C", location.root or location.git_dir, *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True)
    if done.returncode:
        raise AgentdError(f"git failed: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout)
