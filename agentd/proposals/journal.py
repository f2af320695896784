"""Change several of the user's files, all or none, even across a crash or a loss of power.

The journal holds each path's whole state before and after, so it needs nothing from git's objects. It is written as
`pending.json` before anything changes, and one rename to `done.json` makes the change final. Each of the three
stages is on the disk before the next begins.
"""

from __future__ import annotations

import json
import os
import stat
import sys
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from agentd.errors import AgentdError
from agentd.files import replacing, sync
from agentd.git.run import Git
from agentd.proposals.commit import PreparedCommit, finish_if_landed, land, withdraw
from agentd.proposals.merge import Conflict

_PENDING, _DONE = "pending.json", "done.json"


class State(NamedTuple):
    """What is at a path. A folder or symlink with no permission bits has the default ones."""

    mode: int
    data: bytes = b""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def has_content(self) -> bool:
        return stat.S_ISREG(self.mode) or self.is_link


ABSENT = State(0)


class FileStep(NamedTuple):
    """A change to one path. A folder only ever comes from nothing, or goes to nothing."""

    path: str
    before: State
    after: State

    @property
    def is_file(self) -> bool:
        return self.before.has_content or self.after.has_content


class Journal(NamedTuple):
    root: Path
    git_dir: Path
    steps: Sequence[FileStep]
    commit: PreparedCommit | None = None
    undoes: bool = False

    @property
    def amend(self) -> PreparedCommit | None:
        """The commit, if it rewrites history."""
        return self.commit if self.commit and self.commit.moves else None


def look(root: Path, path: str) -> State:
    """Read what is at a path without following symlinks. Whatever lies behind one counts as absent."""
    file = root / path
    if not _reachable(root, path) or not os.path.lexists(file):
        return ABSENT
    mode = file.lstat().st_mode
    if stat.S_ISLNK(mode):
        return State(stat.S_IFLNK, os.fsencode(os.readlink(file)))
    return State(mode, file.read_bytes() if stat.S_ISREG(mode) else b"")


def carry_out(folder: Path, journal: Journal, git: Git) -> None:
    root, taken = journal.root, 0
    _save(folder, journal)
    try:
        # All content is written first, so that a full disk shows before anything has changed.
        drafts = [_draft(root, step.path, step.after) for step in journal.steps]
        for step, draft in zip(journal.steps, drafts, strict=True):
            if not _holds(root, step.path, step.before):
                raise Conflict([step.path], "Try again.", cause="a file changed meanwhile")
            taken += 1
            _put(root / step.path, step.after, draft)
        _sync_folders(journal)
        if journal.commit:
            land(git, journal.commit)
        else:
            os.replace(folder / _PENDING, folder / _DONE)
    except Exception:
        _roll_back(folder, journal, taken)
        raise
    with suppress(OSError):  # The change stands. After a commit, `recover` sees that and tries this again.
        if journal.commit:
            os.replace(folder / _PENDING, folder / _DONE)
        sync(folder)


def recover(folder: Path) -> list[str] | None:
    """Settle an apply or undo that was cut short, if there was one, and return the files that had to be left alone."""
    for file in (folder / _PENDING, folder / _DONE):
        if file.exists() and _load(file) is None:
            aside = file.replace(file.with_suffix(".damaged"))
            raise AgentdError(f"the journal {aside} is damaged, so your files stay as they are. Check `git diff`.")
    journal = _load(folder / _PENDING)
    if journal is None:
        return None
    if journal.commit and finish_if_landed(Git(journal.git_dir, journal.root), journal.commit):
        os.replace(folder / _PENDING, folder / _DONE)
        return []
    _roll_back(folder, journal, len(journal.steps))
    return [step.path for step in journal.steps if step.is_file and look(journal.root, step.path) != step.before]


def applied(folder: Path) -> Journal | None:
    """Return the journal of the apply that is in force, if there is one."""
    journal = _load(folder / _DONE)
    return None if journal is None or journal.undoes else journal


def is_applied(folder: Path) -> bool:
    return applied(folder) is not None


def deleted_files(folder: Path) -> dict[str, State]:
    """Return the files that an apply deleted, as the user had them."""
    journal = applied(folder)
    steps = journal.steps if journal else ()
    return {step.path: step.before for step in steps if step.before.has_content and step.after == ABSENT}


