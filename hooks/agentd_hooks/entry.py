"""What runs when git calls a hook. Every import here is paid for on every commit."""

from __future__ import annotations

import os
import sys
import time

from agentd import client, terminal, wire
from agentd.errors import EXIT_INCOMPLETE, EXIT_OK, EXIT_USAGE, AgentdError, UsageError
from agentd.paths import Location, config_home, locate, state_dir
from agentd.prompter import Prompter
from agentd_hooks import lfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_INTERRUPTED = 130
_REBASE_END_SECONDS = 10


def main(argv: list[str]) -> int:
    """`argv` is the hook's name and then git's arguments."""
    name, *arguments = argv or [""]
    skipped = os.environ.get("AGENTD_SKIP", "") not in ("", "0")
    if skipped and name not in lfs.SHARED_HOOKS:
        return EXIT_OK
    try:
        match name:
            case "pre-push":
                location, refs = locate(), _read_refs()
                if any(line.startswith(b"refs/agentd/") for line in refs.split(b"\n")):
                    return _refuse_old_snapshots()
                # The pre-commit framework passes no arguments, and none of the input that Git LFS needs.
                if arguments and (failure := _run_lfs(location, name, arguments, refs)):
                    return failure
                push = None if skipped else _push(arguments, refs)
                return _gate(location, push) if push and push["refs"] else EXIT_OK
            case "pre-commit":
                # Under `commit -a` or `commit PATH`, git stages in an index of its own.
                index = os.environ.get("GIT_INDEX_FILE")
                return _gate(locate(), {"kind": "staged", "index": index and os.path.abspath(index)})
            case "post-commit":
                location = locate()
                _run_lfs(location, name, arguments, b"")
                return EXIT_OK if skipped or _is_rebasing(location) else _queue(location)
            case "post-rewrite":
                command = arguments[0] if arguments else os.environ.get("PRE_COMMIT_REWRITE_COMMAND")
                return EXIT_OK if command == "amend" else _queue(locate())  # An amend has run post-commit already.
        raise UsageError(f"there is no hook named {name!r}", "Use pre-push, pre-commit, post-commit or post-rewrite.")
    except AgentdError as error:
        terminal.report(error)
        return error.exit_code if error.exit_code == EXIT_USAGE and not skipped else EXIT_OK
    except KeyboardInterrupt:
        terminal.write(sys.stderr, "agentd: interrupted. A review under way goes on; see `agentd jobs`.")
        return _INTERRUPTED


def parse_push(text: str) -> list[dict[str, str]]:
    """git's lines of `<local ref> <local id> <remote ref> <remote id>`. The first may hold spaces."""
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


def _refuse_old_snapshots() -> int:
    """agentd 0.1.0 and 0.2.0 left these refs. git has chosen what to send, so removing them now would be too late."""
    problem = "push stopped: it includes refs/agentd, where an earlier agentd kept snapshots of your untracked files"
    terminal.report(UsageError(problem, "Run `agentd gc`, which moves them out of the repository, and push again."))
    return EXIT_USAGE


def _run_lfs(location: Location, hook: str, arguments: list[str], hook_input: bytes) -> int:
    """Run Git LFS if it has no hook because ours came first, and give it one for next time. Returns its exit code."""
    if not (lfs.is_used(location.common_dir) and lfs.is_displaced(lfs.hooks_folder(), hook)):
        return EXIT_OK
    from agentd_hooks.install import make_room_for_lfs

    try:
        if make_room_for_lfs(os.getcwd(), hook):
            terminal.write(sys.stderr, terminal.visible(f"agentd: {lfs.missed_uploads(arguments[0])}"))
    except AgentdError as error:
        terminal.report(error)
    if exit_code := lfs.run(hook, arguments, hook_input):
        terminal.say(f"this repository uses Git LFS, and `git lfs {hook}` failed.")
    return exit_code


