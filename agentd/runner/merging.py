"""Bring what sub-agents wrote in worktrees of their own into their parent's files: the Merge tool."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pydantic import Field

from agentd.agent.inbox import InboxMessage
from agentd.agent.prompting import prompt_file
from agentd.agent.tool import Tool, ToolError, ToolInput
from agentd.proposals.draft import Draft
from agentd.proposals.merge import Conflict
from agentd.protocol import FileChange, Proposal
from agentd.runner import prompts
from agentd.runner.job_agents import JobAgents
from agentd.terminal import counted

if TYPE_CHECKING:
    from agentd.runner.session import AgentSession


class MergeInput(ToolInput):
    agent: str = Field(description="Its name.")


class Merge(Tool[MergeInput]):
    name = "Merge"
    input_model = MergeInput
    harmless = True  # What the agent wrote was judged then, by rules at least as strict as the caller's.

    def __init__(self, parent: AgentSession) -> None:
        self._parent = parent

    def describe(self) -> str:
        return (
            "Bring into your files what an agent changed in its own worktree. On a conflict nothing changes, and "
            "the agent is asked to resolve it. What you do not merge is left to the user as a separate proposal."
        )

    async def run(self, arguments: MergeInput) -> str:
        return await merge(self._parent, arguments.agent)


async def merge(parent: AgentSession, name: str) -> str:
    if name in parent.subagents.earlier:
        return await _merge_earlier(parent, name)
    if name not in parent.subagents.wakers:
        raise ToolError(f"You have started no agent named {name}.")
    child = parent.job_agents.sessions[name]
    files = child.draft.proposal.files
    if child.draft is parent.draft or not files:
        raise ToolError(f"{name} has no changes that are not in your files.")
    if child.working:
        raise ToolError(f"{name} is still at work. Merge its changes when it has ended.")
    try:
        await parent.draft.merge(child.draft, leave_markers=not child.leaving)
    except Conflict as conflict:
        then = f"{name} has gone, so its changes stay a proposal of their own."
        if not child.leaving:
            child.inbox.put(InboxMessage(conflict_notice(conflict)))
            parent.subagents.wakers[name]()
            then = f"{name} is resolving that, and will report. Merge again then."
        raise ToolError(f"Nothing was merged, as {conflict.message}. {then}") from conflict
    return _merged(files)


def conflict_notice(conflict: Conflict) -> str:
    return f"{prompt_file(prompts.__name__, 'conflict')} {', '.join(conflict.paths)}"


def still_waiting(job_agents: JobAgents, unmerged: Mapping[str, str]) -> dict[str, str]:
    """Those of the proposals, by agent, that the user has neither applied nor discarded."""
    waiting = _waiting(job_agents)
    return {name: proposal for name, proposal in unmerged.items() if proposal in waiting}


async def _merge_earlier(parent: AgentSession, name: str) -> str:
    job_agents = parent.job_agents
    if (proposal := _waiting(job_agents).get(job_agents.earlier[name])) is None:
        raise ToolError(f"The user has applied or discarded the changes of {name}.")
    try:
        await parent.draft.merge(Draft(job_agents.context, proposal), leave_markers=False)
    except Conflict as conflict:
        raise ToolError(f"Nothing was merged, as {conflict.message}. Have the work done again.") from conflict
    del job_agents.earlier[name]
    return _merged(proposal.files)


def _waiting(job_agents: JobAgents) -> dict[str, Proposal]:
    return {each.id: each for each in job_agents.context.proposals.all() if each.state == "ready"}


def _merged(files: Sequence[FileChange]) -> str:
    return f"Merged {counted(len(files), 'file')}: {', '.join(file.path for file in files[:50])}."
