"""The editor as this server knows it: its checkouts and open files, and ways to tell its user something."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import tempfile
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from agentd import __version__
from agentd.encoding import decode
from agentd.errors import AgentdError, UsageError
from agentd.paths import locate
from agentd.terminal import one_line, visible
from agentd_lsp.link import Link
from agentd_lsp.text import DocumentText

_MAX_FILE_BYTES = 4 << 20

_log = logging.getLogger(__name__)


class Editor(LanguageServer):
    def __init__(self) -> None:
        # Whole texts, because pygls's copy of a document goes wrong after a form feed when it applies edits.
        super().__init__("agentd", __version__, text_document_sync_kind=types.TextDocumentSyncKind.Full)
        self.links: dict[Path, Link] = {}
        self.on_change: Callable[[Link, set[str]], None] = lambda link, paths: None
        self.review_on_save = False
        self.client_name = ""
        self.typed = asyncio.Event()
        """Set whenever a buffer changes."""
        self._folders: dict[Path, Link | None] = {}
        self._open: dict[Path, str] = {}
        self._aliases: dict[Path, Path] = {}
        """The workspace folders that are reached through a symlink, by their real paths."""
        self._tasks: set[asyncio.Task[None]] = set()

    @cached_property
    def is_ours(self) -> bool:
        """Whether the client speaks agentd's own notifications."""
        experimental = self.client_capabilities.experimental
        return isinstance(experimental, dict) and "agentd" in experimental

    @property
    def is_stock_neovim(self) -> bool:
        return self.client_name == "Neovim" and not self.is_ours

    def locate(self, uri: str) -> tuple[Link, str] | None:
        """The checkout that holds a file or folder, and its path there."""
        if not uri.startswith("file:") or (name := to_fs_path(uri)) is None:
            return None
        path = Path(os.path.realpath(name))
        folder = next(each for each in (path, *path.parents) if each.is_dir())
        if self._folders.get(folder) is None:
            self._folders[folder] = self._link_at(folder)
        link = self._folders[folder]
        return (link, path.relative_to(link.root).as_posix()) if link and path.is_relative_to(link.root) else None

    def link_for(self, argument: dict[str, Any]) -> Link:
        """The checkout that a command is about."""
        found = self.locate(str(argument.get("uri") or ""))
        if found and ("id" not in argument or found[0].knows(str(argument["id"]))):
            return found[0]
        links = [link for link in self.links.values() if link.knows(str(argument.get("id")))]
        if not links and found:
            return found[0]
        if not links and not argument.get("uri"):
            links = list(self.links.values())
        if not links:
            raise UsageError("this is not a git repository", "Open a file of one.")
        if len(links) > 1 and "id" not in argument:
            raise UsageError("which repository is meant?", "Open a file of one.")
        return links[0]

    def follow_folders(self) -> None:
        """Serve the checkouts that hold a workspace folder or an open file, or lie just inside a folder. No others."""
        uris = list(self.workspace.folders or filter(None, [self.workspace.root_uri]))
        folders = [Path(name) for uri in uris if uri.startswith("file:") and (name := to_fs_path(uri))]
        self._aliases = {real: folder for folder in folders if (real := Path(os.path.realpath(folder))) != folder}
        for folder in folders:
            if self.locate(folder.as_uri()) is None:
                uris += [each.parent.as_uri() for each in folder.glob("*/.git")]
        used = {found[0] for uri in (*uris, *self._open.values()) if (found := self.locate(uri))}
        for link in used:
            self.on_change(link, set(link.findings))
        for root, link in list(self.links.items()):
            if link not in used:
                link.close()
                del self.links[root]
                paths, link.findings = set(link.findings), {}
                self._folders = {folder: each for folder, each in self._folders.items() if each is not link}
                self.on_change(link, paths)

    def opened(self, uri: str) -> None:
        if found := self.locate(uri):
            self._open[found[0].root / found[1]] = uri

    def closed(self, uri: str) -> None:
        self._open = {path: each for path, each in self._open.items() if each != uri}

    def uri(self, link: Link, path: str) -> str:
        """As the editor spells it."""
        file = link.root / path
        spelt = (alias / file.relative_to(real) for real, alias in self._aliases.items() if file.is_relative_to(real))
        return self._open.get(file) or next(spelt, file).as_uri()

    def buffer_version(self, link: Link, path: str) -> int | None:
        """None unless the file is open."""
        uri = self._open.get(link.root / path)
        return None if uri is None else self.workspace.get_text_document(uri).version

    def buffers(self, link: Link) -> dict[str, str]:
        texts = {
            found[1]: self.workspace.get_text_document(uri).source
            for uri in self._open.values()
            if (found := self.locate(uri)) and found[0] is link
        }
        return {path: text for path, text in texts.items() if len(text) <= _MAX_FILE_BYTES}

    def text(self, link: Link, path: str) -> DocumentText:
        """From its buffer, or else from disk."""
        source, file = "", link.root / path
        if uri := self._open.get(file):
            source = self.workspace.get_text_document(uri).source
        else:
            with suppress(OSError):
                if file.is_file() and file.stat().st_size <= _MAX_FILE_BYTES:
                    source = decode(file.read_bytes()).text
        return DocumentText(source, self.workspace.position_encoding or types.PositionEncodingKind.Utf16)

    def say(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.window_show_message(types.ShowMessageParams(kind, f"agentd: {inert(message)}"))

    async def ask(self, message: str, choices: Sequence[str], kind: types.MessageType) -> str | None:
        """`message` must be inert. None if the prompt was closed."""
        params = types.ShowMessageRequestParams(kind, f"agentd: {message}", list(map(types.MessageActionItem, choices)))
        chosen = await self.window_show_message_request_async(params)
        return chosen.title if chosen else None

    def complain(self, error: AgentdError) -> None:
        self.say(f"{error.message.rstrip('.')}. {error.hint}".strip(), types.MessageType.Error)

    async def show(self, title: str, text: str, ending: str = "txt") -> bool:
        """Put a longer text before the user, as plain text. False if this editor has no way to."""
        if self.is_ours:
            self.protocol.notify("agentd/show", {"title": one_line(title), "text": text})
            return True
        window = self.client_capabilities.window
        if not (window and window.show_document and window.show_document.support):
            return False
        file = Path(self._scratch.name, f"{re.sub(r'[^A-Za-z0-9]+', '-', title)[:60]}.{ending}")
        # Vim would obey a modeline.
        file.write_text(re.sub(r"\b(vi|vim|Vim|ex)([<=>]?\d*):", r"\1\2 :", visible(text.replace("\r\n", "\n"))))
        return (
            await self.window_show_document_async(types.ShowDocumentParams(file.as_uri(), take_focus=False))
        ).success

    def start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """Carry on with something after the request that asked for it has been answered."""

        async def guarded() -> None:
            try:
                await work
            except AgentdError as error:
                self.complain(error)
            except Exception as error:
                _log.exception("unexpected failure")
                self.say(f"internal error: {error!r}", types.MessageType.Error)

        task = asyncio.create_task(guarded())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="agentd-")

    def _link_at(self, folder: Path) -> Link | None:
        try:
            location = locate(str(folder))
        except AgentdError:
            return None
        if location.root is None:
            return None
        root = Path(location.root)
        if root not in self.links:
            self.links[root] = Link(location, lambda link, paths: self.on_change(link, paths), self.say)
        return self.links[root]


def inert(text: str) -> str:
    """For a message, in which VS Code would turn `[text](command:...)` into a link and `$(name)` into an icon."""
    return one_line(text.replace("\n", " ")).replace("](", "] (").replace("$(", "$\u200b(")
