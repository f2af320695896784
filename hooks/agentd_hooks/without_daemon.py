"""Have the built-in checks run in a process of their own, when no daemon can."""

from __future__ import annotations

import json
import subprocess
import sys
from typing import Any

from agentd import client, terminal
from agentd.errors import EXIT_BLOCKED, EXIT_INCOMPLETE, EXIT_OK
from agentd.paths import Location


def run_checks(location: Location, scope: dict[str, Any]) -> int:
    """Print what the checks find, and return the exit code that goes with it."""
    request = {"common_dir": location.common_dir, "git_dir": location.git_dir, "root": location.root, "scope": scope}
    command = [sys.executable, "-P", "-m", "agentd.review.without_daemon"]
    done = subprocess.run(command, input=json.dumps(request).encode(), capture_output=True, env=client.daemon_env())
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        terminal.say(f"not even the built-in checks could run: {cause}")
        return EXIT_INCOMPLETE
    if rows := json.loads(done.stdout):
        terminal.write(sys.stderr, "\n".join(rows))
        terminal.say("stopped by the built-in checks, which know of no settings or dismissals without a daemon.")
        return EXIT_BLOCKED
    terminal.say("only the built-in checks ran, and found nothing serious; no model read the change.")
    return EXIT_OK
