"""Change the user's buffers: at the version that the change was made for, all of it, or not at all."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress

from lsprotocol import types

from agentd.errors import AgentdError, UsageError
from agentd_lsp.editor import Editor
from agentd_lsp.link import Link
from agentd_lsp.placing import place

_ATTEMPTS = 3
_CONFIRM_SECONDS = 3


class Stale(AgentdError):
    def __init__(self) -> None:
        super().__init__("nothing was changed, as the editor refused the edit or the text had moved on", "Try again.")


async def apply_suggestion(editor: Editor, link: Link, finding_id: str) -> None:
    finding = link.finding(finding_id)
    if finding is None or finding.suggestion is None:
        raise UsageError("that finding is closed, or has no suggestion")
    version, text = editor.buffer_version(link, finding.path), editor.text(link, finding.path)
    lines = place(finding, text)
    if lines is None or version is None:
        raise UsageError("nothing was changed, as the finding's code is not in an open file any more")
    old = "".join(text.lines[lines.start : lines.stop])
    new = finding.suggestion.strip("\r\n")
    if new and "\n" not in new and not new[0].isspace():  # Models often leave out a single line's indentation.
        new = old[: len(old) - len(old.lstrip(" \t"))] + new
    new += "\n" * bool(new and old.endswith("\n"))
    wanted = "".join([*text.lines[: lines.start], new, *text.lines[lines.stop :]])
    await _edit(editor, link, f"agentd: {finding.id}", {finding.path: wanted}, {finding.path: version})


async def transfer(editor: Editor, link: Link, proposal: str, *, undo: bool) -> None:
    """The daemon merges with the buffers as they are now. If the user types meanwhile, it merges again."""
    for attempt in range(1, _ATTEMPTS + 1):
        buffers = editor.buffers(link)
        versions = {path: editor.buffer_version(link, path) for path in buffers}
        done = (await link.call("transfer", {"id": proposal, "buffers": buffers, "undo": undo}))["value"]
        try:
            await _edit(editor, link, f"agentd: {proposal}", done["buffers"], versions)
        except Exception:
            await link.call("take_back", {"id": proposal})
            if attempt < _ATTEMPTS and any(
                editor.buffer_version(link, path) != versions[path] for path in done["buffers"]
            ):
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
    changes, added = [], {}
    for path, new in wanted.items():
        text = editor.text(link, path)
        if editor.buffer_version(link, path) != versions[path]:
            raise Stale
        if re.search(r"\r(?!\n)", text.source):  # Editors disagree on whether that ends a line.
            raise UsageError(f"nothing was changed, as {path} has a stray carriage return", "Close it, and try again.")
        if edits := text.edits_to(new):
            document = types.OptionalVersionedTextDocumentIdentifier(editor.uri(link, path), versions[path])
            changes.append(types.TextDocumentEdit(document, edits))
            added[path] = [edit.new_text for edit in edits]
    if not changes:
        return
    edit = types.WorkspaceEdit(document_changes=changes)
    if not (await editor.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit, label))).applied:
        raise Stale
    if not editor.is_ours:
        await _confirm(editor, link, added, versions)


async def _confirm(
    editor: Editor, link: Link, added: Mapping[str, list[str]], versions: Mapping[str, int | None]
) -> None:
    """Stock Neovim says that it applied an edit which it skipped, so the new text must be seen to arrive."""

    def has_arrived(path: str) -> bool:
        source = editor.text(link, path).source
        return editor.buffer_version(link, path) != versions[path] and all(text in source for text in added[path])

    with suppress(TimeoutError):
        async with asyncio.timeout(_CONFIRM_SECONDS):
            while not all(map(has_arrived, added)):
                editor.typed.clear()
                await editor.typed.wait()
            return
    raise Stale
