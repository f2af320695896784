"""Carry a proposal to another clone. Only new lines travel, as the old ones around them may hold secrets."""

from __future__ import annotations

import io
from collections.abc import Iterator

from agentd.errors import AgentdError
from agentd.git.checkout import PathTest
from agentd.git.diff import MAX_DIFF_BYTES, SUBMODULE, Entry, FileDiff, changed_entries, diff_blobs, diff_trees
from agentd.git.repository import Repository
from agentd.git.trees import with_entries
from agentd.proposals import proposals
from agentd.proposals.workspace import denial_note
from agentd.protocol import Proposal
from agentd.protocol.worker import FilePatch, Patch
from agentd.secrets import find_secrets, mask_all

_SENT_FIELDS = {"title", "partial", "reason", "summary", "checks", "awaits_checks", "notes", "usage"}


def pack(repository: Repository, proposal: Proposal) -> Patch:
    """Turn a proposal into a patch, or raise AgentdError if it cannot be sent."""
    files = []
    for file in diff_trees(repository, proposal.base, proposal.head):
        fields: dict[str, object] = {"old_path": file.old and file.old.path, "path": None}
        if file.new:
            fields |= {"path": file.new.path, "mode": file.new.mode, "pieces": list(_pieces(repository, file))}
        files.append(FilePatch.model_validate(fields))
    told = mask_all(proposal.model_dump(include=_SENT_FIELDS | {"id", "kind", "base", "head"}))
    return Patch(proposal=Proposal.model_validate(told), tree=repository.tree(proposal.head), files=files)


def unpack(repository: Repository, patch: Patch, edit_denied: PathTest | None = None) -> Proposal:
    """Make a proposal of a patch. Files that this clone's rules deny are left out, as the worker had other rules."""
    base = repository.peel(patch.proposal.base, "commit")
    if base is None:
        raise AgentdError(f"its patch is for the commit {patch.proposal.base[:12]}, which this repository lacks")
    entries: dict[str, Entry | None] = {file.old_path: None for file in patch.files if file.old_path}
    for file in patch.files:
        if file.path:
            copies = any(not isinstance(piece, str) for piece in file.pieces)
            old = _lines(repository.read(f"{base}:{file.old_path}")) if copies else []
            parts = (
                piece.encode(errors="surrogateescape") if isinstance(piece, str) else b"".join(old[slice(*piece)])
                for piece in file.pieces
            )
            blob = repository.git.text("hash-object", "-w", "--stdin", stdin=b"".join(parts))
            entries[file.path] = Entry(file.path, file.mode, blob)
    if (tree := with_entries(repository.git, repository.tree(base), entries)) != patch.tree:
        raise AgentdError("its patch does not give the files that the worker had")
    facts = {name: getattr(patch.proposal, name) for name in _SENT_FIELDS} | {"state": "ready"}
    changed = changed_entries(repository, base, tree)
    if denied := {file.path: file.old for file in changed if edit_denied and edit_denied(file.path)}:
        tree = with_entries(repository.git, tree, denied)
        facts["notes"] = [*patch.proposal.notes, denial_note(list(denied))]
    proposal = proposals.with_tree(repository, proposals.draft("run", "", base).model_copy(update=facts), tree)
    return proposal if proposal.files else proposal.model_copy(update={"state": "empty"})


def _pieces(repository: Repository, file: FileDiff) -> Iterator[tuple[int, int] | str]:
    old, new = file.old, file.new
    assert new is not None
    if new.mode == SUBMODULE:
        raise AgentdError(f"it moves the submodule {new.path}")
    if (info := repository.info(new.blob)) and info.size > MAX_DIFF_BYTES:
        raise AgentdError(f"{new.path} is over {MAX_DIFF_BYTES >> 20} MiB")
    data = repository.read(new.blob)
    lines = [line.decode(errors="surrogateescape") for line in _lines(data)]
    # A symlink's old text cannot be read by its path, which leads to its target.
    if not old or not old.mode.startswith("100") or (b"\0" in data and old.blob != new.blob):
        hunks = [(range(1, 1), range(1, len(lines) + 1))]
    else:
        hunks = list(diff_blobs(repository, old.blob, new.blob) if file.hunks is None else file.hunks)
    secrets = find_secrets("".join(lines))
    old_at = new_at = offset = 0
    for removed, added in hunks:
        if kept := lines[new_at : added.start - 1]:
            yield old_at, old_at + len(kept)
        text = "".join(lines[added.start - 1 : added.stop - 1])
        start = offset + sum(map(len, kept))
        old_at, new_at, offset = removed.stop - 1, added.stop - 1, start + len(text)
        found = next((secret for secret in secrets if secret.start < offset and start < secret.end), None)
        if text and found:
            raise AgentdError(f"a line that it writes in {new.path} holds a secret ({found.kind})")
        yield text
    if new_at < len(lines):
        yield old_at, old_at + len(lines) - new_at


def _lines(data: bytes) -> list[bytes]:
    """Split into lines as git does, where only a line feed ends one."""
    return io.BytesIO(data).readlines()
