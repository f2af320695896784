"""Apply a change where some files are open in an editor: those get new text, and the rest are written to disk."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from agentd.edits import apply
from agentd.edits.merge import Conflict, merge_trees
from agentd.encoding import mixes_encodings
from agentd.git.buffers import Buffers, decoded, on_disk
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
    """A fresh `folder` gets the journal of what was written, for `take_back` if the editor refuses its part."""
    saved = checkout.working_tree()
    buffers = _without_placeholders(repository, checkout, base, head, buffers)
    seen = checkout.with_buffers(saved, buffers)
    merged = merge_trees(repository, base, seen, head)
    files = changed_entries(repository, seen, merged)
    unsaved = {file.path for file in changed_entries(repository, saved, seen)}
    edited = {
        file.path: (checkout.smudged(file.path, file.old.blob), checkout.smudged(file.path, file.new.blob))
        for file in files
        if file.path in buffers and file.old and file.new and SYMLINK not in (file.old.mode, file.new.mode)
    }
    if lost := [file.path for file in files if file.path in unsaved and file.path not in edited]:
        raise Conflict(lost, "Save or close them first.", cause="these files would go, and have unsaved changes")
    if garbled := [path for path, (old, new) in edited.items() if mixes_encodings(old, new)]:
        raise Conflict(garbled, "Close them first.", cause="the editor has these files in another encoding")

    for_disk = {file.path: file.new for file in files if file.path not in edited}
    for file in changed_entries(repository, saved, merged):  # A buffer cannot carry a change of mode.
        if file.path in edited and file.old and file.new and file.old.mode != file.new.mode:
            for_disk[file.path] = file.old._replace(mode=file.new.mode)
    written = (
        apply.apply(repository, checkout, saved, checkout.with_entries(saved, for_disk), folder).paths
        if for_disk
        else []
    )
    texts = {path: decoded(new) for path, (_, new) in edited.items()}
    commit = repository.commit_tree(merged, [repository.commit_tree(seen, [], "Before")], "After")
    return Transferred(texts, written, commit)


def _without_placeholders(
    repository: Repository, checkout: Checkout, base: str, head: str, buffers: Buffers
) -> Buffers:
    """An editor keeps a deleted file open, and may show an empty one as a line end. Neither is the user's work."""
    kept = dict(buffers)
    for file in changed_entries(repository, base, head):
        if file.path in buffers and checkout.root and on_disk(checkout.root, file.path) == b"":
            text = buffers[file.path].replace("\r\n", "\n")
            if file.new and not file.old:
                if text in ("", "\n", decoded(checkout.smudged(file.path, file.new.blob)).replace("\r\n", "\n")):
                    del kept[file.path]
            elif not file.new and text == "\n":
                del kept[file.path]
    return kept


def take_back(repository: Repository, checkout: Checkout, folder: Path) -> None:
    if apply.is_applied(folder):
        apply.undo(repository, checkout, folder)
