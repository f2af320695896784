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
    from agentd.jobs.session import Session


@dataclass(frozen=True)
class Library:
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


def awaiting_trust(session: Session) -> tuple[Claim, ...]:
    """With what only some jobs use, and those ask for themselves."""
    merged, library = session.merged(), read_library(session)
    own = (*merged.untrusted, *library.untrusted)
    scripts = (*scripts_awaiting_trust(session, merged.settings, library.agents, own), *read_scripts(session).untrusted)
    listed = {claim.digest for claim in own}
    of_reviews = {claim.digest: claim for claim in settings_for_review(session, None).untrusted}
    own += tuple(claim for digest, claim in of_reviews.items() if digest not in listed)
    return (*own, *scripts, *catalog.awaiting_trust(session.root, session.trust.digests()))


def read_scripts(session: Session) -> Scripts:
    asked_for = session.daemon.folder / "untrusted-workflow"
    return Scripts(session.root, session.config_folder, session.trust.digests(), asked_for)


def read_library(session: Session, mcp_config: Sequence[str] = ()) -> Library:
    root, config, trusted = session.root, session.config_folder, session.trust.digests()
    servers = read_servers(root, config, mcp_config, trusted, session.env)
    return Library(read_agents(root, config, trusted), read_skills(root, config), servers)
