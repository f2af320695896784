"""The workflow for one attempt at one item. A history holds no more than that, however many items a run has."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy

# Running workflows are replayed, so a change to what this one does needs a new name.
WORKFLOW, ACTIVITY = "agentd.item.v1", "agentd.attempt.v1"
LONGEST = timedelta(hours=24)
SILENCE = timedelta(seconds=15)
"""Without a heartbeat for this long, a worker is taken for dead."""


@workflow.defn(name=WORKFLOW, sandboxed=False)
class Item:
    @workflow.run
    async def run(self, assignment: dict[str, Any]) -> dict[str, Any]:
        """Run one attempt, and fail unless the item is complete: only a failed workflow's id can be used again."""
        try:
            attempt: dict[str, Any] = await workflow.execute_activity(
                ACTIVITY,
                assignment,
                start_to_close_timeout=LONGEST,
                heartbeat_timeout=SILENCE,
                retry_policy=RetryPolicy(maximum_attempts=1),  # Each attempt needs its own share of the budget.
            )
        except exceptions.ActivityError as error:
            beats = error.cause.last_heartbeat_details if isinstance(error.cause, exceptions.TimeoutError) else ()
            attempt = {"ending": "lost", "error": "its worker stopped answering", "pulse": beats[0] if beats else {}}
        if attempt["ending"] != "complete":
            raise exceptions.ApplicationError(attempt.get("error") or attempt["ending"], attempt)
        return attempt
