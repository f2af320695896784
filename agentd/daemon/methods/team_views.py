"""Show teams as their files have them: once, or whenever they change."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import cache

from agentd.board.board import Board, boards
from agentd.board.tasks import waits_for
from agentd.daemon.render import team as render
from agentd.daemon.session import Session
from agentd.daemon.state import Daemon
from agentd.errors import AgentdError, UsageError
from agentd.protocol import (
    Answer,
    JobRecord,
    Mail,
    Member,
    MemberView,
    MessageView,
    Nothing,
    Task,
    TaskView,
    TeamFrame,
    TeamRequest,
    TeamView,
    Update,
    Usage,
)
from agentd.secrets import mask_all

_MESSAGES = 50
_GATHER_SECONDS = 0.15
# Other processes write the files too, and tell nobody.
_LOOK_AGAIN_SECONDS = 0.35


async def find_board(session: Session, name: str) -> Board:
    """By its name or the start of it. No name means the team that is running, or else the latest."""
    known = await asyncio.to_thread(boards, session.daemon.folder, session.daemon.warn)
    if not name:
        if not known:
            raise UsageError("there are no teams", "Start one: agentd team run GOAL")
        return (await asyncio.to_thread(_running, session.daemon, known) or known)[0]
    found = [each for each in known if each.name == name] or [each for each in known if each.name.startswith(name)]
    if len(found) > 1:
        names = ", ".join(each.name for each in found[:6])
        raise UsageError(f"{name!r} fits several teams: {names}", "Give more of the name.")
    if not found:
        raise UsageError(f"no team is named {name!r}", "`agentd team list` lists them.")
    return found[0]


async def listed(session: Session, _: Nothing) -> Answer:
    daemon = session.daemon
    known = await asyncio.to_thread(boards, daemon.folder, daemon.warn)
    teams = [team for board in known if (team := await _view(daemon, board, brief=True))]
    value = [team.model_dump(exclude={"messages", "proposals"}) for team in teams]
    return Answer(value=list(value), text=render.listing(teams, session.style))


async def status(session: Session, request: TeamRequest) -> Answer:
    board = await find_board(session, request.team)
    return _answer(session, board, await _view(session.daemon, board))


async def watch(session: Session, request: TeamRequest) -> Answer:
    """Sends a `team` notification for each change, and answers when the team has ended."""
    board, shown = await find_board(session, request.team), None
    async with aclosing(_moments(session.daemon, lambda: True)) as moments:
        async for _ in moments:
            team = await _view(session.daemon, board)
            if team and team != shown:
                text = render.board(team, session.style)
                changes = render.changes(shown, team, session.style) if shown else text
                session.push("team", TeamFrame(team=(shown := team), text=text, changes=changes))
            if team is None or team.state != "running":
                break
    return _answer(session, board, team)


async def inform_editor(session: Session) -> None:
    """For ever: the teams that are running, or else the latest."""
    daemon = session.daemon
    shown: list[TeamView] = []
    warn_once = cache(daemon.warn)

    def chosen() -> list[Board]:
        known = boards(daemon.folder, warn_once)
        return _running(daemon, known) or known[:1]

    async with aclosing(_moments(daemon, lambda: any(team.state == "running" for team in shown))) as moments:
        async for _ in moments:
            with suppress(AgentdError, OSError):
                known = await asyncio.to_thread(chosen)
                if (teams := [team for board in known if (team := await _view(daemon, board, brief=True))]) != shown:
                    session.push("update", Update(teams=(shown := teams)))


async def _moments(daemon: Daemon, polls: Callable[[], bool]) -> AsyncGenerator[None]:
    """Now, and then whenever a team may have changed."""
    changed = asyncio.Event()
    daemon.watchers.add(changed)
    try:
        while True:
            changed.clear()
            yield
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), _LOOK_AGAIN_SECONDS if polls() else None)
            await asyncio.sleep(_GATHER_SECONDS)
    finally:
        daemon.watchers.discard(changed)


def _running(daemon: Daemon, known: list[Board]) -> list[Board]:
    return [each for each in known if each.roster().job in daemon.scheduler.jobs]


def _answer(session: Session, board: Board, team: TeamView | None) -> Answer:
    if team is None:
        return Answer(value={"name": board.name, "state": "deleted"}, text=f"The team {board.name} was deleted.")
    return Answer(value=team.model_dump(), text=render.board(team, session.style))


async def _view(daemon: Daemon, board: Board, *, brief: bool = False) -> TeamView | None:
    """None if it has been deleted. A brief one has no messages and no proposals."""
    # A job that ends during the reading counts as running, since its last writes may have been missed.
    live = dict(daemon.scheduler.jobs)
    try:
        roster, tasks = await asyncio.to_thread(lambda: (board.roster(), board.tasks.all()))
        mail, made = (
            ([], [])
            if brief
            else await asyncio.to_thread(lambda: (board.mail.recent(_MESSAGES), daemon.proposals.all()))
        )
    except (AgentdError, OSError):
        if board.exists():
            raise
    if not board.exists():
        return None
    job = (live | daemon.scheduler.jobs).get(roster.job or "")
    record = job.record if job else _ended(daemon, roster.job)
    asking = {each.agent for each in daemon.approvals.pending() if each.job == roster.job}
    owned = {each.proposal for each in roster.members}
    spent = sum((each.usage for each in roster.members), Usage())
    view = TeamView(
        **roster.model_dump(include={"name", "kind", "goal", "job", "created"}),
        state="running" if job else record.state if record else "ended",
        reason=record.reason if record else None,
        members=[_member(each, tasks, asking, record, running=job is not None) for each in roster.members],
        tasks=_with_blockers(tasks),
        messages=[_message(*each) for each in mail],
        # The members' costs span every run. The job's is of the latest only, but has what no member spent.
        usage=max(spent, record.usage if record else spent, key=lambda usage: usage.cost_usd),
        proposals=[
            each
            for each in made
            if each.state in ("ready", "applied") and (roster.job in each.jobs or each.id in owned)
        ],
    )
    return await asyncio.to_thread(lambda: TeamView.model_validate(mask_all(view.model_dump())))


def _ended(daemon: Daemon, job: str | None) -> JobRecord | None:
    with suppress(UsageError):  # Its record has been pruned.
        return daemon.store.job(job) if job else None
    return None


def _member(member: Member, tasks: list[Task], asking: set[str], job: JobRecord | None, *, running: bool) -> MemberView:
    fields = member.model_dump(by_alias=False, include=set(MemberView.model_fields))
    if not running and member.state == "working":
        fields["state"] = "stopped" if job and job.state == "complete" else "interrupted"
    names = {member.name, member.agent_id}
    task = next((each.id for each in tasks if each.owner in names and each.status == "in_progress"), None)
    view = MemberView.model_validate(fields | {"task": task, "waits_for_user": bool(names & asking)})
    return view.model_copy(update={"status": render.status(view)})


def _with_blockers(tasks: list[Task]) -> list[TaskView]:
    by_id = {each.id: each for each in tasks}
    return [TaskView.model_validate(each.model_dump() | {"openBlockers": waits_for(each, by_id)}) for each in tasks]


def _message(to: str, mail: Mail) -> MessageView:
    return MessageView.model_validate(mail.model_dump(include={"sender", "text", "summary", "timestamp"}) | {"to": to})
