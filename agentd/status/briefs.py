"""Make the short forms of jobs and proposals that the status and the editors' overview share."""

from __future__ import annotations

from contextlib import suppress

from agentd.errors import UsageError
from agentd.jobs.session import ClientSession
from agentd.protocol import JobRecord, Proposal
from agentd.protocol.status import JobBrief, ProposalBrief

_APPLIED_SHOWN = 5
_CAVEATS = {
    "conflicted": "it has conflict markers",
    "partial": "it is unfinished",
    "failing": "its checks or its second review fail",
    "unchecked": "it was not checked",
}


def job_briefs(client: ClientSession) -> list[JobBrief]:
    return [
        JobBrief(
            **job.record.model_dump(include={"id", "kind", "title", "state", "root"}),
            status=job.status,
            cost=job.budget.usage.cost_usd,
        )
        for job in client.daemon.scheduler.jobs.values()
    ]


def proposal_briefs(client: ClientSession, kept: list[Proposal]) -> list[ProposalBrief]:
    """Return the proposals that wait, and then the latest that were applied in this checkout."""
    applied = [proposal for proposal in kept if proposal.state == "applied" and proposal.applied_in == str(client.root)]
    return waiting_briefs(client, kept) + [proposal_brief(client, proposal) for proposal in applied[:_APPLIED_SHOWN]]


def waiting_briefs(client: ClientSession, kept: list[Proposal]) -> list[ProposalBrief]:
    """Return the proposals that wait for the user, or are being worked on."""
    return [proposal_brief(client, proposal) for proposal in kept if proposal.waiting or proposal.state == "working"]


def proposal_brief(client: ClientSession, proposal: Proposal) -> ProposalBrief:
    jobs: list[JobRecord] = []
    for job_id in proposal.jobs:
        with suppress(UsageError):  # A proposal can outlive the record of its job.
            jobs.append(client.daemon.store.job(job_id))
    made_in = proposal.root or (jobs[0].root if jobs else None)
    flaws = [] if proposal.state == "working" else proposal.flaws
    caveats = [_CAVEATS[flaw] for flaw in flaws]
    if jobs and jobs[-1].expired_requests:
        caveats.append("a request of its agent expired unanswered")
    return ProposalBrief(
        **proposal.model_dump(include={"id", "title", "state", "partial", "branch", "created", "awaits_editor"}),
        has_taken_parts=bool(proposal.taken),
        taken_files=[path for landing in proposal.taken for path in landing.paths],
        failing="failing" in flaws,
        flaws=list(flaws),
        files=[file.path for file in proposal.files],
        root=proposal.applied_in if proposal.state == "applied" else made_in,
        caveat=", and ".join(caveats) or None,
    )