def _roll_back(folder: Path, journal: Journal, taken: int) -> None:
    root = journal.root
    try:
        for path, _, _ in journal.steps:
            for place in _draft_places(root, path):
                if os.path.lexists(place):
                    os.unlink(place)
        for path, before, after in reversed(journal.steps[:taken]):
            if _holds(root, path, after) and not (after.is_folder and os.listdir(root / path)):
                _put(root / path, before, _draft(root, path, before))
        _sync_folders(journal)
        if journal.commit:
            withdraw(Git(journal.git_dir, root), journal.commit)
        os.unlink(folder / _PENDING)
    except (OSError, AgentdError) as error:
        raise AgentdError(
            f"a change to your files failed, and could not be taken back in full: {error}",
            "Mend that and repeat the command, which first takes back the rest.",
        ) from error


def _sync_folders(journal: Journal) -> None:
    paths = (step.path for step in journal.steps if _reachable(journal.root, step.path))
    for folder in {(journal.root / path).parent for path in paths}:
        with suppress(FileNotFoundError):  # The checkout itself may have been moved.
            sync(folder)


def _reachable(root: Path, path: str) -> bool:
    parents = (root / parent for parent in Path(path).parents[:-1])
    return all(os.path.isdir(parent) and not os.path.islink(parent) for parent in parents)


def _holds(root: Path, path: str, state: State) -> bool:
    now = look(root, path)
    return root.is_dir() and _reachable(root, path) and (now.is_folder if state.is_folder else now == state)


def _draft_places(root: Path, path: str) -> list[Path]:
    """List where a path's temporary file may be, nearest folder first. A recovery can work out the name."""
    name = f".agentd-{sha256(os.fsencode(path)).hexdigest()[:16]}"
    return [root / parent / name for parent in Path(path).parents if _reachable(root, str(parent / name))]


def _draft(root: Path, path: str, state: State) -> Path | None:
    if not state.has_content:
        return None
    draft = _draft_places(root, path)[0]
    if state.is_link:
        os.symlink(state.data, draft)
    else:
        _write(draft, state, replaces=root / path)
    return draft


def _put(file: Path, state: State, draft: Path | None) -> None:
    if draft:
        os.replace(draft, file)
    elif state.is_folder:
        os.mkdir(file, stat.S_IMODE(state.mode) or 0o777)
        if stat.S_IMODE(state.mode):
            os.chmod(file, stat.S_IMODE(state.mode))
    elif stat.S_ISDIR(file.lstat().st_mode):
        os.rmdir(file)
    else:
        os.unlink(file)


def _write(file: Path, state: State, replaces: Path) -> None:
    with open(file, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
        _copy_attributes(replaces, file)
        stream.write(state.data)
        stream.flush()
        os.fchmod(stream.fileno(), stat.S_IMODE(state.mode))
        os.fsync(stream.fileno())


def _copy_attributes(source: Path, target: Path) -> None:
    """Copy a regular file's extended attributes, which hold its access list too. Python can do that only on Linux."""
    if sys.platform != "linux" or source.is_symlink() or not source.is_file():
        return
    with suppress(OSError):  # The file system may have none.
        for name in os.listxattr(source):
            with suppress(PermissionError):  # Some are only for the system to set.
                os.setxattr(target, name, os.getxattr(source, name))


def _save(folder: Path, journal: Journal) -> None:
    text = json.dumps(journal, default=_as_text)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    sync(folder.parent)
    with replacing(folder / _PENDING, mode=0o600, sole_writer=True) as file:
        file.write(text.encode())


def _as_text(value: object) -> str:
    return b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _load(file: Path) -> Journal | None:
    """Return None for a journal that is missing or damaged."""
    if not file.exists():
        return None
    try:
        root, git_dir, rows, commit, undoes = json.loads(file.read_bytes())
        steps = [FileStep(path, *(State(mode, b64decode(data)) for mode, data in states)) for path, *states in rows]
    except (ValueError, TypeError):
        return None
    return Journal(Path(root), Path(git_dir), steps, commit and PreparedCommit(*commit), undoes)
