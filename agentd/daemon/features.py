"""The list of features, which is all that the daemon knows of them.

Functions are named here as strings, and their modules load at the first call. That lets a new daemon answer a git hook
without loading teams and the like.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from agentd import protocol
from agentd.jobs.session import ClientSession
from agentd.jobs.state import DaemonState, FeatureHooks

Handler = Callable[[ClientSession, Any], Awaitable[protocol.Answer[object]]]


@dataclass(frozen=True, kw_only=True)
class Feature:
    """Each string names a function as `module.function`, inside the feature's package."""

    package: str
    methods: Mapping[str, tuple[type[protocol.Data], str]]
    """The methods that clients can call: the type of the parameters, and the handler, which is annotated with the
    type of its result. Each has a row in docs/protocol.md."""
    recover: str | None = None
    """This takes the DaemonState when the daemon starts, and puts right what a crash left."""
    after_full_disk: str | None = None
    """This takes the DaemonState and the records of ended jobs, and repeats the writes that those may have lost."""
    prune: str | None = None
    """This takes the DaemonState and a time, removes what is older, and returns how many of each kind went."""
    on_gc: str | None = None
    """This takes the ClientSession that asked for `agentd gc`, runs after every `prune`, and returns such counts."""
    trust_claims: str | None = None
    extensions: str | None = None
    """These two are described in FeatureHooks."""


FEATURES = (
    Feature(
        package="review",
        methods={
            "review": (protocol.ReviewRequest, "methods.review"),
            "gate": (protocol.ReviewRequest, "methods.gate"),
            "queue": (protocol.ReviewRequest, "methods.queue"),
            "compare": (protocol.CompareRequest, "eval_judge.compare"),
        },
        prune="backlog.prune",
        trust_claims="settings.awaiting_trust",
    ),
    Feature(
        package="findings",
        methods={
            "dismiss": (protocol.DismissRequest, "methods.dismiss"),
            "reproduction": (protocol.ById, "methods.reproduction"),
            "restore": (protocol.RestoreRequest, "methods.restore"),
        },
        recover="migration.migrate",
        prune="listing.prune",
    ),
    Feature(
        package="edits",
        methods={
            "edit": (protocol.EditRequest, "methods.edit"),
            "retry": (protocol.RetryRequest, "methods.retry"),
            "fix": (protocol.FixRequest, "methods.fix"),
            "prove": (protocol.ProveRequest, "methods.prove"),
            "tell": (protocol.TellRequest, "conversations.tell"),
            "compact": (protocol.CompactRequest, "conversations.compact"),
            "context": (protocol.ById, "conversations.context"),
            "checkpoints": (protocol.CheckpointsRequest, "conversations.list_checkpoints"),
            "conversation": (protocol.ById, "conversations.conversation"),
            "commands": (protocol.Nothing, "conversations.commands"),
            "agents": (protocol.Nothing, "conversations.agents"),
        },
    ),
    Feature(
        package="proposals",
        methods={
            "proposals": (protocol.ProposalsRequest, "methods.proposals"),
            "diff": (protocol.DiffRequest, "methods.diff"),
            "apply": (protocol.ApplyRequest, "methods.apply"),
            "draft_message": (protocol.ById, "methods.draft_message"),
            "undo": (protocol.ById, "methods.undo"),
            "discard": (protocol.ById, "methods.discard"),
            "open": (protocol.ById, "working.open_checkout"),
            "exec": (protocol.ExecRequest, "working.execute"),
            "branch": (protocol.BranchRequest, "working.branch"),
            "preview": (protocol.PreviewRequest, "methods.preview"),
            "transfer": (protocol.TransferRequest, "methods.transfer"),
            "discard_for_now": (protocol.ById, "restoring.discard_for_now"),
            "restore_proposal": (protocol.ById, "restoring.restore"),
            "take_back": (protocol.TransferRequest, "methods.take_back"),
        },
        recover="recovery.recover",
        on_gc="retention.on_gc",
        after_full_disk="recovery.finish_proposals_of",
        prune="retention.prune",
    ),
    Feature(
        package="runner",
        methods={
            "environment": (protocol.EnvironmentRequest, "definitions.environment"),
        },
        trust_claims="definitions.awaiting_trust",
    ),
    Feature(
        package="jobs",
        methods={
            "approvals": (protocol.Nothing, "permission_methods.approvals"),
            "respond": (protocol.RespondRequest, "permission_methods.respond"),
            "permission": (protocol.PermissionRequest, "permission_methods.check"),
            "jobs": (protocol.JobsRequest, "methods.jobs"),
            "log": (protocol.LogRequest, "methods.log"),
            "cancel": (protocol.CancelRequest, "methods.cancel"),
            "cost": (protocol.Nothing, "methods.cost"),
        },
    ),
    Feature(
        package="memory",
        methods={
            "memory_list": (protocol.Nothing, "methods.listed"),
            "memory_search": (protocol.SearchNotesRequest, "methods.search"),
            "memory_add": (protocol.AddNoteRequest, "methods.add"),
            "memory_inbox": (protocol.Nothing, "methods.inbox"),
            "memory_accept": (protocol.NotesRequest, "methods.accept"),
            "memory_forget": (protocol.NotesRequest, "methods.forget"),
        },
    ),
    Feature(
        package="orchestration.teams",
        methods={
            "team_run": (protocol.TeamRunRequest, "methods.run"),
            "team_resume": (protocol.TeamResumeRequest, "methods.resume"),
            "team_send": (protocol.TeamSendRequest, "methods.send"),
            "team_stop": (protocol.TeamMemberRequest, "methods.stop"),
            "team_mode": (protocol.TeamMemberRequest, "methods.mode"),
            "team_delete": (protocol.TeamRequest, "methods.delete"),
            "team_list": (protocol.Nothing, "view_methods.listed"),
            "team_status": (protocol.TeamRequest, "view_methods.status"),
            "team_watch": (protocol.TeamRequest, "view_methods.watch"),
        },
        prune="retention.prune",
        extensions="leadership.extensions",
    ),
    Feature(
        package="orchestration.workflows",
        methods={
            "workflow_list": (protocol.Nothing, "methods.listed"),
            "workflow_run": (protocol.WorkflowRunRequest, "methods.run"),
            "workflow_resume": (protocol.WorkflowResumeRequest, "methods.resume"),
        },
        prune="journal.prune",
        trust_claims="scripts.awaiting_trust",
        extensions="tool.extensions",
    ),
    Feature(
        package="orchestration.playbooks",
        methods={
            "playbook_list": (protocol.Nothing, "methods.listed"),
            "playbook_check": (protocol.PlaybookRequest, "methods.check"),
            "playbook_run": (protocol.PlaybookRunRequest, "methods.run"),
            "playbook_resume": (protocol.PlaybookResumeRequest, "methods.resume"),
            "playbook_runs": (protocol.Nothing, "run_methods.listed"),
            "playbook_status": (protocol.PlaybookRunRef, "run_methods.status"),
            "playbook_pause": (protocol.PlaybookRunRef, "run_methods.pause"),
        },
        prune="runs.prune",
        trust_claims="catalog.awaiting_trust",
        extensions="run_methods.extensions",
    ),
    Feature(
        package="orchestration.fanout",
        methods={
            "fanout": (protocol.FanoutRequest, "methods.fanout"),
            "sender_setup": (protocol.SenderSetup, "temporal.methods.sender_setup"),
            "receive_patch": (protocol.Patch, "temporal.methods.receive_patch"),
            "worker_setup": (protocol.WorkerSetup, "temporal.methods.worker_setup"),
            "worker_item": (protocol.WorkerItem, "temporal.methods.worker_item"),
        },
    ),
    Feature(
        package="status",
        methods={
            "review_status": (protocol.StatusRequest, "methods.status"),
            "findings": (protocol.FindingsRequest, "methods.findings"),
            "status_brief": (protocol.Nothing, "methods.brief_status"),
            "proposal_brief": (protocol.ById, "methods.brief_proposal"),
        },
    ),
    Feature(
        package="overview",
        methods={
            "watch": (protocol.Nothing, "methods.watch"),
            "locate": (protocol.LocateRequest, "methods.locate"),
        },
    ),
    Feature(
        package="doctor",
        methods={
            "doctor": (protocol.Nothing, "methods.doctor"),
        },
    ),
    Feature(
        package="daemon",
        methods={
            "trust": (protocol.TrustRequest, "methods.trust"),
            "gc": (protocol.Nothing, "methods.gc"),
            "warm": (protocol.Nothing, "methods.warm"),
            "status": (protocol.Nothing, "methods.status"),
            "stop": (protocol.Nothing, "methods.stop"),
        },
    ),
)


