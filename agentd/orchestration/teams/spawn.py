"""Make the agent for a member of a team, whether it is new or was there when the team last ran."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from agentd.agent.prompting import prompt_file
from agentd.agent.worktree import WRITING_TOOLS
from agentd.definitions.agents import Definition
from agentd.orchestration.teams import prompts
from agentd.orchestration.teams.teammate import BY_USER, PLAN
from agentd.proposals.draft import Draft
from agentd.protocol import Member, Proposal
from agentd.runner.agent_tool import AgentInput
from agentd.runner.session import Worker
from agentd.secrets import mask
from agentd.settings.schema import MODES
from agentd.store.proposals import Proposals


def new_member(lead: Worker, team: str, order: AgentInput) -> Member:
    definition = lead.subagents.definition(order.subagent_type)
    name = lead.crew.name_for(definition.name, order.name)
    writes = lead.subagents.writes(_once_approved(definition))
    plans = writes and "plan" in (order.mode, definition.permission_mode)
    return Member(
        name=name,
        agent_id=f"{name}@{team}",
        agent_type=definition.name,
        model=order.model,
        prompt=mask(order.prompt),
        mode=None if plans else order.mode,
        awaits_plan_approval=plans,
    )


async def seat(lead: Worker, team: str, member: Member, conversations: Proposals, unmerged: Proposal | None) -> Worker:
    name, definition = member.name, _once_approved(lead.subagents.definition(member.agent_type))
    lead.crew.name_for(definition.name, name)  # A name from the file could be that of another agent.
    if not lead.subagents.writes(definition):
        draft = lead.draft
    elif unmerged:
        draft = Draft(lead.crew.services, unmerged)
    else:
        draft = lead.draft.offshoot(name, f"{name} of {team}")
    duty, save = prompt_file(prompts.__name__, "teammate"), partial(conversations.save_conversation, name)
    worker = lead.hire(name, draft, definition, duty, model=member.model, save=save, teammate=True)
    worker.voice.job = lead.voice.job  # What it spends is its own, and not the lead's.
    worker.seen.files.clear()
    try:
        await worker.prepare(conversations.conversation(name))
    except BaseException:
        lead.crew.forget(worker)
        raise
    if member.awaits_plan_approval:
        worker.restraints[PLAN] = "plan"
    if mode := next((each for each in MODES if each == member.mode), None):
        worker.restraints[BY_USER] = mode
    if not worker.resumed:
        plan = [prompt_file(prompts.__name__, "plan")] if member.awaits_plan_approval else []
        worker.tell(f"You are {name}, of the team {team}.", member.prompt, *plan, kept=True)
    return worker


def _once_approved(definition: Definition) -> Definition:
    """For a teammate that has tools to write with, plan mode lasts until the lead approves its plan."""
    writes = definition.tools is None or any(rule.startswith(WRITING_TOOLS) for rule in definition.tools)
    return replace(definition, permission_mode=None) if writes and definition.permission_mode == "plan" else definition
