"""Set agentd up in a repository, and check that it works."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from agentd import terminal
from agentd.cli.calls import Format, Json, call, call_with_progress, show
from agentd.errors import EXIT_BLOCKED, EXIT_OK, AgentdError, UsageError
from agentd.paths import Location, locate, run_git, state_home

if TYPE_CHECKING:
    from agentd_hooks.state import Installation


def init(*, pre_commit: bool = False, claude: bool = False, format: Format = "text") -> int:
    """Install or mend the git hooks. On a terminal, also offer to log in and to set the project's checks.

    Parameters
    ----------
    pre_commit
        Also review each commit before it is made.
    claude
        Also give Claude Code agentd's MCP server, and a Stop hook that hands it the blocking findings in its work.
    """
    from agentd.cli.claude_code import install as claude_code
    from agentd.cli.login import has_credentials, offer_login
    from agentd.settings.layers import exclude_local_file
    from agentd_hooks.install import install
    from agentd_hooks.script import Runtime

    edits = claude_code.additions(locate(), Runtime().command) if claude else []
    done, location = install(os.getcwd(), pre_commit=pre_commit), locate()
    for_claude = claude_code.install(location, edits) if claude else []
    try:
        exclude_local_file(Path(location.common_dir))
    except OSError as error:
        terminal.say(f"cannot make git ignore your local settings: {error}")
    text = "\n".join([_summary(done), *map(terminal.one_line, for_claude)])
    show({"value": {**asdict(done), "claude": for_claude}, "text": text}, format)
    if format != "text":
        return EXIT_OK
    try:
        if sys.stdin.isatty() and sys.stderr.isatty():
            _offer_to_edit_hooks(done, pre_commit=pre_commit)
            offer_login()
            _offer_checks(location)
            terminal.write(sys.stdout, "\n" + call("review_status", {})["text"])
            return EXIT_OK
        if not has_credentials():
            terminal.write(sys.stdout, "Only the built-in checks will run until you give a key with: agentd login")
    except AgentdError as error:  # The hooks are installed all the same.
        terminal.report(error)
    terminal.write(sys.stdout, "Next, check the set-up with: agentd doctor")
    return EXIT_OK


def _summary(done: Installation) -> str:
    rows = []
    if "pre-push" in done.active:
        rows.append(f"{'Installed' if done.changed else 'Already installed'}: {', '.join(done.active)}.")
    else:
        rows.append("No hook reviews a push yet.")
    if done.kept:
        owner = f"{done.manager}'s" if done.manager else "Your own"
        rows.append(f"{owner} {', '.join(done.kept)} will run first, as before.")
    return terminal.visible("\n".join(filter(None, [*rows, *done.problems, done.advice])))


def _offer_to_edit_hooks(done: Installation, *, pre_commit: bool) -> None:
    """Only a person may decide to change files that the whole team shares."""
    from agentd_hooks import advice, managers, state

    if done.manager in ("husky", "lefthook", "tracked") and done.unmanaged and _agrees("Make these changes now?"):
        site = managers.locate(os.getcwd())
        advice.write(advice.additions(site, done.unmanaged))
        left = state.describe(site, pre_commit=pre_commit)
        rest = "\n".join(["The rest is left to you.", *left.problems, left.advice])
        terminal.write(sys.stdout, terminal.visible(rest) if left.unmanaged else "Done. Commit them to keep them.")


def _offer_checks(location: Location) -> None:
    from agentd.cli.project_checks import guess_test_command
    from agentd.settings.layers import LOCAL_FILE, read_layers
    from agentd.settings.save import add_to_list
    from agentd.settings.trust import TrustFile

    if not location.root:
        return
    root, common_dir = Path(location.root), Path(location.common_dir)
    if any("checks" in layer.values for layer in read_layers(os.environ, root)):
        return
    if (command := guess_test_command(root)) and _agrees(f"Test each fix and edit with `{command}`?"):
        add_to_list(root, common_dir, "checks", [command], TrustFile(Path(state_home(os.environ)), common_dir))
        terminal.write(sys.stdout, f"Saved as `checks` in {LOCAL_FILE}, which git ignores. `agentd doctor` tries it.")


def _agrees(question: str, *, default: bool = True) -> bool:
    print(f"{question} [{'Y/n' if default else 'y/N'}] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    return default if answer.isspace() else answer.strip().lower() in ("y", "yes")


def uninstall(*, format: Format = "text") -> int:
    """Remove the git hooks and what `init --claude` added, and put back what was there."""
    from agentd.cli.claude_code import install as claude_code
    from agentd_hooks.install import uninstall

    done = uninstall(os.getcwd())
    rows = [f"Removed: {', '.join(done.changed)}." if done.changed else "No hooks to remove."]
    rows += [f"Restored your own {', '.join(done.kept)}."] if done.kept else []
    rows += [done.advice] if done.advice else []
    for_claude = claude_code.uninstall(locate())
    text = terminal.visible("\n".join([*rows, *for_claude]))
    return show({"value": {**asdict(done), "claude": for_claude}, "text": text}, format)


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
        if not _agrees("Trust them?", default=False):
            return show({**answer, "text": "Not trusted.", "exit_code": EXIT_BLOCKED}, format)
    return show(call("trust", {"accept": answer["value"]["digest"]}), format)


def doctor(*, format: Format = "text") -> int:
    """Check the hooks, the settings, the credentials and the model, and say how to mend what is wrong."""
    locate()
    try:
        answer = call_with_progress("doctor", {})
    except AgentdError as error:
        answer = {"value": [_diagnosis("daemon", "fail", error.message, error.hint)], "exit_code": EXIT_OK}
    found = [*_hook_diagnoses(), *answer["value"]]
    rows = []
    for diagnosis in found:
        rows.append(f"{diagnosis['status']:<5} {diagnosis['check']:<12} {terminal.one_line(diagnosis['detail'])}")
        rows += [f"{'':<18} {line}" for line in terminal.visible(diagnosis["fix"] or "").splitlines()]
    failed = EXIT_BLOCKED if any(diagnosis["status"] == "fail" for diagnosis in found) else EXIT_OK
    return show({"value": found, "text": "\n".join(rows), "exit_code": answer["exit_code"] or failed}, format)


def schema(*, format: Format = "json") -> int:
    """Print the JSON Schema of the settings files."""
    from agentd.settings.schema import Settings

    value = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Settings.model_json_schema()}
    return show({"value": value, "text": json.dumps(value, indent=2)}, format)


def warn_of_displaced_gate() -> None:
    """Say so if another tool has switched agentd's hooks off. husky leaves none of them to tell the user."""
    from agentd_hooks.files import has_foreign_gate

    if run_git(["config", "core.hooksPath"])[0] == 0 or has_foreign_gate(locate().common_dir):
        from agentd_hooks.state import warn_if_displaced

        warn_if_displaced(os.getcwd())


def _hook_diagnoses() -> Iterator[Json]:
    from agentd_hooks import lfs
    from agentd_hooks.state import inspect

    found = inspect(os.getcwd())
    fix = "\n".join(filter(None, [*found.problems, found.advice or "Run `agentd init`."]))
    if found.stale:
        yield _diagnosis("hooks", "fail", f"cannot start agentd: {', '.join(found.stale)}", "Run `agentd init`.")
    elif "pre-push" not in found.active:
        # A user who has set any of this up believes that pushes are reviewed.
        status = "fail" if found.problems or found.displaced else "warn"
        if found.advice and found.is_writable:
            fix = f"Run `agentd init`.\n{fix}"
        yield _diagnosis("hooks", status, "no hook reviews a push", fix)
    elif found.unmanaged:
        detail = f"pushes are reviewed, but {found.manager} will replace agentd's {', '.join(found.unmanaged)}"
        yield _diagnosis("hooks", "warn", detail, fix)
    elif found.problems or (found.displaced and found.is_writable):
        yield _diagnosis("hooks", "warn", f"only {', '.join(found.active)}", fix)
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
