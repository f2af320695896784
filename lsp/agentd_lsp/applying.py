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
from agentd_lsp.editor import Editor, inert
from agentd_lsp.link import Link
from agentd_lsp.text import DocumentText

_ATTEMPTS = 3
_CONFIRM_SECONDS = 3


class Stale(AgentdError):
    def __init__(self) -> None:
        super().__init__("nothing was changed, as the editor refused the edit or the text had moved on", "Try again.")


async def apply_suggestion(editor: Editor, link: Link, finding_id: str) -> None:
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
    new = finding.suggestion.strip("\r\n")
    if new and "\n" not in new and not new[0].isspace():  # Models often leave out a single line's indentation.
        new = old[: len(old) - len(old.lstrip(" \t"))] + new
    if new and old.endswith("\n"):
        new += "\n"
    wanted = "".join([*text.lines[: finding.line - 1], new, *text.lines[finding.end_line :]])
    await _edit(editor, link, f"agentd: {finding.id}", {finding.path: wanted}, {finding.path: version})


async def confirm_apply(editor: Editor, link: Link, proposal_id: str) -> bool:
    """Ask before applying a proposal that has a caveat. A client that cannot ask has it in the action's title."""
    if not (editor.can_ask and (caveat := await link.caveat_of(proposal_id))):
        return True
    question = f"apply {inert(proposal_id)}, although {caveat}?"
    return await editor.ask(question, ["Cancel", "Apply anyway"], types.MessageType.Warning) == "Apply anyway"


async def transfer(editor: Editor, link: Link, proposal: str, *, undo: bool) -> None:
    """Apply or undo a proposal, merged with the buffers as they are now, and again if the user types meanwhile."""
    known = link.proposal(proposal)
    is_repeat = known is not None and known.state == ("ready" if undo else "applied")
    for attempt in range(1, _ATTEMPTS + 1):
        editor.protocol.stop_if_cancelled()
        buffers = editor.buffers(link)
        versions = {path: editor.buffer_version(link, path) for path in buffers}
        try:
            done = (await link.call("transfer", {"id": proposal, "buffers": buffers, "undo": undo}))["value"]
        except (DaemonLost, asyncio.CancelledError):  # The files may have been written all the same.
            if not is_repeat:
                await link.call("take_back", {"id": proposal, "undo": undo})
            raise
        try:
            editor.protocol.stop_if_cancelled()
            await _edit(editor, link, f"agentd: {proposal}", done["buffers"], versions)
        except BaseException as error:  # This includes the cancellation of every task when the editor quits.
            await link.call("take_back", {"id": proposal, "undo": undo})
            typed = any(editor.text(link, path).source != buffers[path] for path in done["buffers"])
            if isinstance(error, Stale) and typed and attempt < _ATTEMPTS:
                continue
            raise
        if editor.is_ours and done["written"]:
            uris = {editor.uri(link, path): (link.root / path).exists() for path in done["written"]}
            changed, deleted = ([uri for uri in uris if uris[uri] == exists] for exists in (True, False))
            editor.protocol.notify("agentd/filesChanged", {"changed": changed, "deleted": deleted})
        editor.on_change(link, set(done["written"]))
        return


async def _edit(
    editor: Editor, link: Link, label: str, wanted: Mapping[str, str], versions: Mapping[str, int | None]
) -> None:
    before = {path: editor.text(link, path) for path in wanted}
    for path, text in before.items():
        if editor.buffer_version(link, path) != versions[path]:
            raise Stale
        if re.search(r"\r(?!\n)", text.source):  # Editors disagree on whether that ends a line.
            raise UsageError(f"nothing was changed, as {path} has a stray carriage return", "Close it, and try again.")
    if editor.is_ours:
        return await _send(editor, link, label, wanted)
    # A stock client may apply part of an edit, and Neovim checks the version of the first file only.
    changed: list[str] = []
    try:
        for path, new in wanted.items():
            if editor.buffer_version(link, path) != versions[path]:
                raise Stale
            await _send(editor, link, label, {path: new})
            changed.append(path)
    except Stale:
        if left := [path for path in changed if not await _revert(editor, link, label, path, wanted, before)]:
            hint = "Take that back with the editor's own undo."
            raise AgentdError(f"the editor refused the edit, after changing {', '.join(left)}", hint) from None
        raise


async def _revert(
    editor: Editor, link: Link, label: str, path: str, wanted: Mapping[str, str], before: Mapping[str, DocumentText]
) -> bool:
    """Take an edit back, unless the user has typed in that file since. Return whether it was taken back."""
    with suppress(Stale):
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
        raise Stale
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
        raise Stale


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
