"""A shell that outlives the daemon by a moment, to end its processes and remove its temporary files."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress

from agentd.errors import AgentdError

# Its input ends when the daemon does, however that dies. Its output is the daemon's lock, so no new daemon starts to
# recover while a git of the old one still writes. git gets a second to finish, and on TERM removes its lock files.
_SCRIPT = """
gone() { n=0; while kill -s 0 -- "-$1"; do [ $((n += 1)) -le 20 ] || return 1; sleep 0.05; done; }
read _ || gone "$1" || { kill -s TERM -- "-$1"; gone "$1" || kill -s KILL -- "-$1"; }
exec >&-
rm -rf "$2" || { sleep 1; chmod -R u+rwx "$2"; rm -rf "$2"; }
"""


def start(lock: int) -> Callable[[], None]:
    """Start the sweeper for this process, which must lead its group, and give it a temporary folder of its own.

    Call the result before an exit with no work left.
    """
    try:
        tempfile.tempdir = folder = tempfile.mkdtemp(prefix="agentd-daemon-")
        sweeper = subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, "agentd-sweeper", str(os.getpid()), folder],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=lock,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.pathsep.join([os.defpath, os.environ.get("PATH", os.defpath)])},
            process_group=0,
        )
    except OSError as error:
        raise AgentdError(f"the daemon cannot start: {error}", "Check that the temporary folder has room.") from error

    def dismiss() -> None:
        assert sweeper.stdin
        with suppress(BrokenPipeError):
            sweeper.stdin.write(b"\n")

    return dismiss
