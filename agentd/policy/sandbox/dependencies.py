"""Find the virtualenvs, node_modules and skills that a worktree borrows from the user."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentd.git.pool import Worktree

VERSION_FILES = (".python-version", ".tool-versions", ".nvmrc", ".node-version")
_REBUILT_ON_USE = (".tox", ".nox")


@dataclass(frozen=True)
class Dependencies:
    borrowed: tuple[Path, ...]
    """The dependencies that are in the checkout, and missing from the worktree."""
    virtualenvs: tuple[Path, ...]
    path: tuple[Path, ...]
    """The folders of the project's own programs, and then those of the user's PATH."""
    skills: tuple[Path, ...]
    """The folders of the user's skills that the worktree lacks. Those in the checkout are `borrowed` too."""


def find_dependencies(
    worktree: Worktree, untracked: Sequence[str], env: Mapping[str, str], skills: Sequence[Path] = ()
) -> Dependencies:
    checkout = worktree.checkout or worktree.root
    found = _installed(checkout, untracked)
    named = [checkout / env[name] for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT") if env.get(name)]
    virtualenvs = [folder for folder in dict.fromkeys([*named, *found]) if is_virtualenv(folder)]
    path = [Path(folder) for folder in env.get("PATH", "/usr/bin:/bin").split(":") if folder.startswith("/")]
    own = [folder / "bin" for folder in virtualenvs[:1]] + [checkout / "node_modules/.bin"]
    inside = [folder for folder in dict.fromkeys([*found, *virtualenvs, *skills]) if checkout in folder.parents]
    borrowed = [folder for folder in inside if not os.path.lexists(worktree.root / folder.relative_to(checkout))]
    return Dependencies(
        borrowed=tuple(folder for folder in borrowed if not any(parent in borrowed for parent in folder.parents)),
        virtualenvs=tuple(virtualenvs),
        path=(*(folder for folder in own if folder not in path and os.path.isdir(folder)), *path),
        skills=tuple(folder for folder in skills if folder in borrowed or folder not in inside),
    )


def is_virtualenv(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def _installed(checkout: Path, untracked: Sequence[str]) -> list[Path]:
    """Find untracked dependencies. A committed symlink or pyvenv.cfg must not choose what gets mounted."""
    found = []
    for name in untracked:
        path = checkout / name  # git names an untracked folder without entering it.
        if path.name in ("node_modules", *VERSION_FILES) or is_virtualenv(path):
            found.append(path)
        elif name.endswith("/") and path.name not in _REBUILT_ON_USE:
            folders: list[str] = next(os.walk(path), ("", [], []))[1]
            found += [path / child for child in folders if child == "node_modules" or is_virtualenv(path / child)]
    return sorted(filter(os.path.exists, found), key=lambda path: (len(path.parts), path.name != ".venv", path))
