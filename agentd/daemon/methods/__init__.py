"""The methods that clients can call, each with the type of its parameters."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from agentd import protocol
from agentd.daemon.methods import doctor, findings, jobs, review, upkeep
from agentd.daemon.session import Session

METHODS: dict[str, tuple[type[protocol.Data], Callable[[Session, Any], Awaitable[protocol.Answer]]]] = {
    "review": (protocol.ReviewRequest, review.review),
    "gate": (protocol.ReviewRequest, review.gate),
    "queue": (protocol.ReviewRequest, review.queue),
    "findings": (protocol.FindingsRequest, findings.findings),
    "dismiss": (protocol.DismissRequest, findings.dismiss),
    "restore": (protocol.ById, findings.restore),
    "jobs": (protocol.JobsRequest, jobs.jobs),
    "log": (protocol.LogRequest, jobs.log),
    "cancel": (protocol.CancelRequest, jobs.cancel),
    "cost": (protocol.Nothing, jobs.cost),
    "doctor": (protocol.Nothing, doctor.doctor),
    "trust": (protocol.TrustRequest, upkeep.trust),
    "gc": (protocol.Nothing, upkeep.gc),
    "warm": (protocol.Nothing, upkeep.warm),
    "status": (protocol.Nothing, upkeep.status),
    "stop": (protocol.Nothing, upkeep.stop),
}

OUTLIVE_THEIR_CLIENT = frozenset({"queue"})
