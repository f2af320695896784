"""The agent definitions, skills and MCP servers that a checkout and its user have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agentd.definitions.agents import Agents, read_agents
from agentd.definitions.skills import Skills, read_skills
from agentd.mcp.config import Configured, read_servers
from agentd.orchestration.playbooks import catalog
from agentd.orchestration.workflows.scripts import Scripts
from agentd.review.services import settings_for_review
from agentd.runner.hook_trust import scripts_awaiting_trust
from agentd.settings.trust import Claim

if TYPE_CHECKING:
    from agentd.jobs.session import ClientSession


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
        """Files that cannot be used."""
        return (*self.agents.problems, *self.skills.problems)

    @property
    def remarks(self) -> tuple[str, ...]:
        return (*self.agents.remarks, *self.skills.remarks, *self.mcp.remarks)


def awaiting_trust(client: ClientSession) -> tuple[Claim, ...]:
    """With what only some jobs use, and those ask for themselves."""
    merged, definitions = client.merged(), read_definitions(client)
    own = (*merged.untrusted, *definitions.untrusted)
    scripts = (
        *scripts_awaiting_trust(client, merged.settings, definitions.agents, own),
        *read_scripts(client).untrusted,
    )
    listed = {claim.digest for claim in own}
    of_reviews = {claim.digest: claim for claim in settings_for_review(client, None).untrusted}
    own += tuple(claim for digest, claim in of_reviews.items() if digest not in listed)
    return (*own, *scripts, *catalog.awaiting_trust(client.root, client.trust.digests()))


def read_scripts(client: ClientSession) -> Scripts:
    asked_for = client.daemon.folder / "untrusted-workflow"
    return Scripts(client.root, client.config_folder, client.trust.digests(), asked_for)


def read_definitions(client: ClientSession, mcp_config: Sequence[str] = ()) -> Definitions:
    root, config, trusted = client.root, client.config_folder, client.trust.digests()
    servers = read_servers(root, config, mcp_config, trusted, client.env)
    return Definitions(read_agents(root, config, trusted), read_skills(root, config), servers)
