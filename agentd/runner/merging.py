"""The Merge tool, which brings what a sub-agent wrote in its own worktree into its parent's files."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import Field

from agentd.agent.inbox import InboxMessage
from agentd.agent.prompting import prompt_file
from agentd.agent.tool import Tool, ToolError, ToolInput
from agentd.proposals.draft import Draft
from agentd.proposals.merge import Conflict
from agentd.protocol import FileChange
from agentd.runner import prompts, shortfalls
from agentd.runner.session import AgentSession
from agentd.terminal import counted


class MergeInput(ToolInput):
    agent: str = Field(description="Its name.")


class Merge(Tool[MergeInput]):
    name = "Merge"
    description = (
        "Bring into your files what an agent changed in its own worktree. On a conflict nothing changes, and "
        "the agent is asked to resolve it. What you do not merge is left to the user as a separate proposal, "
        "and the job is then reported as incomplete."
    )
    input_model = MergeInput

    def __init__(self, parent: AgentSession) -> None:
        self._parent = parent

    async def run(self, arguments: MergeInput) -> str:
        return await merge(self._parent, arguments.agent)


async def merge(parent: AgentSession, name: str) -> str:
    """Merge the work of the named sub-agent, and return what the parent is told."""
    if name in parent.subagents.earlier:
        return await _merge_earlier(parent, name)
    if (child := parent.subagents.sessions.get(name)) is None:
        raise ToolError(f"You have started no agent named {name}.")
    files = child.draft.proposal.files
    if child.draft is parent.draft or not files:
        raise ToolError(f"{name} has no changes that are not in your files.")
    if child.working:
        raise ToolError(f"{name} is still at work. Merge its changes when it has ended.")
    try:
        await parent.draft.merge(child.draft, leave_markers=not child.leaving)
    except Conflict as conflict:
        next_step = f"{name} has gone, so its changes stay a proposal of their own."
        if not child.leaving:
            child.inbox.put(InboxMessage(conflict_notice(conflict)))
            parent.subagents.wakers[name]()
            next_step = f"{name} is resolving that, and will report. Merge again then."
        raise ToolError(f"Nothing was merged, as {conflict.message}. {next_step}") from conflict
    return _merged(files)


def conflict_notice(conflict: Conflict) -> str:
    return f"{prompt_file(prompts.__name__, 'conflict')} {', '.join(conflict.paths)}"


async def _merge_earlier(parent: AgentSession, name: str) -> str:
    context, earlier = parent.context, parent.subagents.earlier
    waiting = {proposal.id: proposal for proposal in context.proposals.all() if proposal.waiting}
    if (proposal := waiting.get(earlier[name])) is None:
        raise ToolError(f"The user has applied or discarded the changes of {name}.")
    try:
        await parent.draft.merge(Draft(context, proposal), leave_markers=False)
    except Conflict as conflict:
        raise ToolError(f"Nothing was merged, as {conflict.message}. Have the work done again.") from conflict
    shortfalls.resolve_unmerged(parent, name)
    if proposal.partial:
        shortfalls.record_unfinished(parent, name, proposal.reason or "it was stopped", writes=True)
    del earlier[name]
    return _merged(proposal.files) + (
        " That work is unfinished, so your proposal is partial." if proposal.partial else ""
    )


def _merged(files: Sequence[FileChange]) -> str:
    return f"Merged {counted(len(files), 'file')}: {', '.join(file.path for file in files[:50])}."
