"""A repository's objects, which are the same from each of its checkouts."""

from __future__ import annotations

import os
import re
import subprocess
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple

from agentd.git.objects import ObjectStore
from agentd.git.run import Git, GitError

PRIVATE_COMMIT_TIME = 946684800

_REFETCH_SECONDS = 10
_FETCH_HINT = (
    "Check that the remote can be reached. To work offline, first add the folders that you need to the sparse checkout."
)

# A fixed author and date give the same tree and parents the same commit id.
_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "agentd"), ("EMAIL", "agentd@localhost"), ("DATE", f"{PRIVATE_COMMIT_TIME} +0000"))
}


class Unfetched(GitError):
    """A partial clone lacks an object, and its remote cannot be reached."""

    def __init__(self, name: str) -> None:
        super().__init__(f"this partial clone lacks {name}, and git could not fetch it", _FETCH_HINT)


class ObjectInfo(NamedTuple):
    id: str
    type: str
    size: int


class Repository:
    """A repository whose reads go through one long-lived `git cat-file`. Any thread may use it."""

    def __init__(self, common_dir: Path, private_objects: Path | None = None) -> None:
        self.common_dir = common_dir
        self.objects = ObjectStore(common_dir, private_objects)
        self.git = self.objects.attach(Git(common_dir))
        """This git reads the user's refs and objects, and writes objects only to the private store."""
        self._lock = threading.Lock()
        self._reader: subprocess.Popen[bytes] | None = None
        self._running = ExitStack()
        self._unfetched_until: dict[str, float] = {}
        """When to try again to fetch each name. A remote that cannot be reached may take long to fail."""

    @cached_property
    def empty_tree(self) -> str:
        return self.git.text("mktree")

    @property
    def is_partial(self) -> bool:
        """Whether this is a partial clone, in which reading an object may fetch it."""
        return any(self.objects.users_folder.glob("pack/*.promisor"))

    def info(self, name: str) -> ObjectInfo | None:
        """Look up `<id>`, `<id>^{type}` or `<id>:<path>`; a symlink inside the tree is followed."""
        return self._ask("info", name)[0]

    def read(self, name: str) -> bytes:
        info, content = self._ask("contents", name)
        if info is None:
            raise GitError(f"the repository has no object {name}", "Run `git fsck`.")
        return content

    def file(self, commit: str, path: str, limit: int) -> bytes | None:
        """Return a file's content in a commit or tree, or None where there is no file of at most `limit` bytes."""
        if path.partition("/")[0] in (".", ".."):  # git would take it as relative to its own folder, and die.
            return None
        info = self.info(f"{commit}:{path}")
        return self.read(info.id) if info and info.type == "blob" and info.size <= limit else None

    def entries(self, tree: str) -> dict[str, tuple[str, str]]:
        """Return the mode and id of each name in the tree with this full id."""
        found = re.findall(rb"(?s)0*(\d+) ([^\0]+)\0(.{%d})" % (len(tree) // 2), self.read(tree))
        return {os.fsdecode(name): (mode.decode(), raw.hex()) for mode, name, raw in found}

    def peel(self, name: str, kind: str) -> str | None:
        info = self.info(f"{name}^{{{kind}}}")
        return info.id if info else None

    def head_of(self, git_dir: Path) -> str | None:
        """Return a checkout's HEAD without starting a process. A linked one's is named worktrees/NAME/HEAD."""
        return self.peel(os.path.relpath(git_dir.resolve() / "HEAD", self.common_dir), "commit")

    def tree(self, name: str) -> str:
        if tree := self.peel(name, "tree"):
            return tree
        raise GitError(f"the repository has no commit or tree {name}", "Run `git fsck`.")

    def parents(self, commit: str) -> list[str]:
        """Return the parents that the commit records, even where a shallow clone lacks them."""
        header = self.read(commit).partition(b"\n\n")[0]
        return [line[7:].decode() for line in header.split(b"\n") if line.startswith(b"parent ")]

    def is_private(self, commit: str) -> bool:
        """Return whether `commit_tree` made this commit."""
        return b"\ncommitter agentd <agentd@localhost> %d +0000\n" % PRIVATE_COMMIT_TIME in self.read(commit)

    def with_parents(self, commits: Iterable[str]) -> list[str]:
        """Return those of the commits that exist, and their parents: both sides of the change that each makes."""
        present = [commit for commit in commits if self.info(commit)]
        return [*present, *(parent for commit in present for parent in self.parents(commit))]

    def write_blob(self, data: bytes) -> str:
        """Write exactly these bytes to the private store."""
        return self.git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=data)

    def commit_tree(self, tree: str, parents: list[str], message: str) -> str:
        """Write a commit to the private store."""
        flags = [flag for parent in parents for flag in ("-p", parent)]
        return self.git.with_env(**_IDENTITY).text(
            "commit-tree", "--no-gpg-sign", *flags, tree, stdin=message.encode(errors="replace")
        )

    def close(self) -> None:
        with self._lock:
            self._stop_reader()

    def _ask(self, command: str, name: str) -> tuple[ObjectInfo | None, bytes]:
        if "\0" in name:
            return None, b""
        if self._unfetched_until.get(name, 0) > time.monotonic():
            raise Unfetched(name)
        with self._lock:
            for _ in range(2):
                reader = self._reader = self._reader or self._start_reader()
                assert reader.stdin and reader.stdout and reader.stderr
                try:
                    reader.stderr.read()  # git stalls once its complaints fill the pipe.
                    return _exchange(reader.stdin, reader.stdout, command, os.fsencode(name))
                except (OSError, EOFError):
                    self._stop_reader()
        if self.is_partial:
            self._unfetched_until[name] = time.monotonic() + _REFETCH_SECONDS
            raise Unfetched(name)
        raise GitError(f"git cat-file stopped while reading {name}", "Run `git fsck`.")

    def _start_reader(self) -> subprocess.Popen[bytes]:
        reader = self._running.enter_context(self.git.process("cat-file", "--batch-command", "-z", "--follow-symlinks"))
        assert reader.stderr
        os.set_blocking(reader.stderr.fileno(), False)
        return reader

    def _stop_reader(self) -> None:
        self._reader = None
        with suppress(BrokenPipeError):  # Closing flushes any unsent request, and git may have died.
            self._running.close()


def _exchange(stdin: IO[bytes], stdout: IO[bytes], command: str, name: bytes) -> tuple[ObjectInfo | None, bytes]:
    stdin.write(b"%s %s\0" % (command.encode(), name))
    stdin.flush()
    line = stdout.readline()
    if not line:
        raise EOFError
    if name.startswith(line):  # A missing name is echoed, with every line feed that it holds.
        for _ in range(name.count(b"\n")):
            line = stdout.readline()
    fields = line.split()
    if not fields[-1].isdigit():  # missing, ambiguous or a submodule
        return None, b""
    size = int(fields[-1])
    if len(fields) == 2:  # a symlink that dangles, loops or leaves the tree
        stdout.read(size + 1)
        return None, b""
    content = stdout.read(size + 1)[:-1] if command == "contents" else b""
    if command == "contents" and len(content) != size:
        raise EOFError
    return ObjectInfo(fields[0].decode(), fields[1].decode(), size), content
