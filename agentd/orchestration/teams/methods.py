"""Run a team, steer it, and remove it."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from agentd.edits import conversations
from agentd.edits import methods as edits
from agentd.errors import AgentdError, UsageError
from agentd.jobs.session import ClientSession
from agentd.jobs.state import DaemonState
from agentd.orchestration.teams.leadership import Leadership
from agentd.orchestration.teams.messages import USER
from agentd.orchestration.teams.team import Team
from agentd.orchestration.teams.teammate import BY_USER
from agentd.orchestration.teams.views import find_team_files
from agentd.protocol import Answer, EditRequest
from agentd.protocol.conversations import EditResult
from agentd.protocol.teams import (
    LEAD,
    Deleted,
    Member,
    MemberMode,
    Recipients,
    Roster,
    Stopped,
    TeamMemberRequest,
    TeamRequest,
    TeamResumeRequest,
    TeamRunRequest,
    TeamSendRequest,
)
from agentd.runner.main_agent import running_main_agents
from agentd.secrets import mask
from agentd.settings.schema import MODES
from agentd.store.team_files.team import TeamFiles, all_team_files
from agentd.terminal import one_line

_KEPT_REVIEW_TEAMS = 10


async def run(client: ClientSession, request: TeamRunRequest) -> Answer[EditResult]:
    fields = request.model_dump() | {"instruction": request.goal, "kind": "run"}
    return await edits.converse(client, EditRequest.model_validate(fields), team=True)


async def resume(client: ClientSession, request: TeamResumeRequest) -> Answer[EditResult]:
    _, roster, _ = await _find(client, request.team)
    if roster.job in client.daemon.scheduler.jobs:
        raise UsageError(f"the team {roster.name} is running", f"See `agentd team watch {roster.name}`.")
    of_main_agents = (proposal for proposal in client.daemon.proposals.all() if not proposal.agent)
    leads = [proposal for proposal in of_main_agents if proposal.conversation == roster.conversation]
    lead = max(leads, key=lambda proposal: roster.job in proposal.jobs, default=None)  # Not an older one, undone since.
    if not (roster.conversation and lead):
        hint = "Run the review again." if roster.kind == "review" else "Begin anew with `agentd team run`."
        raise UsageError(f"the team {roster.name} has no lead to go on from", hint)
    fields = request.model_dump() | {"instruction": request.text or "Go on.", "kind": "run", "proposal": lead.id}
    return await edits.converse(client, EditRequest.model_validate(fields), team=True)


async def send(client: ClientSession, request: TeamSendRequest) -> Answer[Recipients]:
    conversations.check_instruction(request.text)
    team_files, roster, team = await _find(client, request.team)
    if roster.kind == "review":
        raise UsageError(f"{roster.name} is a review, and takes no messages", "Its plan is fixed.")
    everyone = [member.name for member in roster.members if member.active]
    names = everyone if request.to == "*" else [_active(roster, request.to).name]
    for name in names:
        if team and name in team.delivery.boxes:
            await team.delivery.send(name, USER, request.text)
        else:
            await asyncio.to_thread(team_files.mail.send, name, USER, mask(request.text))
    later = "" if team else f" It waits for `agentd team resume {roster.name}`."
    return Answer(value=Recipients(to=names), text=f"Sent to {', '.join(names)}.{later}")


async def stop(client: ClientSession, request: TeamMemberRequest) -> Answer[Stopped]:
    team_files, roster, team = await _find(client, request.team)
    name, scheduler = _active(roster, request.member or LEAD).name, client.daemon.scheduler
    if name == LEAD or roster.kind == "review":
        if job := scheduler.jobs.get(roster.job or ""):
            scheduler.cancel(job, "cancelled", "the user stopped the team")
            await job.ended.wait()
        text = f"Stopped {roster.name}." if job else "It is not running."
        return Answer(value=Stopped(stopped=roster.name), text=text)
    if team:
        team.mates[name].dismiss("the user stopped it")
        await team.ended(name)
        await team.save_roster()
    else:
        await asyncio.to_thread(team_files.update_member, name, state="stopped", reason="the user stopped it")
        await asyncio.to_thread(team_files.tasks.release, name)
    return Answer(value=Stopped(stopped=name), text=f"Stopped {name}.")


async def mode(client: ClientSession, request: TeamMemberRequest) -> Answer[MemberMode]:
    team_files, roster, team = await _find(client, request.team)
    member = _active(roster, request.member or LEAD)
    wanted = next((mode for mode in MODES if mode.casefold() == (request.mode or "").casefold()), None)
    if wanted is None or member.name == LEAD:
        raise UsageError("name a teammate and a mode", f"The modes, strictest first: {', '.join(MODES)}.")
    now = next((mode for mode in MODES if mode == member.mode), client.merged().settings.permissions.default_mode)
    if MODES.index(wanted) > MODES.index(now):
        raise UsageError(f"{member.name} is held to {now}, and a mode can only be narrowed", "Choose a stricter one.")
    if team:
        team.mates[member.name].session.restraints[BY_USER] = wanted
    await asyncio.to_thread(team_files.update_member, member.name, mode=wanted)
    return Answer(value=MemberMode(member=member.name, mode=wanted), text=f"{member.name} is now held to {wanted}.")


async def delete(client: ClientSession, request: TeamRequest) -> Answer[Deleted]:
    team_files, roster, _ = await _find(client, request.team)
    if roster.job in client.daemon.scheduler.jobs:
        raise UsageError(f"the team {roster.name} is running", f"Stop it first: agentd team stop {roster.name}")
    await asyncio.to_thread(team_files.delete)
    return Answer(value=Deleted(deleted=roster.name), text=f"Deleted {roster.name}. Its proposals are kept.")


def prune(daemon: DaemonState, before: float) -> dict[str, int]:
    """Delete the teams that have not run for a long time, and all but the latest reviews."""
    removed = reviews = 0
    for team_files in all_team_files(daemon.folder, daemon.warn):
        with suppress(AgentdError, OSError):
            roster = team_files.roster()
            reviews += roster.kind == "review"
            surplus = roster.kind == "review" and reviews > _KEPT_REVIEW_TEAMS
            if roster.job not in daemon.scheduler.jobs and (surplus or team_files.folder.stat().st_mtime < before):
                team_files.delete()
                removed += 1
    return {"teams": removed}


async def _find(client: ClientSession, name: str) -> tuple[TeamFiles, Roster, Team | None]:
    """Return a team's files, its roster as it is now, and the team itself if an agent is leading it."""
    named = _running(client, name)  # A running team is found without reading every roster from disk.
    team_files = named.team_files if named else await find_team_files(client, name)
    team = _running(client, team_files.name)
    return team_files, team.roster() if team else await asyncio.to_thread(team_files.roster), team


def _running(client: ClientSession, name: str) -> Team | None:
    """Find a running team by its lead and not by its roster, since that file may be damaged."""
    mains = running_main_agents(client.daemon).values()
    extensions = (extension for main in mains for extension in main.session.config.extensions)
    teams = (extension.team for extension in extensions if isinstance(extension, Leadership))
    return next((team for team in teams if team and team.name == name), None)


def _active(roster: Roster, address: str) -> Member:
    by_address = {known.casefold(): member for member in roster.members for known in (member.name, member.agent_id)}
    if (member := by_address.get(address.casefold())) is None:
        names = ", ".join(member.name for member in roster.members)
        raise UsageError(f"the team {roster.name} has no member {one_line(address)}", f"Its members are {names}.")
    if member.name != LEAD and not member.active:
        raise UsageError(f"{member.name} has {'died' if member.state == 'dead' else 'shut down'}", member.reason or "")
    return member
