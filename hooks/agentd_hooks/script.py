"""The sh script that git runs as a hook: how to write one and how to recognise one."""

from __future__ import annotations

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import agentd
from agentd_hooks import lfs
from agentd_hooks.files import KEPT_SUFFIX, MARKER, read

DEFAULT_HOOKS = ("pre-push", "post-commit", "post-rewrite")
WITH_PRE_COMMIT = (*DEFAULT_HOOKS, "pre-commit")
HOOKS = (*WITH_PRE_COMMIT, "post-checkout")
"""post-checkout is only for husky's projects, where a new worktree would otherwise have no hooks at all."""
READS_STDIN = ("pre-push", "post-rewrite")
NO_OP = b"#!/bin/sh\n# agentd's hook was renamed to this file. It stays because another hook may call it.\n"

# When `git lfs install` finds a hook in its way, it prints the start of that hook, and then advises overwriting it.
_LFS_NOTE = """\
# This hook also runs Git LFS, in a repository that uses it. If `git lfs install` says that the hook already exists,
# nothing more is needed. `git lfs update --force` would remove agentd's hook, until the next `agentd init`.
"""
_LFS_WITHOUT_AGENTD = """\
    git config lfs.repositoryformatversion >/dev/null && command -v git-lfs >/dev/null && exec git lfs {hook} "$@"
"""

# The roots go after the standard library, so nothing in site-packages can shadow it. Python's tidy exit takes 2 ms.
_BOOT = "import os, sys; sys.path += sys.argv[1:3]; from agentd_hooks.entry import main; os._exit(main(sys.argv[3:]))"

# Variables carry a prefix because assigning to one that the user exports would reach the kept hook.
_SCRIPT = """\
#!/bin/sh
{marker}
{lfs_note}agentd_python={python}
agentd_entry={entry}

run_agentd() {{
    unset AGENTD_RUNS_NEXT
    if [ -x "$agentd_python" ] && [ -f "$agentd_entry" ]; then
        exec "$agentd_python" -I -S -c {boot} \\
            {roots} {hook} "$@"
    elif command -v agentd >/dev/null 2>&1; then
        exec agentd hook {hook} "$@"
    fi
    echo 'agentd is gone, so its {hook} hook did nothing. Reinstall it and run `agentd init`.' >&2
{lfs_without_agentd}    exit 0
}}

# The hook that was here before agentd is kept in a folder beside this one.
case $0 in /*) agentd_self=$0 ;; *) agentd_self=$PWD/$0 ;; esac
agentd_folder=${{agentd_self%/*}}{suffix}
[ -d "$agentd_folder" ] || agentd_folder=${{agentd_self%/*}}/../{kept_folder}
agentd_kept=$agentd_folder/{hook}
[ -x "$agentd_kept" ] || run_agentd "$@"

# A renamed copy of this file that the kept hook calls must not call it back.
if [ "$agentd_kept" -ef "${{AGENTD_KEPT_HOOK-}}" ] && ! [ "$0" -ef "${{AGENTD_KEPT_BY-}}" ]; then
    exit 0
fi

# Another hook that is a link to this name means the kept hook, under its own name if possible.
agentd_alias=$agentd_folder/${{0##*/}}
if [ -L "$0" ] && [ -L "$agentd_alias" ] && [ "$agentd_alias" != "$agentd_kept" ]; then
    [ "$agentd_alias" -ef "$0" ] || exec "$agentd_alias" "$@"
    exec "$agentd_kept" "$@"
fi

{save_input}{feed}AGENTD_KEPT_HOOK=$agentd_kept AGENTD_KEPT_BY=$agentd_self AGENTD_RUNS_NEXT=$agentd_self \\
    "$agentd_kept" "$@"
agentd_status=$?
{finish}
"""

_SAVE_INPUT = """\
# Both hooks read the input. The dot protects its final newlines.
agentd_input=$(cat; echo .)
replay_input() { printf %s "${agentd_input%.}" 2>/dev/null; }
"""
_FINISH_PRE = '[ "$agentd_status" = 0 ] || exit "$agentd_status"\n{feed}run_agentd "$@"'
_FINISH_POST = '{feed}(run_agentd "$@")\nexit "$((agentd_status ? agentd_status : $?))"'


@dataclass(frozen=True)
class Runtime:
    """Where a hook finds agentd: an interpreter and the folders that hold the two packages."""

    # The link is not resolved: a virtual environment's python leads to one that lacks its packages.
    python: str = sys.executable
    agentd_root: str = str(Path(agentd.__file__).parent.parent)
    hooks_root: str = str(Path(__file__).parent.parent)
    command: str = os.path.abspath(sys.argv[0]) if Path(sys.argv[0]).name == "agentd" else "agentd"
    """The program that other tools' hooks run when it is not on their PATH."""


def render(hook: str, folder_name: str, runtime: Runtime) -> bytes:
    """Return the script for `hook`, for a hooks folder called `folder_name`."""
    feed = "replay_input | " if hook in READS_STDIN else ""
    text = _SCRIPT.format(
        hook=hook,
        marker=MARKER.format(hook=hook),
        lfs_note=_LFS_NOTE if hook in lfs.SHARED_HOOKS else "",
        lfs_without_agentd=_LFS_WITHOUT_AGENTD.format(hook=hook) if hook in lfs.SHARED_HOOKS else "",
        python=shlex.quote(runtime.python),
        entry=shlex.quote(os.path.join(runtime.hooks_root, "agentd_hooks", "entry.py")),
        boot=shlex.quote(_BOOT),
        roots=shlex.join([runtime.agentd_root, runtime.hooks_root]),
        suffix=KEPT_SUFFIX,
        kept_folder=shlex.quote(folder_name + KEPT_SUFFIX),
        save_input=_SAVE_INPUT if feed else "",
        feed=feed,
        finish=(_FINISH_PRE if hook.startswith("pre-") else _FINISH_POST).format(feed=feed),
    )
    return os.fsencode(text)


def predates_lfs(path: Path) -> bool:
    """Return whether our script at `path` was written by agentd 0.2.0 or earlier, which never ran Git LFS."""
    return "# This hook also runs Git LFS" not in read(path)


def is_stale(path: Path) -> bool:
    """Return whether our script at `path` can no longer start the agentd that wrote it."""
    try:
        words = shlex.split(read(path).partition("\nrun_agentd()")[0], comments=True)
        values = dict(word.split("=", 1) for word in words)
        python, entry = values["agentd_python"], values["agentd_entry"]
    except (ValueError, KeyError):
        return True
    return not (os.access(path, os.X_OK) and os.access(python, os.X_OK) and os.path.isfile(entry))
