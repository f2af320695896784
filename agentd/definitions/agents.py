"""The types of agent: those that are built in, and those that the user and the repository define."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from agentd.definitions import catalog
from agentd.definitions.catalog import Catalog, Collector, DefinitionFile, Fields, Flag, Model, Names
from agentd.definitions.front_matter import parse
from agentd.errors import UsageError
from agentd.secrets import mask
from agentd.settings.claude import valid_part, without_stop_hook
from agentd.settings.context import Tokens
from agentd.settings.hooks import HookEvent, HookGroup, Hooks
from agentd.settings.parse import Values, validate
from agentd.settings.rule_lists import split_rules
from agentd.settings.schema import Effort, Mode
from agentd.settings.section import Count, Rule, Text
from agentd.settings.trust import Claim
from agentd.settings.unmatchable import missing_tools, refuse_unmatchable_rules, unmatchable_rules

BUILT_IN = "built-in"
DEFAULT_TYPE = "general-purpose"
ORCHESTRATOR = "orchestrator"


@dataclass(frozen=True)
class Definition:
    """One type of agent."""

    name: str
    description: str
    prompt: str
    source: str
    """The definition's file, or BUILT_IN."""
    tools: tuple[str, ...] | None = None
    """The tools that it keeps, as rules such as `Read` or `Bash(git diff *)`, or None for all of its parent's."""
    disallowed_tools: tuple[str, ...] = ()
    model: str | None = None
    permission_mode: Mode | None = None
    max_turns: int | None = None
    skills: tuple[str, ...] = ()
    mcp_servers: tuple[str, ...] | None = None
    hooks: Hooks = field(default_factory=dict)
    """Its hooks, without those that await trust."""
    background: bool = False
    effort: Effort | None = None
    isolation: Literal["worktree"] | None = None
    initial_prompt: str | None = None
    auto_compact_window: int | None = None

    @property
    def verifies(self) -> bool:
        """Whether this is the built-in reviewer or verifier, whose commands run as those of a review do."""
        return self.source == BUILT_IN and self.name in ("reviewer", "verifier")


@dataclass(frozen=True)
class Agents(Catalog[Definition]):
    untrusted: tuple[Claim, ...] = ()
    """The hooks in the repository's definitions that await trust."""

    def find(self, name: str) -> Definition:
        if found := self.get(name):
            return found
        hint = "Name one of those, or define it in .agentd/agents."
        raise UsageError(f'there is no agent type "{name}"; the types are {", ".join(self.by_name)}', hint)

    @property
    def subagents(self) -> Agents:
        """The types that can be sub-agents. The built-in orchestrator can only be a main agent."""
        able = {
            name: definition
            for name, definition in self.by_name.items()
            if (name, definition.source) != (ORCHESTRATOR, BUILT_IN)
        }
        return replace(self, by_name=able)


def read_agents(root: Path | None, config_folder: Path, trusted: frozenset[str]) -> Agents:
    found = Collector[Definition]()
    claims: dict[str, list[Claim]] = {}
    for definition in _built_in():
        found.add(definition.name, definition)
    for folder, repository in catalog.definition_folders(root, config_folder):
        sources: dict[str, str] = {}
        for file in catalog.markdown_in(folder / "agents", repository, found.remarks):
            try:
                definition, untrusted = _read_definition(file, trusted, found.remarks)
            except UsageError as error:
                found.add_broken(file, file.path.stem, error)
                continue
            if namesake := sources.get(key := definition.name.lower()):
                found.remarks.append(f"{file.source}: replaces {namesake}, which has the same name")
            sources[key], claims[key] = file.source, untrusted
            found.add(definition.name, definition)
    return Agents(*found.result(), tuple(claim for untrusted in claims.values() for claim in untrusted))


def _name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .:-]{0,63}", name := name.strip()):
        raise ValueError("should be up to 64 letters, digits and hyphens")
    return name


def _rules(value: object) -> object:
    return split_rules(value) if isinstance(value, str) else value


