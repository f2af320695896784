"""Change the user's buffers: at the version that the change was made for, all of it, or not at all."""

from __future__ import annotations

import asyncio
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import cast

from lsprotocol import types

from agentd.client import DaemonLost
from agentd.errors import AgentdError, UsageError
from agentd.suggestion import suggested_lines
from agentd_lsp.arguments import id_in
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link
from agentd_lsp.notices import NextStep
from agentd_lsp.text import DocumentText

_ATTEMPTS = 3
_CONFIRM_SECONDS = 3


class EditRefused(AgentdError):
    def __init__(self) -> None:
        super().__init__("nothing was changed, as the editor refused the edit or the text had moved on", "Try again.")


async def apply_suggestion(editor: Editor, link: Link, argument: Json) -> None:
    finding_id = id_in(argument)
    if (path := link.path_of(finding_id)) is None:
        raise UsageError("that finding is closed")
    version, text = editor.buffer_version(link, path), editor.text(link, path)
    if version is None:
        raise UsageError(f"nothing was changed, as {path} is not open or has changed on disk", "Open or reload it.")
    finding = next((found for found in await link.locate([path], {path: text.source}) if found.id == finding_id), None)
    if finding is None or finding.suggestion is None:
        raise UsageError("that finding has no suggestion for its code as it is now", "Use Fix instead.")
    inexact = UsageError("nothing was changed, as the suggestion was made without the exact text", "Use Fix instead.")
    if any(mark in finding.suggestion for mark in ("[masked:", "\ufffd")):
        raise inexact
    old = "".join(text.lines[finding.line - 1 : finding.end_line])
    if old.split() != finding.quote.split() and "[masked:" not in finding.quote:
        raise inexact  # The quote is cut short, or the editor counts lines differently.
    new = suggested_lines(finding.suggestion, old)
    if new and old.endswith("\n"):
        new += "\n"
    wanted = "".join([*text.lines[: finding.line - 1], new, *text.lines[finding.end_line :]])
    await _edit(editor, link, f"agentd: {finding.id}", {finding.path: wanted}, {finding.path: version})


async def transfer(editor: Editor, link: Link, proposal: str, request: Json) -> None:
    """Apply or undo a proposal, merged with the buffers as they are now, and again if the user types meanwhile.

    `request` holds the further parameters of the daemon's `transfer`.
    """
    undo, before = bool(request.get("undo")), await _last_changed(link, proposal)
    for attempt in range(1, _ATTEMPTS + 1):
        editor.protocol.stop_if_cancelled()
        buffers = editor.buffers(link)
        versions = {path: editor.buffer_version(link, path) for path in buffers}
        unmodified = {path for path, text in buffers.items() if editor.agrees_with_disk(link.root / path, text)}
        try:
            done = await link.fetch("transfer", id=proposal, buffers=buffers, confirms=True, **request)
        except (DaemonLost, asyncio.CancelledError):  # The files may have been written all the same.
            if await _last_changed(link, proposal) != before:  # Or this would take back an earlier transfer.
                await link.fetch("take_back", id=proposal, undo=undo)
            raise
        try:
            editor.protocol.stop_if_cancelled()
            await _edit(editor, link, f"agentd: {proposal}", done["buffers"], versions)
        except BaseException as error:  # This includes the cancellation of every task when the editor quits.
            await link.fetch("take_back", id=proposal, undo=undo)
            typed = any(editor.text(link, path).source != buffers[path] for path in done["buffers"])
            if isinstance(error, EditRefused) and typed and attempt < _ATTEMPTS:
                continue
            raise
        announce_written(editor, link, done["written"])
        changed = {path: text for path, text in done["buffers"].items() if text != buffers[path]}
        await _save(editor, link, changed, unmodified)
        _list_conflicts(editor, link, done["conflicts"])
        if done["buffers"]:
            await link.fetch("confirm_transfer", id=proposal)
        return


async def _last_changed(link: Link, proposal: str) -> object:
    return (await link.fetch("proposals", id=proposal))["updated"]


def announce_written(editor: Editor, link: Link, paths: list[str]) -> None:
    """Have the editor catch up with files that the daemon has changed on disk."""
    if editor.is_ours and paths:
        uris = {editor.uri(link, path): (link.root / path).exists() for path in paths}
        changed, deleted = ([uri for uri in uris if uris[uri] == exists] for exists in (True, False))
        editor.protocol.notify("agentd/filesChanged", {"changed": changed, "deleted": deleted})
    editor.on_change(link, set(paths))
    link.refresh_standings()