def _push(arguments: list[str], data: bytes) -> dict[str, Any]:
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


def _gate(location: Location, scope: dict[str, Any]) -> int:
    try:
        answer = _ask_twice(location, scope)
    except AgentdError as error:
        terminal.report(error, "not reviewed: ")
        # Bad settings stop git, or a change could exempt itself by breaking them.
        if error.exit_code != EXIT_USAGE and not _blocks_incomplete(location):
            return EXIT_OK
        terminal.write(sys.stderr, "  AGENTD_SKIP=1 skips the review once.")
        return error.exit_code or EXIT_INCOMPLETE
    terminal.warn(answer)
    terminal.write(sys.stderr, answer["text"])
    if answer["offer"]:
        from agentd_hooks.offer import offer_fix

        try:
            offer_fix(location, answer["offer"], scope["kind"])
        except AgentdError as error:  # Whatever became of the fix, the finding still stops git.
            terminal.report(error)
    return int(answer["exit_code"])


def _ask_twice(location: Location, scope: dict[str, Any]) -> dict[str, Any]:
    """A daemon that dies is replaced once. What it had finished is not paid for again."""

    def ask() -> dict[str, Any]:
        connection = client.connect(location, color=terminal.wants_color(sys.stderr))
        framework = os.getppid() if "PRE_COMMIT" in os.environ else None
        return Prompter(connection).call("gate", {"scope": scope, "framework_pid": framework})

    try:
        return ask()
    except client.DaemonLost:
        return ask()


def _blocks_incomplete(location: Location) -> bool:
    """`review.onIncomplete` without a daemon: as the last one saw it, or as the files have it if none ever ran."""
    if os.path.exists(os.path.join(state_dir(location.common_dir), "block-incomplete")):
        return True
    own = [f"{location.root}/.agentd/{name}.json" for name in ("settings", "settings.local") if location.root]
    try:
        files = [_read_settings(path) for path in [f"{config_home(os.environ)}/settings.json", *own]]
    except (UsageError, ImportError) as error:  # Settings that cannot be read may say `block`.
        terminal.say(f"cannot read the settings: {error}")
        return True
    # From any file: whether a repository may loosen it is for the daemon to say.
    return any(values.get("review", {}).get("onIncomplete") == "block" for values in files)


def _read_settings(path: str) -> dict[str, Any]:
    """Loads the parser and its libraries, which only a hook that has no daemon waits for."""
    import site
    from pathlib import Path

    if not os.path.exists(path):
        return {}
    if sys.flags.no_site:  # Our scripts start Python without its installed packages.
        site.main()
    from agentd.settings.parse import parse, read_bytes

    return parse(read_bytes(Path(path)), path)


def _is_rebasing(location: Location) -> bool:
    """post-rewrite will queue one review when the rebase ends. `git am` has no such hook, and fires no post-commit."""
    return any(os.path.isdir(os.path.join(location.git_dir, name)) for name in ("rebase-merge", "rebase-apply"))


def _after_rebase(location: Location) -> Location:
    """`rebase --apply` calls post-rewrite before it has gone back to the branch."""
    if location.branch != "HEAD":
        return location
    deadline = time.monotonic() + _REBASE_END_SECONDS
    while _is_rebasing(location) and time.monotonic() < deadline:
        time.sleep(0.02)
    now = locate()
    return now if now.head == location.head else location


def _queue(location: Location) -> int:
    """A child does the asking, so that git waits neither for a daemon to start nor for a busy one to answer."""
    if os.fork() == 0:
        # Whoever reads git's output waits for every process that holds it.
        try:
            os.setsid()
            nowhere = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(nowhere, stream)
            os.closerange(3, 256)
            location = _after_rebase(location)
            scope = {"kind": "unpushed", "commit": location.head, "branch": location.branch}
            client.connect(location).send("queue", {"scope": scope})
        finally:
            os._exit(0)
    return EXIT_OK
