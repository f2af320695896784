"""Which file a Python import means, without knowing `sys.path`."""

from __future__ import annotations

import posixpath
import re
import sys

from agentd.review.checks.missing.project import Project, folders_above

_SOURCE_ROOTS = ("src", "lib", "python")
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile")


def module_name(path: str) -> str:
    """Return `a/b` for both a/b.py and a/b/__init__.py."""
    return path.removesuffix(".py").removesuffix("__init__").rstrip("/")


def module_file(stem: str, project: Project) -> str | None:
    """Return the file that holds the module `a/b`, if the tree has one."""
    return next(filter(project.exists, (f"{stem}/__init__.py", f"{stem}.py")), None)


def module_stems(importer: str, module: str, project: Project) -> list[str]:
    """Return the paths, without an ending, at which the project could have a module."""
    folders, tail = folders_above(importer), module.lstrip(".").replace(".", "/")
    if level := len(module) - len(module.lstrip(".")):
        return [stem for folder in folders[level - 1 : level] if (stem := posixpath.join(folder, tail).rstrip("/"))]
    if module.partition(".")[0] in sys.stdlib_module_names:
        return []
    roots = (root for root in _roots(folders) if not (root and project.exists(f"{root}/__init__.py")))
    return [posixpath.join(root, tail) for root in roots]


def _roots(folders: list[str]) -> list[str]:
    return [posixpath.join(folder, inner).rstrip("/") for folder in folders for inner in ("", *_SOURCE_ROOTS)]


def imports_file(importer: str, module: str, path: str, project: Project) -> bool:
    """Return whether `module` means `path`, or meant it and now means nothing."""
    stem, folders, tail = module_name(path), folders_above(importer), module.replace(".", "/")
    if module.startswith("."):
        return stem in module_stems(importer, module, project) and not is_replaced(stem, project)
    if not f"/{stem}".endswith(f"/{tail}"):
        return False
    root, top = stem.removesuffix(tail).rstrip("/"), tail.partition("/")[0]
    if root and project.exists(f"{root}/__init__.py"):
        return False
    roots = _roots(folders)
    if root not in roots and not project.exists(posixpath.join(root, top, "__init__.py")):
        return False
    if any(module_file(posixpath.join(other_root, tail), project) for other_root in roots if other_root != root):
        return False
    if module_file(stem, project):
        return True
    # The module is gone from here, but may be found under another root or come from a dependency.
    written = (file.path for file in project.changed.values() if file.diff.new and file.path.endswith(".py"))
    if is_replaced(stem, project) or any(f"/{module_name(other)}".endswith(f"/{tail}") for other in written):
        return False
    return project.exists(posixpath.join(root, top)) or not _is_dependency(top, folders, project)


def is_replaced(stem: str, project: Project) -> bool:
    """Return whether an extension module, or a file that the build writes, has taken a module's place."""
    replacements = (f"{stem}.{ending}" for ending in ("pyx", "pyi", "c", "so", "py.in"))
    return not module_file(stem, project) and any(map(project.exists, replacements))


def _is_dependency(name: str, folders: list[str], project: Project) -> bool:
    paths = [posixpath.join(folder, manifest) for folder in folders for manifest in _MANIFESTS]
    paths += (path for path in project.changed if "requirements" in path or path.endswith(".lock"))
    listed = re.compile(rf"""(?:^|["'\s])(?:py|python-)?{name.replace("_", "[-_]")}(?:\s*[=<>~\[@"']|$)""", re.I | re.M)
    return any(listed.search(project.text(path)) for path in paths)
