"""Run agentd from git's configuration whenever git would not run its script, as after husky has been set up.

git 2.54 and later run configured hooks wherever the hooks folder is, and before the hook in it. While agentd's script
is in place, the standby does nothing. Otherwise it does the work, and any other call of agentd does nothing.
"""

from __future__ import annotations

import os

from agentd.paths import Location, run_git
from agentd_hooks.files import MARKER, PATH_SETTING, read, runs_our_script

NAME = "agentd-standby-"
"""The start of a standby's name in git's configuration. The hook's name follows it."""
VARIABLE = "AGENTD_STANDBY"

# The first line saves starting Python, and must never exit where `is_needed` is true. git adds the hook's arguments.
_COMMAND = """\
script=$(git rev-parse --git-path hooks)/{hook}; [ -x "$script" ] && [ ! -L "$script" ] && \
{{ read -r line; IFS= read -r line; }} <"$script" && [ "$line" = {marker} ] && exit; \
agentd=$(command -v "$(git config {setting})" || command -v agentd) || \
{{ echo 'agentd is gone, so its {hook} hook did nothing.' >&2; exit 0; }}; \
{variable}=1 exec "$agentd" hook {hook}"""


def command(hook: str) -> str:
    import shlex

    marker = shlex.quote(MARKER.format(hook=hook))
    return _COMMAND.format(hook=hook, marker=marker, setting=PATH_SETTING, variable=VARIABLE)


def is_needed(hook: str) -> bool:
    """Return whether git will not run agentd's script, although the user has not turned all hooks off."""
    turned_off = ((0, "\n"), (0, f"{os.devnull}\n"))
    return not runs_our_script(hook) and run_git(["config", "core.hooksPath"]) not in turned_off


def takes_over(location: Location, hook: str) -> bool:
    """Return whether it is certain that the git which runs this hook has the standby do the work of `hook`."""
    if NAME not in read(f"{location.common_dir}/config") or not is_needed(hook):
        return False
    import shutil

    # git puts its own folder first on a hook's PATH, so the git that answers below is the one that runs the hook.
    # Other programs, such as those built on libgit2, do not, and they run only the hook's file.
    if shutil.which("git") != f"{os.environ.get('GIT_EXEC_PATH')}/git":
        return False
    program = run_git(["config", PATH_SETTING])[1].removesuffix("\n")
    is_enabled = NAME + hook in run_git(["hook", "list", "-z", hook])[1].split("\0")
    return is_enabled and os.path.isabs(program) and os.access(program, os.X_OK)
