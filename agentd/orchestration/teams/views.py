"""Show teams, once or whenever they change. A view is a team's files with what only the daemon knows of its job."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import cache

from agentd.errors import AgentdError, UsageError, sole_match
from agentd.jobs.session import ClientSession
from agentd.jobs.state import DaemonState
from agentd.orchestration.teams import render
from agentd.protocol import Answer, JobRecord, Nothing, Proposal, Usage
from agentd.protocol.status import Update
from agentd.protocol.teams import (
    GoneTeam,
    Mail,
    Member,
    MemberView,
    MessageView,
    Task,
    TaskView,
    TeamFrame,
    TeamRequest,
    TeamSummary,
    TeamView,
)
from agentd.secrets import mask_all
from agentd.store.team_files.tasks import blockers
from agentd.store.team_files.team import TeamFiles, all_team_files

_MESSAGES = 50
_GATHER_SECONDS = 0.15
# Other processes write the files too, and tell nobody.
_LOOK_AGAIN_SECONDS = 0.35


async def find_team_files(client: ClientSession, name: str) -> TeamFiles:
    """Find a team by its name or the start of that. No name means the running team, or else the latest."""
    known = await asyncio.to_thread(all_team_files, client.daemon.folder, client.daemon.warn)
    if not name:
        if not known:
            raise UsageError("there are no teams", "Start one: agentd team run GOAL")
        return (await asyncio.to_thread(_running, client.daemon, known) or known)[0]
    by_name = {team_files.name: team_files for team_files in known}
    return by_name[sole_match("team", name, by_name, "`agentd team list` lists them.", called="name")]


async def listed(client: ClientSession, _: Nothing) -> Answer[list[TeamSummary]]:
    daemon = client.daemon
    known = await asyncio.to_thread(all_team_files, daemon.folder, daemon.warn)
    teams = await _views(daemon, known)
    value = [TeamSummary(**dict(team)) for team in teams]
    return Answer(value=value, text=render.listing(teams, client.style))


async def status(client: ClientSession, request: TeamRequest) -> Answer[TeamView | GoneTeam]:
    team_files = await find_team_files(client, request.team)
    return _answer(client, team_files, await _full_view(client, team_files))


async def watch(client: ClientSession, request: TeamRequest) -> Answer[TeamView | GoneTeam]:
    """Send a `team` notification for each change, and answer when the team has ended."""
    if not request.team:
        await _until_named(client.daemon)
    team_files, shown = await find_team_files(client, request.team), None
    async with aclosing(_wakeups(client.daemon, lambda: True)) as wakeups:
        async for _ in wakeups:
            team = await _full_view(client, team_files)
            if team and team != shown:
                text = render.dashboard(team, client.style)
                changes = render.changes(shown, team, client.style) if shown else text
                client.push("team", TeamFrame(team=(shown := team), text=text, changes=changes))
            if team is None or team.state != "running":
                break
    return _answer(client, team_files, team)


async def inform_editor(client: ClientSession) -> None:
    """Keep an editor up to date on the running teams, or else the latest, until this is cancelled."""
    daemon = client.daemon
    shown: list[TeamView] = []
    warn_once = cache(daemon.warn)

    def chosen() -> list[TeamFiles]:
        known = all_team_files(daemon.folder, warn_once)
        return _running(daemon, known) or known[:1]

    async with aclosing(_wakeups(daemon, lambda: any(team.state == "running" for team in shown))) as wakeups:
        async for _ in wakeups:
            with suppress(AgentdError, OSError):
                known = await asyncio.to_thread(chosen)
                if (teams := await _views(daemon, known)) != shown:
                    client.push("update", Update(teams=(shown := teams)))


async def _until_named(daemon: DaemonState) -> None:
    """Wait for a team that has just been started, which has no files until its lead has named it."""
    while any(job.record.kind == "team" for job in daemon.scheduler.jobs.values()):
        if await asyncio.to_thread(lambda: _running(daemon, all_team_files(daemon.folder))):
            break
        await asyncio.sleep(_LOOK_AGAIN_SECONDS)


def _wakeups(daemon: DaemonState, polls: Callable[[], bool]) -> AsyncGenerator[None]:
    return daemon.wakeups(_GATHER_SECONDS, lambda: _LOOK_AGAIN_SECONDS if polls() else None)


def _running(daemon: DaemonState, known: list[TeamFiles]) -> list[TeamFiles]:
    return [team_files for team_files in known if team_files.roster().job in daemon.scheduler.jobs]


async def _full_view(client: ClientSession, team_files: TeamFiles) -> TeamView | None:
    return next(iter(await _views(client.daemon, [team_files], messages=_MESSAGES)), None)


def _answer(client: ClientSession, team_files: TeamFiles, team: TeamView | None) -> Answer[TeamView | GoneTeam]:
    if team is None:
        return Answer(value=GoneTeam(name=team_files.name), text=f"The team {team_files.name} was deleted.")
    return Answer(value=team, text=render.dashboard(team, client.style))


async def _views(daemon: DaemonState, known: list[TeamFiles], *, messages: int = 0) -> list[TeamView]:
    """Return a view of each team, but for those that have been deleted meanwhile."""
    # A job that ends during the reading counts as running, since its last writes may have been missed.
    running = set(daemon.scheduler.jobs)
    proposals = await asyncio.to_thread(daemon.proposals.all) if known else []
    found = []
    for team_files in known:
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
