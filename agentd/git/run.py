"""Run one git command, with nothing of the user's that could redirect it or fire a hook."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from agentd.errors import AgentdError
from agentd.paths import NO_HOOKS

_CONFIG = (
    *NO_HOOKS,
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.splitIndex=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "log.showSignature=false",
    "i18n.logOutputEncoding=UTF-8",
)
_ENV = {
    # Some of git's messages are read by code.
    "LC_ALL": "C",
    "LANGUAGE": "C",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    # A push sends the real objects, not their replacements.
    "GIT_NO_REPLACE_OBJECTS": "1",
}
_ADD_PAUSES = (0, 0, 0, 0.02, 0.05, 0.1, 0.2)
_ADD_SECONDS = 60
# An escape such as \d, a group such as (?:, or any escape between brackets.
_PERL_ONLY = re.compile(r"\\[A-Za-z<>]|(?<!\\)\(\?|(?<!\\)\[[^]]*\\.")

NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}
"""The environment for a repository of our own, which none of the user's settings may reach."""

meanwhile = ThreadPoolExecutor(4, "git").submit
"""Start a function that mostly waits for git, and go on with other work."""


class GitError(AgentdError):
    """git failed where it was expected to work."""


@dataclass(frozen=True)
class Git:
    """git bound to one git directory and, for commands that need one, a work tree."""

    git_dir: Path
    work_tree: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    syncs: str = "reference"
    """What git flushes to the disk besides packs, as a value of `core.fsync`."""

    @property
    def durable(self) -> Git:
        """The same git, for objects and an index in the user's repository, which a loss of power must not empty."""
        return replace(self, syncs="all")

    def with_env(self, **env: str) -> Git:
        return replace(self, env={**self.env, **env})

    @contextmanager
    def process(self, *args: str) -> Iterator[subprocess.Popen[bytes]]:
        """Start a command with all three streams piped, and stop it on leaving."""
        command = ["git", f"--git-dir={self.git_dir}"]
        if self.work_tree:
            command.append(f"--work-tree={self.work_tree}")
        for setting in (*_CONFIG, f"core.fsync={self.syncs}"):
            command += ["-c", setting]
        folder = self.work_tree or self.git_dir
        with subprocess.Popen(
            [*command, *args],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder if os.access(folder, os.X_OK) else None,  # If git needs a missing folder, it reports that.
            env={**os.environ, **_ENV, **self.env},
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,), timeout: float = 600) -> bytes:
        with self.process(*args) as process:
            try:
                output, errors = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                raise GitError(f"git {_name(args)} took more than {timeout:g} seconds") from None
        if process.returncode not in ok:
            raise _failure(args, errors)
        return output

    def text(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self.run(*args, stdin=stdin, ok=ok)).removesuffix("\n")

    def rows(self, *args: str, paths: Iterable[str] = (), ok: tuple[int, ...] = (0,)) -> list[str]:
        """Run a command that has `-z`, and return the records that it prints. `paths` go to its standard input."""
        return self.text(*args, stdin=os.fsencode("".join(f"{path}\0" for path in paths)), ok=ok).split("\0")[:-1]

    @contextmanager
    def temporary_index(self, copy_of: Path | None = None) -> Iterator[Git]:
        """Give the same git with an index of its own, which is empty if there is none to copy."""
        with tempfile.TemporaryDirectory(prefix="agentd-") as folder:
            index = Path(folder, "index")
            if copy_of and copy_of.exists():
                # git compares the index's own time with its entries' to notice same-second edits.
                shutil.copy2(copy_of, index)
            yield self.with_env(GIT_INDEX_FILE=str(index))

    def staged(self, *pathspecs: str) -> dict[str, str]:
        """Return the `<mode> <blob>` of each path in the index. For a conflict, a stage's number follows."""
        listed = self.with_env(GIT_LITERAL_PATHSPECS="0").rows("ls-files", "--stage", "-z", "--", *pathspecs)
        return {path: entry.removesuffix(" 0") for entry, _, path in (row.partition("\t") for row in listed)}

    def ignored(self, paths: Iterable[str], *flags: str) -> dict[str, str]:
        """Return those of the paths that git ignores, each with the pattern that does it."""
        git = self.with_env(GIT_LITERAL_PATHSPECS="0")  # check-ignore refuses those, so `./` keeps each path plain.
        plain = [f"./{path}" for path in paths]
        fields = git.rows("check-ignore", *flags, "-vz", "--stdin", paths=plain, ok=(0, 1, 128))
        matches = zip(fields[2::4], fields[3::4], strict=True)
        return {path.removeprefix("./"): pattern for pattern, path in matches if not pattern.startswith("!")}

    def add_all(self, *flags: str, ok: tuple[int, ...] = (0,)) -> None:
        """Stage every file, and try again if one vanishes after git listed it, as under a build or a `git stash`."""
        command = ("-c", "core.safecrlf=false", "add", "--all", *flags)
        deadline = time.monotonic() + _ADD_SECONDS
        for pause in _ADD_PAUSES:
            try:
                self.run(*command, ok=ok)
                return
            except GitError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(pause)
        self.run(*command, ok=ok)

    def stage(self, entries: Mapping[str, str], id_length: int) -> None:
        """Set each path in the index to its `<mode> <blob>`, or for an empty string remove it."""
        removal = f"0 {'0' * id_length}"
        # Sorting puts removals first, which makes room where a file and a folder change places.
        if rows := sorted(f"{entry or removal}\t{path}\0" for path, entry in entries.items()):
            self.run("update-index", "-z", "--index-info", stdin=os.fsencode("".join(rows)))

    def write_tree(self) -> str:
        """Store the index as a tree. To check that every file exists, a partial clone would fetch them all."""
        return self.text("write-tree", "--missing-ok")

    def skipped_paths(self) -> set[str]:
        """Return the files that git does not look for on disk: skip-worktree, or outside a sparse checkout."""
        return {row[2:] for row in self.rows("ls-files", "-t", "-z") if row.startswith("S ")}

    def grep(self, pattern: str, path: str, *flags: str, timeout: float) -> bytes:
        """Search with a Perl-compatible pattern. A git built without those takes what means the same to `-E`."""
        arguments = (*flags, "-e", pattern, "--", path)
        try:
            return self.run("grep", "-P", *arguments, ok=(0, 1), timeout=timeout)
        except GitError as error:
            if "USE_LIBPCRE" not in error.message:
                raise
        if perl_only := _PERL_ONLY.search(pattern.replace("\\\\", "_")):  # `-E` would silently match something else.
            raise GitError(
                f"this git has no Perl-compatible patterns, so it cannot search for {perl_only[0]}. "
                "Write a POSIX extended pattern, with classes such as [0-9], [[:space:]] and [[:alnum:]_]."
            )
        return self.run("grep", "-E", *arguments, ok=(0, 1), timeout=timeout)

    @contextmanager
    def output(self, *args: str, ok: tuple[int, ...] = (0,)) -> Iterator[IO[bytes]]:
        """Give a command's output as a stream. If the caller leaves before its end, the command is stopped."""
        with self.process(*args) as process, ThreadPoolExecutor(1) as thread:
            assert process.stdout is not None and process.stderr is not None
            errors = thread.submit(process.stderr.read)  # git stalls once its warnings fill the pipe.
            try:
                yield process.stdout
                if not process.stdout.read(1) and process.wait() not in ok:
                    raise _failure(args, errors.result())
            finally:
                process.kill()

    def first_bytes(self, limit: int, *args: str, ok: tuple[int, ...] = (0,)) -> tuple[bytes, bool]:
        """Return at most `limit` bytes of a command's output, and whether that was all of it."""
        with self.output(*args, ok=ok) as stream:
            output = stream.read(limit + 1)
        return output[:limit], len(output) <= limit


def _name(args: tuple[str, ...]) -> str:
    return next(arg for arg in args if not arg.startswith("-") and "=" not in arg)


def _failure(args: tuple[str, ...], errors: bytes) -> GitError:
    lines = errors.decode(errors="replace").strip().splitlines() or ["it gave no reason"]
    cause = next((line for line in lines if line.startswith(("fatal: ", "error: "))), lines[-1])
    return GitError(f"git {_name(args)} failed: {cause.removeprefix('fatal: ').removeprefix('error: ')}")
