"""Let go of teams that have not run for long."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agentd.errors import AgentdError
from agentd.store.team_files.team import all_team_files

KEPT_REVIEW_TEAMS = 10


def prune_teams(state_folder: Path, before: float, running: set[str], report: Callable[[str], None]) -> int:
    """Returns how many went."""
    removed = reviews = 0
    for team_files in all_team_files(state_folder, report):
        with suppress(AgentdError, OSError):
            roster = team_files.roster()
            reviews += roster.kind == "review"
            surplus = roster.kind == "review" and reviews > KEPT_REVIEW_TEAMS
            if roster.job not in running and (surplus or team_files.folder.stat().st_mtime < before):
                team_files.delete()
                removed += 1
    return removed
