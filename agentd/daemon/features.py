"""The methods that clients can call, each with the type of its parameters."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any

from agentd import protocol
from agentd.jobs.session import ClientSession

Handler = Callable[[ClientSession, Any], Awaitable[protocol.Answer]]


def _later(name: str) -> Handler:
    """A module loads at its first call, so that a new daemon answers a hook without loading teams and the like."""
    module, function = name.rsplit(".", 1)
    return lambda client, request: getattr(import_module(f"agentd.{module}"), function)(client, request)


METHODS: dict[str, tuple[type[protocol.Data], Handler]] = {
    "review": (protocol.ReviewRequest, _later("review.methods.review")),
    "gate": (protocol.ReviewRequest, _later("review.methods.gate")),
    "queue": (protocol.ReviewRequest, _later("review.methods.queue")),
    "findings": (protocol.FindingsRequest, _later("findings.methods.findings")),
    "dismiss": (protocol.DismissRequest, _later("findings.methods.dismiss")),
    "restore": (protocol.ById, _later("findings.methods.restore")),
    "edit": (protocol.EditRequest, _later("edits.methods.edit")),
    "fix": (protocol.FixRequest, _later("edits.methods.fix")),
    "prove": (protocol.ProveRequest, _later("edits.methods.prove")),
    "fanout": (protocol.FanoutRequest, _later("orchestration.fanout.methods.fanout")),
    "tell": (protocol.TellRequest, _later("edits.conversations.tell")),
    "compact": (protocol.CompactRequest, _later("edits.conversations.compact")),
    "context": (protocol.ById, _later("edits.conversations.context")),
    "checkpoints": (protocol.CheckpointsRequest, _later("edits.conversations.list_checkpoints")),
    "conversation": (protocol.ById, _later("edits.conversations.conversation")),
    "commands": (protocol.Nothing, _later("edits.conversations.commands")),
    "agents": (protocol.Nothing, _later("edits.conversations.agents")),
    "team_run": (protocol.TeamRunRequest, _later("orchestration.teams.methods.run")),
    "team_resume": (protocol.TeamResumeRequest, _later("orchestration.teams.methods.resume")),
    "team_send": (protocol.TeamSendRequest, _later("orchestration.teams.methods.send")),
    "team_stop": (protocol.TeamMemberRequest, _later("orchestration.teams.methods.stop")),
    "team_mode": (protocol.TeamMemberRequest, _later("orchestration.teams.methods.mode")),
    "team_delete": (protocol.TeamRequest, _later("orchestration.teams.methods.delete")),
    "playbook_list": (protocol.Nothing, _later("orchestration.playbooks.methods.listed")),
    "playbook_check": (protocol.PlaybookRequest, _later("orchestration.playbooks.methods.check")),
    "playbook_run": (protocol.PlaybookRunRequest, _later("orchestration.playbooks.methods.run")),
    "playbook_resume": (protocol.PlaybookResumeRequest, _later("orchestration.playbooks.methods.resume")),
    "playbook_runs": (protocol.Nothing, _later("orchestration.playbooks.run_methods.listed")),
    "playbook_status": (protocol.PlaybookRunRef, _later("orchestration.playbooks.run_methods.status")),
    "playbook_pause": (protocol.PlaybookRunRef, _later("orchestration.playbooks.run_methods.pause")),
    "sender_setup": (protocol.SenderSetup, _later("orchestration.fanout.temporal.methods.sender_setup")),
    "receive_patch": (protocol.Patch, _later("orchestration.fanout.temporal.methods.receive_patch")),
    "worker_setup": (protocol.WorkerSetup, _later("orchestration.fanout.temporal.methods.worker_setup")),
    "worker_item": (protocol.WorkerItem, _later("orchestration.fanout.temporal.methods.worker_item")),
    "workflow_list": (protocol.Nothing, _later("orchestration.workflows.methods.listed")),
    "workflow_run": (protocol.WorkflowRunRequest, _later("orchestration.workflows.methods.run")),
    "workflow_resume": (protocol.WorkflowResumeRequest, _later("orchestration.workflows.methods.resume")),
    "proposals": (protocol.ProposalsRequest, _later("proposals.methods.proposals")),
    "diff": (protocol.ById, _later("proposals.methods.diff")),
    "apply": (protocol.ApplyRequest, _later("proposals.methods.apply")),
    "undo": (protocol.ById, _later("proposals.methods.undo")),
    "discard": (protocol.ById, _later("proposals.methods.discard")),
    "preview": (protocol.ById, _later("proposals.methods.preview")),
    "transfer": (protocol.TransferRequest, _later("proposals.methods.transfer")),
    "take_back": (protocol.TransferRequest, _later("proposals.methods.take_back")),
    "memory_list": (protocol.Nothing, _later("memory.methods.listed")),
    "memory_search": (protocol.SearchNotesRequest, _later("memory.methods.search")),
    "memory_add": (protocol.AddNoteRequest, _later("memory.methods.add")),
    "memory_inbox": (protocol.Nothing, _later("memory.methods.inbox")),
    "memory_accept": (protocol.NotesRequest, _later("memory.methods.accept")),
    "memory_forget": (protocol.NotesRequest, _later("memory.methods.forget")),
    "team_list": (protocol.Nothing, _later("orchestration.teams.view_methods.listed")),
    "team_status": (protocol.TeamRequest, _later("orchestration.teams.view_methods.status")),
    "team_watch": (protocol.TeamRequest, _later("orchestration.teams.view_methods.watch")),
    "watch": (protocol.Nothing, _later("overview.methods.watch")),
    "approvals": (protocol.Nothing, _later("jobs.permission_methods.approvals")),
    "respond": (protocol.RespondRequest, _later("jobs.permission_methods.respond")),
    "permission": (protocol.PermissionRequest, _later("jobs.permission_methods.check")),
    "environment": (protocol.EnvironmentRequest, _later("jobs.permission_methods.environment")),
    "jobs": (protocol.JobsRequest, _later("jobs.methods.jobs")),
    "log": (protocol.LogRequest, _later("jobs.methods.log")),
    "cancel": (protocol.CancelRequest, _later("jobs.methods.cancel")),
    "cost": (protocol.Nothing, _later("jobs.methods.cost")),
    "doctor": (protocol.Nothing, _later("doctor.methods.doctor")),
    "trust": (protocol.TrustRequest, _later("daemon.methods.trust")),
    "gc": (protocol.Nothing, _later("daemon.methods.gc")),
    "warm": (protocol.Nothing, _later("daemon.methods.warm")),
    "status": (protocol.Nothing, _later("daemon.methods.status")),
    "stop": (protocol.Nothing, _later("daemon.methods.stop")),
}

OUTLIVE_THEIR_CLIENT = frozenset({"queue", "apply", "undo", "transfer", "take_back"})
NOT_WORK = frozenset({"watch"})
UNSEEN = frozenset({"queue", "environment", "respond"})
"""Nobody may be reading their answers, so warnings wait for the next."""
