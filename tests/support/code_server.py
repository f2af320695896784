"""A real code-server on a loopback port, with the extension freshly built and installed."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path
from urllib.parse import quote

from tests.support.project import eventually

ROOT = Path(__file__).parents[2]
BIN = ROOT / ".tools/editors/bin"
SETTINGS = {
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "chat.disableAIFeatures": True,
    "git.enabled": False,
    "remote.autoForwardPorts": False,
    "workbench.enableExperiments": False,
    "workbench.hover.delay": 3_600_000,  # A tooltip would cover what is clicked next.
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "window.autoDetectColorScheme": True,
    "window.title": "${activeEditorShort}",
    "security.workspace.trust.startupPrompt": "never",
    "files.autoSave": "off",
    "editor.minimap.enabled": False,
    # What is typed must be what arrives.
    "editor.quickSuggestions": {"other": "off"},
    "editor.suggestOnTriggerCharacters": False,
    "editor.autoIndent": "none",
    "terminal.integrated.gpuAcceleration": "off",
    "terminal.integrated.profiles.linux": {"plain": {"path": "/bin/sh"}},
    "terminal.integrated.defaultProfile.linux": "plain",
}


class CodeServer:
    def __init__(self, folder, env):
        self.folder = folder
        # It runs the first node on PATH, and its extension host fails on one older than its own.
        self.env = env | {"PATH": f"{BIN}{os.pathsep}{env['PATH']}", "EXTENSIONS_GALLERY": "{}"}
        self.command = [BIN / "code-server", "--user-data-dir", folder, "--extensions-dir", folder / "extensions"]

    def __enter__(self):
        assert self.command[0].exists(), "run scripts/install-editors first"
        self._write("User", SETTINGS)
        # Extensions get the environment of a login shell, which resets PATH.
        Path(self.env["HOME"], ".profile").write_text(f"export PATH={shlex.quote(self.env['PATH'])}\n")
        subprocess.run(["npm", "run", "package"], cwd=ROOT / "lsp/vscode", env=self.env, check=True)
        subprocess.run(
            [*self.command, "--install-extension", ROOT / "lsp/vscode/agentd.vsix"], env=self.env, check=True
        )
        flags = ["--auth", "none", "--bind-addr", "127.0.0.1:0", "--disable-telemetry", "--disable-update-check"]
        self.log = self.folder / "output.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*self.command, *flags], env=self.env, stdout=log, stderr=log, start_new_session=True
            )
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def url(self, place):
        """`place` is a folder or a .code-workspace file."""
        address = eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+", self.log.read_text()), 120)
        return f"{address[0]}/?{'folder' if place.is_dir() else 'workspace'}={quote(str(place))}"

    def configure(self, settings):
        """The settings of the machine, as opposed to those of the user or the workspace."""
        self._write("Machine", settings)

    def _write(self, scope, settings):
        file = self.folder / scope / "settings.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
