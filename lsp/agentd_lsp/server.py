"""Which LSP message leads where."""

from __future__ import annotations

import asyncio
from typing import Any

from lsprotocol import types

from agentd.errors import AgentdError
from agentd_lsp import actions, jobs
from agentd_lsp.approvals import ApprovalPrompts
from agentd_lsp.commands import COMMANDS, Command
from agentd_lsp.diagnostics import Diagnostics, hover
from agentd_lsp.editor import Editor
from agentd_lsp.link import Link

_AFTER_SAVE_SECONDS = 1


def serve() -> None:
    editor = Editor()
    diagnostics, approvals = Diagnostics(editor), ApprovalPrompts(editor)
    saving: dict[Link, asyncio.TimerHandle] = {}

    def on_change(link: Link, paths: set[str]) -> None:
        diagnostics.refresh(link, paths)
        approvals.refresh()

    def refresh(uri: str) -> None:
        if found := editor.locate(uri):
            diagnostics.refresh(found[0], [found[1]])

    editor.on_change = on_change
    for name, command in COMMANDS.items():
        _register(editor, name, command)

    @editor.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        editor.client_name = params.client_info.name if params.client_info else ""
        options = params.initialization_options
        editor.review_on_save = isinstance(options, dict) and options.get("reviewOnSave") is True

    @editor.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        editor.follow_folders()
        editor.start(diagnostics.follow_disk())

    @editor.feature(types.SHUTDOWN)
    def shutdown(_: None) -> None:
        # Nothing may be sent once the output is closed.
        diagnostics.stop()
        for link in editor.links.values():
            link.close()

    @editor.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    def folders_changed(_: types.DidChangeWorkspaceFoldersParams) -> None:
        editor.follow_folders()

    @editor.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        editor.opened(params.text_document.uri)
        refresh(params.text_document.uri)

    @editor.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        editor.typed.set()
        refresh(params.text_document.uri)

    @editor.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        editor.closed(params.text_document.uri)
        refresh(params.text_document.uri)

    @editor.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        if editor.review_on_save and (found := editor.locate(params.text_document.uri)):
            link = found[0]
            if link in saving:  # "Save all" is one review.
                saving[link].cancel()
            saving[link] = asyncio.get_running_loop().call_later(
                _AFTER_SAVE_SECONDS,
                lambda: editor.start(
                    jobs.review(editor, link, "uncommitted changes", {"kind": "uncommitted"}, quiet=True)
                ),
            )

    @editor.feature(types.TEXT_DOCUMENT_HOVER)
    def hovered(params: types.HoverParams) -> types.Hover | None:
        found, line = editor.locate(params.text_document.uri), params.position.line
        return hover(diagnostics.at(*found, line, line)) if found else None

    @editor.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=actions.KINDS))
    def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        if (found := editor.locate(params.text_document.uri)) is None:
            return []
        return actions.code_actions(
            editor, *found, params, diagnostics.at(*found, params.range.start.line, params.range.end.line)
        )

    editor.start_io()


def _register(editor: Editor, name: str, command: Command) -> None:
    @editor.command(f"agentd.{name}")
    async def execute(*arguments: Any) -> object:
        argument = arguments[0] if arguments and isinstance(arguments[0], dict) else {}
        try:
            return await command(editor, editor.link_for(argument), argument)
        except AgentdError as error:
            editor.complain(error)
            return None
