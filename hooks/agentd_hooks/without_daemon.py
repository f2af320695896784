"""What a hook does by itself when no daemon reviews a change. The usual commit and push do not load this."""

from __future__ import annotations

import json
import os
import site
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from agentd import client, terminal, wire
from agentd.errors import EXIT_BLOCKED, EXIT_INCOMPLETE, EXIT_OK, UsageError
from agentd.paths import Location, config_home, run_git, unreviewed_pushes
from agentd_hooks.offer import offer_checks_only


def gate(location: Location, scope: dict[str, Any], cause: str, *, checks_only: bool) -> int:
    """Stop git, or let the built-in checks decide if the user wants that. Return the hook's exit code."""
    action, is_lenient = "push" if scope["kind"] == "push" else "commit", only_warns(location)
    if not (checks_only or is_lenient or offer_checks_only(scope["kind"])):
        way_on = f"  To {action} now with the built-in checks only: AGENTD_CHECKS_ONLY=1 git {action}"
        terminal.write(sys.stderr, way_on)
        return EXIT_INCOMPLETE
    exit_code = _run_checks(location, scope)
    if exit_code == EXIT_OK or (exit_code == EXIT_INCOMPLETE and is_lenient):
        note_unreviewed(location, scope, cause, skipped=False)
        return EXIT_OK
    terminal.write(sys.stderr, f"  To {action} this once without a review: AGENTD_SKIP=1 git {action}")
    return exit_code


def _run_checks(location: Location, scope: dict[str, Any]) -> int:
    """Run the built-in checks in a process of their own, print what they find, and return the exit code."""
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


def note_unreviewed(location: Location, scope: dict[str, Any], cause: str, *, skipped: bool) -> None:
    """Record the branches that are pushed without a daemon, for the next daemon to add to its ledger."""
    lines = []
    for ref in (ref for ref in scope.get("refs", ()) if not ref["remote_ref"].startswith("refs/tags/")):
        known = filter(None, ("--remotes", ref["remote_id"]))
        _, output = run_git(
            ["rev-list", "--ignore-missing", "--boundary", "--topo-order", ref["local_id"], "--not", *known, "--"]
        )
        commits = output.split()
        bases = [commit[1:] for commit in commits if commit.startswith("-")]
        # A whole history that is skipped is like one that was cloned: it is from before agentd.
        if commits and (bases or not skipped):
            title = ref["remote_ref"].removeprefix("refs/heads/")
            work = {"head": commits[0], "bases": bases, "title": title, "time": time.time(), "cause": cause}
            lines.append(wire.encode({**work, "pushed": True, "skipped": skipped}))
    try:
        if lines:
            with open(unreviewed_pushes(location.common_dir), "ab") as notes:
                notes.write(b"".join(lines))
    except OSError as error:
        terminal.say(f"cannot record that this push was not reviewed: {error}")


def only_warns(location: Location) -> bool:
    """Return whether `review.onIncomplete` is `warn`. A repository may only tighten it, as its trust is unknown."""
    own = [f"{location.root}/.agentd/{name}.json" for name in ("settings", "settings.local") if location.root]
    try:
        allow_installed_packages()
        from agentd.settings.parse import parse, read_bytes

        files = [parse(read_bytes(Path(path)), path) for path in [f"{config_home(os.environ)}/settings.json", *own]]
    except (UsageError, ImportError) as error:
        terminal.say(f"cannot read the settings: {error}")
        return False
    choices = [values.get("review", {}).get("onIncomplete") for values in files]
    return choices[0] == "warn" and "block" not in choices


def allow_installed_packages() -> None:
    """Make the installed packages importable. Our scripts start Python without them, as only rare paths need any."""
    if sys.flags.no_site:
        site.main()
