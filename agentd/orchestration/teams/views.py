"""Put a team's files together with what only the daemon knows: whether it runs, who waits, and what it has cost."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from agentd.errors import AgentdError, UsageError
from agentd.jobs.state import DaemonState
from agentd.orchestration.teams import render
from agentd.orchestration.teams.listing import blockers
from agentd.protocol import JobRecord, Proposal, Usage
from agentd.protocol.teams import Mail, Member, MemberView, MessageView, Task, TaskView, TeamView
from agentd.secrets import mask_all
from agentd.store.team_files.team import TeamFiles


async def views(daemon: DaemonState, all_team_files: list[TeamFiles], *, messages: int = 0) -> list[TeamView]:
    """Return a view of each team, but for those that have been deleted meanwhile."""
    # A job that ends during the reading counts as running, since its last writes may have been missed.
    running = set(daemon.scheduler.jobs)
    proposals = await asyncio.to_thread(daemon.proposals.all) if all_team_files else []
    found = []
    for team_files in all_team_files:
        try:
            found.append(await _view(daemon, team_files, running, proposals, messages))
        except (AgentdError, OSError):
            if team_files.exists():
                raise
    return found


async def _view(
    daemon: DaemonState, team_files: TeamFiles, live: set[str], proposals: list[Proposal], messages: int
) -> TeamView:
    roster, tasks, mail = await asyncio.to_thread(
        lambda: (team_files.roster(), team_files.tasks.all(), team_files.mail.recent(messages))
    )
    running, job = roster.job in live or roster.job in daemon.scheduler.jobs, _record(daemon, roster.job)
    made = [proposal for proposal in proposals if roster.conversation and proposal.conversation == roster.conversation]
    runs = (_record(daemon, name) for name in {roster.job, *(name for proposal in made for name in proposal.jobs)})
    asking = {approval.agent for approval in daemon.approvals.pending() if approval.job == roster.job}
    # Jobs also count what no member spent, but their records are pruned in time.
    totals = (run.usage for run in runs if run), (member.usage for member in roster.members)
    waiting = blockers(tasks)
    view = TeamView(
        **roster.model_dump(include={"name", "kind", "goal", "job", "created"}),
        state="running" if running else job.state if job else "ended",
        reason=job.reason if job else None,
        members=[_member(member, tasks, asking, job, running=running) for member in roster.members],
        tasks=[TaskView.model_validate(task.model_dump() | {"openBlockers": waiting[task.id]}) for task in tasks],
        messages=[_message(*addressed) for addressed in mail],
        usage=max((sum(usages, Usage()) for usages in totals), key=lambda usage: usage.cost_usd),
        proposals=[proposal for proposal in made if proposal.waiting or proposal.state == "applied"],
    )
    return await asyncio.to_thread(lambda: TeamView.model_validate(mask_all(view.model_dump())))


def _record(daemon: DaemonState, job: str | None) -> JobRecord | None:
    with suppress(UsageError):
        return daemon.store.job(job) if job else None
    return None


def _member(member: Member, tasks: list[Task], asking: set[str], job: JobRecord | None, *, running: bool) -> MemberView:
    fields = member.model_dump(by_alias=False, include=set(MemberView.model_fields))
    if not running and member.state == "working":
        fields["state"] = "stopped" if job and job.state == "complete" else "interrupted"
    names = {member.name, member.agent_id}
    task = next((task.id for task in tasks if task.owner in names and task.status == "in_progress"), None)
    view = MemberView.model_validate(fields | {"task": task, "waits_for_user": bool(names & asking)})
    return view.model_copy(update={"status": render.status(view)})


def _message(to: str, mail: Mail) -> MessageView:
    return MessageView.model_validate(mail.model_dump(include={"sender", "text", "summary", "timestamp"}) | {"to": to})
