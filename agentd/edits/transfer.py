"""Apply a change where some files are open in an editor: those get new text, and the rest are written to disk."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from agentd.edits import apply
from agentd.edits.merge import Conflict, merge_trees
from agentd.git.buffers import Buffers, decoded
from agentd.git.checkout import Checkout
from agentd.git.diff import SYMLINK, changed_entries
from agentd.git.repository import Repository


@dataclass(frozen=True)
class Transferred:
    buffers: dict[str, str]
    written: list[str]
    commit: str
    """Its diff is what changed in the user's buffers and files together, so the reverse of it is the undo."""


def transfer(
    repository: Repository, checkout: Checkout, base: str, head: str, buffers: Buffers, folder: Path
) -> Transferred:
    """`folder` gets the journal of what was written, so that `take_back` works if the editor refuses its part."""
    saved = checkout.working_tree()
    seen = checkout.with_buffers(saved, buffers)
    merged = merge_trees(repository, base, seen, head)
    files = changed_entries(repository, seen, merged)
    unsaved = {file.path for file in changed_entries(repository, saved, seen)}
    edited = {
        file.path: file.new
        for file in files
        if file.path in buffers and file.old and file.new and SYMLINK not in (file.old.mode, file.new.mode)
    }
    if lost := [file.path for file in files if file.path in unsaved and file.path not in edited]:
        raise Conflict(lost, "Save or close them first.", cause="these files would go, and have unsaved changes")

    on_disk = {file.path: file.new for file in files if file.path not in edited}
    for file in changed_entries(repository, saved, merged):  # A buffer cannot carry a change of mode.
        if file.path in edited and file.old and file.new and file.old.mode != file.new.mode:
            on_disk[file.path] = file.old._replace(mode=file.new.mode)
    apply.recover(folder)
    shutil.rmtree(folder, ignore_errors=True)
    written = (
        apply.apply(repository, checkout, saved, checkout.with_entries(saved, on_disk), folder).paths if on_disk else []
    )
    texts = {path: decoded(checkout.smudged(path, entry.blob)) for path, entry in edited.items()}
    commit = repository.commit_tree(merged, [repository.commit_tree(seen, [], "Before")], "After")
    return Transferred(texts, written, commit)


def take_back(repository: Repository, checkout: Checkout, folder: Path) -> None:
    if apply.is_applied(folder):
        apply.undo(repository, checkout, folder)
