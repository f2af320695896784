"""The worktree that an agent's tools see, and the rule that keeps them inside it."""

from __future__ import annotations

import asyncio
import os
import re
from abc import abstractmethod
from pathlib import Path

from agentd.agent.tool import InputT, Tool, ToolError
from agentd.git.pool import Worktree
from agentd.git.run import GitError

_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
"""How the model is shown a byte of a path that is not UTF-8."""


def confine(worktree: Worktree, path: str) -> Path:
    """Resolve a path from the model, symlinks included, and refuse it unless it is a file of the snapshot."""
    root = Path(os.path.realpath(worktree.root))
    resolved = Path(os.path.realpath(root / _ESCAPED_BYTE.sub(lambda byte: chr(int(byte[1], 16)), path)))
    if not resolved.is_relative_to(root):
        raise ToolError(f"{path} is outside the repository. Give a path relative to its root.")
    # At a loop or an overlong path `realpath` gives up without a word, and leaves the remaining links in place.
    if any(map(os.path.islink, (resolved, *resolved.parents))):
        raise ToolError(f"{path} goes through a symlink that cannot be resolved.")
    if ".git" in (part.lower() for part in resolved.relative_to(root).parts):
        raise ToolError(f"{path} is inside .git, which no tool may touch.")
    return resolved


def relative(worktree: Worktree, path: str) -> str:
    """A confined path as git names it; `.` for the root."""
    return os.path.relpath(confine(worktree, path), os.path.realpath(worktree.root))


class ReadingTool(Tool[InputT]):
    """A tool that only looks at the worktree. It waits for the worktree, which may still be on its way."""

    def __init__(self, worktree: asyncio.Future[Worktree]) -> None:
        self._worktree = worktree

    def read_only(self, arguments: InputT) -> bool:
        return True

    async def run(self, arguments: InputT) -> str:
        if any(isinstance(value, str) and "\0" in value for _, value in arguments):
            raise ToolError("A path or pattern cannot hold a NUL character.")
        worktree = await asyncio.shield(self._worktree)
        try:
            return await asyncio.to_thread(self.look, worktree, arguments)
        except GitError as error:
            raise ToolError(error.message) from error

    @abstractmethod
    def look(self, worktree: Worktree, arguments: InputT) -> str:
        """Runs in a thread."""


def limited(rows: list[str], limit: int, advice: str) -> str:
    more = [f"[{len(rows) - limit:,} more not shown. {advice}]"] if len(rows) > limit else []
    return "\n".join([*rows[:limit], *more])
