"""What runs when git calls a hook. Every import here is paid for on every commit."""

from __future__ import annotations

import os
import sys

from agentd import client, terminal
from agentd.errors import EXIT_BLOCKED, EXIT_OK, EXIT_USAGE, AgentdError, UsageError
from agentd.paths import Location, locate, state_dir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_INTERRUPTED = 130


def main(argv: list[str]) -> int:
    """`argv` is the hook's name and then git's arguments."""
    name, *arguments = argv or [""]
    if os.environ.get("AGENTD_SKIP", "") not in ("", "0"):
        return EXIT_OK
    try:
        match name:
            case "pre-push":
                push = _push(arguments)
                return _gate(locate(), push) if push["refs"] else EXIT_OK
            case "pre-commit":
                # Under `commit -a` or `commit PATH`, git stages in an index of its own.
                index = os.environ.get("GIT_INDEX_FILE")
                return _gate(locate(), {"kind": "staged", "index": index and os.path.abspath(index)})
            case "post-commit":
                location = locate()
                return EXIT_OK if _is_rebasing(location) else _queue(location)
            case "post-rewrite":  # An amend has run post-commit already.
                return EXIT_OK if arguments[:1] == ["amend"] else _queue(locate())
        raise UsageError(f"there is no hook named {name!r}", "Use pre-push, pre-commit, post-commit or post-rewrite.")
    except AgentdError as error:
        terminal.report(error)
        return error.exit_code if error.exit_code == EXIT_USAGE else EXIT_OK


def parse_push(text: str) -> list[dict[str, str]]:
    """git's lines of `<local ref> <local id> <remote ref> <remote id>`. The first may hold spaces."""
    refs = []
    for line in filter(str.strip, text.split("\n")):
        fields = line.rsplit(maxsplit=3)
        if len(fields) != 4:
            raise UsageError(f"git sent pre-push a line that makes no sense: {line!r}", "Pass git's input on as it is.")
        if fields[1].strip("0"):
            refs.append(dict(zip(("local_ref", "local_id", "remote_ref", "remote_id"), fields, strict=True)))
    return refs


def _push(arguments: list[str]) -> dict[str, Any]:
    env = os.environ
    if arguments or "PRE_COMMIT" not in env:
        text = "" if sys.stdin.isatty() else os.fsdecode(sys.stdin.buffer.read())
        return {"kind": "push", "remote": arguments[0] if arguments else "origin", "refs": parse_push(text)}
    # The pre-commit framework keeps git's input, and passes one ref on in variables; on a first push, without ids.
    local_ref = env.get("PRE_COMMIT_LOCAL_BRANCH", "HEAD")
    ref = {
        "local_ref": local_ref,
        "local_id": env.get("PRE_COMMIT_TO_REF", local_ref),
        "remote_ref": env.get("PRE_COMMIT_REMOTE_BRANCH", local_ref),
        "remote_id": env.get("PRE_COMMIT_FROM_REF", ""),
    }
    return {"kind": "push", "remote": env.get("PRE_COMMIT_REMOTE_NAME", "origin"), "refs": [ref]}


def _gate(location: Location, scope: dict[str, Any]) -> int:
    status = terminal.StatusLine()
    try:
        try:
            answer = _ask_twice(location, scope, status)
        finally:
            status.clear()
    except KeyboardInterrupt:
        terminal.write(sys.stderr, "agentd: interrupted. The review goes on in the background; see `agentd jobs`.")
        return _INTERRUPTED
    except AgentdError as error:
        terminal.report(error, "not reviewed: ")
        # Bad settings stop git, or a change could exempt itself by breaking them.
        strict = os.path.exists(os.path.join(state_dir(location.common_dir), "block-incomplete"))
        if error.exit_code != EXIT_USAGE and not strict:
            return EXIT_OK
        terminal.write(sys.stderr, "  AGENTD_SKIP=1 skips the review once.")
        return error.exit_code or EXIT_BLOCKED
    terminal.warn(answer)
    terminal.write(sys.stderr, answer["text"])
    return int(answer["exit_code"])


def _ask_twice(location: Location, scope: dict[str, Any], status: terminal.StatusLine) -> dict[str, Any]:
    """A daemon that dies is replaced once. What it had finished is not paid for again."""

    def ask() -> dict[str, Any]:
        connection = client.connect(location, color=terminal.wants_color(sys.stderr))
        return connection.call("gate", {"scope": scope}, status.show)

    try:
        return ask()
    except client.DaemonLost:
        return ask()


def _is_rebasing(location: Location) -> bool:
    """post-rewrite will queue one review when the rebase ends. `git am` has no such hook, and fires no post-commit."""
    return any(os.path.isdir(os.path.join(location.git_dir, name)) for name in ("rebase-merge", "rebase-apply"))


def _queue(location: Location) -> int:
    params = {"scope": {"kind": "unpushed", "commit": location.head, "branch": location.branch}}
    if running := client.find(location):
        running.send("queue", params)
    elif os.fork() == 0:
        # Whoever reads git's output waits for every process that holds it.
        try:
            os.setsid()
            nowhere = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(nowhere, stream)
            client.connect(location).send("queue", params)
        finally:
            os._exit(0)
    return EXIT_OK
