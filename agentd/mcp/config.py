"""Read which MCP servers the user, the checkout and the command line ask for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from agentd.errors import UsageError
from agentd.policy.hooks.files import is_script, paths_of
from agentd.settings.hooks import CommandHandler
from agentd.settings.parse import Values, load, read_bytes
from agentd.settings.tool_names import server_name
from agentd.settings.trust import Claim

PROJECT_FILE = ".mcp.json"
PROJECT_VARIABLE = "CLAUDE_PROJECT_DIR"
MAX_SERVERS = 50

_TRANSPORTS = ("stdio", "http", "streamable-http", "streamablehttp")
# A server writes to such files itself, so trust in their content would not outlast its first use.
_DATA_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".duckdb", ".jsonl", ".log")
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)
_EXAMPLE = 'For example: {"mcpServers": {"docs": {"command": "docs-server", "args": ["--stdio"]}}}'


@dataclass(frozen=True)
class ServerConfig:
    """How to reach a server, by a command or a URL. Variables are expanded, so the fields may hold secrets."""

    name: str
    command: tuple[str, ...] = field(default=(), repr=False)
    env: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    url: str = field(default="", repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Configured:
    servers: Mapping[str, ServerConfig]
    """The servers are keyed by the name that follows `mcp__` in tool names and rules."""
    untrusted: tuple[Claim, ...]
    remarks: tuple[str, ...]
    variables: tuple[str, ...]
    """The environment variables that the trusted entries expand."""


def _as_text(value: object) -> object:
    """Turn a number or a truth value into text, since people write a port or a switch without quotes."""
    return str(value).lower() if isinstance(value, int | float) else value


_Word = Annotated[str, BeforeValidator(_as_text)]


class _ServerEntry(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)

    type: str = ""
    command: str = ""
    args: list[_Word] = []
    env: dict[str, _Word] = {}
    url: str = ""
    headers: dict[str, _Word] = {}
    disabled: bool = False


def read_servers(
    root: Path | None, config_folder: Path, given: Sequence[str], trusted: frozenset[str], env: Mapping[str, str]
) -> Configured:
    """Read the servers of all sources, of which later ones win. `given` holds absolute paths or JSON."""
    chosen: dict[str, tuple[str, _ServerEntry]] = {}
    untrusted: list[Claim] = []
    remarks: list[str] = []
    env = {**env, PROJECT_VARIABLE: str(root)} if root else env
    for source, data, needs_trust in _sources(root, config_folder, given):
        for name, written, entry in _usable_entries(source, data, remarks, forgiving=needs_trust):
            key = f"mcpServers.{name}"
            where = f"{source}: {key}"
            claims = []
            if root and needs_trust:
                claims = [Claim(PROJECT_FILE, key, written), *_file_claims(key, _expand(name, entry, env)[0], root)]
            if entry.type not in _TRANSPORTS:
                remarks.append(f'{where} is left out: agentd speaks stdio and http, not "{entry.type}"')
            elif awaiting := [claim for claim in claims if claim.digest not in trusted]:
                if not entry.disabled:
                    untrusted += awaiting
            else:
                chosen[server_name(name)] = where, entry
                if entry.model_extra:
                    remarks.append(f"{where}: has keys that agentd does not use: {', '.join(entry.model_extra)}")
    servers: dict[str, ServerConfig] = {}
    variables: list[str] = []
    for name, (where, entry) in sorted(chosen.items()):
        if entry.disabled:
            continue
        server, used, lacking = _expand(name, entry, env)
        variables += used
        if lacking:
            remarks.append(f"{where} is left out: {lacking}")
        elif len(servers) == MAX_SERVERS:
            remarks.append(f"{where} is left out: there are over {MAX_SERVERS} servers")
        else:
            servers[name] = server
    return Configured(servers, tuple(untrusted), tuple(remarks), tuple(dict.fromkeys(variables)))


def _file_claims(key: str, server: ServerConfig, root: Path) -> list[Claim]:
    """Claim trust for the project's files that a stdio server names, since it runs outside the sandbox."""

    def named(words: Sequence[str]) -> list[Path]:
        handler = CommandHandler.model_construct(type="command", command="", args=list(words))
        return [path for path in paths_of(handler, root, Path("/")) if root in path.parents and os.path.isfile(path)]

    files = {path for path in named(server.command) if path.suffix not in _DATA_SUFFIXES}
    files.update(filter(is_script, named([value for _, value in server.env])))
    return [Claim.of_file(path.relative_to(root).as_posix(), f"{key} (its file)", path) for path in sorted(files)]


