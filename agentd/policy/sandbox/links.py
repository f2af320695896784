"""Without a sandbox, lend a worktree the checkout's dependencies through symlinks."""

import re
from collections.abc import Iterator
from pathlib import Path

from agentd.policy.sandbox.dependencies import Dependencies
from agentd.policy.sandbox.layout import LayoutInputs


def link(source: Path, target: Path) -> None:
    """Link a dependency. node_modules is linked entry by entry, so that workspace links lead to the worktree's code."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and (source.name in ("node_modules", ".bin") or source.name.startswith("@")):
        target.mkdir()
        for entry in source.iterdir():
            if entry.is_symlink() and not source.is_symlink():
                (target / entry.name).symlink_to(entry.readlink())
            elif not entry.name.startswith((".cache", ".vite", ".tmp")):
                link(entry, target / entry.name)
    else:
        target.symlink_to(source)


def editable_folders(inputs: LayoutInputs, found: Dependencies) -> Iterator[Path]:
    """Yield the worktree's counterparts of the folders that editable installs import from."""
    for virtualenv in found.virtualenvs[:1]:
        for packages in virtualenv.glob("lib/*/site-packages"):
            named = [line for file in packages.glob("*.pth") for line in file.read_text(errors="replace").splitlines()]
            for finder in packages.glob("_*editable*.py"):  # It maps each package to its own folder or file.
                named += re.findall(r"""['"](/[^'"]+)/[^/'"]+['"]""", finder.read_text(errors="replace"))
            folders = [Path(name).resolve() for name in named if name.startswith("/")]
            yield from (inputs.in_worktree(folder) for folder in folders if folder.is_relative_to(inputs.checkout))
