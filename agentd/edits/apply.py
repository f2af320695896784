"""Bring a proposal into the user's files, and take it out again. Nothing else in agentd writes to them."""

from __future__ import annotations

import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from agentd.edits.commit import prepare
from agentd.edits.journal import ABSENT, Journal, State, Step, applied, carry_out, look, recover
from agentd.edits.merge import Conflict, Content, merge_files, merge_trees
from agentd.errors import AgentdError, UsageError
from agentd.git.checkout import Checkout
from agentd.git.diff import SUBMODULE, SYMLINK, Entry, FileDiff, changed_entries, diff_trees
from agentd.git.repository import Repository

__all__ = ["Applied", "apply", "is_applied", "recover", "undo"]

_EXECUTABLE = "100755"
_LINE_END = re.compile(rb"\r?\n")
# With the other spellings that some file systems take for .git.
_FORBIDDEN_NAME = re.compile(r"\.{0,2}|(\.git|git~1)[. ]*([:\\].*)?", re.IGNORECASE | re.DOTALL)
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


@dataclass(frozen=True)
class Applied:
    paths: list[str]
    commit: str | None


def is_applied(folder: Path) -> bool:
    return applied(folder) is not None


def apply(
    repository: Repository, checkout: Checkout, base: str, head: str, folder: Path, *, commit_message: str | None = None
) -> Applied:
    with _changing(checkout, folder) as root:
        if is_applied(folder):
            raise UsageError("the proposal is applied already")
        _refuse_unsafe(changed_entries(repository, base, head))
        current = checkout.working_tree()
        files = diff_trees(repository, current, merge_trees(repository, base, current, head))
        steps = _steps(root, _wanted(repository, checkout, root, files))
        commit = None if commit_message is None else prepare(repository, checkout, base, head, commit_message)
        carry_out(folder, Journal(root, checkout.git.git_dir, steps, commit), checkout.git)
    return Applied(_paths(steps), commit.id if commit else None)


def undo(repository: Repository, checkout: Checkout, folder: Path) -> list[str]:
    with _changing(checkout, folder) as root:
        journal = applied(folder)
        if journal is None:
            raise UsageError("the proposal is not applied")
        if journal.root.exists() and not journal.root.samefile(root):
            raise UsageError(f"the proposal was applied in {journal.root}", "Undo it from there.")
        files = [step for step in journal.steps if step.before.has_content or step.after.has_content]
        before, after = {step.path: step.before for step in files}, {step.path: step.after for step in files}
        now = {path: _file_at(root, path) for path in before}
        merged = merge_files(repository, *map(_contents, (after, now, before)))
        wanted = [Step(step.path, now[step.path], _undone(step, now[step.path], merged)) for step in files]
        folders = {path: old for path, old, new in journal.steps if old.is_folder or new.is_folder}
        steps = _steps(root, [step for step in wanted if step.before != step.after], folders)
        carry_out(folder, Journal(root, checkout.git.git_dir, steps, undoes=True), checkout.git)
    return _paths(steps)


@contextmanager
def _changing(checkout: Checkout, folder: Path) -> Iterator[Path]:
    if checkout.root is None:
        raise UsageError("a bare repository has no files to change", "Run this in a checkout.")
    try:
        recover(folder)
        yield checkout.root
    except OSError as error:
        hint = "Check that the disk has room and that the folder is writable."
        raise AgentdError(f"nothing was changed: {error}", hint) from error


def _refuse_unsafe(files: Iterable[FileDiff]) -> None:
    for file in files:
        if any(entry and entry.mode == SUBMODULE for entry in (file.old, file.new)):
            raise AgentdError(f"the proposal changes the submodule {file.path}", "Make that change by hand.")
        if any(map(_FORBIDDEN_NAME.fullmatch, _INVISIBLE.sub("", file.path).split("/"))):
            raise AgentdError(f"the proposal changes {file.path}, which is in .git or outside the checkout")


def _wanted(repository: Repository, checkout: Checkout, root: Path, files: list[FileDiff]) -> list[Step]:
    """What each path holds, and should hold. What it holds must be what went into the merge."""
    now = {entry.path: _file_at(root, entry.path) for file in files for entry in (file.old, file.new) if entry}
    if skipped := checkout.skipped_paths() & now.keys():
        raise Conflict(skipped, cause="these files are marked skip-worktree, or are outside the sparse checkout")
    merged = {file.old.path: file.old for file in files if file.old}
    if unseen := [path for path in now if not _is(repository, checkout, now[path], merged.get(path))]:
        raise Conflict(unseen, cause="these files are in the way: git ignores them, or they have just changed")
    wanted = dict.fromkeys(now, ABSENT)
    for file in files:
        if file.new and file.new.mode == SYMLINK:
            wanted[file.path] = State(stat.S_IFLNK, repository.read(file.new.blob))
        elif file.new and file.old and file.old.mode != SYMLINK:
            wanted[file.path] = _revised(checkout, file.old, file.new, now[file.old.path])
        elif file.new:
            mode = _default_mode() & (0o777 if file.new.mode == _EXECUTABLE else 0o666)
            wanted[file.path] = State(stat.S_IFREG | mode, checkout.smudged(file.path, file.new.blob))
    return [Step(path, now[path], wanted[path]) for path in now if now[path] != wanted[path]]