def _sources(root: Path | None, config_folder: Path, given: Sequence[str]) -> Iterator[tuple[str, bytes, bool]]:
    """Yield each source's name and JSON, and whether it needs trust."""
    yield str(config_folder / "mcp.json"), read_bytes(config_folder / "mcp.json"), False
    if root:
        yield str(root / PROJECT_FILE), read_bytes(root / PROJECT_FILE), True
    for source in given:
        # JSON can start with a slash too, if it opens with a comment.
        if not source.startswith("/") or (source.startswith(("//", "/*")) and "{" in source):
            yield "--mcp-config", source.encode(errors="surrogateescape"), False
        elif (data := read_bytes(Path(source))) or Path(source).exists():
            yield source, data, False
        else:
            raise UsageError(f"--mcp-config: there is no file {source}", "Give a file's path, or the JSON itself.")


def _usable_entries(
    source: str, data: bytes, remarks: list[str], *, forgiving: bool
) -> Iterator[tuple[str, Any, _ServerEntry]]:
    """Yield each entry's name, with the entry as written and as checked.

    Reading the checkout's file is `forgiving`: a mistake there may be someone else's, and must not stop a job.
    """
    try:
        entries = _entries(load(data, source), source, remarks)
    except UsageError as error:
        if not forgiving:
            raise
        remarks.append(f"{error.message}; the file's servers are left out")
        return
    for name, written in entries.items():
        try:
            yield name, written, _entry(written, source, f"mcpServers.{name}")
        except UsageError as error:
            is_placeholder = isinstance(written, dict) and written.get("url") == ""
            if not (forgiving or is_placeholder):
                raise
            remarks.append(f"{error.message}; that server is left out")


def _entries(values: Values, source: str, remarks: list[str]) -> Values:
    if values and "mcpServers" not in values:
        remarks.append(f'{source}: has no "mcpServers", so it names no server')
    entries = values.get("mcpServers") or {}
    if not isinstance(entries, dict):
        raise UsageError(f'{source}: "mcpServers" should be an object', _EXAMPLE)
    seen: dict[str, str] = {}
    for name in entries:
        if (other := seen.setdefault(server_name(name), name)) != name:
            raise UsageError(f'{source}: "{other}" and "{name}" would both be mcp__{server_name(name)}', "Rename one.")
    return entries


def _entry(written: Any, source: str, key: str) -> _ServerEntry:
    """Check an entry, or raise UsageError. No message shows a value, which may be a secret."""
    if not isinstance(written, dict):
        raise UsageError(f'{source}: "{key}" should be an object', _EXAMPLE)
    try:
        entry = _ServerEntry.model_validate({name: value for name, value in written.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        wanted = first["msg"].removeprefix("Input ").replace("a valid dictionary", "an object").replace("valid ", "")
        raise UsageError(f'{source}: "{".".join(map(str, [key, *first["loc"]]))}" {wanted}', _EXAMPLE) from error
    entry.type = entry.type.strip().lower() or ("http" if "url" in written and not entry.command else "stdio")
    needed = "command" if entry.type == "stdio" else "url"
    if entry.type in _TRANSPORTS and not entry.disabled and not getattr(entry, needed).strip():
        raise UsageError(f'{source}: "{key}.{needed}" is missing', _EXAMPLE)
    return entry


def _expand(name: str, entry: _ServerEntry, env: Mapping[str, str]) -> tuple[ServerConfig, list[str], str]:
    """Expand an entry. Return the server, the variables that it uses, and why it is unusable, if it is."""
    used: list[str] = []
    lacking: list[str] = []

    def value(match: re.Match[str]) -> str:
        variable, default = match[1], match[2]
        if variable.upper().startswith("ANTHROPIC_"):
            lacking.append(f"{variable} is for the model alone; put the value in a variable of another name")
            return ""
        used.append(variable)
        if variable not in env and default is None:
            lacking.append(f"{variable} is not set")
        return env.get(variable) or default or ""

    def pairs(values: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
        return tuple((key, _VARIABLE.sub(value, text)) for key, text in sorted(values.items()))

    if entry.type == "stdio":
        command = tuple(_VARIABLE.sub(value, word) for word in (entry.command.strip(), *entry.args))
        server = ServerConfig(name, command, pairs(entry.env))
    else:
        headers = tuple((key.strip(), " ".join(text.split())) for key, text in pairs(entry.headers))
        odd = [key for key, text in headers if not re.fullmatch("[ -~]*", key + text)]
        lacking += [f'the header "{key}" holds characters that no header has' for key in odd]
        server = ServerConfig(name, url=_VARIABLE.sub(value, entry.url).strip(), headers=headers)
        if not (server.url or lacking):
            lacking.append("its url is empty")
    return server, used, "; ".join(dict.fromkeys(lacking))