def _servers(value: object) -> object:
    """Read `mcpServers`, where Claude Code also takes an object that defines servers."""
    return [value] if isinstance(value, dict) else catalog.as_list(value)


_Rules = Annotated[list[Rule], BeforeValidator(_rules)]


class _AgentFields(Fields):
    ignored_keys = ("color", "memory")

    name: Annotated[str, AfterValidator(_name)]
    description: Text
    tools: _Rules | None = None
    disallowed_tools: _Rules = []
    model: Model | None = None
    permission_mode: Mode | None = None
    max_turns: Annotated[Count, BeforeValidator(catalog.unquoted)] | None = None
    skills: Names = []
    mcp_servers: Annotated[list[Any], BeforeValidator(_servers)] | None = None
    hooks: dict[str, Any] = {}
    background: Flag = False
    effort: Effort | None = None
    isolation: Literal["worktree"] | None = None
    initial_prompt: str | None = None
    auto_compact_window: Tokens | None = None


@cache
def _built_in() -> list[Definition]:
    files = catalog.markdown_in(Path(__file__).with_name("built_in"), None, [])
    defined = [
        _read_definition(DefinitionFile(file.path, BUILT_IN, file.stem, None), frozenset(), [])[0] for file in files
    ]
    return sorted(defined, key=lambda definition: definition.name != DEFAULT_TYPE)


def _read_definition(
    file: DefinitionFile, trusted: frozenset[str], remarks: list[str]
) -> tuple[Definition, list[Claim]]:
    """Read a definition, and return it with those of its hooks that await trust."""
    source = file.source
    values, body = parse(file.read(), source)
    written = catalog.validate_fields(_AgentFields, values, source, remarks)
    hooks = _checked_hooks_and_rules(written, source, remarks)

    granted: dict[HookEvent, list[HookGroup]] = {}
    untrusted = []
    for event, groups in hooks.items():
        for group in groups:
            claim = Claim(source, f"agents.{written.name}.hooks.{event}", group)
            if file.root and claim.digest not in trusted:
                untrusted.append(claim)
            else:
                granted.setdefault(event, []).append(HookGroup.model_validate(group))

    servers = written.mcp_servers
    if not all(isinstance(server, str) for server in servers or ()):
        remarks.append(f"{source}: left out: a server that is defined in mcpServers; put it in .mcp.json and name it")
    unchanged = {"name", "model", "permission_mode", "max_turns", "background", "effort", "isolation"}
    definition = Definition(
        **written.model_dump(include=unchanged),
        description=mask(written.description.strip()),
        prompt=mask(body),
        source=source,
        tools=None if written.tools is None or "*" in written.tools else tuple(written.tools),
        disallowed_tools=tuple(written.disallowed_tools),
        skills=tuple(written.skills),
        mcp_servers=None if servers is None else tuple(server for server in servers if isinstance(server, str)),
        hooks=granted,
        initial_prompt=mask(written.initial_prompt or "").strip() or None,
        auto_compact_window=written.auto_compact_window,
    )
    return definition, untrusted


def _checked_hooks_and_rules(written: _AgentFields, source: str, remarks: list[str]) -> dict[HookEvent, list[Values]]:
    """Return the usable hooks. As in settings, a fault is an error in agentd's files and a remark in Claude Code's."""
    settings: Values = {"hooks": written.hooks}
    # A bare name may be that of another program's tool, which does no harm.
    patterns = {"permissions": {"deny": [rule for rule in written.disallowed_tools if "(" in rule]}}
    if source.startswith(".claude/"):
        settings, left_out = valid_part(without_stop_hook(settings), source)
        remarks += [*left_out, *(f"{source}: {fault}" for fault in unmatchable_rules(patterns))]
    else:
        validate(settings, source)
        refuse_unmatchable_rules(patterns, source)
    rules = {"allow": written.tools or [], "deny": written.disallowed_tools}
    if missing := missing_tools({"permissions": rules, **settings}):
        remarks.append(f"{source}: names tools that agentd does not have: {', '.join(missing)}")
    return dict(settings.get("hooks", {}))
