"""Put proposals right after a crash, a loss of power or a full disk."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress

from agentd.errors import AgentdError
from agentd.git.repository import Repository
from agentd.jobs.state import DaemonState
from agentd.proposals.proposals import counted_files, files_with_markers, finished
from agentd.protocol import JobRecord


def recover(daemon: DaemonState) -> None:
    with suppress(OSError):  # On a full disk the next daemon does it.
        if daemon.repository.objects.drop_damaged():
            _name_damaged_proposals(daemon)
    try:
        take_over_refs(daemon.repository)
    except (AgentdError, OSError) as error:
        daemon.warn(f"could not remove refs/agentd, which `git push --mirror` would send: {error}")
    if not daemon.proposals.all():
        return
    from agentd.proposals.applier import applier_of  # A daemon that only reviews does not wait for it to load.

    for warning in applier_of(daemon).recover():
        daemon.warn(warning)
    for proposal in daemon.proposals.all():  # Up to 0.2.0, a file stayed on this list after its conflict was resolved.
        if proposal.state == "conflicted":
            with suppress(AgentdError, OSError):
                if (conflicts := files_with_markers(daemon.repository, proposal)) != proposal.conflicts:
                    daemon.proposals.save(proposal, conflicts=conflicts)


def _name_damaged_proposals(daemon: DaemonState) -> None:
    """Warn of each waiting proposal that has lost objects, as on a disk that does not keep what it is told to sync."""
    for proposal in daemon.proposals.all():
        if proposal.waiting:
            try:
                counted_files(daemon.repository, proposal.base, proposal.head)
            except AgentdError:
                daemon.warn(f"the files of {proposal.id} were damaged on disk. Run `agentd discard {proposal.id}`.")


def take_over_refs(repository: Repository) -> None:
    """Move what agentd 0.1.0 and 0.2.0 kept under `refs/agentd` in the user's repository to the private store."""
    listed = repository.git.text("for-each-ref", "--format=%(refname) %(objectname)", "refs/agentd/")
    if refs := dict(row.split(" ") for row in listed.splitlines()):
        repository.objects.adopt(repository.with_parents(refs.values()))
        deletions = "".join(f"delete {name}\n" for name in refs)
        repository.git.run("update-ref", "--no-deref", "--stdin", stdin=os.fsencode(deletions))


def finish_proposals_of(daemon: DaemonState, ended: Mapping[str, JobRecord]) -> None:
    """Finish the proposals of jobs that could not record their end, which would otherwise stay `working`."""
    if any(record.kind != "review" for record in ended.values()):
        for proposal in daemon.proposals.all():
            if proposal.state == "working" and proposal.jobs and (last := ended.get(proposal.jobs[-1])):
                daemon.proposals.save(finished(proposal, last.reason))
