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
from agentd.runner.delegation import subagent_can_write, subagent_type
from agentd.runner.session import AgentSession
from agentd.runner.subagents import AgentInput
from agentd.secrets import mask
from agentd.settings.schema import MODES
from agentd.store.proposals import Proposals


def new_member(lead: AgentSession, team: str, request: AgentInput) -> Member:
    definition = subagent_type(lead, request.subagent_type)
    name = lead.job_agents.names.choose(definition.name, request.name)
    writes = subagent_can_write(lead, _once_approved(definition))
    plans = writes and "plan" in (request.mode, definition.permission_mode)
    return Member(
        name=name,
        agent_id=f"{name}@{team}",
        agent_type=definition.name,
        model=request.model,
        prompt=mask(request.prompt),
        mode=None if plans else request.mode,
        awaits_plan_approval=plans,
    )


async def spawn_member(
    lead: AgentSession, team: str, member: Member, conversations: Proposals, unmerged: Proposal | None
) -> AgentSession:
    name, definition = member.name, _once_approved(subagent_type(lead, member.agent_type))
    lead.job_agents.names.choose(definition.name, name)  # A name from the file could be that of another agent.
    if not subagent_can_write(lead, definition):
        draft = lead.draft
    elif unmerged:
        draft = Draft(lead.job_agents.context, unmerged)
    else:
        draft = lead.draft.branch(name, f"{name} of {team}")
    base_prompt, save = prompt_file(prompts.__name__, "teammate"), partial(conversations.save_conversation, name)
    session = lead.spawn(
        name,
        draft,
        definition,
        base_prompt,
        model=member.model,
        saved=conversations.conversation(name),
        save=save,
        teammate=True,
    )
    try:
        await session.introduce()
    except BaseException:
        session.release_name()
        raise
    if member.awaits_plan_approval:
        session.restraints[PLAN] = "plan"
    if mode := next((each for each in MODES if each == member.mode), None):
        session.restraints[BY_USER] = mode
    if not session.config.saved:
        plan = [prompt_file(prompts.__name__, "plan")] if member.awaits_plan_approval else []
        session.tell(f"You are {name}, of the team {team}.", member.prompt, *plan, kept=True)
    return session


def _once_approved(definition: Definition) -> Definition:
    """For a teammate that has tools to write with, plan mode lasts until the lead approves its plan."""
    writes = definition.tools is None or any(rule.startswith(WRITING_TOOLS) for rule in definition.tools)
    return replace(definition, permission_mode=None) if writes and definition.permission_mode == "plan" else definition
