"""The methods that clients can call, each with the type of its parameters."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from agentd import protocol
from agentd.daemon.methods import (
    conversations,
    doctor,
    edits,
    fanout,
    findings,
    jobs,
    memory,
    permissions,
    proposals,
    review,
    team_views,
    teams,
    upkeep,
    watch,
)
from agentd.daemon.session import Session

METHODS: dict[str, tuple[type[protocol.Data], Callable[[Session, Any], Awaitable[protocol.Answer]]]] = {
    "review": (protocol.ReviewRequest, review.review),
    "gate": (protocol.ReviewRequest, review.gate),
    "queue": (protocol.ReviewRequest, review.queue),
    "findings": (protocol.FindingsRequest, findings.findings),
    "dismiss": (protocol.DismissRequest, findings.dismiss),
    "restore": (protocol.ById, findings.restore),
    "edit": (protocol.EditRequest, edits.edit),
    "fix": (protocol.FixRequest, edits.fix),
    "prove": (protocol.ProveRequest, edits.prove),
    "fanout": (protocol.FanoutRequest, fanout.fanout),
    "tell": (protocol.TellRequest, conversations.tell),
    "compact": (protocol.CompactRequest, conversations.compact),
    "context": (protocol.ById, conversations.context),
    "checkpoints": (protocol.CheckpointsRequest, conversations.list_checkpoints),
    "conversation": (protocol.ById, conversations.conversation),
    "commands": (protocol.Nothing, conversations.commands),
    "agents": (protocol.Nothing, conversations.agents),
    "team_run": (protocol.TeamRunRequest, teams.run),
    "team_resume": (protocol.TeamResumeRequest, teams.resume),
    "team_send": (protocol.TeamSendRequest, teams.send),
    "team_stop": (protocol.TeamMemberRequest, teams.stop),
    "team_mode": (protocol.TeamMemberRequest, teams.mode),
    "team_delete": (protocol.TeamRequest, teams.delete),
    "proposals": (protocol.ProposalsRequest, proposals.proposals),
    "diff": (protocol.ById, proposals.diff),
    "apply": (protocol.ApplyRequest, proposals.apply),
    "undo": (protocol.ById, proposals.undo),
    "discard": (protocol.ById, proposals.discard),
    "preview": (protocol.ById, proposals.preview),
    "transfer": (protocol.TransferRequest, proposals.transfer),
    "take_back": (protocol.TransferRequest, proposals.take_back),
    "memory_list": (protocol.Nothing, memory.listed),
    "memory_search": (protocol.SearchNotesRequest, memory.search),
    "memory_add": (protocol.AddNoteRequest, memory.add),
    "memory_inbox": (protocol.Nothing, memory.inbox),
    "memory_accept": (protocol.NotesRequest, memory.accept),
    "memory_forget": (protocol.NotesRequest, memory.forget),
    "team_list": (protocol.Nothing, team_views.listed),
    "team_status": (protocol.TeamRequest, team_views.status),
    "team_watch": (protocol.TeamRequest, team_views.watch),
    "watch": (protocol.Nothing, watch.watch),
    "approvals": (protocol.Nothing, permissions.approvals),
    "respond": (protocol.RespondRequest, permissions.respond),
    "permission": (protocol.PermissionRequest, permissions.check),
    "environment": (protocol.EnvironmentRequest, permissions.environment),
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

OUTLIVE_THEIR_CLIENT = frozenset({"queue", "apply", "undo", "transfer", "take_back"})
NOT_WORK = frozenset({"watch"})
UNSEEN = frozenset({"queue", "environment", "respond"})
"""Nobody may be reading their answers, so warnings wait for the next."""
