"""Carry an agent's changes through git's filters, encodings and line endings, or refuse them.

A file has up to three forms. An agent starts from the stored form, which is the blob. The user has the working form,
which may hold what git never stores, such as a notebook's outputs. And what an agent writes is in neither form for
certain: a new file under git-crypt is plain text, while a copy of an old one is encrypted.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import PurePosixPath

from agentd.encoding import decode, mixes_encodings
from agentd.git.buffers import on_disk
from agentd.git.checkout import Checkout
from agentd.git.diff import MAX_FILE_BYTES, Entry, FileDiff, changed_entries
from agentd.git.filters import ATTRIBUTES_FILE, Converter, Filters
from agentd.git.repository import Repository
from agentd.git.run import GitError
from agentd.git.trees import with_entries
from agentd.proposals.merge import Conflict, carry_change

# An LFS pointer and git-crypt's ciphertext stand in for content that an agent cannot see.
_STAND_INS = (b"version https://git-lfs.github.com/spec/", b"\0GITCRYPT\0")


class Loss(Conflict):
    """A change cannot reach the user's file without harming it."""

    def __init__(self, path: str, cause: str, hint: str) -> None:
        super().__init__([path], hint, cause=cause)


@contextmanager
def converting(
    repository: Repository, checkout: Checkout, files: Sequence[FileDiff], known: Filters | None = None
) -> Iterator[Conversion]:
    """Prepare to convert these changes. Those to attributes files count for the others.

    A caller who does this often passes the checkout's filters as `known`, since they remember what git has said.
    """
    changed: dict[str, str | None] = {file.old.path: None for file in files if file.old}
    changed |= {file.new.path: file.new.blob if file.new.is_regular else None for file in files if file.new}
    rules = {path: blob for path, blob in changed.items() if PurePosixPath(path).name == ATTRIBUTES_FILE}
    with closing(Filters(checkout.private_git, {})) as fresh, closing(Filters(checkout.private_git, rules)) as changing:
        before = known or fresh
        yield Conversion(repository, checkout, files, before, changing if rules else before)


def refuse_losses(repository: Repository, checkout: Checkout, base: str, tree: str) -> None:
    """Raise Loss if a change could never be applied."""
    files = changed_entries(repository, base, tree, renames=True)
    with converting(repository, checkout, files) as conversion:
        conversion.rehearse(files)


