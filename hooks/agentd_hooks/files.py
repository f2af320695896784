"""Read hook files and recognise agentd's. Running hooks import this, so it loads nothing that costs time."""

from __future__ import annotations

import os

KEPT_SUFFIX = ".before-agentd"
"""Added to the hooks folder's name, it names the folder of the hooks that agentd's scripts run first."""
MARKER = "# agentd's {hook} hook. `agentd init` rewrites this file and `agentd uninstall` removes it."


def read(path: str | os.PathLike[str]) -> str:
    """Return a hook's text, or "" if there is no readable file."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def is_ours(path: str | os.PathLike[str], hook: str) -> bool:
    """Return whether `path` is our script for `hook`. A link is the user's, wherever it leads."""
    return not os.path.islink(path) and read(path).split("\n")[1:2] == [MARKER.format(hook=hook)]


def has_foreign_gate(common_dir: str) -> bool:
    """Return whether the default folder's pre-push hook shows no sign of running agentd. This starts no process."""
    gate = f"{common_dir}/hooks/pre-push"
    text = read(gate)
    return bool(text) and "agentd" not in text and not is_ours(f"{gate}.legacy", "pre-push")
