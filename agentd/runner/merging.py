"""Bring what sub-agents wrote in worktrees of their own into their parent's files: the Merge tool."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pydantic import Field

from agentd.agent.inbox import News
from agentd.agent.prompting import prompt_file
from agentd.agent.tool import Tool, ToolError, ToolInput
from agentd.proposals.draft import Draft
from agentd.proposals.merge import Conflict
from agentd.protocol import FileChange, Proposal
from agentd.runner import prompts
from agentd.runner.job_agents import Crew
from agentd.terminal import counted

if TYPE_CHECKING:
    from agentd.runner.session import Worker


class MergeInput(ToolInput):
    agent: str = Field(description="Its name.")


class Merge(Tool[MergeInput]):
    name = "Merge"
    input_model = MergeInput
    harmless = True  # What the agent wrote was judged then, by rules at least as strict as the caller's.

    def __init__(self, parent: Worker) -> None:
        self._parent = parent

    def describe(self) -> str:
        return (
            "Bring into your files what an agent changed in its own worktree. On a conflict nothing changes, and "
            "the agent is asked to resolve it. What you do not merge is left to the user as a separate proposal."
        )

    async def run(self, arguments: MergeInput) -> str:
        return await merge(self._parent, arguments.agent)


async def merge(parent: Worker, name: str) -> str:
    if name in parent.subagents.earlier:
        return await _merge_earlier(parent, name)
    if name not in parent.subagents.wakers:
        raise ToolError(f"You have started no agent named {name}.")
    child = parent.crew.workers[name]
    files = child.draft.proposal.files
    if child.draft is parent.draft or not files:
        raise ToolError(f"{name} has no changes that are not in your files.")
    if child.working:
        raise ToolError(f"{name} is still at work. Merge its changes when it has ended.")
    try:
        await parent.draft.take_over(child.draft, leave_markers=not child.leaving)
    except Conflict as conflict:
        then = f"{name} has gone, so its changes stay a proposal of their own."
        if not child.leaving:
            child.inbox.put(News(conflict_notice(conflict)))
            parent.subagents.wakers[name]()
            then = f"{name} is resolving that, and will report. Merge again then."
        raise ToolError(f"Nothing was merged, as {conflict.message}. {then}") from conflict
    return _merged(files)


def conflict_notice(conflict: Conflict) -> str:
    return f"{prompt_file(prompts.__name__, 'conflict')} {', '.join(conflict.paths)}"


def still_waiting(crew: Crew, unmerged: Mapping[str, str]) -> dict[str, str]:
    """Those of the proposals, by agent, that the user has neither applied nor discarded."""
    waiting = _waiting(crew)
    return {name: proposal for name, proposal in unmerged.items() if proposal in waiting}


async def _merge_earlier(parent: Worker, name: str) -> str:
    crew = parent.crew
    if (proposal := _waiting(crew).get(crew.earlier[name])) is None:
        raise ToolError(f"The user has applied or discarded the changes of {name}.")
    try:
        await parent.draft.take_over(Draft(crew.services, proposal), leave_markers=False)
    except Conflict as conflict:
        raise ToolError(f"Nothing was merged, as {conflict.message}. Have the work done again.") from conflict
    del crew.earlier[name]
    return _merged(proposal.files)


def _waiting(crew: Crew) -> dict[str, Proposal]:
    return {each.id: each for each in crew.services.proposals.all() if each.state == "ready"}


def _merged(files: Sequence[FileChange]) -> str:
    return f"Merged {counted(len(files), 'file')}: {', '.join(file.path for file in files[:50])}."
