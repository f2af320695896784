"""The worktree that an agent's tools see, and the rule that keeps them inside it."""

from __future__ import annotations

import asyncio
import os
import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from agentd.agent.site import Site
from agentd.agent.tool import InputT, Tool, ToolError
from agentd.git.pool import Worktree
from agentd.git.run import GitError
from agentd.tools.document import Document

_MAX_LINKS = 40
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
"""How the model is shown a byte of a path that is not UTF-8."""


class Seen:
    """What an agent that can write has been shown."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        """The digest of each, by its path from the root."""
        self.secrets: dict[str, set[str]] = {}

    def copy(self) -> Seen:
        copy = Seen()
        copy.files, copy.secrets = dict(self.files), dict(self.secrets)
        return copy

    def open(self, path: str, data: bytes) -> Document:
        document = Document(path, data, self.secrets)
        for label, values in document.secrets.items():
            self.secrets[label] = self.secrets.get(label, set()) | values  # A new set: other threads read the old.
        return document

    def note(self, path: str, data: bytes) -> None:
        self.files[path] = sha256(data).hexdigest()

    def require(self, path: str, data: bytes) -> None:
        if not self.files.get(path):
            raise ToolError(f"Read {path} before you change it.")
        if self.files[path] != sha256(data).hexdigest():
            raise ToolError(f"{path} has changed since you read it. Read it again.")


@dataclass(frozen=True)
class Workspace:
    site: Site
    hides: Callable[[str], bool]
    """Whether searches must leave out a path, which is relative to the root."""
    seen: Seen | None = None
    """None for an agent that only reads."""


def confine(worktree: Worktree, path: str) -> Path:
    """Resolve a path from the model, symlinks included, and refuse it unless it is a file of the snapshot."""
    root = Path(os.path.realpath(worktree.root))
    homes = [root, worktree.root]
    if worktree.checkout:
        homes += worktree.checkout, Path(os.path.realpath(worktree.checkout))

    def steps(target: Path) -> list[str]:
        home = next((home for home in homes if target.is_relative_to(home)), None)
        return list(reversed((root / target.relative_to(home) if home else target).parts))

    name = _ESCAPED_BYTE.sub(lambda byte: chr(int(byte[1], 16)), path)
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", name):
        raise ToolError("A path cannot hold a NUL character or half a surrogate pair.")
    # `realpath` would follow a link into the user's own checkout, and gives up without a word at a loop.
    resolved, pending, links = root, steps(Path(name)), 0
    while pending:
        step = pending.pop()
        resolved = resolved.parent if step == ".." else resolved / step
        if os.path.islink(resolved):
            links += 1
            if links > _MAX_LINKS:
                raise ToolError(f"{path} goes through a symlink that cannot be resolved.")
            pending += steps(resolved.readlink())
            resolved = resolved.parent
    if not resolved.is_relative_to(root):
        raise ToolError(f"{path} is outside the repository. Give a path relative to its root.")
    if ".git" in (part.lower() for part in resolved.relative_to(root).parts):
        raise ToolError(f"{path} is inside .git, which no tool may touch.")
    return resolved


def relative(worktree: Worktree, path: str) -> str:
    """A confined path as git names it; `.` for the root."""
    return os.path.relpath(confine(worktree, path), os.path.realpath(worktree.root))


class ReadingTool(Tool[InputT]):
    """A tool that only looks at the worktree. It waits for the worktree, which may still be on its way."""

    def __init__(self, space: Workspace) -> None:
        self.space = space

    def read_only(self, arguments: InputT) -> bool:
        return True

    async def run(self, arguments: InputT) -> str:
        if any(isinstance(value, str) and "\0" in value for _, value in arguments):
            raise ToolError("A path or pattern cannot hold a NUL character.")
        worktree = await self.space.site.ready()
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
