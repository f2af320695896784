"""What the file tools share: paths that cannot leave the worktree, and the record of what an agent has read."""

from __future__ import annotations

import asyncio
import re
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from agentd.agent.tool import InputT, Tool, ToolError
from agentd.agent.worktree import LazyWorktree
from agentd.git.pool import Worktree
from agentd.git.run import GitError
from agentd.policy.paths import PathView, Places
from agentd.secrets import known_secrets
from agentd.tools.document import Document

_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
"""The model is shown a path's bytes in this form where they are not UTF-8."""
_IN_PART = "part of "


@dataclass(frozen=True)
class _Reading:
    """The lines of one version of a file that the model has been shown."""

    digest: str
    length: int
    lines_by_call: dict[str, set[int]]

    @property
    def first_unseen(self) -> int | None:
        shown = set[int]().union(*self.lines_by_call.values())
        return next((line for line in range(1, self.length + 1) if line not in shown), None)


class Seen:
    """The files and secrets that a writing agent has been shown."""

    def __init__(self, files: Mapping[str, str] = {}, secrets: Mapping[str, set[str]] = {}) -> None:
        self.files = dict(files)
        """This holds each file's digest by its path. It starts with `_IN_PART` until all of the file has been shown."""
        self.secrets = dict(secrets)
        self._readings: dict[str, _Reading] = {}
        self._lock = threading.Lock()  # Reads run side by side, in threads.
        self._latest: tuple[object, Document] | None = None
        """The latest document is kept, so that a file that is read in parts is searched for secrets only once."""

    def copy(self) -> Seen:
        """Make a copy for a sub-agent, which may edit its parent's files but must read one before replacing it."""
        files = {path: _IN_PART + known.removeprefix(_IN_PART) for path, known in self.files.items() if known}
        return Seen(files, self.secrets)

    def open(self, path: str, data: bytes) -> Document:
        given, latest = (path, data, dict(self.secrets), len(known_secrets)), self._latest
        if latest and latest[0] == given:
            return latest[1]
        document = Document(path, data, self.secrets)
        for label, values in document.secrets.items():
            self.secrets[label] = self.secrets.get(label, set()) | values  # Other threads may be reading the old set.
        self._latest = given, document
        return document

    def note_read(self, path: str, data: bytes, length: int, call: str, lines: Iterable[int]) -> None:
        """Record that a call showed these lines in full, of a file that has `length` lines."""
        digest = sha256(data).hexdigest()
        with self._lock:
            if self.files.get(path) == digest:
                return
            if path not in self._readings or self._readings[path].digest != digest:
                self._readings[path] = _Reading(digest, length, {})
            self._readings[path].lines_by_call.setdefault(call, set()).update(lines)
            self._record(path)

    def note_cut(self, call: str, first: int) -> None:
        """Record that a call's lines from `first` on did not reach the model after all."""
        with self._lock:
            for path, reading in self._readings.items():
                if call in reading.lines_by_call:
                    reading.lines_by_call[call] = {line for line in reading.lines_by_call[call] if line < first}
                    self._record(path)

    def note_written(self, path: str, data: bytes, *, whole: bool) -> None:
        """Record a file's new content. After an edit, the parts that the model had not seen are still unseen."""
        in_part = not whole and self.files.get(path, "").startswith(_IN_PART)
        with self._lock:
            self.files[path] = _IN_PART * in_part + sha256(data).hexdigest()
            self._readings.pop(path, None)

    def has_shown_all_of(self, path: str) -> bool:
        return bool(known := self.files.get(path, "")) and not known.startswith(_IN_PART)

    def require(self, path: str, data: bytes, *, whole: bool) -> None:
        """Raise ToolError unless the agent has read this version of the file, and all of it if `whole` is set."""
        if not (known := self.files.get(path)):
            raise ToolError(f"Read {path} before you change it.")
        if known.removeprefix(_IN_PART) != sha256(data).hexdigest():
            raise ToolError(f"{path} has changed since you read it. Read it again.")
        if whole and known.startswith(_IN_PART):
            reading = self._readings.get(path)
            first = (reading and reading.first_unseen) or 1
            raise ToolError(
                f"Write would replace all of {path}, and you have not been shown all of it, starting with line "
                f"{first}. Use Edit, or read the rest. A line that is too long to be shown can only be edited."
            )

    def _record(self, path: str) -> None:
        reading = self._readings[path]
        self.files[path] = _IN_PART * bool(reading.first_unseen) + reading.digest


@dataclass(frozen=True)
class Sight:
    """The files that an agent's reading tools can see."""

    lazy_worktree: LazyWorktree
    hides: Callable[[str], bool]
    """This says whether searches must leave out a path, which is relative to the root."""
    seen: Seen | None = None
    """This is None for an agent that only reads."""


def confine(worktree: Worktree, path: str) -> Path:
    """Resolve a path from the model, symlinks included. Raise ToolError if it leaves the worktree or enters .git."""
    return worktree.homes[0] / relative(worktree, path)


def relative(worktree: Worktree, path: str) -> str:
    """Resolve a path from the model as `confine` does, and return it as git names it. The root is `.`."""
    name = _ESCAPED_BYTE.sub(lambda byte: chr(int(byte[1], 16)), path)
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", name):
        raise ToolError("A path cannot hold a NUL character or half a surrogate pair.")
    checkout = worktree.checkout or worktree.root
    view = PathView(Places(worktree.root, checkout, home=checkout))  # The rules resolve a path in the same way.
    if (resolved := view.locate(name).resolved) is None:
        raise ToolError(f"{path} is too long, or goes through a symlink that cannot be resolved.")
    if (inside := view.inside(resolved)) is None:
        raise ToolError(f"{path} is outside the repository. Give a path relative to its root.")
    if ".git" in inside.lower().split("/"):
        raise ToolError(f"{path} is inside .git, which no tool may touch.")
    return inside or "."


class ReadingTool(Tool[InputT]):
    """A tool that only looks at the worktree. It waits for the worktree, which may still be on its way."""

    def __init__(self, sight: Sight) -> None:
        self.sight = sight

    async def run(self, arguments: InputT) -> str:
        if any(isinstance(value, str) and "\0" in value for _, value in arguments):
            raise ToolError("A path or pattern cannot hold a NUL character.")
        worktree = await self.sight.lazy_worktree.ready()
        try:
            return await asyncio.to_thread(self.look, worktree, arguments)
        except GitError as error:
            raise ToolError(error.message) from error

    @abstractmethod
    def look(self, worktree: Worktree, arguments: InputT) -> str:
        """Do the tool's work. This runs in a thread."""


def limited(rows: list[str], limit: int, advice: str) -> str:
    """Join the first rows, and say how many more there are."""
    more = [f"[{len(rows) - limit:,} more not shown. {advice}]"] if len(rows) > limit else []
    return "\n".join([*rows[:limit], *more])
