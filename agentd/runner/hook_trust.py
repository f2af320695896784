"""Trust in a repository's hook covers the files that it names, as they were when the user gave it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from agentd.definitions.agents import Agents
from agentd.jobs.session import ClientSession
from agentd.policy.hooks.files import all_handlers, hook_folder_files, is_script, paths_of
from agentd.settings.hooks import CommandHandler, HookGroup, command_handlers
from agentd.settings.layers import merge
from agentd.settings.schema import Settings
from agentd.settings.trust import Claim


def own_handlers(client: ClientSession, agents: Agents | None) -> list[CommandHandler]:
    """Return the command hooks in the user's own files, which need no trust."""
    settings = merge([layer for layer in client.layers() if not layer.from_repository], frozenset()).settings
    definitions = agents.by_name.values() if agents else ()
    # A repository's definitions are named by their path in it.
    defined = [definition.hooks for definition in definitions if Path(definition.source).is_absolute()]
    return [handler for hooks in (settings.hooks, *defined) for handler in command_handlers(hooks)]


def project_files(handler: CommandHandler, root: Path, checkout: Path) -> dict[str, Path]:
    """Return the project's files that a hook names when it runs in `root`, by their path in the project."""
    named = [path for path in paths_of(handler, root, Path("/")) if os.path.isfile(path)]
    named += filter(is_script, hook_folder_files(named, root))
    return {
        path.relative_to(folder).as_posix(): path
        for path in named
        if (folder := root if path.is_relative_to(root) else checkout) in path.parents
    }


def untrusted_files(files: Mapping[str, Path], trusted: frozenset[str]) -> list[Claim]:
    claims = [Claim.of_file(name, "hook script", path) for name, path in files.items()]
    return [claim for claim in claims if claim.digest not in trusted]


def scripts_awaiting_trust(
    client: ClientSession, settings: Settings, agents: Agents, awaiting: Sequence[Claim]
) -> list[Claim]:
    """Return the untrusted scripts of hooks that are `awaiting` trust, and of trusted hooks that leave the sandbox."""
    own = own_handlers(client, agents)
    handlers = [handler for handler in all_handlers(settings, agents) if not handler.sandbox and handler not in own]
    files: dict[str, Path] = {}
    for handler in (*handlers, *_handlers_in(awaiting)):
        files |= project_files(handler, client.folder, client.folder)
    return untrusted_files(files, client.trust.digests())


def _handlers_in(claims: Iterable[Claim]) -> list[CommandHandler]:
    groups = [claim.value for claim in claims if claim.key.split(".")[-2:-1] == ["hooks"]]
    handlers = [handler for group in groups for handler in HookGroup.model_validate(group).hooks]
    return [handler for handler in handlers if isinstance(handler, CommandHandler)]
