"""Everything that lives as long as the daemon does."""

from __future__ import annotations

import asyncio
import logging
import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agentd import __version__, paths
from agentd.codebase import index
from agentd.codebase.indexer import Indexer
from agentd.codebase.secret_files import SecretFiles
from agentd.daemon.retention import retention_days
from agentd.errors import AgentdError
from agentd.git.pool import IDLE_WORKTREES, WorktreePool
from agentd.git.repository import Repository
from agentd.jobs.approvals import Approvals
from agentd.jobs.job import despite_a_full_disk
from agentd.jobs.scheduler import Scheduler
from agentd.mcp.servers import Servers
from agentd.model.connections import Connections
from agentd.proposals.applier import Applier
from agentd.proposals.proposals import finished, take_over_refs
from agentd.review.jobs import Reviews
from agentd.settings.schema import Settings
from agentd.store import layout
from agentd.store.database import is_damage
from agentd.store.proposals import Proposals
from agentd.store.spending import Spending
from agentd.store.store import Store
from agentd.store.transcripts import Transcripts
from agentd.wire import PROTOCOL

if TYPE_CHECKING:
    from agentd.jobs.session import ClientSession
    from agentd.runner.job_agents import JobAgents
    from agentd.runner.start import StartedJob

_TIDY_SECONDS = 3600

