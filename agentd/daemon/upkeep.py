"""What the daemon does by itself between requests: recover from a full disk, and remove what is old."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agentd import files, paths
from agentd.daemon.features import functions_for
from agentd.errors import AgentdError
from agentd.git.pool import IDLE_WORKTREES
from agentd.jobs.job import despite_a_full_disk
from agentd.jobs.session import ClientSession
from agentd.jobs.state import DaemonState
from agentd.settings.layers import Layer, exclude_local_file, merge
from agentd.settings.schema import Settings

_TIDY_SECONDS = 3600


class Upkeep:
    """The daemon's housekeeping. It follows the settings of the latest client, as the daemon has none of its own."""

    def __init__(self, daemon: DaemonState) -> None:
        self._daemon = daemon
        self.last_visit = time.monotonic()
        self._visitor: ClientSession | None = None
        self._idle_minutes = Settings().idle_minutes
        self._retention_days: float | None = None
        """This is None unless the latest client's settings could be read, as the default may be shorter."""
        self._next_tidy = 0.0

    def visit(self, client: ClientSession) -> None:
        self.last_visit, self._visitor = time.monotonic(), client
        if client.root:
            with suppress(OSError):  # `agentd init` reports this.
                exclude_local_file(self._daemon.repository.common_dir)
        if ended := self._daemon.scheduler.unsettled:
            with despite_a_full_disk():
                for record in ended.values():
                    self._daemon.store.save_job(record)
                for repeat_writes in functions_for("after_full_disk"):
                    repeat_writes(self._daemon, ended)
                ended.clear()

    def idle_seconds(self) -> float:
        """Return how long the daemon should wait for a client before it stops."""
        self._read_latest_settings()
        return self._idle_minutes * 60

    async def clear_leftovers(self) -> None:
        """Remove surplus worktrees. After a crash all go, since one may still hold secrets from `.worktreeinclude`."""
        pool, crashed = self._daemon.pool, bool(self._daemon.scheduler.interrupted)
        with suppress(OSError):
            await pool.clear(pool.folder(Path(paths.cache_home(os.environ))), keep=0 if crashed else IDLE_WORKTREES)

    def while_idle(self) -> None:
        """Do the work that was put off. Call this only while no job or request is under way."""
        try:
            while self._daemon.when_idle:
                self._daemon.when_idle.pop()(self._daemon)
        except Exception as error:
            self._daemon.explain(error)

    def tidy_now_and_then(self) -> None:
        self._read_latest_settings()
        if self._retention_days is not None and self._next_tidy <= time.monotonic():
            self._next_tidy = time.monotonic() + _TIDY_SECONDS
            try:
                prune(self._daemon, self._retention_days)
            except Exception as error:
                self._daemon.explain(error)

    def _read_latest_settings(self) -> None:
        if visitor := self._visitor:
            self._visitor = self._retention_days = None
            with suppress(AgentdError):
                self._idle_minutes = visitor.merged().settings.idle_minutes
                self._retention_days = retention_days(visitor.layers(), self._daemon.folder)


def prune(daemon: DaemonState, days: float) -> dict[str, int]:
    """Remove what is older than so many days, and return how many of each kind went."""
    before = time.time() - days * 86400
    removed = daemon.store.prune(before)
    for prune_feature in functions_for("prune"):
        removed |= prune_feature(daemon, before)
    return removed | {"transcripts": daemon.transcripts.prune({job.id for job in daemon.store.jobs()})}


def retention_days(layers: Sequence[Layer], state_folder: Path) -> float:
    """Return the user's `retentionDays`, or a longer one that the repository has asked for since that was set.

    The longer one is remembered, or checking out a branch without it would delete what it had kept.
    """
    own = merge([layer for layer in layers if not layer.from_repository], frozenset()).settings.retention_days
    record = state_folder / "retention.json"
    remembered = own
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(record.read_bytes())
        if stored["own"] == own:
            remembered = float(stored["longest"])
        else:
            record.unlink()
    longest = max([remembered, *(float(layer.values.get("retentionDays", 0)) for layer in layers)])
    if longest > remembered:
        with suppress(AgentdError):  # A full disk must not stop the clean-up that makes room.
            files.write(record, json.dumps({"own": own, "longest": longest}).encode())
    return longest
