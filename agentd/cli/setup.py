"""Set agentd up in a repository, and check that it works."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict

from agentd import terminal
from agentd.cli.calls import Format, Json, call, call_with_progress, show
from agentd.errors import EXIT_BLOCKED, EXIT_OK, AgentdError, UsageError
from agentd.paths import locate


def init(*, pre_commit: bool = False, format: Format = "text") -> int:
    """Install the git hooks. Hooks that are there already keep working.

    Parameters
    ----------
    pre_commit
        Also review each commit before it is made.
    """
    from agentd_hooks.install import install

    done = install(os.getcwd(), pre_commit=pre_commit)
    rows = []
    if done.active:
        rows.append(f"{'Installed' if done.changed else 'Already installed'}: {', '.join(done.active)}.")
    if done.kept:
        rows.append(f"Your own {', '.join(done.kept)} will run first, as before.")
    rows += [done.advice] if done.advice else []
    if not (os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN")):
        rows.append("ANTHROPIC_API_KEY is not set, so only the built-in checks will run, unless `provider` is set.")
    rows.append("Next: commit and push as usual, or check the set-up with: agentd doctor")
    return show({"value": asdict(done), "text": terminal.visible("\n".join(rows))}, format)


def uninstall(*, format: Format = "text") -> int:
    """Remove the git hooks, and put back what was there."""
    from agentd_hooks.install import uninstall

    done = uninstall(os.getcwd())
    rows = [f"Removed: {', '.join(done.changed)}." if done.changed else "No hooks to remove."]
    rows += [f"Restored your own {', '.join(done.kept)}."] if done.kept else []
    rows += [done.advice] if done.advice else []
    return show({"value": asdict(done), "text": terminal.visible("\n".join(rows))}, format)


def trust(*, yes: bool = False, revoke: bool = False, format: Format = "text") -> int:
    """Let this repository's settings run commands, loosen rules, weaken reviews, raise budgets or redirect traffic.

    Parameters
    ----------
    yes
        Trust them without asking.
    revoke
        Take back all trust in this repository.
    """
    answer = call("trust", {"revoke": revoke})
    if revoke or answer["value"]["trusted"]:
        return show(answer, format)
    if not yes:
        terminal.write(sys.stderr, answer["text"])
        if not sys.stdin.isatty():
            raise UsageError("there is no terminal to ask on", "Run `agentd trust --yes` to trust these settings.")
        print("Trust them? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            return show({**answer, "text": "Not trusted.", "exit_code": EXIT_BLOCKED}, format)
    return show(call("trust", {"accept": answer["value"]["digest"]}), format)


def doctor(*, format: Format = "text") -> int:
    """Check the hooks, the settings, the credentials and the model, and say how to mend what is wrong."""
    locate()
    try:
        answer = call_with_progress("doctor", {}, writes=True)
    except AgentdError as error:
        answer = {"value": [_diagnosis("daemon", "fail", error.message, error.hint)], "exit_code": EXIT_OK}
    found = [*_hooks(), *answer["value"]]
    rows = []
    for each in found:
        rows.append(f"{each['status']:<5} {each['check']:<12} {terminal.one_line(each['detail'])}")
        rows += [f"{'':<18} {line}" for line in terminal.visible(each["fix"] or "").splitlines()]
    failed = EXIT_BLOCKED if any(each["status"] == "fail" for each in found) else EXIT_OK
    return show({"value": found, "text": "\n".join(rows), "exit_code": answer["exit_code"] or failed}, format)


def schema(*, format: Format = "json") -> int:
    """Print the JSON Schema of the settings files."""
    from agentd.settings.schema import Settings

    value = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Settings.model_json_schema()}
    return show({"value": value, "text": json.dumps(value, indent=2)}, format)


def _hooks() -> Iterator[Json]:
    from agentd_hooks import lfs
    from agentd_hooks.install import inspect

    found = inspect(os.getcwd())
    if found.stale:
        yield _diagnosis("hooks", "fail", f"cannot start agentd: {', '.join(found.stale)}", "Run `agentd init`.")
    elif "pre-push" not in found.active:
        yield _diagnosis("hooks", "warn", "no hook reviews a push", found.advice or "Run `agentd init`.")
    else:
        yield _diagnosis("hooks", "ok", ", ".join(found.active), None)
    match found.lfs:
        case "uploads":
            yield _diagnosis("git-lfs", "ok", "the pre-push hook runs Git LFS", None)
        case "missed":
            fix = f"{lfs.missed_uploads()}\nThen run `agentd init`."
            yield _diagnosis("git-lfs", "fail", "Git LFS has no pre-push hook", fix)
        case "no hook":
            yield _diagnosis("git-lfs", "warn", "no pre-push hook is seen to upload Git LFS content", lfs.HOW_TO_ADD)


def _diagnosis(check: str, status: str, detail: str, fix: str | None) -> Json:
    return {"check": check, "status": status, "detail": detail, "fix": fix}
