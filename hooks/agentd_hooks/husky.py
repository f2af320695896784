"""Have husky put agentd's scripts back, for a git that is too old for the standby.

husky overwrites every hook that git runs. It only leaves alone the user's start-up file, which each of its hooks loads.
"""

from __future__ import annotations

import os
from pathlib import Path

from agentd_hooks.files import PATH_SETTING, read
from agentd_hooks.managers import is_tracked

_LINES = f"""\
# Added by `agentd init`. In a repository that uses agentd, this puts its hooks back after husky has replaced them.
if ! grep -qs agentd "${{0%/*}}/../_/pre-push" "${{0%/*}}/../pre-push" &&
  agentd=$(command -v "$(git config --local {PATH_SETTING})"); then
  "$agentd" hook husky "${{0##*/}}" </dev/null || [ $? != 3 ] || exit 1
fi
"""


def start_up_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "husky/init.sh")


def add_to_start_up() -> list[str]:
    """Add our lines to the start-up file, unless a repository tracks it, and return what to tell the user."""
    file = start_up_file()
    if _LINES in read(file) or file.is_symlink() or is_tracked(file.parent.resolve()):
        return []
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a") as opened:
            opened.write(f"\n{_LINES}" if opened.tell() else _LINES)
    except OSError as error:
        return [f"Cannot write {file}: {error.strerror}. If you set up husky here, run `agentd init` again."]
    return [f"Added a few lines to {file}, so that husky cannot switch agentd off."]