class Conversion:
    def __init__(
        self, repository: Repository, checkout: Checkout, files: Sequence[FileDiff], before: Filters, after: Filters
    ) -> None:
        self._repository = repository
        self._checkout = checkout
        self._filters = after
        old_paths, new_paths = {file.old.path for file in files if file.old}, {file.path for file in files}
        self._targets = after.converters(old_paths | new_paths)
        self._sources = self._targets if before is after else before.converters(old_paths)

    def working_form(self, old: Entry | None, new: Entry, current: bytes) -> bytes:
        """Return the user's bytes for a file after a change. `current` are their bytes for `old`. Raises Loss."""
        target = self._targets[new.path]
        with _explained(new.path):
            if old is None:
                return self._checked_out(target, new)
            if self._only_moves(old, new):
                return current
            wanted = self._revised(old, new, current)
        if not target.attributes.encoding:
            _refuse_mixing(new.path, current, wanted)
        return wanted

    def stored_tree(self, before: str, after: str) -> str:
        """Return `after`, with each file that differs from `before` as `git add` would store it."""
        files = [file for file in changed_entries(self._repository, before, after) if file.new and file.new.is_regular]
        targets = self._filters.converters(file.path for file in files)
        stored: dict[str, Entry | None] = {}
        for file in files:
            target = targets[file.path]
            if file.new and target.converts and not self._is_stored(target, file):
                with _explained(file.path):
                    stored[file.path] = file.new._replace(blob=target.clean(self._checked_out(target, file.new)))
        return with_entries(self._repository.git, after, stored)

    def rehearse(self, files: Iterable[FileDiff]) -> None:
        """Raise the Loss that an apply would. Only files with a filter or an encoding need a real conversion."""
        for file in files:
            old, new = file.old if file.old and file.old.is_regular else None, file.new
            if new is None or not new.is_regular or (old and self._only_moves(old, new)):
                continue
            if self._targets[new.path].rewrites or (old and self._sources[old.path].rewrites):
                with _explained(new.path):
                    self.working_form(old, new, self._users_bytes(old) if old else b"")
            elif (data := self._read_small(new)) is not None:
                old_data = (old and self._read_small(old)) or b""
                _refuse_stray_stand_in(new.path, old_data, data)
                _refuse_mixing(new.path, old_data or data, data)

    def declared_encoding(self, path: str) -> str:
        return self._targets[path].attributes.encoding

    def _only_moves(self, old: Entry, new: Entry) -> bool:
        source, target = self._sources[old.path].attributes, self._targets[new.path].attributes
        return old.blob == new.blob and (source.filter, source.encoding) == (target.filter, target.encoding)

    def _revised(self, old: Entry, new: Entry, current: bytes) -> bytes:
        source, target = self._sources[old.path], self._targets[new.path]
        old_data, new_data = self._repository.read(old.blob), self._repository.read(new.blob)
        is_as_stored = current == old_data and b"\n" in current and not (source.rewrites or target.rewrites)
        if is_as_stored or not (source.converts or target.converts):
            _refuse_stray_stand_in(new.path, old_data, new_data)
            return new_data
        if source.attributes.filter and old_data.startswith(_STAND_INS):  # Only a copy of another may take its place.
            return self._restored(source, target, new)
        expected = source.smudge(old.blob)
        if source.attributes.filter and expected != source.smudge(old.blob, filtered=False):
            changed = self._restored(source, target, new)
        else:
            changed = self._checked_out(target, new)
        if source.attributes.encoding != target.attributes.encoding and not source.attributes.filter:
            return changed
        # The user's file is like a checkout, unless a filter such as `ident` has not run since it was written.
        for base, theirs in ((expected, changed), (old_data, new_data)):
            merged = _carried(base, theirs, current, source.attributes.encoding)
            if merged is None:
                continue
            if merged == changed or self._alike(target.clean(merged), target.clean(changed)):
                return merged
        raise Loss(
            new.path,
            "the change would lose a part of the file that git does not store, such as a notebook's outputs",
            "Change fewer lines at a time and leave the file's structure and name, or leave the change to the user.",
        )

    def _checked_out(self, target: Converter, new: Entry) -> bytes:
        """Return the working form of a new file. Only content that is in stored form goes through its filter."""
        data = self._repository.read(new.blob)
        content = target.smudge(new.blob, filtered=False) if target.converts else data
        if target.attributes.filter and (restored := self._through_filter(target, new, unless=content)) is not None:
            return restored
        _refuse_stray_stand_in(new.path, b"", data)
        if encoding := target.attributes.encoding:
            with suppress(GitError):
                if self._alike(target.clean(content, filtered=False), new.blob):
                    return content
            cause = f"the text cannot be converted to {encoding}, which is the file's working-tree-encoding"
            raise Loss(new.path, cause, f"Write it as UTF-8, with only characters that {encoding} has.")
        return content

    def _restored(self, source: Converter, target: Converter, new: Entry) -> bytes:
        """Return the working form of a file whose filter holds its content. The blob must be in stored form."""
        name = source.attributes.filter
        if name != target.attributes.filter or (restored := self._through_filter(target, new)) is None:
            raise Loss(
                source.path,
                f"git's {name} filter holds the real content, which this change to its stored form would lose",
                f"Such a file can be deleted, or moved to another path under {name}. Leave other changes to the user.",
            )
        return restored

    def _through_filter(self, target: Converter, new: Entry, unless: bytes | None = None) -> bytes | None:
        """Return what the filter makes of a blob, if git would make the same blob of that again."""
        with suppress(GitError):
            data = target.smudge(new.blob)
            if data != unless and not data.startswith(_STAND_INS) and self._alike(target.clean(data), new.blob):
                return data
        return None

    def _is_stored(self, target: Converter, file: FileDiff) -> bool:
        """Whether `git add` would leave the blob as it is, where `clean`, which has no index, might not."""
        if target.rewrites:
            return file.new is not None and self._repository.read(file.new.blob).startswith(_STAND_INS)
        return bool(file.old and target.detects_text and b"\r\n" in self._repository.read(file.old.blob))

    def _users_bytes(self, old: Entry) -> bytes:
        """Return the user's file if it is still the one that the agent started from, or else a checkout of that."""
        source, root = self._sources[old.path], self._checkout.root
        if (stored := self._repository.read(old.blob)).startswith(_STAND_INS):
            return stored
        saved = on_disk(root, old.path) if root else None
        return saved if saved and self._checkout.blob_id(old.path, saved) == old.blob else source.smudge(old.blob)

    def _alike(self, blob: str, other: str) -> bool:
        """Whether two blobs differ at most in their line endings."""
        return len({self._repository.read(name).replace(b"\r\n", b"\n") for name in {blob, other}}) == 1

    def _read_small(self, entry: Entry) -> bytes | None:
        info = self._repository.info(entry.blob)
        return self._repository.read(entry.blob) if info and info.size <= MAX_FILE_BYTES else None


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        cause = f"git could not convert the file ({error.message})"
        raise Loss(path, cause, "Check that its filter works, or leave the file as it is.") from error


def _carried(base: bytes, changed: bytes, current: bytes, encoding: str) -> bytes | None:
    """Carry a change into the user's bytes. A UTF-16 file is decoded to find its lines, and keeps its byte order."""
    saved = decode(current, encoding)
    if not saved.is_wide:
        return carry_change(base, changed, current)
    merged = carry_change(*(decode(data, encoding).text.encode() for data in (base, changed, current)))
    return None if merged is None else saved.encode(merged.decode())


def _refuse_stray_stand_in(path: str, before: bytes, after: bytes) -> None:
    if after.startswith(_STAND_INS) and not before.startswith(_STAND_INS):
        cause = "the file would hold a Git LFS pointer or git-crypt's ciphertext, and not the content"
        raise Loss(path, cause, "Move or copy such a file only unchanged, and to a path under the same filter.")


def _refuse_mixing(path: str, before: bytes, after: bytes) -> None:
    if mixes_encodings(before, after):
        cause = "the change is in another encoding than the rest of the file"
        raise Loss(path, cause, "Add only ASCII to it. If an editor has it open, close it first.")
