"""Make the agent for a member of a team, whether it is new or was there when the team last ran."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace

from agentd.agent.prompting import prompt_file
from agentd.definitions.agents import Definition
from agentd.orchestration.teams import prompts
from agentd.proposals.draft import Draft
from agentd.protocol import Approval, Proposal, Response
from agentd.protocol.teams import Member
from agentd.runner.delegation import subagent_authority, subagent_can_write, subagent_type
from agentd.runner.session import AgentSession
from agentd.runner.subagents import AgentInput
from agentd.secrets import mask
from agentd.settings.section import split_rule
from agentd.settings.tool_traits import traits_of
from agentd.store.proposals import Proposals
from agentd.store.team_files.team import TeamFiles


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


def member_session(
    lead: AgentSession,
    team_files: TeamFiles,
    member: Member,
    unmerged: Proposal | None,
    ask: Callable[[Approval], Awaitable[Response]],
) -> AgentSession:
    name, definition = member.name, _once_approved(subagent_type(lead, member.agent_type))
    lead.job_agents.names.choose(definition.name, name)  # A name from the file could be that of another agent.
    deny = subagent_authority(lead, definition).permissions.deny
    if not subagent_can_write(lead, definition):
        draft = lead.draft
    elif unmerged:
        draft = Draft(lead.job_agents.context, unmerged, deny=deny)
    else:
        draft = lead.draft.branch(name, f"{name} of {team_files.name}", deny)
    conversations = Proposals(team_files.folder / "conversations")
    return lead.spawn(
        name,
        draft,
        definition,
        prompt_file(prompts.__name__, "teammate"),
        model=member.model,
        saved=conversations.conversation(name),
        save=conversations.conversation_file(name).save,
        ask=ask,
        teammate=True,
        has_left=not member.active,
    )


def _once_approved(definition: Definition) -> Definition:
    """Return a type as it is once the lead has approved its plan: out of plan mode, if it has tools that write."""
    writes = definition.tools is None or any(traits_of(split_rule(rule)[0]).writes for rule in definition.tools)
    return replace(definition, permission_mode=None) if writes and definition.permission_mode == "plan" else definition
