"""Route each LSP message to the code that handles it."""

from __future__ import annotations

import asyncio
from typing import Any, BinaryIO, cast

from lsprotocol import types

from agentd.errors import AgentdError
from agentd_lsp import actions, details, jobs, reviews
from agentd_lsp.approvals import ApprovalPrompts
from agentd_lsp.commands import COMMANDS, Command
from agentd_lsp.editor import Editor
from agentd_lsp.link import Link
from agentd_lsp.state import StateSender
from agentd_lsp.transport import EditorOutput, exit_with, is_running


def serve(client_process_id: int | None = None) -> None:
    def on_change(link: Link, paths: set[str]) -> None:
        diagnostics.refresh(link, paths)
        state.send_soon()
        approvals.refresh()
        failures.report(link)

    editor = Editor(on_change)
    approvals, failures, on_save = ApprovalPrompts(editor), jobs.EarlierFailures(editor), reviews.ReviewOnSave(editor)
    state = StateSender(editor)
    diagnostics = state.diagnostics

    def refresh(uri: str) -> None:
        if found := editor.locate(uri):
            diagnostics.refresh(found[0], [found[1]])

    for name, command in COMMANDS.items():
        _register(editor, name, command)

    @editor.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        editor.note_client(params.client_info)
        on_save.configure(params.initialization_options)
        if client_process_id and is_running(client_process_id):  # An editor outside this container is never seen.
            editor.start(exit_with(client_process_id))

    @editor.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        editor.follow_folders()
        editor.start(diagnostics.follow_disk())
        editor.start(state.follow_clock())

    @editor.feature(types.SHUTDOWN)
    async def shutdown(_: None) -> None:
        await editor.stop()

    @editor.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def settings_changed(params: types.DidChangeConfigurationParams) -> None:
        on_save.configure(params.settings)

    @editor.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    def folders_changed(_: types.DidChangeWorkspaceFoldersParams) -> None:
        editor.follow_folders()

    @editor.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        editor.note_text(params.text_document.uri)
        state.send_soon()  # The file may be the first of its repository.
        refresh(params.text_document.uri)

    @editor.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        editor.note_text(params.text_document.uri)
        editor.typed.set()
        refresh(params.text_document.uri)

    @editor.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        editor.note_closed(params.text_document.uri)
        refresh(params.text_document.uri)

    @editor.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        uri = params.text_document.uri
        editor.note_text(uri)
        if found := editor.locate(uri) or editor.locate_opened(uri):
            found[0].note_save()
        on_save.note_save(uri)

    @editor.feature(types.TEXT_DOCUMENT_HOVER)
    async def hovered(params: types.HoverParams) -> types.Hover | None:
        found, line = editor.locate(params.text_document.uri), params.position.line
        return details.hover(await diagnostics.at(*found, line, line)) if found else None

    @editor.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=actions.KINDS))
    async def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        if (found := editor.locate(params.text_document.uri)) is None:
            return []
        findings = await diagnostics.at(*found, params.range.start.line, params.range.end.line)
        return actions.code_actions(editor, *found, params, findings)

    editor.start_io(stdout=cast(BinaryIO, EditorOutput()))


def _register(editor: Editor, name: str, command: Command) -> None:
    @editor.command(f"agentd.{name}")
    async def execute(*arguments: Any) -> object:
        argument = arguments[0] if arguments and isinstance(arguments[0], dict) else {}
        try:
            result = await editor.track(asyncio.ensure_future(command(editor, editor.link_for(argument), argument)))
        except asyncio.CancelledError:  # The editor is quitting.
            return None
        except AgentdError as error:
            editor.complain(error)
            return None
        return True if result is None else result
