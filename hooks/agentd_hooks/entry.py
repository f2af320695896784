"""What runs when git calls a hook. Every import here is paid for on every commit."""

from __future__ import annotations

import os
import sys
import time

from agentd import client, terminal, wire
from agentd.errors import EXIT_INCOMPLETE, EXIT_OK, EXIT_USAGE, AgentdError, UsageError
from agentd.paths import Location, locate
from agentd.prompter import Prompter
from agentd_hooks import lfs, standby
from agentd_hooks.files import has_foreign_gate, hooks_folder, is_ours, read, runs_our_script
from agentd_hooks.remote import commits_on_remote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NAMES = ("pre-push", "pre-commit", "post-commit", "post-rewrite", "post-checkout", "husky")
"""git's hooks, and the name under which husky's start-up file calls agentd."""
_IS_OUR_SCRIPT = bool(sys.flags.no_site)
"""Whether agentd's own hook script started this process. Nothing else starts Python without `site`."""
_INTERRUPTED = 130
_REBASE_END_SECONDS = 10


def main(argv: list[str]) -> int:
    """Run a hook and return its exit code. `argv` is the hook's name and then git's arguments."""
    name, *arguments = argv or [""]
    skipped = _is_set("AGENTD_SKIP")
    if skipped and name not in lfs.SHARED_HOOKS:
        return EXIT_OK
    try:
        return _run(name, arguments, skipped=skipped)
    except AgentdError as error:
        terminal.report(error)
        stops_git = name in ("pre-push", "pre-commit") or error.exit_code == EXIT_USAGE
        return error.exit_code if stops_git and not skipped else EXIT_OK
    except KeyboardInterrupt:
        terminal.write(sys.stderr, "agentd: interrupted. A review under way goes on; see `agentd jobs`.")
        return _INTERRUPTED


def _run(name: str, arguments: list[str], *, skipped: bool) -> int:
    if name not in _NAMES:
        raise UsageError(f"there is no hook named {name!r}", "Use pre-push, pre-commit, post-commit or post-rewrite.")
    if name == "post-rewrite" and (arguments[0] if arguments else os.getenv("PRE_COMMIT_REWRITE_COMMAND")) == "amend":
        return EXIT_OK  # An amend has run post-commit already.
    if name == "post-checkout" and (not arguments or arguments[0].strip("0")):
        return EXIT_OK  # Only a new worktree comes from no commit.
    location = locate()
    if _is_done_by_another_call(location, name):
        return EXIT_OK
    match name:
        case "pre-push" | "pre-commit" if _is_run_by_hand(name):
            return EXIT_OK if skipped else _review_by_hand(location, name)
        case "pre-push" | "pre-commit" if _repeats_our_script(name):
            return EXIT_OK
        case "pre-push":
            return _pre_push(location, arguments, skipped=skipped)
        case "pre-commit":
            # Under `commit -a` or `commit PATH`, git stages in an index of its own.
            index = os.environ.get("GIT_INDEX_FILE")
            return _gate(location, {"kind": "staged", "index": index and os.path.abspath(index)})
        case "post-commit":
            _run_lfs(location, name, arguments, b"")
            _notice_displaced_gate(location)
            return EXIT_OK if skipped or _is_rebasing(location) else _queue(location)
        case "post-rewrite":
            return _queue(location)
        case "post-checkout":
            return _install_in_new_worktree(location)
        case _:
            return _restore_after_husky(is_pushing=arguments == ["pre-push"])


def _restore_after_husky(*, is_pushing: bool) -> int:
    """Put back the hooks that husky has replaced. husky's start-up file calls this from inside one of its hooks."""
    from agentd_hooks.install import restore_gate

    if restore_gate("husky") and is_pushing:
        terminal.say("this push began without agentd's hook, so it is stopped. Now push again.")
        return EXIT_INCOMPLETE
    return EXIT_OK