_log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, common_dir: Path) -> None:
        self.folder = Path(paths.state_dir(str(common_dir)))
        layout.claim(self.folder)
        self._installed = _installation()
        self.repository = Repository(common_dir)
        self.watchers: set[asyncio.Event] = set()
        self.store = Store(self.folder)
        self.transcripts = Transcripts(self.folder / "transcripts")
        self.scheduler = Scheduler(self.store, self.transcripts, self.explain)
        self.scheduler.on_event = lambda _: self.changed()
        self.pool = WorktreePool(self.repository)
        self.indexer = Indexer(self.folder / index.FILE_NAME, self.repository)
        self.secret_files = SecretFiles(self.repository, self.indexer.path)
        self.connections = Connections(Path(paths.cache_home(os.environ)))
        self.reviews = Reviews(self.repository, self.store, self.scheduler, self.indexer, self.changed)
        self.approvals = Approvals()
        self.proposals = Proposals(self.folder / "proposals", self.changed)
        self.applier = Applier(self.repository, self.proposals)
        self.fixes: dict[frozenset[str], StartedJob] = {}
        """The latest fix of each set of findings that is still under way."""
        self.servers = Servers()
        self.conversations = self.folder / "conversations"
        self.running_agents: dict[str, JobAgents] = {}
        """By job."""
        self.idle_chats: dict[str, asyncio.TimerHandle] = {}
        self.summarizing: dict[str, str] = {}
        """By proposal: when its summary is due, and the job that makes it."""
        self.requests: set[asyncio.Task[None]] = set()
        """The clients' requests that are being served."""
        self.stopping = asyncio.Event()
        self.started = time.time()
        self.last_visit = time.monotonic()
        self._visitor: ClientSession | None = None
        self._settings = Settings()
        self._retention_days: float | None = None
        """None unless the latest client's settings could be read: the default may be shorter than the user's."""
        self._spending: dict[Path, Spending] = {}
        self._next_tidy = 0.0
        self._freeing_is_due = False
        self._note_damage(self.store.damaged_copy)
        try:
            take_over_refs(self.repository)
        except (AgentdError, OSError) as error:
            self.warn(f"could not remove refs/agentd, which `git push --mirror` would send: {error}")
        for warning in self.applier.recover():
            self.warn(warning)

    def identity(self) -> dict[str, object]:
        return {"pid": os.getpid(), "version": __version__, "protocol": PROTOCOL}

    @property
    def replaced(self) -> bool:
        """Whether agentd has been reinstalled or removed, so that a late import would mix two versions."""
        return self._installed != _installation()

    def changed(self) -> None:
        """Something that editors show may be different now."""
        for watcher in self.watchers:
            watcher.set()

    def visit(self, client: ClientSession) -> None:
        self.last_visit = time.monotonic()
        self._visitor = client
        if self.scheduler.unsettled:
            with despite_a_full_disk():
                self._settle()

    def _settle(self) -> None:
        """Write the endings for which the disk had no room, or their proposals would be `working` until a restart."""
        ended = self.scheduler.unsettled
        for record in ended.values():
            self.store.save_job(record)
        if any(record.kind != "review" for record in ended.values()):
            for proposal in self.proposals.all():
                if proposal.state == "working" and proposal.jobs and (last := ended.get(proposal.jobs[-1])):
                    self.proposals.save(finished(proposal, last.reason))
        ended.clear()

    @property
    def settings(self) -> Settings:
        """The latest client's, for what the daemon does by itself."""
        self._read_latest_settings()
        return self._settings

    def _read_latest_settings(self) -> None:
        if visitor := self._visitor:
            self._visitor = self._retention_days = None
            with suppress(AgentdError):
                self._settings = visitor.merged().settings
                self._retention_days = retention_days(visitor.layers(), self.folder)

    def spending(self, state_folder: Path) -> Spending:
        if state_folder not in self._spending:
            self._spending[state_folder] = Spending(state_folder, self.repository.common_dir, self._note_damage)
        return self._spending[state_folder]

    def warn(self, text: str) -> None:
        """Kept in a file for the next client that shows it, as background work has nobody to tell."""
        _log.warning(text)
        with suppress(OSError), (self.folder / "warnings").open("a", errors="surrogateescape") as file:
            file.write(text + "\n")

    def take_warnings(self) -> list[str]:
        file = self.folder / "warnings"
        try:
            warnings = file.read_text(errors="surrogateescape").splitlines()
            file.unlink()
        except OSError:
            return []
        return warnings

    def explain(self, error: Exception) -> AgentdError:
        """Any failure as the user should meet it."""
        if isinstance(error, AgentdError):
            return error
        if is_damage(error):
            self.stopping.set()
            return AgentdError("agentd's database is damaged", "Run the command again: the next daemon recovers it.")
        if not self.folder.is_dir():
            return AgentdError("the repository was moved or deleted", "Run the command again from where it is now.")
        if self.replaced:
            return AgentdError("agentd was upgraded or removed while its daemon ran", "Run the command again.")
        _log.error("unexpected failure", exc_info=error)
        if isinstance(error, OSError | sqlite3.OperationalError):
            return AgentdError(str(error), "Check that the disk has room and that agentd's folders are writable.")
        return AgentdError(f"internal error: {error!r}", f"Please report it, with {self.folder / 'daemon.log'}.")

    def prune(self, days: float) -> dict[str, int]:
        # A new daemon's first answer does not wait for these.
        from agentd.orchestration.playbooks.runs import PlaybookRuns
        from agentd.orchestration.teams.retention import prune_teams
        from agentd.orchestration.workflows import journal
        from agentd.proposals.retention import prune_conversations, prune_proposals

        before = time.time() - days * 86400
        removed = self.store.prune(before) | {"proposals": prune_proposals(self.proposals, before)}
        prune_conversations(self.conversations, self.proposals, set(self.scheduler.jobs))
        removed["teams"] = prune_teams(self.folder, before, set(self.scheduler.jobs), self.warn)
        waiting = [each.conversation or each.id for each in self.proposals.all() if each.state in ("working", "ready")]
        removed["blackboards"] = PlaybookRuns(self.folder).prune(before, waiting)
        removed["workflows"] = journal.WorkflowRuns(self.folder).prune(before, self.scheduler.jobs, self.proposals)
        return removed | {"transcripts": self.transcripts.prune({job.id for job in self.store.jobs()})}

    def free_objects(self) -> int:
        """Delete the snapshots that no record needs: now, or else once the work that may be using some has ended."""
        from agentd.proposals.retention import free_objects

        self._freeing_is_due = bool(self.scheduler.jobs or self.requests - {asyncio.current_task()})
        return 0 if self._freeing_is_due else free_objects(self.repository, self.store, self.proposals)

    def free_objects_if_due(self) -> None:
        try:
            if self._freeing_is_due:
                self.free_objects()
        except Exception as error:
            self.explain(error)

    async def clear_leftovers(self) -> None:
        """After a crash every worktree goes, since one may still hold the secrets of `.worktreeinclude`."""
        folder = self.pool.folder(Path(paths.cache_home(os.environ)))
        with suppress(OSError):
            await self.pool.clear(folder, keep=0 if self.scheduler.interrupted else IDLE_WORKTREES)

    def tidy_now_and_then(self) -> None:
        self._read_latest_settings()
        if self._retention_days is not None and self._next_tidy <= time.monotonic():
            self._next_tidy = time.monotonic() + _TIDY_SECONDS
            try:
                self.prune(self._retention_days)
                self.free_objects()
            except Exception as error:
                self.explain(error)

    async def close(self) -> None:
        await self.indexer.close()
        await self.servers.close()
        with suppress(sqlite3.Error):
            self.store.close()
            for spending in self._spending.values():
                spending.close()

    def _note_damage(self, copy: Path | None) -> None:
        if copy:
            self.warn(
                f"a database was damaged, and has been rebuilt from what could be read. Dismissals are kept; "
                f"run `agentd review` to bring back any missing findings. The damaged file is {copy}."
            )


def _installation() -> tuple[int, int] | None:
    """An installer writes every file anew, so one stands for all."""
    try:
        found = Path(paths.__file__).with_name("__init__.py").stat()
    except OSError:
        return None
    return found.st_ino, found.st_ctime_ns
