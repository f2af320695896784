"""The short forms of jobs and proposals that the status and the editors' overview share."""

from __future__ import annotations

from agentd.jobs.session import ClientSession
from agentd.protocol import JobBrief, ProposalBrief

_APPLIED_SHOWN = 5


def job_briefs(client: ClientSession) -> list[JobBrief]:
    return [
        JobBrief(
            **job.record.model_dump(include={"id", "kind", "title", "state"}),
            status=job.status,
            cost=job.budget.usage.cost_usd,
        )
        for job in client.daemon.scheduler.jobs.values()
    ]


def proposal_briefs(client: ClientSession) -> list[ProposalBrief]:
    """Return the proposals that wait, and then the latest that were applied in this checkout."""
    kept = client.daemon.proposals.all()
    waiting = [proposal for proposal in kept if proposal.waiting or proposal.state == "working"]
    applied = [proposal for proposal in kept if proposal.state == "applied" and proposal.applied_in == str(client.root)]
    return [
        ProposalBrief(
            **proposal.model_dump(include={"id", "title", "state", "partial"}),
            failing="failing" in proposal.flaws,
            flaws=[] if proposal.state == "working" else list(proposal.flaws),
            files=[file.path for file in proposal.files],
        )
        for proposal in (*waiting, *applied[:_APPLIED_SHOWN])
    ]