def _install_in_new_worktree(location: Location) -> int:
    """Install agentd's hooks, since git looks for husky's in a folder that each worktree must make for itself."""
    if not standby.takes_over(location, "pre-push"):
        from agentd_hooks.install import install_from_hook
        from agentd_hooks.without_daemon import allow_installed_packages

        allow_installed_packages()
        install_from_hook()
    return EXIT_OK


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


def _is_done_by_another_call(location: Location, hook: str) -> bool:
    """Return whether git runs agentd for this hook in another way too, and that way is the one to do the work."""
    if _is_set(standby.VARIABLE):
        return not standby.is_needed(hook)
    # Another tool's hook may call agentd from inside our own script, which will do the same afterwards.
    folder, name = os.path.split(os.environ.get("AGENTD_RUNS_NEXT", ""))
    if name.removesuffix(".legacy") == hook and os.path.realpath(folder) == hooks_folder():
        return True
    return standby.takes_over(location, hook)


def _pre_push(location: Location, arguments: list[str], *, skipped: bool) -> int:
    refs = _read_refs()
    if any(line.startswith(b"refs/agentd/") for line in refs.split(b"\n")):
        # 0.1.0 and 0.2.0 left these. git has chosen what to send, so it is too late to delete them.
        problem = "it includes refs/agentd, where an earlier agentd kept snapshots of your untracked files"
        hint = "Run `agentd gc`, which moves them out of the repository, and push again."
        terminal.report(UsageError(problem, hint), "push stopped: ")
        return EXIT_USAGE
    # The pre-commit framework passes no arguments, and none of the input that Git LFS needs.
    if arguments and (failure := _run_lfs(location, "pre-push", arguments, refs)):
        return failure
    push = _push_scope(arguments, refs)
    address = os.environ.get("PRE_COMMIT_REMOTE_URL") or (arguments[1] if len(arguments) > 1 else push["remote"])
    has_whole_input = _IS_OUR_SCRIPT or _is_set(standby.VARIABLE)
    if not (skipped or has_whole_input):
        from agentd_hooks import lost_refs

        if lost_refs.stop_push(location, push["remote"], address, push["refs"]):
            return EXIT_INCOMPLETE
    if not push["refs"]:
        return EXIT_OK
    if skipped:
        from agentd_hooks.without_daemon import note_unreviewed

        note_unreviewed(location, push, "it was pushed with AGENTD_SKIP", skipped=True)
        return EXIT_OK
    return _gate(location, push | {"remote_has": commits_on_remote(push["remote"], address, push["refs"])})


def _push_scope(arguments: list[str], data: bytes) -> dict[str, Any]:
    env = os.environ
    text = os.fsdecode(data)
    if text or (arguments and "PRE_COMMIT" not in env):
        return {"kind": "push", "remote": arguments[0] if arguments else "origin", "refs": parse_push(text)}
    # The pre-commit framework keeps git's input, and passes one ref on in variables; on a first push, without ids.
    # A caller that passes nothing at all has HEAD reviewed, which is safer than taking it for an empty push.
    local_ref = env.get("PRE_COMMIT_LOCAL_BRANCH", "HEAD")
    ref = {
        "local_ref": local_ref,
        "local_id": env.get("PRE_COMMIT_TO_REF", local_ref),
        "remote_ref": env.get("PRE_COMMIT_REMOTE_BRANCH", local_ref),
        "remote_id": env.get("PRE_COMMIT_FROM_REF", ""),
    }
    return {"kind": "push", "remote": env.get("PRE_COMMIT_REMOTE_NAME", "origin"), "refs": [ref]}


def parse_push(text: str) -> list[dict[str, str]]:
    """Parse git's lines of `<local ref> <local id> <remote ref> <remote id>`. The first field may hold spaces."""
    refs = []
    for line in filter(str.strip, text.split("\n")):
        fields = line.rsplit(" ", 3)  # The name of a ref may hold any other kind of space.
        if len(fields) != 4 or not all(fields):
            raise UsageError(f"git sent pre-push a line that makes no sense: {line!r}", "Pass git's input on as it is.")
        if fields[1].strip("0"):
            refs.append(dict(zip(("local_ref", "local_id", "remote_ref", "remote_id"), fields, strict=True)))
    return refs


