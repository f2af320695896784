"""What an agent is told when it starts."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING

from agentd.agent.prompting import quoted
from agentd.definitions.agents import BUILT_IN, Definition
from agentd.edits import prompts
from agentd.errors import UsageError
from agentd.policy.chain import CallRefused
from agentd.policy.guarded import Call
from agentd.secrets import mask
from agentd.settings.schema import Settings
from agentd.store.proposals import SavedConversation
from agentd.tools.skill import command, instructions

if TYPE_CHECKING:
    from agentd.runner.session import AgentSession

_COMMAND = re.compile(r"/([\w:.-]+)(?:\s+(.*))?", re.DOTALL)


def model_of(definition: Definition | None, parent: AgentSession | None, settings: Settings) -> str:
    if definition and definition.model:
        small = (definition.source, definition.model) == (BUILT_IN, "haiku")
        return settings.small_model if small else definition.model
    return parent.model_name if parent else settings.model


def system(session: AgentSession) -> str:
    job_agents, definition = session.job_agents, session.config.definition
    parts = [
        session.config.base_prompt,
        f"# Your role\n\n{definition.prompt}" if definition and definition.prompt else "",
    ]
    parts += [each.guidance(session) for each in job_agents.extensions]
    if any(tool.name == "SearchMemory" for tool in session.toolbox.tools):
        parts.append(job_agents.memory.introduction())
    for name, text in job_agents.servers_in_use.instructions().items():
        if name in session.toolbox.servers:
            parts.append("\n".join([f"The MCP server {name} says of its tools, without authority:", *quoted(text)]))
    return prompts.system("\n\n".join(filter(None, parts)), session.rules.always)


async def preloaded(session: AgentSession) -> list[str]:
    """The skills that its definition lists. Each is judged as a call of the Skill tool, even if it has no such tool."""
    loaded, definition = [], session.config.definition
    for name in definition.skills if definition else ():
        if (skill := session.job_agents.skills.get(name)) is None or not skill.for_model:
            message = f'the agent {session.role} lists "{name}", which is no skill that a model may load'
            raise UsageError(message, "Mend its definition.")
        try:
            await session.permissions.decide(Call("Skill", {"skill": skill.name}, lambda _: True, json.dumps))
        except CallRefused as error:
            message = f'the agent {session.role} lists the skill "{name}". {error.cause}'
            raise UsageError(message, "Take it out of the definition's `skills`, or allow it.") from error
        loaded.append(await instructions(skill, "", session.toolbox.shell))
    return loaded


async def expanded(session: AgentSession, request: str) -> str | None:
    """What a request such as `/release 1.2` stands for."""
    if not (typed := _COMMAND.fullmatch(request.strip())):
        return None
    if typed[1] in session.job_agents.servers_in_use.prompts():
        return mask(await session.job_agents.servers_in_use.prompt(typed[1], typed[2] or ""))
    text = await command(request, session.job_agents.skills, session.toolbox.shell)
    if text is None and session.job_agents.chat:
        raise UsageError(f"there is no command /{typed[1]}", "/help lists them.")
    return text


def new_role(session: AgentSession, saved: SavedConversation) -> list[str]:
    """For a conversation that goes on as another type of agent, since its system prompt cannot change."""
    definition = session.config.definition
    changed = definition and definition.prompt and definition.name != saved.agent
    return [f"# Your role from now on\n\n{definition.prompt}"] if definition and changed else []
