"""An agent's conversation on disk, where saving a turn costs what the turn added and not what came before it."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentd.files import append_line, make_folder, replacing
from agentd.protocol import Data, Shortfall
from agentd.store.records import dump


class SavedConversation(Data):
    system: str
    tools: list[dict[str, Any]]
    messages: list[Any]
    requests: list[str]
    """What the user asked for, in their words."""
    state: dict[str, Any] = {}
    agent: str | None = None
    """The name of the agent definition that the conversation follows."""
    model: str | None = None
    seen: dict[str, str] = {}
    rules: dict[str, str] = {}
    unmerged: dict[str, str] = {}
    """The proposal of each sub-agent that has a worktree of its own."""
    awaited: list[str] = []
    """The background agents that have not reported yet."""
    under_way: dict[str, str] = {}
    """The prompt of each sub-agent that had not ended, by its name."""
    unread_reports: list[str] = []
    """The reports of background agents that have not reached the conversation yet."""
    unfinished: list[Shortfall] = []
    """The work that sub-agents left half done in the proposal."""
    prompts: dict[str, str] = {}
    """The prompt of each sub-agent that left work half done, by its name."""


class ConversationFile:
    """The first line holds a whole conversation. Each later one holds the fields and messages that have changed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._saved: SavedConversation | None = None
        self._size = self._first_line_size = 0

    def load(self) -> SavedConversation | None:
        """Return the conversation as of the last line that can be read, since a crash may have torn one."""
        fields: dict[str, Any] = {"messages": []}
        with suppress(OSError, ValueError, TypeError, KeyError), self._path.open(errors="replace") as file:
            for changes in map(json.loads, file):
                fields["messages"][changes.get("unchanged", 0) :] = changes["messages"]
                fields |= changes | {"messages": fields["messages"]}
        with suppress(ValueError):
            return SavedConversation.model_validate(fields)
        return None

    def save(self, conversation: SavedConversation) -> None:
        if changes := self._changes_to_append(conversation):
            append_line(self._path, json.dumps(changes))
        else:
            for folder in reversed(self._path.parents[:2]):
                make_folder(folder)
            with replacing(self._path, sole_writer=True) as file:
                self._first_line_size = file.write(dump(conversation).encode())
        self._saved, self._size = conversation, self._path.stat().st_size

    def _changes_to_append(self, conversation: SavedConversation) -> dict[str, Any] | None:
        """Return the next line, or None if the file must be written anew."""
        saved = self._saved
        is_as_left = self._path.exists() and self._path.stat().st_size == self._size
        if saved is None or not is_as_left or self._size > 2 * self._first_line_size:
            return None
        # A message is never changed in place. When a secret becomes known all are replaced, and no old line may stay.
        same = [old is new for old, new in zip(saved.messages, conversation.messages, strict=False)]
        unchanged = [*same, False].index(False)
        if unchanged < max(len(saved.messages) - 1, 1):
            return None
        changed = {name for name, value in conversation if name != "messages" and value != getattr(saved, name)}
        added = {"unchanged": unchanged, "messages": conversation.messages[unchanged:]}
        return conversation.model_dump(include=changed) | added