def _read_refs() -> bytes:
    data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(wire.MAX_REQUEST_BYTES + 1)
    if len(data) > wire.MAX_REQUEST_BYTES:
        raise UsageError(f"the list of refs is over {wire.MAX_REQUEST_BYTES >> 20} MiB", "Push fewer at once.")
    return data


def _run_lfs(location: Location, hook: str, arguments: list[str], hook_input: bytes) -> int:
    """Run Git LFS if it has no hook because ours came first, and give it one for next time. Returns its exit code."""
    if not (lfs.is_used(location.common_dir) and lfs.is_displaced(hooks_folder(), hook)):
        return EXIT_OK
    import subprocess

    from agentd_hooks.install import make_room_for_lfs

    try:
        if make_room_for_lfs(os.getcwd(), hook):
            terminal.write(sys.stderr, terminal.visible(f"agentd: {lfs.missed_uploads(arguments[0])}"))
    except AgentdError as error:
        terminal.report(error)
    if exit_code := subprocess.run(["git", "lfs", hook, *arguments], input=hook_input).returncode:
        terminal.say(f"this repository uses Git LFS, and `git lfs {hook}` failed.")
    return exit_code


def _notice_displaced_gate(location: Location) -> None:
    """Put our pre-push script back if `lefthook install` has renamed it, and warn if another tool has replaced it."""
    gate = f"{location.common_dir}/hooks/pre-push"
    by_lefthook = "call_lefthook" in read(gate)
    is_displaced = is_ours(f"{gate}.old", "pre-push") if by_lefthook else has_foreign_gate(location.common_dir)
    if not is_displaced or standby.takes_over(location, "pre-push"):
        return
    from agentd_hooks.install import restore_gate
    from agentd_hooks.state import warn_if_displaced
    from agentd_hooks.without_daemon import allow_installed_packages

    allow_installed_packages()
    try:
        if by_lefthook:
            restore_gate("lefthook")
        else:
            warn_if_displaced(os.getcwd())
    except AgentdError as error:
        terminal.report(error, "no hook reviews a push: ")


def _is_run_by_hand(hook: str) -> bool:
    """Return whether this is `pre-commit run`, where git is neither committing nor pushing."""
    from_git = "GIT_INDEX_FILE" if hook == "pre-commit" else "PRE_COMMIT_LOCAL_BRANCH"
    return "PRE_COMMIT" in os.environ and from_git not in os.environ


def _repeats_our_script(hook: str) -> bool:
    """Return whether this is a hook of pre-commit or prek, and our script does the same work."""
    if "PRE_COMMIT" not in os.environ or _IS_OUR_SCRIPT:
        return False
    from pathlib import Path

    from agentd_hooks.script import is_stale
    from agentd_hooks.state import slot

    return runs_our_script(hook) and not is_stale(slot(Path(hooks_folder()), hook))


def _review_by_hand(location: Location, hook: str) -> int:
    """Review for `pre-commit run`, which passes on a range but not whether it got `--all-files` or `--files`."""
    start, end = os.environ.get("PRE_COMMIT_FROM_REF"), os.environ.get("PRE_COMMIT_TO_REF")
    if start and end:
        scope = {"kind": "revision", "revision": f"{start}..{end}"}
    else:
        scope = {"kind": "staged" if hook == "pre-commit" else "unpushed"}
        terminal.say(f"cannot review --all-files or --files, only {scope['kind']} changes or --from-ref A --to-ref B.")
    try:
        answer = Prompter(client.connect(location)).call("review", {"scope": scope})
    except AgentdError as error:
        terminal.report(error, "not reviewed: ")
        return error.exit_code or EXIT_INCOMPLETE
    terminal.warn(answer)
    terminal.write(sys.stderr, answer["text"])
    return int(answer["exit_code"]) or (EXIT_OK if start or answer["value"]["coverage"] else EXIT_INCOMPLETE)


