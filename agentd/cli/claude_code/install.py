"""Add agentd's Stop hook and MCP server to Claude Code's local settings for a project, and remove them again.

Claude Code keeps a project's local hooks in the checkout, but its local MCP servers in the user's `.claude.json`.
"""

from __future__ import annotations

import copy
import json
import os
import re
import shlex
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentd.encoding import decode_unicode
from agentd.errors import UsageError
from agentd.files import path_inside, replacing
from agentd.paths import Location
from agentd.settings.claude import LOCAL_CLAUDE_FILE, STOP_HOOK, is_stop_hook, without_stop_hook
from agentd.settings.layers import exclude_local_file
from agentd.settings.parse import Values

_SERVER = "agentd"


@dataclass(frozen=True)
class SettingsEdit:
    """A change to one of Claude Code's files. Both are planned first, so that a fault in one spoils neither."""

    subject: str
    path: Path
    change: Callable[[Values], Values]

    def planned(self) -> bytes | None:
        """Return the file's new content in its old layout, or None if it needs no change."""
        try:
            saved = decode_unicode(self.path.read_bytes() if self.path.exists() else b"")
            before = json.loads(saved.text.strip() or "{}")
            after = self.change(copy.deepcopy(before))
        except ValueError as error:
            raise UsageError(f"{self.path} is not valid JSON: {error}", "Mend it, and try again.") from error
        except (AttributeError, TypeError) as error:
            raise UsageError(f"{self.path} is not in Claude Code's format", "Mend it, and try again.") from error
        if after == before:
            return None
        if not after:
            return b""
        indent = found[1] if (found := re.search(r'\n([ \t]+)"', saved.text)) else "  "
        text = json.dumps(after, indent=indent, ensure_ascii=False) + "\n"
        text = text.encode(errors="backslashreplace").decode()  # A lone surrogate goes back to being an escape.
        return saved.encode(text.replace("\n", "\r\n") if "\r\n" in saved.text else text)

    def make(self) -> bool:
        """Write the change, and return whether there was one. A file that held nothing else is removed."""
        if (data := self.planned()) is None:
            return False
        path = Path(os.path.realpath(self.path))
        if not (data or self.path.is_symlink()):
            path.unlink()
            if path.parent.name == ".claude":
                with suppress(OSError):
                    path.parent.rmdir()
            return True
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, mode=stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600) as file:
            file.write(data or b"{}\n")
        return True


def additions(location: Location, program: str) -> list[SettingsEdit]:
    """Return the edits that make Claude Code run `program`, which is agentd's own. Nothing is written yet."""
    if location.root is None:
        raise UsageError("a bare repository has no Claude Code settings", "Run `agentd init --claude` in a checkout.")
    root = _project_root(location)
    if not path_inside(root, root / LOCAL_CLAUDE_FILE):
        raise UsageError(f"{LOCAL_CLAUDE_FILE} is a link that leaves the checkout", "Replace the link by a file.")

    def with_hook(settings: Values) -> Values:
        groups = settings.setdefault("hooks", {}).setdefault("Stop", [])
        ours = [handler for group in groups for handler in group.get("hooks", ()) if is_stop_hook(handler)]
        if not ours:
            ours.append({"type": "command"})
            groups.append({"hooks": ours})
        for handler in ours:
            handler["command"] = shlex.join([program, "hook", STOP_HOOK])
        return settings

    def with_server(config: Values) -> Values:
        servers = config.setdefault("projects", {}).setdefault(str(root), {}).setdefault("mcpServers", {})
        server = servers.setdefault(_SERVER, {"type": "stdio", "command": program, "args": ["mcp"]})
        if not _is_our_server(server):
            hint = f"Remove it with `claude mcp remove --scope local {_SERVER}`, and try again."
            raise UsageError(f"Claude Code has another MCP server named {_SERVER} for this project", hint)
        server["command"] = program
        return config

    edits = _edits(root, with_hook, with_server)
    for edit in edits:
        edit.planned()
    return edits


def install(location: Location, edits: list[SettingsEdit]) -> list[str]:
    """Make the edits that `additions` returned, and return a sentence on each."""
    exclude_local_file(Path(location.common_dir), LOCAL_CLAUDE_FILE)
    return [f"{'Added' if edit.make() else 'Already there:'} {edit.subject}, in {edit.path}." for edit in edits]


def uninstall(location: Location) -> list[str]:
    """Remove the hook and the server, and return a sentence on each that was there."""
    root = _project_root(location)

    def without_server(config: Values) -> Values:
        projects = config.get("projects", {})
        servers = projects.get(str(root), {}).get("mcpServers", {})
        if _is_our_server(servers.get(_SERVER, {})):
            del servers[_SERVER]
            if projects[str(root)] == {"mcpServers": {}}:
                del projects[str(root)]
        return config

    # A file that does not name agentd is left unparsed, as its faults are none of this command's business.
    edits = _edits(root, without_stop_hook, without_server)
    naming_us = [edit for edit in edits if os.access(edit.path, os.R_OK) and b"agentd" in edit.path.read_bytes()]
    return [f"Removed {edit.subject} from {edit.path}." for edit in naming_us if edit.make()]


def _edits(
    root: Path, of_hook: Callable[[Values], Values], of_server: Callable[[Values], Values]
) -> list[SettingsEdit]:
    config = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    return [
        SettingsEdit("Claude Code's Stop hook", root / LOCAL_CLAUDE_FILE, of_hook),
        SettingsEdit("Claude Code's MCP server for this project", config, of_server),
    ]


def _project_root(location: Location) -> Path:
    """Return the main checkout, whose local settings Claude Code uses in every worktree."""
    common_dir = Path(location.common_dir)
    return common_dir.parent if common_dir.name == ".git" else Path(location.root or common_dir)


def _is_our_server(server: Values) -> bool:
    return Path(server.get("command", "")).name == "agentd" and server.get("args") == ["mcp"]
