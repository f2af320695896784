"""One team's files: its roster, and the way to its tasks and mail. Safe between threads and processes."""

from __future__ import annotations

import logging
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic_core import from_json

from agentd.errors import AgentdError, UsageError
from agentd.files import sync
from agentd.protocol.teams import Member, Roster
from agentd.store.team_files.files import (
    NAME,
    Report,
    SharedFolder,
    cause,
    check_name,
    names,
    no_team,
    stamp,
    unusable,
)
from agentd.store.team_files.mail import Mailboxes
from agentd.store.team_files.tasks import Tasks

FORMAT = 1
_CONFIG = "config.json"
_log = logging.getLogger(__name__)


class TeamFiles:
    def __init__(self, state_folder: Path, name: str, report: Report = _log.warning) -> None:
        self.name = check_name(name)
        self.folder = state_folder / "teams" / name
        self._teams = SharedFolder(self.folder.parent, state_folder, report)
        self._own = SharedFolder(self.folder, self.folder, report)
        self._tasks = SharedFolder(state_folder / "tasks" / name, self.folder, report)
        self._inboxes = SharedFolder(self.folder / "inboxes", self.folder, report)
        self.tasks = Tasks(self._tasks)
        self.mail = Mailboxes(self._inboxes)

    def exists(self) -> bool:
        return any(name == _CONFIG or name.startswith(f"{_CONFIG}.damaged") for name in names(self.folder))

    def create(self, roster: Roster) -> None:
        data = self._checked(roster.model_copy(update={"created": roster.created or time.time()}))
        state_folder = self._teams.path.parent
        try:
            state_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise unusable(state_folder, error) from error
        with self._teams.locked():
            for other in names(self._teams.path):
                if other.lower() == self.name.lower() and TeamFiles(state_folder, other).exists():
                    raise UsageError(f"there is already a team named {other}", "Choose another name, or delete it.")
            self.folder.mkdir(exist_ok=True)
            with self._own.locked(), self._tasks.locked(), self._inboxes.locked():  # This makes the lock files.
                self._own.write(_CONFIG, data)
            for folder in (self._teams.path, self._tasks.path.parent, state_folder):
                sync(folder)

    def delete(self) -> None:
        self.roster()  # Refuses a team that is not there, or not ours to understand.
        with self._teams.locked(), self._own.locked(), self._tasks.locked(), self._inboxes.locked():
            # Tasks go first, so that a later team of this name inherits none, wherever this is cut short.
            for folder in (self._tasks.path, self.folder):
                shutil.rmtree(folder.with_name(".deleted"), ignore_errors=True)
                folder.rename(folder.with_name(".deleted"))
            for folder in (self._tasks.path, self.folder):
                shutil.rmtree(folder.with_name(".deleted"))

    def roster(self) -> Roster:
        return self._own.peek(_CONFIG, self._parse) or self.change(lambda roster: roster)

    def stamp(self) -> object:
        """A value that changes when the roster is written."""
        with suppress(OSError):
            return stamp((self.folder / _CONFIG).stat())
        return None

    def change(self, fn: Callable[[Roster], Roster]) -> Roster:
        """Replace the roster by what `fn` makes of it, under the lock."""
        with self._own.locked():
            if not self.exists():
                raise no_team(self.name)
            before = self._own.read(_CONFIG, self._parse)
            after = fn(before or Roster(name=self.name))
            if after != before:
                self._own.write(_CONFIG, self._checked(after))
            return after

    def add_member(self, member: Member) -> Roster:
        return self.change(lambda roster: roster.model_copy(update={"members": [*roster.members, member]}))

    def update_member(self, name: str, /, **changes: object) -> Roster:
        def updated(roster: Roster) -> Roster:
            if all(member.name != name for member in roster.members):
                raise UsageError(f"team {self.name} has no member named {name[:80]!r}")
            members = [
                member.model_copy(update=changes) if member.name == name else member for member in roster.members
            ]
            return roster.model_copy(update={"members": members})

        return self.change(updated)

    def _checked(self, roster: Roster) -> bytes:
        """Serialise a roster, and refuse one that would count as damaged when it is read back."""
        try:
            data = roster.model_dump_json(indent=2, warnings=False).encode() + b"\n"
            self._parse(data)
        except ValueError as error:
            raise UsageError(f"cannot save team {self.name}: {cause(error)}") from None
        return data

    def _parse(self, data: bytes) -> Roster:
        fields = from_json(data)
        if not isinstance(fields, dict):
            raise ValueError("it is not a JSON object")
        if isinstance(version := fields.get("format"), int) and version > FORMAT:
            raise AgentdError(f"team {self.name} was written by a newer agentd (format {version})", "Upgrade agentd.")
        roster = Roster.model_validate(fields | {"name": self.name})
        seen = set()
        for member in roster.members:
            if not NAME.fullmatch(member.name):
                raise ValueError(f"{member.name[:80]!r} is not a valid name: use 1 to 64 letters, digits, '-' and '_'")
            if member.name.lower() in seen:  # Some file systems would give the two one inbox.
                raise ValueError(f"there is already a member named {member.name}")
            seen.add(member.name.lower())
        return roster


def all_team_files(state_folder: Path, report: Report = _log.warning) -> list[TeamFiles]:
    """Return every team, newest first. A team that cannot be read is reported and left out."""
    created = {}
    for name in sorted(filter(NAME.fullmatch, names(state_folder / "teams"))):
        team_files = TeamFiles(state_folder, name, report)
        try:
            if team_files.exists():
                created[team_files] = team_files.roster().created
        except AgentdError as error:
            report(error.message)
    return sorted(created, key=created.__getitem__, reverse=True)
