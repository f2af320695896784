"""Connect one checkout to its daemon, and keep a copy of its state current through the daemon's restarts."""

from __future__ import annotations

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from agentd import async_client
from agentd.errors import AgentdError
from agentd.paths import Location, state_dir
from agentd.protocol import WAITING, Finding
from agentd.protocol.proposals import Standing
from agentd.protocol.status import Overview, ProposalBrief, StatusBrief, Update
from agentd.protocol.teams import TeamView
from agentd_hooks.state import inspect

Json = dict[str, Any]

_RECONNECT_SECONDS = 0.3
_LISTING_SECONDS = 3
_GATHER_SECONDS = 0.2
_LOOK_AT_HOOKS_SECONDS = 1
_LOOK_AT_FILES_SECONDS = 0.5


class Link:
    """One checkout, with what its daemon last said of it."""

    def __init__(
        self,
        location: Location,
        on_change: Callable[[Link, set[str]], None],
        warn: Callable[[str], None],
        buffers: Callable[[Link], dict[str, str]],
        version: Callable[[Link, str], int | None],
    ) -> None:
        """`on_change` gets the paths whose findings may have changed. `version` gives that of a file's buffer."""
        assert location.root is not None
        self.root = Path(location.root)
        self.common_dir = Path(location.common_dir)
        self.connected = False
        self.is_starting = True
        """Whether the first attempt to reach the daemon is still under way."""
        self.finding_ids: defaultdict[str, set[str]] = defaultdict(set)
        """The open findings of every branch, by path. Only `locate` can tell which of them a file holds now."""
        self.overview = Overview()
        self.status: StatusBrief | None = None
        """This is None until a daemon has worked it out, and again once that daemon has gone."""
        self.has_hooks: bool | None = None
        """Whether a hook reviews each push, once that is known."""
        self.teams: list[TeamView] = []
        self.standings: dict[str, Standing] = {}
        """How each proposal stood to the checkout when the daemon was last asked, by its id."""
        self._in_files: dict[str, tuple[ProposalBrief, ProposalBrief]] = {}
        """For each proposal with something applied: its brief in the overview, and the one that the files bear out."""
        self.accepted: dict[str, set[str]] = {}
        """The doubts about each proposal that the user last said yes to, by its id."""
        self.held: set[str] = set()
        """The files whose unsaved text went into a review, and is still unsaved."""
        self.transferring = asyncio.Lock()
        """An apply or undo holds this, since the daemon takes an unconfirmed one for dead when the next begins."""
        self._standings_due = asyncio.Event()
        self._location = location
        self._on_change = on_change
        self._warn = warn
        self._buffers = buffers
        self._version = version
        self._paths: dict[str, str] = {}
        self._closed = False
        self._updated = asyncio.Event()
        loops = (self._watch(), self._follow_standings(), self._follow_applied(), self._follow_hooks())
        self._tasks = list(map(asyncio.create_task, loops))

    @property
    def is_used(self) -> bool:
        """Whether agentd has ever run in this repository."""
        return os.path.isdir(state_dir(self._location.common_dir))

    @property
    def proposals(self) -> list[ProposalBrief]:
        """The overview's proposals, in which what has left the files and buffers since an apply is waiting again."""
        pairs = ((brief, self._in_files.get(brief.id)) for brief in self.overview.proposals)
        return [known[1] if known and known[0] == brief else brief for brief, known in pairs]

    def path_of(self, finding_id: str) -> str | None:
        return self._paths.get(finding_id)

    def proposal(self, proposal_id: str) -> ProposalBrief | None:
        return next((proposal for proposal in self.proposals if proposal.id == proposal_id), None)

    def owns(self, name: str) -> bool:
        """Tell whether a proposal, a job or a request with this id belongs to this checkout."""
        ids = [job.id for job in self.overview.jobs] + [approval.id for approval, _ in self.overview.approvals]
        ids += [self.overview.conversation.id] if self.overview.conversation else []
        return name in ids or self.proposal(name) is not None

    async def call(self, method: str, params: Json, on_event: Callable[[Json], None] | None = None) -> Json:
        """Make a call on a connection of its own, so that no job holds up anything else."""
        with closing(await async_client.connect(self._location)) as connection:
            if on_event:
                await connection.share_environment()
            answer = await connection.call(method, params, on_event)
        for warning in answer["warnings"]:
            self._warn(warning)
        return answer

    async def fetch(self, method: str, /, **params: object) -> Any:
        """Make a call that is no job, and return the value of its answer."""
        return (await self.call(method, params))["value"]

    async def locate(self, paths: Collection[str], buffers: Mapping[str, str]) -> list[Finding]:
        """Ask which findings some files hold, and on which lines. `buffers` stand in for the files on disk."""
        ids = [finding_id for path in paths for finding_id in self.finding_ids.get(path, ())]
        if not (ids or self.connected):  # Typing in a file without findings starts no daemon.
            return []
        located = await self.fetch("locate", paths=list(paths), ids=ids, buffers=buffers)
        return list(map(Finding.model_validate, located))

    async def current_status(self) -> StatusBrief:
        """Ask for the status, since the copy here can lag behind a job's answer."""
        return StatusBrief.model_validate(await self.fetch("status_brief"))

    async def brief_of(self, proposal_id: str) -> ProposalBrief:
        """Ask about a proposal, since the copy here can lag behind a job's answer."""
        buffers = self._buffers(self)
        return ProposalBrief.model_validate(await self.fetch("proposal_brief", id=proposal_id, buffers=buffers))

    async def standing_of(self, proposal_id: str) -> Standing:
        proposal = await self.fetch("proposals", id=proposal_id, buffers=self._buffers(self))
        return Standing.model_validate(proposal["standing"])

    async def ask_standings(self) -> None:
        listed = await self.fetch("proposals", buffers=self._buffers(self))
        shown = (row for row in listed if self.proposal(row["id"]))
        standings = {row["id"]: Standing.model_validate(row["standing"]) for row in shown}
        in_files = {}
        for brief in self._applied():
            is_present = brief.state == "applied" and brief.id in standings and standings[brief.id].applies == "present"
            if not is_present and (actual := await self.brief_of(brief.id)) != brief:
                in_files[brief.id], standings[brief.id] = (brief, actual), await self.standing_of(brief.id)
        self.standings, self._in_files = standings, in_files
        self._on_change(self, set())

    def note_save(self) -> None:
        """Look for conflicts that a save has brought or ended. That is slow, so it needs a proposal to look for."""
        if any(proposal.state in WAITING for proposal in self.proposals):
            self.refresh_standings()

    def refresh_standings(self) -> None:
        """Have the standings worked out again soon, as the user's files or the proposals have changed."""
        self._standings_due.set()

    async def wait_until_listed(self, proposal_id: str) -> None:
        """Wait briefly for the overview to list a proposal as waiting, so that it has actions once it is named."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LISTING_SECONDS):
                while not ((proposal := self.proposal(proposal_id)) and proposal.state in WAITING):
                    self._updated.clear()
                    await self._updated.wait()

    def note_finding(self, finding: Finding) -> set[str]:
        """Record which file a finding is in, and return the paths that this bears on."""
        if old_path := self._paths.pop(finding.id, None):
            self.finding_ids[old_path].discard(finding.id)
        if finding.state == "open":
            self._paths[finding.id] = finding.path
            self.finding_ids[finding.path].add(finding.id)
        return {finding.path, old_path or finding.path}

    def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()

    async def _follow_standings(self) -> None:
        while await self._standings_due.wait():
            await asyncio.sleep(_GATHER_SECONDS)
            self._standings_due.clear()
            if self.connected and self.overview.proposals:
                with suppress(AgentdError):
                    await self.ask_standings()

    def _applied(self) -> list[ProposalBrief]:
        return [brief for brief in self.overview.proposals if brief.state == "applied" or brief.has_taken_parts]

    async def _follow_applied(self) -> None:
        """Ask again once the files of applied proposals have changed and come to rest, in the editor or on disk."""
        seen, is_due = None, False
        while True:
            await asyncio.sleep(_LOOK_AT_FILES_SECONDS)
            paths = {path for brief in self._applied() for path in (*brief.files, *brief.taken_files)}
            stamps = {path: (self._version(self, path), file_stamp(self.root / path)) for path in paths}
            if (now := (self.connected, stamps)) != seen:
                seen, is_due = now, bool(paths)
            elif is_due:
                is_due = False
                self.refresh_standings()

    async def _follow_hooks(self) -> None:
        """Keep `has_hooks` current, which needs no daemon. Git is asked only when a file that bears on it changes."""
        folder, config, seen = self.common_dir / "hooks", self.common_dir / "config", None
        while True:
            # husky keeps its scripts one folder above those that git runs.
            files = (folder / "pre-push", folder.parent / "pre-push", config, self.root / "lefthook.yml")
            if (stamps := list(map(file_stamp, files))) != seen:
                seen = stamps
                with suppress(AgentdError, OSError):
                    found = await asyncio.to_thread(inspect, str(self.root))
                    folder, self.has_hooks = Path(found.directory), "pre-push" in found.active
                    self._on_change(self, set())
            await asyncio.sleep(_LOOK_AT_HOOKS_SECONDS)

    async def _watch(self) -> None:
        # A repository that has never used agentd gets no daemon for being opened, and a stopped one stays stopped.
        connect = async_client.connect if self.is_used else async_client.find
        # Each update is a callback of its own, so that a failure to show one is logged and the next still arrives.
        soon = asyncio.get_running_loop().call_soon

        def take_soon(notification: Json) -> None:
            soon(self._take_update, notification)

        while True:
            with suppress(AgentdError):
                if connection := await connect(self._location):
                    with closing(connection):
                        await connection.call("watch", {}, take_soon)
            soon(self._note_disconnected)
            connect = async_client.find
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _note_disconnected(self) -> None:
        """Forget what was running. The findings stay, since only a daemon can change them."""
        if (self.connected or self.is_starting) and not self._closed:
            self.connected = self.is_starting = False
            self.status, self.teams = None, []
            self.overview = self.overview.model_copy(update={"jobs": [], "approvals": []})
            self._on_change(self, set())

    def _take_update(self, notification: Json) -> None:
        if self._closed:
            return
        update = Update.model_validate(notification)
        changed: set[str] = set()
        if not self.connected:  # The first update has everything.
            changed = set(self.finding_ids)
            self.finding_ids, self._paths = defaultdict(set), {}
            self.connected, self.is_starting = True, False
        for finding in update.findings:
            changed |= self.note_finding(finding)
        if update.overview:
            if update.overview.unread != self.overview.unread:
                for unread in filter(None, (self.overview.unread, update.overview.unread)):
                    changed.update(unread.paths)
            if (update.overview.proposals, update.overview.history) != (self.overview.proposals, self.overview.history):
                self.refresh_standings()
            for proposal in update.overview.proposals:
                if (earlier := self.proposal(proposal.id)) and earlier.state == "working":
                    self.standings.pop(proposal.id, None)  # That was the standing of unfinished work.
            self.overview = update.overview
        self.status = update.status or self.status
        if update.teams is not None:
            self.teams = update.teams
        self._updated.set()
        self._on_change(self, changed)


def file_stamp(file: Path) -> object:
    """Return a value that changes when a file is written, replaced, removed or made executable."""
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_ino, found.st_ctime_ns, found.st_size
