"""An editor for tests: pytest-lsp's client, with buffers that it keeps as a real editor would."""

import asyncio
import functools
import io
import time
from contextlib import asynccontextmanager
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path
from pytest_lsp import make_test_lsp_client

NOTIFICATIONS = (
    "state",
    "approval",
    "approvalEnded",
    "proposal",
    "show",
    "filesChanged",
    "transcript",
    "conflict",
    "markers",
    "notice",
)


def story(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    return run


def plain(value):
    """pygls gives an unknown notification's parameters as named tuples."""
    if hasattr(value, "_asdict"):
        return {key: plain(item) for key, item in value._asdict().items()}
    return list(map(plain, value)) if isinstance(value, list) else value


async def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        await asyncio.sleep(0.002)
    return value


class TestEditor:
    __test__ = False

    def __init__(self, project, encoding):
        self.project = project
        self.codec, self.unit = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2)}[encoding]
        self.client = make_test_lsp_client()
        # lsprotocol takes any code action that has a command for a bare command.
        converter = self.client.protocol._converter
        converter.register_structure_hook(
            types.Command | types.CodeAction, lambda value, _: converter.structure(value, types.CodeAction)
        )
        self.buffers, self.versions = {}, {}
        self.heard = {name: [] for name in NOTIFICATIONS}
        self.edits, self.prompts, self.answers = [], [], []
        self.ignores_prompts = self.is_killed = False
        self.on_edit = self.apply_edit
        for name in NOTIFICATIONS:
            self.client.feature(f"agentd/{name}")(self._listener(name))

        @self.client.feature(types.WORKSPACE_APPLY_EDIT)
        def apply_edit(params):
            self.edits.append(params.edit)
            return types.ApplyWorkspaceEditResult(self.on_edit(params.edit))

        @self.client.feature("agentd/save")
        def save(params):
            for uri in params.uris:
                Path(to_fs_path(uri)).write_bytes(self.buffers[uri].encode())
            return params.uris

        @self.client.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)
        async def prompt(params):
            self.prompts.append(params)
            await until(lambda: not self.ignores_prompts)
            return params.actions[self.answers.pop(0)] if self.answers else None

    def _listener(self, name):
        def listen(params):
            self.heard[name].append(plain(params))

        return listen

    def kill_server(self):
        self.is_killed = True
        self.client._server.kill()
        return False

    def uri(self, path):
        return (self.project.path / path).as_uri()

    def open(self, path, text=None):
        uri = self.uri(path)
        self.buffers[uri] = (self.project.path / path).read_bytes().decode("utf-8-sig") if text is None else text
        self.versions[uri] = 0
        self.client.text_document_did_open(
            types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "python", 0, self.buffers[uri]))
        )

    def close(self, path):
        self.client.text_document_did_close(
            types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(self.uri(path)))
        )

    def type(self, path, text):
        self._change(self.uri(path), text)

    def text(self, path):
        return self.buffers[self.uri(path)]

    def diagnostics(self, path):
        return list(self.client.diagnostics.get(self.uri(path), ()))

    @property
    def messages(self):
        offers = [f"agentd: {notice['message']}" for notice in self.heard["notice"]]
        return [shown.message for shown in self.client.messages] + offers

    @property
    def state(self):
        return self.heard["state"][-1]["repositories"][0] if self.heard["state"] else {}

    async def run(self, command, **argument):
        params = types.ExecuteCommandParams(f"agentd.{command}", [argument])
        return plain(await self.client.workspace_execute_command_async(params))

    async def actions(self, path, first, last=None):
        span = types.Range(types.Position(first, 0), types.Position(last or first, 0))
        document = types.TextDocumentIdentifier(self.uri(path))
        params = types.CodeActionParams(document, span, types.CodeActionContext([]))
        return {
            each.title.removeprefix("agentd: "): each
            for each in await self.client.text_document_code_action_async(params)
        }

    async def choose(self, action):
        assert action.edit is None
        params = types.ExecuteCommandParams(action.command.command, action.command.arguments)
        return await self.client.workspace_execute_command_async(params)

    def apply_edit(self, edit):
        if any(
            self.versions[change.text_document.uri] != change.text_document.version for change in edit.document_changes
        ):
            return False
        for change in edit.document_changes:
            text = self.buffers[change.text_document.uri]
            for each in reversed(change.edits):
                text = (
                    text[: self._offset(text, each.range.start)]
                    + each.new_text
                    + text[self._offset(text, each.range.end) :]
                )
            self._change(change.text_document.uri, text)
        return True

    def _offset(self, text, position):
        lines = [*io.StringIO(text, newline=""), ""]
        start = lines[position.line].encode(self.codec)[: position.character * self.unit].decode(self.codec)
        return sum(map(len, lines[: position.line])) + len(start)

    def _change(self, uri, text):
        self.buffers[uri] = text
        self.versions[uri] += 1
        document = types.VersionedTextDocumentIdentifier(self.versions[uri], uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))


@asynccontextmanager
async def editing(project, *, ours=True, encoding="utf-16", folders=(), options=None, prompts=True):
    editor = TestEditor(project, encoding)
    client = editor.client
    await client.start_io("agentd", "lsp", env=project.env, cwd="/")
    capabilities = types.ClientCapabilities(
        general=types.GeneralClientCapabilities(position_encodings=[encoding]),
        window=types.WindowClientCapabilities(
            work_done_progress=True,
            show_document=types.ShowDocumentClientCapabilities(True),
            show_message=types.ShowMessageRequestClientCapabilities() if prompts else None,
        ),
        workspace=types.WorkspaceClientCapabilities(
            apply_edit=True, workspace_edit=types.WorkspaceEditClientCapabilities(document_changes=True)
        ),
        experimental={"agentd": {"version": 1}} if ours else None,
    )
    roots = [types.WorkspaceFolder(path.as_uri(), path.name) for path in (project.path, *folders)]
    await client.initialize_session(
        types.InitializeParams(capabilities=capabilities, workspace_folders=roots, initialization_options=options)
    )
    try:
        yield editor
    finally:
        if not editor.is_killed:
            await client.shutdown_session()
        await client.stop()
