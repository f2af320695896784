"""Run a team, steer it, and remove it."""

from __future__ import annotations

import asyncio

from agentd.edits import conversations
from agentd.edits import methods as edits
from agentd.errors import UsageError
from agentd.jobs.job import Job
from agentd.jobs.session import Session
from agentd.orchestration.teams.leadership import Leadership
from agentd.orchestration.teams.messages import USER
from agentd.orchestration.teams.team import Team
from agentd.orchestration.teams.teammate import BY_USER
from agentd.orchestration.teams.view_methods import find_board
from agentd.protocol import (
    LEAD,
    Answer,
    EditRequest,
    Member,
    TeamMemberRequest,
    TeamRequest,
    TeamResumeRequest,
    TeamRunRequest,
    TeamSendRequest,
)
from agentd.secrets import mask
from agentd.settings.schema import MODES
from agentd.store.team_files.team import Board
from agentd.terminal import one_line


async def run(session: Session, request: TeamRunRequest) -> Answer:
    fields = request.model_dump() | {"instruction": request.goal, "kind": "run"}
    return await edits.converse(session, EditRequest.model_validate(fields), team=True)


async def resume(session: Session, request: TeamResumeRequest) -> Answer:
    board = await find_board(session, request.team)
    roster = await asyncio.to_thread(board.roster)
    if await _job(session, board):
        raise UsageError(f"the team {board.name} is running", f"See `agentd team watch {board.name}`.")
    leads = [e for e in session.daemon.proposals.all() if e.conversation == roster.conversation and not e.agent]
    lead = max(leads, key=lambda each: roster.job in each.jobs, default=None)  # Not an older one, undone since.
    if not (roster.conversation and lead):
        hint = "Run the review again." if roster.kind == "review" else "Begin anew with `agentd team run`."
        raise UsageError(f"the team {board.name} has no lead to go on from", hint)
    fields = request.model_dump() | {"instruction": request.text or "Go on.", "kind": "run", "proposal": lead.id}
    return await edits.converse(session, EditRequest.model_validate(fields), team=True)


async def send(session: Session, request: TeamSendRequest) -> Answer:
    conversations.check_instruction(request.text)
    named = _running(session, request.team)  # Reading the rosters would delay the recipient.
    board = named.board if named else await find_board(session, request.team)
    members, team = await _members(session, board), _running(session, board.name)
    if not team and (await asyncio.to_thread(board.roster)).kind == "review":
        raise UsageError(f"{board.name} is a review, and takes no messages", "Its plan is fixed.")
    if request.to == "*":
        names = [each.name for each in members if each.state in ("working", "idle")]
    else:
        names = [_active(board, members, request.to).name]
    for name in names:
        if team and name in team.post.boxes:
            await team.post.send(name, USER, request.text)
        else:
            await asyncio.to_thread(board.mail.send, name, USER, mask(request.text))
    later = "" if team else f" It waits for `agentd team resume {board.name}`."
    return Answer.model_validate({"value": {"to": names}, "text": f"Sent to {', '.join(names)}.{later}"})


async def stop(session: Session, request: TeamMemberRequest) -> Answer:
    board, scheduler = await find_board(session, request.team), session.daemon.scheduler
    roster = await asyncio.to_thread(board.roster)
    name = _active(board, await _members(session, board), request.member or LEAD).name
    if name == LEAD or roster.kind == "review":
        if job := await _job(session, board):
            scheduler.cancel(job, "cancelled", "the user stopped the team")
            await job.ended.wait()
        return Answer(value={"stopped": board.name}, text=f"Stopped {board.name}." if job else "It is not running.")
    if (team := _running(session, board.name)) and name in team.mates:
        team.mates[name].dismiss("the user stopped it")
        await team.mates[name].ended()
        await team.record.flush()
    else:
        await asyncio.to_thread(board.update_member, name, state="stopped", reason="the user stopped it")
        await asyncio.to_thread(board.tasks.release, name)
    return Answer(value={"stopped": name}, text=f"Stopped {name}.")


async def mode(session: Session, request: TeamMemberRequest) -> Answer:
    board = await find_board(session, request.team)
    member = _active(board, await _members(session, board), request.member or LEAD)
    wanted = next((each for each in MODES if each.casefold() == (request.mode or "").casefold()), None)
    if wanted is None or member.name == LEAD:
        raise UsageError("name a teammate and a mode", f"The modes, strictest first: {', '.join(MODES)}.")
    now = next((each for each in MODES if each == member.mode), session.merged().settings.permissions.default_mode)
    if MODES.index(wanted) > MODES.index(now):
        raise UsageError(f"{member.name} is held to {now}, and a mode can only be narrowed", "Choose a stricter one.")
    if (team := _running(session, board.name)) and member.name in team.mates:
        team.mates[member.name].worker.restraints[BY_USER] = wanted
        team.changed()
    await asyncio.to_thread(board.update_member, member.name, mode=wanted)
    return Answer(value={"member": member.name, "mode": wanted}, text=f"{member.name} is now held to {wanted}.")


async def delete(session: Session, request: TeamRequest) -> Answer:
    board = await find_board(session, request.team)
    if await _job(session, board):
        raise UsageError(f"the team {board.name} is running", f"Stop it first: agentd team stop {board.name}")
    await asyncio.to_thread(board.delete)
    return Answer(value={"deleted": board.name}, text=f"Deleted {board.name}. Its proposals are kept.")


def _running(session: Session, name: str) -> Team | None:
    """Whatever its roster says, since that file may be damaged."""
    features = (each for crew in session.daemon.crews.values() for each in crew.features)
    teams = (each.team for each in features if isinstance(each, Leadership))
    return next((team for team in teams if team and team.name == name), None)


async def _job(session: Session, board: Board) -> Job | None:
    team = _running(session, board.name)
    job = team.lead.voice.id if team else (await asyncio.to_thread(board.roster)).job
    return session.daemon.scheduler.jobs.get(job or "")


async def _members(session: Session, board: Board) -> list[Member]:
    if team := _running(session, board.name):
        return team.members()
    return (await asyncio.to_thread(board.roster)).members


def _active(board: Board, members: list[Member], address: str) -> Member:
    member = next(
        (each for each in members if address.casefold() in (each.name.casefold(), each.agent_id.casefold())), None
    )
    if member is None:
        names = ", ".join(each.name for each in members)
        raise UsageError(f"the team {board.name} has no member {one_line(address)}", f"Its members are {names}.")
    if member.name != LEAD and member.state not in ("working", "idle"):
        raise UsageError(f"{member.name} has {'died' if member.state == 'dead' else 'shut down'}", member.reason or "")
    return member
