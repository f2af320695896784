"""Show the user the code in a worktree that is new to them, before it runs without a sandbox."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from agentd.git import redacted
from agentd.git.pool import Worktree
from agentd.proposals.services import Services
from agentd.secrets import mask

_SHOWN_BYTES = 100_000
_DIFF = ("diff", "--cached", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames")


def describe_changes(context: Services, worktree: Worktree, base: str | None, unread: Sequence[str] = ()) -> str:
    """The diff from `base` to the files as they are now, after the whole of the `unread` files. Empty if none."""
    repository, checkout = context.repository, context.checkout
    # The worktree lacks the files under a Read deny rule, which must not be shown as deleted.
    base = redacted.without(repository, checkout, base or repository.empty_tree, checkout.read_denied())
    parts = [
        f"You have not trusted this version of {name}:\n{_shown((worktree.root / name).read_bytes())}"
        for name in unread
        if (worktree.root / name).is_file()
    ]
    with tempfile.TemporaryDirectory(prefix="agentd-changes-") as folder:
        index = shutil.copy2(worktree.root / ".git/index", Path(folder, "index"))
        git = worktree.git.with_env(GIT_INDEX_FILE=str(index))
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
