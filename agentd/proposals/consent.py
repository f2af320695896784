"""Without a sandbox, show the user the code that is new to them, and ask before it runs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from agentd.git import redacted
from agentd.git.pool import CHECKED_OUT, Worktree
from agentd.jobs.context import JobContext
from agentd.proposals.workspace import run_uncancellable
from agentd.secrets import mask
from agentd.settings.layers import LOCAL_FILE

_SHOWN_BYTES = 100_000
_DIFF = ("diff", "--cached", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames")


async def require_consent(
    context: JobContext, command: str, worktree: Worktree, base: str | None, unread: Sequence[str] = ()
) -> None:
    """Call this before a command runs on what has changed since `base`. Without a sandbox it may raise NoConsent."""
    if context.shells[worktree.root].sandboxed or _user_does_without_sandbox(context):
        return
    changes = partial(run_uncancellable, _describe_changes, context, worktree, base, unread)
    may_ask = context.settings.permissions.default_mode != "dontAsk" and context.job.attended()
    await context.job.consent.require(command, changes, context.ask if may_ask else None)


def _user_does_without_sandbox(context: JobContext) -> bool:
    """Whether the user turned the sandbox off in a file of their own. A repository's settings do not count."""
    if context.settings.sandbox.enabled:
        return False
    own = [layer for layer in context.client.layers() if not layer.from_repository or layer.name == LOCAL_FILE]
    return any(layer.values.get("sandbox", {}).get("enabled") is False for layer in own)


def _describe_changes(context: JobContext, worktree: Worktree, base: str | None, unread: Sequence[str]) -> str:
    """Show the `unread` files in full, and then the diff from `base` to the worktree. This is empty if none."""
    repository = context.repository
    # The worktree lacks the files under a Read deny rule, which must not be shown as deleted.
    base = redacted.without(repository, base or repository.empty_tree, context.checkout.read_denied())
    parts = [
        f"You have not trusted this version of {name}:\n{_shown((worktree.root / name).read_bytes())}"
        for name in unread
        if (worktree.root / name).is_file()
    ]
    with worktree.git.temporary_index(worktree.root / ".git" / CHECKED_OUT) as git:
        git.add_all("--ignore-errors", ok=(0, 1))
        if summary := git.text(*_DIFF, "--name-status", base):
            patch, _ = git.first_bytes(_SHOWN_BYTES + 1, *_DIFF, base)
            parts += [f"What changed:\n{summary}", _shown(patch)]
    return "\n\n".join(parts)


def _shown(data: bytes) -> str:
    """Cut at the end of a line, so that no part of a secret is left for the mask to miss."""
    if len(data) > _SHOWN_BYTES:
        data = data[:_SHOWN_BYTES].rpartition(b"\n")[0] + b"\n[The rest is too long to show.]"
    return mask(data.decode(errors="replace"))
