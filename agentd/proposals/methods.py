"""List, show, apply, undo and discard proposals."""

from __future__ import annotations

import asyncio
import re

from agentd.errors import UsageError
from agentd.jobs.session import ClientSession
from agentd.proposals import render
from agentd.proposals.applier import applier_of, expect
from agentd.proposals.message import commit_message
from agentd.proposals.proposals import patch, sides, whole_patch
from agentd.proposals.retention import free_objects
from agentd.proposals.rewrite import CannotRewrite
from agentd.protocol import WAITING, Answer, ApplyRequest, ById, Proposal, ProposalsRequest, TransferRequest
from agentd.protocol.results import (
    AppliedProposal,
    FileSides,
    ProposalDiff,
    ProposalPreview,
    TransferResult,
    UndoneProposal,
)
from agentd.style import dollars
from agentd.terminal import counted, one_line


async def proposals(client: ClientSession, request: ProposalsRequest) -> Answer[Proposal | list[Proposal]]:
    kept = client.daemon.proposals
    if request.id is not None:
        proposal = kept.find(request.id)
        return Answer(value=proposal, text="\n".join(render.details(proposal, client.style)))
    hidden = ("empty",) if request.all else ("empty", "discarded")
    listed = [proposal for proposal in kept.all() if proposal.state not in hidden]
    rows = [_row(proposal) for proposal in listed]
    text = client.style.table(("ID", "STATE", "FILES", "COST", "TITLE"), rows) if rows else "No proposals."
    return Answer(value=listed, text=text)


async def diff(client: ClientSession, request: ById) -> Answer[ProposalDiff]:
    proposal = expect(client.daemon.proposals.find(request.id), "working", *WAITING, "applied")
    text = await asyncio.to_thread(patch, client.daemon.repository, proposal)
    whole, exact = await asyncio.to_thread(whole_patch, client.daemon.repository, proposal)
    inexact = f"this patch has a secret masked, or is cut short. Use `agentd apply {proposal.id}`, not `git apply`."
    if not exact:  # As comments it can still be read, and no program takes it for a patch and writes the masks.
        whole = re.sub(r"(?m)^(?=.)", "# ", whole)
    return Answer(
        value=ProposalDiff(**dict(proposal), patch=whole),
        text=render.patch(text, client.style),
        warnings=[] if exact else [inexact],
    )


async def apply(client: ClientSession, request: ApplyRequest) -> Answer[AppliedProposal]:
    daemon, message = client.daemon, request.message
    if request.commit and request.amend:
        raise UsageError("--commit and --amend cannot be used together")
    if message is not None and not (request.commit or request.amend):
        raise UsageError("a message needs --commit or --amend")
    proposal = expect(daemon.proposals.find(request.id), *WAITING)
    amend = list(map(daemon.store.finding, proposal.fixes)) if request.amend else None
    if request.commit and message is None:
        message = (await draft_message(client, request)).text
    try:
        proposal, applied = await applier_of(daemon).apply(
            proposal.id, client.checkout, message=message, amend=amend, force=request.force
        )
    except CannotRewrite as error:
        hint = f"Nothing was changed. To add the fix as a new commit: agentd apply {proposal.id} --commit"
        raise CannotRewrite(f"cannot amend: {error.message}", hint) from None
    committed = f" and committed it as {applied.commit[:7]}" if applied.commit and request.commit else ""
    rows = [f"Applied {proposal.id} to {_named(applied.paths)}{committed}.", *(f"  {note}" for note in applied.notes)]
    if (request.commit or request.amend) and not applied.commit:
        rows.append("  The branch has this change already, so no commit was made or changed.")
    if proposal.flaws:
        rows.append(f"  It is {' and '.join(proposal.flaws)}: see `agentd proposals {proposal.id}`.")
    rows.append(f"  To take it back: agentd undo {proposal.id}")
    value = AppliedProposal(proposal=proposal.id, files=applied.paths, commit=applied.commit)
    return Answer(value=value, text="\n".join(rows))


async def draft_message(client: ClientSession, request: ById) -> Answer[None]:
    """Answer with the commit message that an apply writes if it is given none, for the user to edit."""
    daemon = client.daemon
    proposal = expect(daemon.proposals.find(request.id), *WAITING)
    fixed = (daemon.store.known(name) for name, verdict in proposal.fixes.items() if verdict != "remains")
    findings = [tracked.finding for tracked in fixed if tracked]
    return Answer(value=None, text=await asyncio.to_thread(commit_message, daemon.repository, proposal, findings))


async def undo(client: ClientSession, request: ById) -> Answer[UndoneProposal]:
    proposal, undone = await applier_of(client.daemon).undo(request.id, client.checkout)
    history = "\n  ".join(undone.notes) or "Commits and the index are as they were."
    text = f"Took {proposal.id} back out of {_named(undone.paths)}. {history}"
    return Answer(value=UndoneProposal(proposal=proposal.id, files=undone.paths), text=text)


async def preview(client: ClientSession, request: ById) -> Answer[ProposalPreview]:
    answer, proposal = await diff(client, request), client.daemon.proposals.find(request.id)
    files = await asyncio.to_thread(sides, client.daemon.repository, proposal)
    value = ProposalPreview(
        id=proposal.id,
        title=proposal.title,
        text="\n".join(render.details(proposal, client.style)),
        patch=answer.text + "\n",
        files=[FileSides(path=path, before=before, after=after) for path, before, after in files],
    )
    return Answer(value=value)


async def transfer(client: ClientSession, request: TransferRequest) -> Answer[TransferResult]:
    done = await applier_of(client.daemon).transfer(request.id, client.checkout, request.buffers, undo=request.undo)
    return Answer(value=TransferResult(buffers=done.buffers, written=done.written))


async def take_back(client: ClientSession, request: TransferRequest) -> Answer[None]:
    await applier_of(client.daemon).take_back(request.id, client.checkout, undo=request.undo)
    return Answer(value=None)


async def discard(client: ClientSession, request: ById) -> Answer[Proposal]:
    kept = client.daemon.proposals
    proposal = kept.save(expect(kept.find(request.id), *WAITING, "discarded"), state="discarded")
    free_objects(client.daemon)
    return Answer(value=proposal, text=f"Discarded {proposal.id}.")


def _row(proposal: Proposal) -> tuple[str, ...]:
    cost = dollars(proposal.usage.cost_usd)
    return proposal.id, render.state(proposal), str(len(proposal.files)), cost, proposal.title


def _named(paths: list[str]) -> str:
    return ", ".join(map(one_line, paths)) if 0 < len(paths) <= 3 else counted(len(paths), "file")