def _loaded_late(package: str, name: str) -> Callable[..., Any]:
    module, function = name.rsplit(".", 1)
    return lambda *arguments: getattr(import_module(f"agentd.{package}.{module}"), function)(*arguments)


def functions_for(hook: str) -> list[Callable[..., Any]]:
    """Return the functions that the features name in one field of Feature."""
    return [_loaded_late(feature.package, name) for feature in FEATURES if (name := getattr(feature, hook))]


def open_daemon(common_dir: Path) -> DaemonState:
    """Open a repository's stores, and have each feature recover from the last daemon's end."""
    hooks = FeatureHooks(
        trust_claims=functions_for("trust_claims"),
        extensions=functions_for("extensions"),
        offer_fix=_loaded_late("edits", "methods.offer"),
    )
    daemon = DaemonState(common_dir, hooks)
    for recover in functions_for("recover"):
        recover(daemon)
    return daemon


METHODS: dict[str, tuple[type[protocol.Data], Handler]] = {
    name: (parameters, _loaded_late(feature.package, handler))
    for feature in FEATURES
    for name, (parameters, handler) in feature.methods.items()
}

OUTLIVE_THEIR_CLIENT = frozenset({"queue", "apply", "undo", "transfer", "take_back"})
NOT_WORK = frozenset({"watch"})
UNSEEN = frozenset({"queue", "locate", "environment", "respond"})
"""The methods whose answers nobody may be reading. Warnings are kept for the answer of another."""
