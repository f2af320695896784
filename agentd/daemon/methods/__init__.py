"""The methods that clients can call, each with the type of its parameters."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any

from agentd import protocol
from agentd.daemon.session import Session

Handler = Callable[[Session, Any], Awaitable[protocol.Answer]]


def _later(name: str) -> Handler:
    """A module loads at its first call, so that a new daemon answers a hook without loading teams and the like."""
    module, function = name.split(".")
    return lambda session, request: getattr(import_module(f"{__name__}.{module}"), function)(session, request)


METHODS: dict[str, tuple[type[protocol.Data], Handler]] = {
    "review": (protocol.ReviewRequest, _later("review.review")),
    "gate": (protocol.ReviewRequest, _later("review.gate")),
    "queue": (protocol.ReviewRequest, _later("review.queue")),
    "findings": (protocol.FindingsRequest, _later("findings.findings")),
    "dismiss": (protocol.DismissRequest, _later("findings.dismiss")),
    "restore": (protocol.ById, _later("findings.restore")),
    "edit": (protocol.EditRequest, _later("edits.edit")),
    "fix": (protocol.FixRequest, _later("edits.fix")),
    "prove": (protocol.ProveRequest, _later("edits.prove")),
    "fanout": (protocol.FanoutRequest, _later("fanout.fanout")),
    "tell": (protocol.TellRequest, _later("conversations.tell")),
    "compact": (protocol.CompactRequest, _later("conversations.compact")),
    "context": (protocol.ById, _later("conversations.context")),
    "checkpoints": (protocol.CheckpointsRequest, _later("conversations.list_checkpoints")),
    "conversation": (protocol.ById, _later("conversations.conversation")),
    "commands": (protocol.Nothing, _later("conversations.commands")),
    "agents": (protocol.Nothing, _later("conversations.agents")),
    "team_run": (protocol.TeamRunRequest, _later("teams.run")),
    "team_resume": (protocol.TeamResumeRequest, _later("teams.resume")),
    "team_send": (protocol.TeamSendRequest, _later("teams.send")),
    "team_stop": (protocol.TeamMemberRequest, _later("teams.stop")),
    "team_mode": (protocol.TeamMemberRequest, _later("teams.mode")),
    "team_delete": (protocol.TeamRequest, _later("teams.delete")),
    "playbook_list": (protocol.Nothing, _later("playbooks.listed")),
    "playbook_check": (protocol.PlaybookRequest, _later("playbooks.check")),
    "playbook_run": (protocol.PlaybookRunRequest, _later("playbooks.run")),
    "playbook_resume": (protocol.PlaybookResumeRequest, _later("playbooks.resume")),
    "playbook_runs": (protocol.Nothing, _later("playbook_runs.listed")),
    "playbook_status": (protocol.PlaybookRunRef, _later("playbook_runs.status")),
    "playbook_pause": (protocol.PlaybookRunRef, _later("playbook_runs.pause")),
    "sender_setup": (protocol.SenderSetup, _later("worker.sender_setup")),
    "receive_patch": (protocol.Patch, _later("worker.receive_patch")),
    "worker_setup": (protocol.WorkerSetup, _later("worker.worker_setup")),
    "worker_item": (protocol.WorkerItem, _later("worker.worker_item")),
    "workflow_list": (protocol.Nothing, _later("workflows.listed")),
    "workflow_run": (protocol.WorkflowRunRequest, _later("workflows.run")),
    "workflow_resume": (protocol.WorkflowResumeRequest, _later("workflows.resume")),
    "proposals": (protocol.ProposalsRequest, _later("proposals.proposals")),
    "diff": (protocol.ById, _later("proposals.diff")),
    "apply": (protocol.ApplyRequest, _later("proposals.apply")),
    "undo": (protocol.ById, _later("proposals.undo")),
    "discard": (protocol.ById, _later("proposals.discard")),
    "preview": (protocol.ById, _later("proposals.preview")),
    "transfer": (protocol.TransferRequest, _later("proposals.transfer")),
    "take_back": (protocol.TransferRequest, _later("proposals.take_back")),
    "memory_list": (protocol.Nothing, _later("memory.listed")),
    "memory_search": (protocol.SearchNotesRequest, _later("memory.search")),
    "memory_add": (protocol.AddNoteRequest, _later("memory.add")),
    "memory_inbox": (protocol.Nothing, _later("memory.inbox")),
    "memory_accept": (protocol.NotesRequest, _later("memory.accept")),
    "memory_forget": (protocol.NotesRequest, _later("memory.forget")),
    "team_list": (protocol.Nothing, _later("team_views.listed")),
    "team_status": (protocol.TeamRequest, _later("team_views.status")),
    "team_watch": (protocol.TeamRequest, _later("team_views.watch")),
    "watch": (protocol.Nothing, _later("watch.watch")),
    "approvals": (protocol.Nothing, _later("permissions.approvals")),
    "respond": (protocol.RespondRequest, _later("permissions.respond")),
    "permission": (protocol.PermissionRequest, _later("permissions.check")),
    "environment": (protocol.EnvironmentRequest, _later("permissions.environment")),
    "jobs": (protocol.JobsRequest, _later("jobs.jobs")),
    "log": (protocol.LogRequest, _later("jobs.log")),
    "cancel": (protocol.CancelRequest, _later("jobs.cancel")),
    "cost": (protocol.Nothing, _later("jobs.cost")),
    "doctor": (protocol.Nothing, _later("doctor.doctor")),
    "trust": (protocol.TrustRequest, _later("upkeep.trust")),
    "gc": (protocol.Nothing, _later("upkeep.gc")),
    "warm": (protocol.Nothing, _later("upkeep.warm")),
    "status": (protocol.Nothing, _later("upkeep.status")),
    "stop": (protocol.Nothing, _later("upkeep.stop")),
}

OUTLIVE_THEIR_CLIENT = frozenset({"queue", "apply", "undo", "transfer", "take_back"})
NOT_WORK = frozenset({"watch"})
UNSEEN = frozenset({"queue", "environment", "respond"})
"""Nobody may be reading their answers, so warnings wait for the next."""
