"""Do the work of Git LFS's hooks, which it does not install where it finds one of agentd's.

Every commit imports this. In a repository that has never used Git LFS, it starts no process and loads nothing more.
"""

from __future__ import annotations

import os

from agentd.paths import run_git
from agentd_hooks.files import KEPT_SUFFIX, is_ours, read

SHARED_HOOKS = ("pre-push", "post-commit")
"""The hooks that both Git LFS and agentd have."""
OTHER_HOOKS = ("post-checkout", "post-merge")
"""Git LFS stops at the first hook that it cannot install, so it leaves these out too."""
HOW_TO_ADD = "Run `git lfs install`. If it finds another hook in its way, `git lfs update --manual` says what to add."


def is_used(common_dir: str | os.PathLike[str]) -> bool:
    """Return whether Git LFS has worked in this repository, and has not been uninstalled since."""
    has_worked = os.path.isdir(f"{common_dir}/lfs") or "[lfs]" in read(f"{common_dir}/config")
    return has_worked and run_git([f"--git-dir={common_dir}", "config", "--get-regexp", r"^filter\.lfs\."])[0] == 0


def is_run_by(path: str | os.PathLike[str], hook: str) -> bool:
    """Return whether the file at `path` has Git LFS's command for `hook`, outside a comment."""
    return any(f"lfs {hook}" in line and not line.lstrip().startswith("#") for line in read(path).split("\n"))


def is_displaced(folder: str | os.PathLike[str], hook: str) -> bool:
    """Return whether our script holds the place of `hook` in the hooks folder, and keeps no hook that runs Git LFS."""
    kept = f"{folder}{KEPT_SUFFIX}/{hook}"
    is_installed = any(is_ours(f"{folder}/{name}", hook) for name in (hook, f"{hook}.legacy"))
    return is_installed and not (os.access(kept, os.X_OK) and is_run_by(kept, hook))


def scripts(common_dir: str | os.PathLike[str]) -> dict[str, bytes]:
    """Return the hooks that Git LFS writes for a repository, by name. There are none if it is not installed."""
    import tempfile
    from pathlib import Path

    with tempfile.TemporaryDirectory(prefix="agentd-lfs-") as scratch:
        run_git([f"--git-dir={common_dir}", "-c", f"core.hooksPath={scratch}", "lfs", "update"])
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir()}


def missed_uploads(remote: str = "origin") -> str:
    """Tell the user how to upload what the remote's branches lack, and nothing of an unpushed branch."""
    import shlex

    name = shlex.quote(remote)
    return (
        "An older agentd hook kept Git LFS from running, so earlier pushes may have sent pointers without content.\n"
        "To upload what is missing, run this, and the same for any other remote that you have pushed to:\n"
        f"    git lfs push --all {name} $(git rev-parse --remotes={name})"
    )
