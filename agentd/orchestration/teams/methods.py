"""Run a team, steer it, and remove it."""

from __future__ import annotations

import asyncio

from agentd.edits import conversations
from agentd.edits import methods as edits
from agentd.errors import UsageError
from agentd.jobs.job import Job
from agentd.jobs.session import ClientSession
from agentd.orchestration.teams.leadership import Leadership
from agentd.orchestration.teams.messages import USER
from agentd.orchestration.teams.team import Team
from agentd.orchestration.teams.teammate import BY_USER
from agentd.orchestration.teams.view_methods import find_team_files
from agentd.protocol import Answer, EditRequest
from agentd.protocol.conversations import EditResult
from agentd.protocol.teams import (
    LEAD,
    Deleted,
    Member,
    MemberMode,
    Recipients,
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
from agentd.store.team_files.team import TeamFiles
from agentd.terminal import one_line


async def run(client: ClientSession, request: TeamRunRequest) -> Answer[EditResult]:
    fields = request.model_dump() | {"instruction": request.goal, "kind": "run"}
    return await edits.converse(client, EditRequest.model_validate(fields), team=True)


async def resume(client: ClientSession, request: TeamResumeRequest) -> Answer[EditResult]:
    team_files = await find_team_files(client, request.team)
    roster = await asyncio.to_thread(team_files.roster)
    if await _job(client, team_files):
        raise UsageError(f"the team {team_files.name} is running", f"See `agentd team watch {team_files.name}`.")
    of_main_agents = (proposal for proposal in client.daemon.proposals.all() if not proposal.agent)
    leads = [proposal for proposal in of_main_agents if proposal.conversation == roster.conversation]
    lead = max(leads, key=lambda proposal: roster.job in proposal.jobs, default=None)  # Not an older one, undone since.
    if not (roster.conversation and lead):
        hint = "Run the review again." if roster.kind == "review" else "Begin anew with `agentd team run`."
        raise UsageError(f"the team {team_files.name} has no lead to go on from", hint)
    fields = request.model_dump() | {"instruction": request.text or "Go on.", "kind": "run", "proposal": lead.id}
    return await edits.converse(client, EditRequest.model_validate(fields), team=True)


async def send(client: ClientSession, request: TeamSendRequest) -> Answer[Recipients]:
    conversations.check_instruction(request.text)
    named = _running(client, request.team)  # Reading the rosters would delay the recipient.
    team_files = named.team_files if named else await find_team_files(client, request.team)
    members, team = await _members(client, team_files), _running(client, team_files.name)
    if not team and (await asyncio.to_thread(team_files.roster)).kind == "review":
        raise UsageError(f"{team_files.name} is a review, and takes no messages", "Its plan is fixed.")
    if request.to == "*":
        names = [member.name for member in members if member.active]
    else:
        names = [_active(team_files, members, request.to).name]
    for name in names:
        if team and name in team.delivery.boxes:
            await team.delivery.send(name, USER, request.text)
        else:
            await asyncio.to_thread(team_files.mail.send, name, USER, mask(request.text))
    later = "" if team else f" It waits for `agentd team resume {team_files.name}`."
    return Answer(value=Recipients(to=names), text=f"Sent to {', '.join(names)}.{later}")


async def stop(client: ClientSession, request: TeamMemberRequest) -> Answer[Stopped]:
    team_files, scheduler = await find_team_files(client, request.team), client.daemon.scheduler
    roster = await asyncio.to_thread(team_files.roster)
    name = _active(team_files, await _members(client, team_files), request.member or LEAD).name
    if name == LEAD or roster.kind == "review":
        if job := await _job(client, team_files):
            scheduler.cancel(job, "cancelled", "the user stopped the team")
            await job.ended.wait()
        text = f"Stopped {team_files.name}." if job else "It is not running."
        return Answer(value=Stopped(stopped=team_files.name), text=text)
    if (team := _running(client, team_files.name)) and name in team.mates:
        team.mates[name].dismiss("the user stopped it")
        await team.mates[name].ended()
        await team.record.flush()
    else:
        await asyncio.to_thread(team_files.update_member, name, state="stopped", reason="the user stopped it")
        await asyncio.to_thread(team_files.tasks.release, name)
    return Answer(value=Stopped(stopped=name), text=f"Stopped {name}.")


async def mode(client: ClientSession, request: TeamMemberRequest) -> Answer[MemberMode]:
    team_files = await find_team_files(client, request.team)
    member = _active(team_files, await _members(client, team_files), request.member or LEAD)
    wanted = next((mode for mode in MODES if mode.casefold() == (request.mode or "").casefold()), None)
    if wanted is None or member.name == LEAD:
        raise UsageError("name a teammate and a mode", f"The modes, strictest first: {', '.join(MODES)}.")
    now = next((mode for mode in MODES if mode == member.mode), client.merged().settings.permissions.default_mode)
    if MODES.index(wanted) > MODES.index(now):
        raise UsageError(f"{member.name} is held to {now}, and a mode can only be narrowed", "Choose a stricter one.")
    if (team := _running(client, team_files.name)) and member.name in team.mates:
        team.mates[member.name].session.restraints[BY_USER] = wanted
        team.changed()
    await asyncio.to_thread(team_files.update_member, member.name, mode=wanted)
    return Answer(value=MemberMode(member=member.name, mode=wanted), text=f"{member.name} is now held to {wanted}.")


async def delete(client: ClientSession, request: TeamRequest) -> Answer[Deleted]:
    team_files = await find_team_files(client, request.team)
    if await _job(client, team_files):
        raise UsageError(f"the team {team_files.name} is running", f"Stop it first: agentd team stop {team_files.name}")
    await asyncio.to_thread(team_files.delete)
    return Answer(value=Deleted(deleted=team_files.name), text=f"Deleted {team_files.name}. Its proposals are kept.")


def _running(client: ClientSession, name: str) -> Team | None:
    """Find a running team by its lead and not by its roster, since that file may be damaged."""
    mains = running_main_agents(client.daemon).values()
    extensions = (extension for main in mains for extension in main.session.config.extensions)
    teams = (extension.team for extension in extensions if isinstance(extension, Leadership))
    return next((team for team in teams if team and team.name == name), None)


async def _job(client: ClientSession, team_files: TeamFiles) -> Job | None:
    team = _running(client, team_files.name)
    job = team.lead.context.job.id if team else (await asyncio.to_thread(team_files.roster)).job
    return client.daemon.scheduler.jobs.get(job or "")


async def _members(client: ClientSession, team_files: TeamFiles) -> list[Member]:
    if team := _running(client, team_files.name):
        return team.members()
    return (await asyncio.to_thread(team_files.roster)).members


def _active(team_files: TeamFiles, members: list[Member], address: str) -> Member:
    by_address = {known.casefold(): member for member in members for known in (member.name, member.agent_id)}
    if (member := by_address.get(address.casefold())) is None:
        names = ", ".join(member.name for member in members)
        raise UsageError(f"the team {team_files.name} has no member {one_line(address)}", f"Its members are {names}.")
    if member.name != LEAD and not member.active:
        raise UsageError(f"{member.name} has {'died' if member.state == 'dead' else 'shut down'}", member.reason or "")
    return member
