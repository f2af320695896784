"""Choose the files on which an agent starts: for a new proposal, for a revision, and for another attempt."""

from __future__ import annotations

from agentd.errors import UsageError
from agentd.git.buffers import Buffers
from agentd.jobs.session import ClientSession
from agentd.proposals import proposals
from agentd.proposals.merge import merge_marking
from agentd.proposals.snapshot import origin_of, snapshot
from agentd.proposals.standing import CheckoutView
from agentd.protocol import EditRequest, Proposal
from agentd.protocol.conversations import RetryRequest
from agentd.secrets import mask


def new_proposal(client: ClientSession, request: EditRequest) -> Proposal:
    """Begin on the user's files, or on the ref that they named. If that is a branch, the proposal belongs to it."""
    repository, checkout, ref = client.daemon.repository, client.checkout, request.base
    if ref is None:
        return proposals.draft(request.kind, request.instruction, snapshot(repository, checkout, request.buffers))
    base = snapshot(repository, checkout, at=base_commit(client, ref))
    is_branch = checkout.resolve(f"refs/heads/{ref}") and not set("~^@") & set(ref)
    place = {"root": str(client.folder), "branch": ref} if is_branch else {}
    return proposals.draft(request.kind, request.instruction, base, base_ref=ref, **place)


def base_commit(client: ClientSession, ref: str) -> str:
    if commit := client.checkout.resolve(ref):
        return commit
    raise UsageError(f"{ref} names no commit", "Give --base a branch, a tag or a commit's id.")


def on_current_files(client: ClientSession, proposal: Proposal, buffers: Buffers) -> tuple[Proposal, list[str]]:
    """Redo a proposal on the user's files as they are now, with markers, and return it with the paths that conflict.

    It stays where it is if it belongs elsewhere, or if it rests on other work that those files lack.
    """
    repository, place = client.daemon.repository, CheckoutView(client.daemon.repository, client.checkout)
    if client.root is None or place.needs_force(proposal):
        return proposal, []
    base = snapshot(repository, client.checkout, buffers)
    if base == proposal.base:
        return proposal, []
    start = origin_of(repository, proposal.base).start
    if start not in (None, proposal.base) and not proposal.taken and not place.holds(start or base, proposal.base):
        return proposal, []
    tree, conflicts = merge_marking(repository, proposal.base, base, proposal.head, labels=("user", "proposal"))
    if proposal.base_ref and not conflicts:  # The user asked for another start, and nothing is in its way.
        return proposal, []
    if tree != repository.tree(proposal.head):
        proposal = proposals.to_check_again(proposal, conflicts)
    return proposals.with_tree(repository, proposal.changed(base=base, base_ref=None), tree), conflicts


def first_snapshot(client: ClientSession, proposal: Proposal) -> str:
    if client.daemon.repository.info(base := proposal.first_base or proposal.base):
        return base
    raise UsageError(f"the snapshot of {proposal.id} went when it was discarded", "Start afresh with `agentd edit`.")


def to_repeat(request: EditRequest) -> EditRequest:
    """Return what is stored of a request for `retry`. An MCP configuration that was given as JSON may hold secrets."""
    files = [source for source in request.mcp_config if not source.lstrip().startswith("{")]
    left_out: dict[str, object] = {"buffers": {}, "proposal": None, "resume": None, "base": None, "chat": False}
    return request.model_copy(update={**left_out, "instruction": mask(request.instruction), "mcp_config": files})


def repeated(client: ClientSession, proposal: Proposal, retry: RetryRequest) -> EditRequest:
    """Return the request that made a proposal, with all that the user has told its agent since."""
    kept = client.daemon.proposals
    first, conversation = kept.request(proposal.id), kept.conversation(proposal.id)
    said = conversation.requests if conversation else []
    if first is None and proposal.kind == "edit" and said:  # Up to 0.2.0, only the conversation was stored.
        first = EditRequest(instruction=said[0])
    if first is None:
        hint = "Run again the command that made it, or use `agentd revise`."
        raise UsageError(f"{proposal.id} is not the work of `edit`, `run` or `fix`, so it cannot be retried", hint)
    position = said.index(first.instruction) if first.instruction in said else 0
    paragraphs = [first.instruction, *proposals.about_the_task(said[position + 1 :])]
    if earlier := said[:position]:
        paragraphs += ["Before that I asked for the following, which is dealt with:", *earlier]
    flags = retry.model_dump(exclude={"id", "buffers"}, exclude_none=True)
    return first.model_copy(update={**flags, "instruction": "\n\n".join(paragraphs)})
