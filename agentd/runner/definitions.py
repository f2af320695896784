"""The agent definitions, skills and MCP servers that a checkout and its user have."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from agentd.definitions.agents import Agents, read_agents
from agentd.definitions.skills import Skills, read_skills
from agentd.errors import UsageError
from agentd.jobs.session import ClientSession
from agentd.mcp.config import Configured, read_servers
from agentd.protocol import Answer
from agentd.protocol.management import EnvironmentRequest
from agentd.runner.hook_trust import scripts_awaiting_trust
from agentd.settings.schema import wanted_variables
from agentd.settings.trust import Claim


@dataclass(frozen=True)
class Definitions:
    agents: Agents
    skills: Skills
    mcp: Configured

    @property
    def untrusted(self) -> tuple[Claim, ...]:
        return (*self.agents.untrusted, *self.mcp.untrusted)

    @property
    def problems(self) -> tuple[str, ...]:
        """Why each file that cannot be used was left out."""
        return (*self.agents.problems, *self.skills.problems)

    @property
    def remarks(self) -> tuple[str, ...]:
        return (*self.agents.remarks, *self.skills.remarks, *self.mcp.remarks)


def awaiting_trust(client: ClientSession) -> list[Claim]:
    """Return what awaits trust in agent definitions and MCP servers, and the scripts that hooks name."""
    merged, definitions = client.merged(), read_definitions(client)
    claims = [*merged.untrusted, *definitions.untrusted]
    return [*definitions.untrusted, *scripts_awaiting_trust(client, merged.settings, definitions.agents, claims)]


def read_definitions(client: ClientSession, mcp_config: Sequence[str] = ()) -> Definitions:
    root, config, trusted = client.root, client.config_folder, client.trust.digests()
    servers = read_servers(root, config, mcp_config, trusted, client.env)
    return Definitions(read_agents(root, config, trusted), read_skills(root, config), servers)


async def environment(client: ClientSession, request: EnvironmentRequest) -> Answer[list[str]]:
    """Add to this connection's environment, and list the further variables that trusted settings ask for."""
    client.env |= request.env
    try:
        wanted = wanted_variables(client.merged().settings)
    except UsageError:  # The request that follows will report it.
        return Answer(value=[])
    with suppress(UsageError):
        folder, trusted = client.config_folder, client.trust.digests()
        wanted += read_servers(client.root, folder, request.mcp_config, trusted, client.env).variables
    return Answer(value=list(dict.fromkeys(wanted)))
