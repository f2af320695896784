"""The inboxes, and the archive that keeps them short."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter
from pydantic_core import from_json

from agentd.errors import AgentdError
from agentd.files import sync
from agentd.protocol.teams import Mail
from agentd.store.team_files.files import SharedFolder, check_name, check_text, names, put, stamp, stems

MAX_TEXT = 200_000
MAX_SUMMARY = 2_000
MAX_INBOX = 16_000_000
MAX_ARCHIVE = 16_000_000
MAX_READ = 16
MAX_READ_TEXT = 32_000
_INBOX = TypeAdapter(list[Mail], config=ConfigDict(defer_build=True))


class Mailboxes:
    def __init__(self, folder: SharedFolder) -> None:
        self._folder = folder
        self._archive = folder.path.with_name("archive")

    def send(self, to: str, sender: str, text: str, summary: str | None = None, **more: str) -> Mail:
        """Send a message, which is on the disk when this returns. `more` are further keys to file it with."""
        file, sender = _file(to), check_name(sender)
        check_text("message", text, MAX_TEXT)
        check_text("summary", summary, MAX_SUMMARY)
        with self._folder.locked():
            now = datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
            mail = Mail.model_validate({"from": sender, "text": text, "summary": summary, "timestamp": now, **more})
            data = _dump([*self._read(file), mail])
            if len(data) > MAX_INBOX:
                raise AgentdError(f"the inbox of {to} is full", "Wait until it has read its messages.")
            self._folder.write(file, data)
            return mail

    def unread(self, name: str) -> list[Mail]:
        file = _file(name)
        mails = self._folder.peek(file, _INBOX.validate_json)
        if mails is None and os.path.exists(self._folder.path / file):
            with self._folder.locked():
                mails = self._read(file)
        return [mail for mail in mails or () if not mail.read]

    def mark_read(self, name: str, mails: Sequence[Mail]) -> None:
        file, wanted = _file(name), Counter(map(_identity, mails))
        if not wanted:
            return
        with self._folder.locked():
            inbox = self._read(file)
            for index, mail in enumerate(inbox):
                if not mail.read and wanted[_identity(mail)]:
                    wanted[_identity(mail)] -= 1
                    inbox[index] = mail.model_copy(update={"read": True})
            read = [mail for mail in inbox if mail.read]
            if len(read) > MAX_READ or sum(len(mail.text) for mail in read) > MAX_READ_TEXT:
                self._move_to_archive(name, read, [mail for mail in inbox if not mail.read])
            elif inbox:
                self._folder.write(file, _dump(inbox))

    def stamps(self) -> dict[str, object]:
        """Return for each inbox, by its owner's name, a value that changes when the inbox is written."""
        found: dict[str, object] = {}
        for name in stems(self._folder.path, ".json"):
            with suppress(FileNotFoundError):
                found[name] = stamp(os.stat(f"{self._folder.path}/{name}.json"))
        return found

    def recent(self, limit: int) -> list[tuple[str, Mail]]:
        """Return the latest messages with their recipients, oldest first."""
        if limit <= 0 or not self._folder.path.is_dir():
            return []
        dated = []
        with self._folder.locked():
            self._undo_unfinished_moves()
            for name in sorted({*stems(self._folder.path, ".json"), *stems(self._archive, ".jsonl")}):
                mails = _tail(self._archive / f"{name}.jsonl", limit)
                mails = _tail(self._archive / f"{name}.jsonl.old", limit - len(mails)) + mails
                when = 0.0
                for mail in mails + self._read(_file(name)):
                    with suppress(ValueError, OverflowError):  # One with no usable time follows the one before it.
                        when = datetime.fromisoformat(mail.timestamp).timestamp()
                    dated.append((when, name, mail))
        return [(name, mail) for _, name, mail in sorted(dated, key=lambda entry: entry[0])[-limit:]]

    def _read(self, file: str) -> list[Mail]:
        return self._folder.read(file, _INBOX.validate_json, _salvage) or []

    def _move_to_archive(self, name: str, read: list[Mail], rest: list[Mail]) -> None:
        """Archive read messages. The new inbox's draft is named by the archive's length, so one rename commits both."""
        self._archive.mkdir(exist_ok=True)
        self._undo_unfinished_moves()
        archive = self._archive / f"{name}.jsonl"
        length = archive.stat().st_size if archive.exists() else 0
        if length > MAX_ARCHIVE:
            archive.replace(f"{archive}.old")
            length = 0
        draft = self._archive / f"{name}.{length}.draft"
        put(draft, _dump(rest))
        sync(self._archive)
        put(archive, "".join(f"{mail.model_dump_json()}\n" for mail in read).encode(), "ab")
        draft.replace(self._folder.path / _file(name))
        sync(self._folder.path)

    def _undo_unfinished_moves(self) -> None:
        for file in names(self._archive):
            match file.split("."):
                case [name, length, "draft"] if length.isdecimal():
                    with suppress(FileNotFoundError):
                        os.truncate(self._archive / f"{name}.jsonl", int(length))
                    (self._archive / file).unlink()


def _file(name: str) -> str:
    return f"{check_name(name)}.json"


def _identity(mail: Mail) -> tuple[str | None, ...]:
    return mail.sender, mail.text, mail.summary, mail.timestamp


def _dump(mails: list[Mail]) -> bytes:
    return _INBOX.dump_json(mails, indent=2) + b"\n"


def _salvage(data: bytes) -> bytes:
    """Return the messages of a damaged inbox that are still whole. Their senders were told that they arrived."""
    mails = []
    with suppress(ValueError, TypeError):
        for entry in from_json(data, allow_partial=True):
            with suppress(ValueError):
                if "read" in (mail := Mail.model_validate(entry)).model_fields_set:
                    mails.append(mail)
    return _dump(mails)


def _tail(archive: Path, count: int) -> list[Mail]:
    """Return an archive's last messages, reading from its end. Lines that are not messages are skipped."""
    mails: list[Mail] = []
    span = 8192
    with suppress(FileNotFoundError), archive.open("rb") as file:
        start = size = file.seek(0, os.SEEK_END)
        while start and len(mails) < count:
            start, span, mails = file.seek(max(0, size - span)), span * 4, []
            for line in reversed(file.read().splitlines()[bool(start) :]):
                with suppress(ValueError):
                    mails.append(Mail.model_validate_json(line))
                if len(mails) == count:
                    break
    return mails[::-1]
