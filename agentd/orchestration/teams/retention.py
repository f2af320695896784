"""Delete the teams that have not run for a long time."""

from __future__ import annotations

from contextlib import suppress

from agentd.errors import AgentdError
from agentd.jobs.state import DaemonState
from agentd.store.team_files.team import all_team_files

KEPT_REVIEW_TEAMS = 10


def prune(daemon: DaemonState, before: float) -> dict[str, int]:
    removed = reviews = 0
    for team_files in all_team_files(daemon.folder, daemon.warn):
        with suppress(AgentdError, OSError):
            roster = team_files.roster()
            reviews += roster.kind == "review"
            surplus = roster.kind == "review" and reviews > KEPT_REVIEW_TEAMS
            if roster.job not in daemon.scheduler.jobs and (surplus or team_files.folder.stat().st_mtime < before):
                team_files.delete()
                removed += 1
    return {"teams": removed}
