"""Keep track of the editor's checkouts and open files, and tell its user things in the ways that it offers."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import tempfile
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path
from pygls.workspace import TextDocument

from agentd import __version__
from agentd.encoding import decode
from agentd.errors import AgentdError, UsageError
from agentd.paths import LASTING_ORIGIN, locate
from agentd.terminal import one_line, visible
from agentd_lsp.link import Link
from agentd_lsp.markdown import sanitized, to_html
from agentd_lsp.notices import NextStep, as_notice, step_for
from agentd_lsp.text import DocumentText
from agentd_lsp.transport import Protocol

_MAX_FILE_BYTES = 4 << 20
_STOP_SECONDS = 10

T = TypeVar("T")

_log = logging.getLogger(__name__)


class Editor(LanguageServer):
    """The editor at the other end of the connection."""

    protocol: Protocol

    def __init__(self, on_change: Callable[[Link, set[str]], None]) -> None:
        """`on_change` is called when anything about a checkout has changed, with the paths whose findings may have."""
        # Whole texts, because pygls's copy of a document goes wrong after a form feed when it applies edits.
        super().__init__(
            "agentd", __version__, text_document_sync_kind=types.TextDocumentSyncKind.Full, protocol_cls=Protocol
        )
        self.links: dict[Path, Link] = {}
        self.on_change = on_change
        self.typed = asyncio.Event()
        """This is set whenever a buffer changes."""
        self._client_name = ""
        self._folders: dict[Path, Link | None] = {}
        self._open: dict[Path, str] = {}
        self._saved: dict[Path, str] = {}
        """The text of each open file when its buffer last agreed with the disk."""
        self._aliases: dict[Path, Path] = {}
        """The workspace folders that are reached through a symlink, by their real paths."""
        self._tasks: set[asyncio.Task[Any]] = set()

    @cached_property
    def is_ours(self) -> bool:
        """Whether the client speaks agentd's own notifications."""
        experimental = self.client_capabilities.experimental
        return isinstance(experimental, dict) and "agentd" in experimental

    @property
    def is_stock_neovim(self) -> bool:
        return self._client_name == "Neovim" and not self.is_ours

    @property
    def can_ask(self) -> bool:
        window = self.client_capabilities.window
        return self.is_ours or bool(window and window.show_message)

    def locate(self, uri: str) -> tuple[Link, str] | None:
        """Return the checkout that holds a file or folder, and its path there."""
        if (path := _real_path(uri)) is None:
            return None
        folder = next(candidate for candidate in (path, *path.parents) if candidate.is_dir())
        if self._folders.get(folder) is None:
            self._folders[folder] = self._link_at(folder)
        link = self._folders[folder]
        return (link, path.relative_to(link.root).as_posix()) if link and path.is_relative_to(link.root) else None

    def locate_opened(self, uri: str) -> tuple[Link, str] | None:
        """For a place in a proposal's worktree, return the checkout that it was opened from, and its path."""
        path = _real_path(uri)
        for folder in (path, *path.parents) if path else ():
            if (origin := _origin_of(folder)) and (found := self.locate(origin.as_uri())) and path:
                return found[0], path.relative_to(folder).as_posix()
        return None

    def link_for(self, argument: dict[str, Any]) -> Link:
        """Return the checkout that a command is about. A proposal or a job has one, and a finding can be in several."""
        name, uri = str(argument.get("id") or ""), str(argument.get("uri") or "")
        found, links = self.locate(uri) or self.locate_opened(uri), list(self.links.values())
        owners = [link for link in links if link.owns(name)]
        if found and (found[0] in owners or not owners):
            return found[0]
        if owners:
            return owners[0]
        links = [link for link in links if link.path_of(name)] or ([] if uri else links)
        if not links:
            raise UsageError("this is not a git repository", "Open a file of one.")
        if len(links) > 1:
            raise UsageError("several repositories are open, and the command names none", "Run it from a file of one.")
        return links[0]

    def follow_folders(self) -> None:
        """Serve just the checkouts that hold a workspace folder or an open file, or lie directly inside a folder."""
        # The keys of pygls's folders are unquoted, so a `#` or a `%` in one would be misread.
        uris = [folder.uri for folder in self.workspace.folders.values()] or [self.workspace.root_uri or ""]
        folders = [Path(name) for uri in uris if uri.startswith("file:") and (name := to_fs_path(uri))]
        self._aliases = {real: folder for folder in folders if (real := Path(os.path.realpath(folder))) != folder}
        for folder in folders:
            if self.locate(folder.as_uri()) is None:
                uris += [git_dir.parent.as_uri() for git_dir in folder.glob("*/.git")]
        uris += self._open.values()
        used = {found[0] for uri in uris if (found := self.locate(uri) or self.locate_opened(uri))}
        for link in used:
            self.on_change(link, set(link.finding_ids))
        for root, link in list(self.links.items()):
            if link not in used:
                link.close()
                del self.links[root]
                self._folders = {folder: owner for folder, owner in self._folders.items() if owner is not link}
                self.on_change(link, set())

    def note_client(self, client: types.ClientInfo | None) -> None:
        self._client_name = client.name if client else ""

    def note_text(self, uri: str) -> None:
        """Take note of a buffer that was opened, changed or saved."""
        if found := self.locate(uri):
            file, source = found[0].root / found[1], self.workspace.get_text_document(uri).source
            self._open[file] = uri
            if self.agrees_with_disk(file, source):
                self._saved[file] = source
            elif self._saved.get(file) != source:
                self._saved.pop(file, None)

    def note_closed(self, uri: str) -> None:
        self._open = {file: open_uri for file, open_uri in self._open.items() if open_uri != uri}
        self._saved = {file: text for file, text in self._saved.items() if file in self._open}

    def uri(self, link: Link, path: str) -> str:
        """Return a file's URI as the editor spells it."""
        file = link.root / path
        spelt = (alias / file.relative_to(real) for real, alias in self._aliases.items() if file.is_relative_to(real))
        return self._open.get(file) or next(spelt, file).as_uri()

    def is_stale(self, link: Link, path: str) -> bool:
        """Tell whether a file has changed on disk under a buffer that the user has not modified.

        Such a buffer holds nothing of the user's and would undo that change, so its file counts as not open.
        """
        return link.root / path in self._open and self._buffer(link.root / path) is None

    def buffer_version(self, link: Link, path: str) -> int | None:
        """Return None unless the file is open."""
        buffer = self._buffer(link.root / path)
        return buffer.version if buffer else None

    def buffers(self, link: Link, paths: Iterable[str] | None = None) -> dict[str, str]:
        """Return the text of a checkout's open files, or of those that are among `paths`."""
        if paths is None:
            paths = [found[1] for uri in self._open.values() if (found := self.locate(uri)) and found[0] is link]
        texts = {path: buffer.source for path in paths if (buffer := self._buffer(link.root / path))}
        return {path: text for path, text in texts.items() if len(text) <= _MAX_FILE_BYTES}

    def unsaved(self, link: Link, paths: Iterable[str] | None = None) -> list[str]:
        """List the open files that have unsaved work, or those of them that are among `paths`."""
        buffers = self.buffers(link, paths)
        return [path for path, text in buffers.items() if not self.agrees_with_disk(link.root / path, text)]

    def text(self, link: Link, path: str) -> DocumentText:
        """Return a file's text from its buffer, or else from disk."""
        buffer = self._buffer(link.root / path)
        return self._document_text(buffer.source if buffer else _read(link.root / path) or "")

    def agrees_with_disk(self, file: Path, source: str) -> bool:
        on_disk = _read(file)
        return on_disk is not None and self._document_text(source).reads(on_disk)

    async def save(self, uris: list[str]) -> list[str]:
        """Have the editor save some buffers, and return those that it did. LSP gives a plain client no way to."""
        if uris and self.is_ours:
            with suppress(JsonRpcException):
                saved = list(await self.protocol.send_request_async("agentd/save", {"uris": uris}) or ())
                for uri in saved:
                    self.note_text(uri)
                return saved
        return []

    def opened_buffers(self, link: Link) -> list[str]:
        """Return the URIs of the buffers in the worktrees of a checkout's proposals."""
        uris = [document.uri for document in self.workspace.text_documents.values()]
        return [uri for uri in uris if (found := self.locate_opened(uri)) and found[0] is link]

    async def save_opened(self, link: Link) -> None:
        """Save what was typed in the worktrees of a checkout's proposals, since only saved text joins a proposal."""
        await self.save(self.opened_buffers(link))

    def say(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.window_show_message(types.ShowMessageParams(kind, f"agentd: {as_notice(message)}"))

    def warn(self, message: str) -> None:
        self.say(message, types.MessageType.Warning)

    def offer(
        self, link: Link | None, message: str, step: NextStep, kind: types.MessageType = types.MessageType.Info
    ) -> None:
        """Say something together with its next step. A plain client gets the message alone."""
        if not self.is_ours:
            self.say(message, kind)
            return
        argument = {"uri": link.root.as_uri(), **step.argument} if link else step.argument
        button = {"title": step.title, "command": f"agentd.{step.command}", "argument": argument}
        self.protocol.notify("agentd/notice", {"type": kind.value, "message": as_notice(message), **button})

    async def ask(self, message: str, choices: Sequence[str], kind: types.MessageType) -> str | None:
        """Return the user's choice, or None if the prompt was closed or not shown. `message` must be inert."""
        params = types.ShowMessageRequestParams(kind, f"agentd: {message}", list(map(types.MessageActionItem, choices)))
        with suppress(JsonRpcException):
            if self.can_ask and (chosen := await self.window_show_message_request_async(params)):
                return chosen.title
        return None

    def complain(self, error: AgentdError) -> None:
        if self.is_ours and (step := step_for(error)):
            self.offer(None, error.message, step, types.MessageType.Error)
        else:
            self.say(f"{error.message.rstrip('.')}. {error.hint}", types.MessageType.Error)

    async def show(self, title: str, text: str, ending: str = "txt", *, about: Mapping[str, str] | None = None) -> bool:
        """Put a longer text before the user, and return False if this editor has no way to.

        With the ending `md` the text is Markdown, and otherwise plain.
        `about` names the job and the root that a reply to the text goes to.
        """
        if self.is_ours:
            rendered = {"markdown": sanitized(text), "html": to_html(text)} if ending == "md" else {"html": None}
            self.protocol.notify("agentd/show", {"title": one_line(title), "text": text, **rendered, **(about or {})})
            return True
        window = self.client_capabilities.window
        if not (window and window.show_document and window.show_document.support):
            return False
        file = Path(self._scratch.name, f"{re.sub(r'[^A-Za-z0-9]+', '-', title)[:60]}.{ending}")
        # Vim would obey a modeline.
        file.write_text(re.sub(r"\b(vi|vim|Vim|ex)([<=>]?\d*):", r"\1\2 :", visible(text.replace("\r\n", "\n"))))
        params = types.ShowDocumentParams(file.as_uri(), take_focus=False)
        with suppress(JsonRpcException):
            return (await self.window_show_document_async(params)).success
        return False

    def start(self, work: Coroutine[None, None, object]) -> asyncio.Task[None]:
        """Carry on with something after the request that asked for it has been answered."""

        async def guarded() -> None:
            try:
                await work
            except AgentdError as error:
                self.complain(error)
            except Exception as error:
                _log.exception("unexpected failure")
                self.say(f"The language server has hit a bug: {error!r}", types.MessageType.Error)

        return self.track(asyncio.create_task(guarded()))

    def track(self, task: asyncio.Task[T]) -> asyncio.Task[T]:
        """Have `stop` end a task."""
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def stop(self) -> None:
        """Stop following jobs, which carry on in the daemon, and wait until a half-done apply has been taken back."""
        for link in self.links.values():
            link.close()
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_STOP_SECONDS)

    def _buffer(self, file: Path) -> TextDocument | None:
        if file not in self._open:
            return None
        buffer = self.workspace.get_text_document(self._open[file])
        is_stale = self._saved.get(file) == buffer.source and not self.agrees_with_disk(file, buffer.source)
        return None if is_stale else buffer

    def _document_text(self, source: str) -> DocumentText:
        return DocumentText(source, self.workspace.position_encoding or types.PositionEncodingKind.Utf16)

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="agentd-")

    def _link_at(self, folder: Path) -> Link | None:
        try:
            location = locate(str(folder))
        except AgentdError:
            return None
        if location.root is None or _origin_of(Path(location.root)):
            return None
        root = Path(location.root)
        if root not in self.links:
            self.links[root] = Link(location, self.on_change, self.say, self.buffers, self.buffer_version)
        return self.links[root]


def _real_path(uri: str) -> Path | None:
    name = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(os.path.realpath(name)) if name else None


def _origin_of(folder: Path) -> Path | None:
    """If a folder is a proposal's worktree, return the checkout that it was opened from."""
    with suppress(OSError):
        origin = Path(os.fsdecode((folder / LASTING_ORIGIN).read_bytes()))
        return origin if origin.is_absolute() else None
    return None


def _read(file: Path) -> str | None:
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= _MAX_FILE_BYTES:
            return decode(file.read_bytes()).text
    return None
