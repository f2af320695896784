"""The editor plugins compare their own versions with the server's, so a release must change all three."""

import json
from pathlib import Path

from agentd import __version__
from agentd.wire import release

ROOT = Path(__file__).parents[2]


def test_the_plugins_have_agentds_version():
    version = ".".join(map(str, release(__version__)))

    assert json.loads((ROOT / "lsp/vscode/package.json").read_text())["version"] == version
    assert f"local PLUGIN = '{version}'" in (ROOT / "lua/agentd/version.lua").read_text()