async def _save(editor: Editor, link: Link, changed: Mapping[str, str], unmodified: set[str]) -> None:
    """Save the changed buffers that held no unsaved work, and name those that the disk still lacks."""
    saved = await editor.save([editor.uri(link, path) for path in changed if path in unmodified])
    # An undo can bring a buffer back to what is on disk, and the editor may not have reported its new text yet.
    behind = [path for path, text in changed.items() if not editor.agrees_with_disk(link.root / path, text)]
    if left := [path for path in behind if editor.uri(link, path) not in saved]:
        subject = "This file was" if len(left) == 1 else "These files were"
        message = f"{subject} left unsaved: {', '.join(left)}. Until you save, the disk has only a part of the change."
        editor.offer(link, message, NextStep("Save", "save", {"paths": left}), types.MessageType.Warning)


def _list_conflicts(editor: Editor, link: Link, conflicts: list[Json]) -> None:
    if conflicts and editor.is_ours:
        places = [place | {"uri": editor.uri(link, place["path"])} for place in conflicts]
        editor.protocol.notify("agentd/markers", {"places": places})
    elif conflicts:
        named = ", ".join(f"{place['path']}:{place['line'] or 1}" for place in conflicts)
        editor.warn(f"Resolve the conflicts at {named}.")


async def _edit(
    editor: Editor, link: Link, label: str, wanted: Mapping[str, str], versions: Mapping[str, int | None]
) -> None:
    before = {path: editor.text(link, path) for path in wanted}
    for path, text in before.items():
        if editor.buffer_version(link, path) != versions[path]:
            raise EditRefused
        if re.search(r"\r(?!\n)", text.source):  # Editors disagree on whether that ends a line.
            raise UsageError(f"nothing was changed, as {path} has a stray carriage return", "Close it, and try again.")
    if editor.is_ours:
        return await _send(editor, link, label, wanted)
    # A stock client may apply part of an edit, and Neovim checks the version of the first file only.
    changed: list[str] = []
    try:
        for path, new in wanted.items():
            if editor.buffer_version(link, path) != versions[path]:
                raise EditRefused
            await _send(editor, link, label, {path: new})
            changed.append(path)
    except EditRefused:
        if left := [path for path in changed if not await _revert(editor, link, label, path, wanted, before)]:
            hint = "Take that back with the editor's own undo."
            raise AgentdError(f"the editor refused the edit, after changing {', '.join(left)}", hint) from None
        raise


async def _revert(
    editor: Editor, link: Link, label: str, path: str, wanted: Mapping[str, str], before: Mapping[str, DocumentText]
) -> bool:
    """Take an edit back, unless the user has typed in that file since. Return whether it was taken back."""
    with suppress(EditRefused):
        if editor.text(link, path).reads(wanted[path]):
            await _send(editor, link, label, {path: before[path].source})
            return True
    return False


async def _send(editor: Editor, link: Link, label: str, wanted: Mapping[str, str]) -> None:
    changes, before = [], {}
    for path, new in wanted.items():
        text, version = editor.text(link, path), editor.buffer_version(link, path)
        if edits := text.edits_to(new):
            before[path] = text
            if editor.is_stock_neovim:  # It checks no edit for version 0, and numbers its first change above 1.
                version = version or 1
            document = types.OptionalVersionedTextDocumentIdentifier(editor.uri(link, path), version)
            changes.append(types.TextDocumentEdit(document, edits))
    if not changes:
        return
    edit = _as_client_takes_it(editor, changes)
    if not (await editor.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit, label))).applied:
        raise EditRefused
    if editor.is_ours:
        return
    # Stock Neovim says that it applied an edit which it skipped, so the new text must be seen to arrive.
    # It arrives in steps, so anything short of the exact text counts only after the wait.
    with suppress(TimeoutError):
        async with asyncio.timeout(_CONFIRM_SECONDS):
            while not all(editor.text(link, path).reads(wanted[path]) for path in before):
                editor.typed.clear()
                await editor.typed.wait()
            return
    if not all(_has_arrived(old, wanted[path], editor.text(link, path)) for path, old in before.items()):
        raise EditRefused


def _as_client_takes_it(editor: Editor, changes: list[types.TextDocumentEdit]) -> types.WorkspaceEdit:
    offered = editor.client_capabilities.workspace
    if not (editor.is_ours or (offered and offered.apply_edit)):
        raise UsageError("nothing was changed, as this editor takes no edits", "Close the files, and try again.")
    takes_versions = offered and offered.workspace_edit and offered.workspace_edit.document_changes
    if takes_versions or editor.is_ours or editor.is_stock_neovim:  # Neovim takes them without saying so.
        return types.WorkspaceEdit(document_changes=changes)
    texts = {change.text_document.uri: cast(list[types.TextEdit], change.edits) for change in changes}
    return types.WorkspaceEdit(changes=texts)


def _has_arrived(old: DocumentText, wanted: str, now: DocumentText) -> bool:
    """Tell whether an edit's new lines are there and its removed lines are gone, whatever else was typed."""
    was, should, has = (Counter(text.splitlines()) for text in (old.source, wanted, now.source))
    return (
        now.source != old.source
        and all(has[line] > was[line] for line in should - was)
        and all(has[line] < was[line] for line in was - should)
    )
