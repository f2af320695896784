"""The types of agent: those that are built in, and those that the user and the repository define."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from agentd.definitions import catalog
from agentd.definitions.catalog import Catalog, Defined, DefinitionFile, Flag, Masked, Model, Names
from agentd.errors import UsageError
from agentd.settings.claude import valid_part, without_stop_hook
from agentd.settings.hooks import HookEvent, HookGroup, Hooks
from agentd.settings.parse import Values, validate
from agentd.settings.rule_lists import split_rules
from agentd.settings.schema import Effort, Mode
from agentd.settings.section import Count, Rule, Tokens
from agentd.settings.trust import Claim
from agentd.settings.unmatchable import missing_tools, refuse_unmatchable_rules, unmatchable_rules

BUILT_IN = "built-in"
DEFAULT_TYPE = "general-purpose"
ORCHESTRATOR = "orchestrator"


def _name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .:-]{0,63}", name := name.strip()):
        raise ValueError("should be up to 64 letters, digits and hyphens")
    return name


_Rules = Annotated[list[Rule], BeforeValidator(lambda value: split_rules(value) if isinstance(value, str) else value)]


class Definition(Defined):
    """One type of agent."""

    derived = ("prompt", "source", "untrusted")
    ignored_keys = ("color", "memory")

    name: Annotated[str, AfterValidator(_name)]
    description: Masked = Field(min_length=1)
    prompt: Masked
    source: str
    """The definition's file, or BUILT_IN."""
    tools: Annotated[_Rules, AfterValidator(lambda rules: None if "*" in rules else rules)] | None = None
    """The tools that it keeps, as rules such as `Read` or `Bash(git diff *)`, or None for all of its parent's."""
    disallowed_tools: _Rules = []
    model: Model | None = None
    permission_mode: Mode | None = None
    max_turns: Annotated[Count, BeforeValidator(catalog.unquoted)] | None = None
    skills: Names = []
    mcp_servers: Names | None = None
    hooks: Hooks = {}
    untrusted: list[Claim] = []
    """The hooks that await trust, and so are not among `hooks`."""
    background: Flag = False
    effort: Effort | None = None
    isolation: Literal["worktree"] | None = None
    initial_prompt: Annotated[Masked, AfterValidator(lambda text: text or None)] | None = None
    auto_compact_window: Tokens | None = None

    @property
    def verifies(self) -> bool:
        """Whether this is the built-in reviewer or verifier, whose commands run as those of a review do."""
        return self.source == BUILT_IN and self.name in ("reviewer", "verifier")


class Agents(Catalog[Definition]):
    @property
    def untrusted(self) -> list[Claim]:
        return [claim for definition in self.by_name.values() for claim in definition.untrusted]

    def find(self, name: str) -> Definition:
        if found := self.get(name):
            return found
        hint = "Name one of those, or define it in .agentd/agents."
        raise UsageError(f'there is no agent type "{name}"; the types are {", ".join(self.by_name)}', hint)

    @property
    def subagents(self) -> Agents:
        """The types that can be sub-agents. The built-in orchestrator can only be a main agent."""
        able = {name: entry for name, entry in self.entries.items() if entry is not _built_in()[ORCHESTRATOR]}
        return Agents(able, self.problems, self.remarks)


def read_agents(root: Path | None, config_folder: Path, trusted: frozenset[str]) -> Agents:
    found = Agents(dict(_built_in()))
    for folder, repository in catalog.definition_folders(root, config_folder):
        sources: dict[str, str] = {}
        for file in catalog.markdown_in(folder / "agents", repository, found.remarks):
            try:
                definition = _read_definition(file, trusted, found.remarks)
            except UsageError as error:
                found.add_broken(file, file.path.stem, error)
                continue
            if namesake := sources.get(definition.name.lower()):
                found.remarks.append(f"{file.source}: replaces {namesake}, which has the same name")
            sources[definition.name.lower()] = file.source
            found.add(definition)
    return found


@cache
def _built_in() -> dict[str, Definition]:
    files = catalog.markdown_in(Path(__file__).with_name("built_in"), None, [])
    defined = {file.stem: _read_definition(replace(file, source=BUILT_IN), frozenset(), []) for file in files}
    return {DEFAULT_TYPE: defined[DEFAULT_TYPE], **defined}


def _read_definition(file: DefinitionFile, trusted: frozenset[str], remarks: list[str]) -> Definition:
    source = file.source
    values, body = catalog.read_fields(Definition, file, remarks)
    hooks, servers = values.pop("hooks", {}), values.get("mcpServers")
    # Claude Code also takes objects that define servers.
    names = [server for server in servers if isinstance(server, str)] if isinstance(servers, list) else []
    if isinstance(servers, list | dict) and names != servers:
        remarks.append(f"{source}: left out: a server that is defined in mcpServers; put it in .mcp.json and name it")
        values["mcpServers"] = names
    definition = catalog.validated(Definition, values | {"prompt": body, "source": source}, source)

    granted: dict[HookEvent, list[HookGroup]] = {}
    untrusted = []
    for event, groups in _checked_hooks_and_rules(definition, hooks, remarks).items():
        for group in groups:
            claim = Claim(source, f"agents.{definition.name}.hooks.{event}", group)
            if file.root and claim.digest not in trusted:
                untrusted.append(claim)
            else:
                granted.setdefault(event, []).append(HookGroup.model_validate(group))
    return definition.model_copy(update={"hooks": granted, "untrusted": untrusted})


def _checked_hooks_and_rules(written: Definition, hooks: object, remarks: list[str]) -> dict[HookEvent, list[Values]]:
    """Return the usable hooks. As in settings, a fault is an error in agentd's files and a remark in Claude Code's."""
    source = written.source
    settings: Values = {"hooks": hooks}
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