def _file_at(root: Path, path: str) -> State:
    state = look(root, path)
    return state if state.has_content else ABSENT


def _is(repository: Repository, checkout: Checkout, state: State, entry: Entry | None) -> bool:
    if entry is None or state == ABSENT:
        return entry is None and state == ABSENT
    if state.is_link != (entry.mode == SYMLINK):
        return False
    return state.data == repository.read(entry.blob) or checkout.blob_id(entry.path, state.data) == entry.blob


def _revised(checkout: Checkout, old: Entry, new: Entry, now: State) -> State:
    """Keep what git does not record: the other permission bits, and line endings that it would not have written."""
    mode = now.mode
    if new.mode != old.mode:
        mode = mode | (mode & 0o444) >> 2 if new.mode == _EXECUTABLE else mode & ~0o111
    data, expected = checkout.smudged(new.path, new.blob), checkout.smudged(old.path, old.blob)
    if expected.count(b"\r\n") == now.data.count(b"\r\n") or b"\0" in data + now.data:
        return State(mode, data)
    return State(mode, _with_endings_of(now.data, data))


def _with_endings_of(old: bytes, new: bytes) -> bytes:
    """Each line ends as it did, or as the line whose place it takes."""
    old_lines, new_lines, ends = _LINE_END.split(old), _LINE_END.split(new), _LINE_END.findall(old) or [b"\n"]
    parts: list[bytes] = []
    for _, first, last, new_first, new_last in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        for at, line in enumerate(new_lines[new_first:new_last], first):
            parts += line, ends[max(min(at, last - 1, len(ends) - 1), 0)]
    return b"".join(parts[:-1])


def _default_mode() -> int:
    """The umask cannot be read without setting it, for every thread."""
    with tempfile.TemporaryDirectory(prefix="agentd-") as folder:
        Path(folder, "probe").mkdir()
        return Path(folder, "probe").stat().st_mode


def _contents(states: Mapping[str, State]) -> dict[str, Content]:
    return {path: Content(state.data, state.is_link) for path, state in states.items() if state != ABSENT}


def _undone(step: Step, now: State, merged: Mapping[str, Content]) -> State:
    """The merged content, with the permission bits of before except for those that the user has changed since."""
    content, before, after = merged.get(step.path), step.before, step.after
    if content is None:
        return ABSENT
    if content.is_link:
        return State(stat.S_IFLNK, content.data)
    if all(stat.S_ISREG(state.mode) for state in (before, after, now)):
        changed_since = now.mode ^ after.mode
        return State(now.mode & changed_since | before.mode & ~changed_since, content.data)
    return State(now.mode if stat.S_ISREG(now.mode) else before.mode, content.data)


def _steps(root: Path, files: list[Step], earlier: Mapping[str, State] | None = None) -> list[Step]:
    """Put the changes in order, with the folders that must go and come.

    An undo gives the `earlier` state of the folders that its apply made or removed, and removes no other.
    """
    steps = [step for step in files if step.after == ABSENT]
    writes = [step for step in files if step.after != ABSENT]
    gone, needed = {step.path for step in steps}, _folders(writes)
    for path in sorted(_folders(steps) - needed, reverse=True):
        removable = earlier is None or earlier.get(path) == ABSENT
        if removable and all(f"{path}/{name}" in gone for name in os.listdir(root / path)):
            steps.append(Step(path, look(root, path), ABSENT))
            gone.add(path)
    missing = sorted(path for path in needed if not look(root, path).is_folder)
    created = [*missing, *(step.path for step in writes if step.before == ABSENT)]
    if blocked := [path for path in created if path not in gone and look(root, path) != ABSENT]:
        raise Conflict(blocked, cause="a folder, file or symlink is in the way")
    for path in missing:
        was = (earlier or {}).get(path, ABSENT)
        steps.append(Step(path, ABSENT, was if was.is_folder else State(stat.S_IFDIR)))
    return steps + writes


def _folders(steps: list[Step]) -> set[str]:
    return {str(parent) for step in steps for parent in Path(step.path).parents[:-1]}


def _paths(steps: list[Step]) -> list[str]:
    return sorted(step.path for step in steps if step.before.has_content or step.after.has_content)
