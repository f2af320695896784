"""Gather the status of a checkout, without asking a model."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from agentd.errors import AgentdError, exit_code_for
from agentd.findings import methods as finding_methods
from agentd.findings.listing import list_findings
from agentd.findings.standing import blocks
from agentd.git.repository import Repository
from agentd.jobs.session import ClientSession
from agentd.protocol import (
    Answer,
    Commits,
    Finding,
    FindingsRequest,
    PushOutlook,
    ReviewRequest,
    Status,
    StatusRequest,
    Unpushed,
    UnreadWork,
)
from agentd.review.backlog import bases_of
from agentd.review.governing import settings_for_review
from agentd.review.head import HeadState, caveat, head_state, wait_for_hooks
from agentd.review.jobs import reviews_of
from agentd.review.scope import Change
from agentd.review.spec import spec_for
from agentd.review.without_model import foresee
from agentd.settings.schema import Settings
from agentd.status import render
from agentd.status.briefs import job_briefs, proposal_briefs
from agentd_hooks.state import inspect

_LOOK_AGAIN_SECONDS = 0.05


async def status(client: ClientSession, request: StatusRequest) -> Answer[Status]:
    await wait_for_hooks(client.daemon.repository.common_dir)
    while request.wait and reviews_of(client.daemon).is_busy:
        await asyncio.sleep(_LOOK_AGAIN_SECONDS)
    found = await _gather(client)
    return Answer(
        value=found,
        text=render.status(found, client.style),
        exit_code=exit_code_for(blocked=found.blocking, incomplete=found.review != "reviewed"),
    )


async def findings(client: ClientSession, request: FindingsRequest) -> Answer[Finding | list[Finding]]:
    """Answer with the list of findings, and say so if it may lack some because of work that is not read yet."""
    if request.id is not None:
        return await finding_methods.findings(client, request)
    warning = await caveat(client)
    answer = await finding_methods.findings(client, request)
    if warning:
        return answer.model_copy(update={"text": "\n".join([answer.text, *client.style.paragraph(warning)])})
    return answer


async def _gather(client: ClientSession) -> Status:
    """The findings are read after the state of the review, so that one which ends meanwhile never looks clean."""
    daemon, state = client.daemon, await head_state(client)
    jobs = job_briefs(client)
    settings = (await asyncio.to_thread(settings_for_review, client, state.unpushed)).settings
    push, blocking = await _push_outlook(client, state)
    listed = [finding for finding in await list_findings(daemon, client.checkout) if finding.state == "open"]
    if state.unpushed and not await asyncio.to_thread(daemon.repository.git.text, "remote"):
        # Only the last commit counts as unpushed, though a first push would send them all.
        blocking = [
            finding for finding in listed if finding.here and finding.commit and blocks(finding, settings.review)
        ]
        push = "blocked" if blocking else "nothing"
    hooks = (await asyncio.to_thread(inspect, str(client.folder))).active
    spent = 0.0
    with suppress(AgentdError):
        spent = client.spending.today_usd()
    branch = await asyncio.to_thread(client.checkout.branch)
    endpoint = client.endpoint(settings)
    found = Status(
        review=state.review,
        reason=state.reason,
        branch=branch.removeprefix("refs/heads/") if branch != "HEAD" else None,
        commits=state.subject and _commits(state.subject),
        push=push,
        blocking=blocking,
        findings=listed,
        jobs=jobs,
        proposals=[brief for brief in proposal_briefs(client) if brief.state != "applied"],
        unread=[
            UnreadWork(
                **dict(_commits(gap.change)),
                branch=gap.work.title,
                reason=gap.work.cause or "",
                pushed=gap.pushed,
                here=gap.here,
                paths=gap.paths,
            )
            for gap in state.gaps
        ],
        hooks=list(hooks),
        credentials=endpoint is not None,
        credentials_source=endpoint.source if endpoint and not endpoint.problem else None,
        cost_today=spent,
        day_ceiling=settings.budget.day_usd,
        next=None,
    )
    return found.model_copy(update={"next": _next_command(found, state, settings, daemon.repository)})


async def _push_outlook(client: ClientSession, state: HeadState) -> tuple[PushOutlook, list[Finding]]:
    if state.unpushed is None:
        return "nothing", []
    spec = await asyncio.to_thread(spec_for, client, state.unpushed, ReviewRequest(scope=Unpushed()))
    review = await foresee(client, spec)
    if review.blocking:
        return "blocked", [finding for finding in review.findings if blocks(finding, spec.settings.review)]
    if review.status != "incomplete":
        return "passes", []
    if spec.endpoint:
        return "needs-review", []
    return "stopped" if spec.settings.review.on_incomplete == "block" else "passes", []


def _next_command(found: Status, state: HeadState, settings: Settings, repository: Repository) -> str | None:
    if ready := next((proposal for proposal in found.proposals if proposal.state != "working"), None):
        return f"agentd diff {ready.id}"
    if found.blocking:
        return f"agentd {'fix' if found.credentials else 'findings'} {found.blocking[0].id}"
    if found.review == "running":
        return "agentd status --wait"
    if "pre-push" not in found.hooks:
        return "agentd init"
    if state.subject and found.review == "not-reviewed" and settings.review.depth != "checks":
        if not found.credentials:
            return "git push" if found.push == "passes" else "agentd login"
        return "agentd review" if state.subject == state.unpushed else _command_to_review(state.subject, repository)
    if found.push == "passes":
        return "git push"
    if elsewhere := next((gap for gap in state.gaps if gap.pushed and found.credentials), None):
        return _command_to_review(elsewhere.change, repository)
    return "agentd findings" if found.findings else None


def _command_to_review(change: Change, repository: Repository) -> str | None:
    """No range names the start of a history."""
    bases = bases_of(repository, change)
    if len(change.commits) == 1:
        return f"agentd review {change.head[:12]}"
    return f"agentd review {bases[0][:12]}..{change.head[:12]}" if bases else None


def _commits(change: Change) -> Commits:
    return Commits(base=change.base, head=change.head, count=len(change.commits))