def _gate(location: Location, scope: dict[str, Any], *, checks_only: bool = False) -> int:
    """Have a push or a commit reviewed, offer a way on if it is stopped, and return the hook's exit code."""
    checks_only = checks_only or _is_set("AGENTD_CHECKS_ONLY")
    try:
        answer = _ask_twice(location, {"scope": scope, "checks_only": checks_only})
    except AgentdError as error:
        terminal.report(error, "not reviewed: ")
        # Bad settings stop git, or a change could exempt itself by breaking them.
        if error.exit_code != EXIT_USAGE:
            from agentd_hooks import without_daemon

            return without_daemon.gate(location, scope, error.message, checks_only=checks_only)
        terminal.write(sys.stderr, "  Not even the built-in checks have run. AGENTD_SKIP=1 skips them once.")
        return EXIT_USAGE
    terminal.warn(answer)
    terminal.write(sys.stderr, answer["text"])
    if answer["exit_code"] == EXIT_INCOMPLETE and not checks_only:
        from agentd_hooks.offer import offer_checks_only

        if offer_checks_only(scope["kind"]):
            return _gate(location, scope, checks_only=True)
    if answer["offer"]:
        from agentd_hooks.offer import offer_fix

        try:
            offer_fix(location, answer["offer"], scope["kind"])
        except AgentdError as error:  # Whatever became of the fix, the finding still stops git.
            terminal.report(error)
    return int(answer["exit_code"])


def _ask_twice(location: Location, params: dict[str, Any]) -> dict[str, Any]:
    """Ask for the verdict, and ask a new daemon once if the first one dies. Finished work is not paid for again."""
    max_cost = os.environ.get("AGENTD_MAX_COST") or None
    if max_cost and not max_cost.replace(".", "", 1).isdecimal():
        raise UsageError(f"AGENTD_MAX_COST is {max_cost!r}", "Set it to a number of dollars, such as 12 or 4.50.")

    def ask() -> dict[str, Any]:
        connection = client.connect(location, color=terminal.wants_color(sys.stderr))
        framework = os.getppid() if "PRE_COMMIT" in os.environ else None
        return Prompter(connection).call("gate", {**params, "framework_pid": framework, "max_cost": max_cost})

    try:
        return ask()
    except client.DaemonLost:
        return ask()


def _is_rebasing(location: Location) -> bool:
    """Return whether a rebase is under way. post-rewrite queues one review when it ends."""
    return any(os.path.isdir(os.path.join(location.git_dir, name)) for name in ("rebase-merge", "rebase-apply"))


def _after_rebase(location: Location) -> Location:
    """Return the location once the rebase is over.

    `rebase --apply` calls post-rewrite before it is back on the branch.
    """
    if location.branch != "HEAD":
        return location
    deadline = time.monotonic() + _REBASE_END_SECONDS
    while _is_rebasing(location) and time.monotonic() < deadline:
        time.sleep(0.02)
    now = locate()
    return now if now.head == location.head else location


def _queue(location: Location) -> int:
    """Queue a review from a child process, so that git never waits for the daemon."""
    import fcntl

    # This lock lasts until the daemon has the commit, so that `git commit && agentd status` finds its review.
    announcement = os.open(location.common_dir, os.O_RDONLY)
    try:  # noqa: SIM105  contextlib is slow to import.
        fcntl.flock(announcement, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        pass
    if os.getpgrp() != os.getpid():
        os.setsid()  # A terminal that closes as git ends would hang up on a child that has not yet left it.
    if os.fork() == 0:
        # Whoever reads git's output waits for every process that holds it.
        try:
            os.setsid()
            nowhere = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(nowhere, stream)
            os.closerange(3, announcement)
            os.closerange(announcement + 1, 256)
            location = _after_rebase(location)
            scope = {"kind": "unpushed", "commit": location.head, "branch": location.branch}
            client.connect(location).call("queue", {"scope": scope})
        finally:
            os._exit(0)
    return EXIT_OK
