"""What the tests that install agentd share."""

import os
import shutil
from pathlib import Path

from tests.support.repo import Repo

ROOT = Path(__file__).parents[2]
MANIFEST = ".pre-commit-hooks.yaml"
PACKAGE = ("agentd", "hooks", "lsp/agentd_lsp", "pyproject.toml", "README.md", "LICENSE", ".gitignore", MANIFEST)
# Read on import, before a test's scratch environment takes their place.
FOR_PIP = {
    name: value
    for name, value in os.environ.items()
    if name.startswith(("PIP_", "SSL_CERT_")) or name.upper().endswith(("_CA_BUNDLE", "_PROXY"))
    if not name.startswith(("ANTHROPIC_", "CLAUDE_"))
}


def copy_of_project(path, env, files=PACKAGE):
    """A repository with these files of the project, committed."""
    copy = Repo.create(path, env)
    for name in files:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, copy.path / name)
    copy.commit()
    return copy
