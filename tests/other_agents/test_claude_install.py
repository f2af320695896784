"""`agentd init --claude` and `uninstall` keep whatever else is in Claude Code's files."""

import json
from pathlib import Path

import pytest

from agentd.cli.claude_code.install import additions, install, uninstall
from agentd.errors import UsageError
from agentd.paths import locate
from agentd.settings.claude import parse_claude

LOCAL = ".claude/settings.local.json"
THEIRS = {
    "permissions": {"allow": ["Bash(ls é)"]},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "x"}]}]},
}


def add(repo, program="/my tools/agentd"):
    location = locate(str(repo.path))
    return install(location, additions(location, program))


def config(repo):
    return Path(repo.env["HOME"], ".claude.json")


def test_both_are_added_once_and_removed_without_a_trace(repo):
    saved = (
        b"\xef\xbb\xbf" + (json.dumps(THEIRS, indent="\t", ensure_ascii=False) + "\n").replace("\n", "\r\n").encode()
    )
    own = {"numStartups": 3, "projects": {str(repo.path): {"mcpServers": {"docs": {"command": "docs"}}}}}
    repo.write({LOCAL: saved})
    config(repo).write_text(json.dumps(own))

    add(repo, "/old/agentd")
    add(repo)
    assert all(row.startswith("Already there") for row in add(repo))

    groups = json.loads((repo.path / LOCAL).read_bytes())["hooks"]["Stop"]
    assert [group["hooks"][0]["command"] for group in groups] == ["x", "'/my tools/agentd' hook claude-stop"]
    servers = json.loads(config(repo).read_text())["projects"][str(repo.path)]["mcpServers"]
    assert servers["agentd"] == {"type": "stdio", "command": "/my tools/agentd", "args": ["mcp"]} and "docs" in servers
    assert repo.git("status", "--porcelain") == ""
    # agentd's own agents read this file too, and get all but that hook.
    assert parse_claude((repo.path / LOCAL).read_bytes(), LOCAL) == (THEIRS, ())

    assert len(uninstall(locate(str(repo.path)))) == 2
    assert (repo.path / LOCAL).read_bytes() == saved and json.loads(config(repo).read_text()) == own


def test_a_file_that_held_only_the_hook_is_removed(repo):
    add(repo)
    assert parse_claude((repo.path / LOCAL).read_bytes(), LOCAL) == ({}, ())
    uninstall(locate(str(repo.path)))
    assert not (repo.path / ".claude").exists() and "agentd" not in config(repo).read_text()


@pytest.mark.parametrize("content", ["{", "[]", '{"projects": 3}'])
def test_a_broken_file_stops_both_changes(repo, content):
    config(repo).write_text(content)
    with pytest.raises(UsageError, match=r"\.claude\.json is not"):
        add(repo)
    assert config(repo).read_text() == content and not (repo.path / LOCAL).exists()
    assert uninstall(locate(str(repo.path))) == []
