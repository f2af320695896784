"""Uses of what the tree does not define: definitions that a change removed, and imports that it added.

Three kinds of evidence are tried for each file. An import that its module cannot satisfy (python.py, javascript.py)
blocks, and so does a use that can mean nothing else (direct.py). One that only has the same name (likely.py) warns.
"""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from agentd.codebase.codebase import Codebase
from agentd.codebase.outline.nodes import line_of
from agentd.protocol import Severity
from agentd.review.checks.hit import Hit, bounded
from agentd.review.checks.missing import javascript, python
from agentd.review.checks.missing.code import Code, Import
from agentd.review.checks.missing.direct import direct_uses
from agentd.review.checks.missing.likely import likely_uses
from agentd.review.checks.missing.project import Project, Removal
from agentd.review.checks.places import is_built, is_inert
from agentd.review.files import ChangedFile
from agentd.review.skips import Skips, has_long_lines
from agentd.secrets import mask

_IMPORT_READERS = {"python": python, "javascript": javascript}
_BUILT_MODULE = re.compile(r"(?:^|\.)_|_pb2|version")
"""The usual names of extension modules, and of those that a build writes."""


def missing_definitions(
    files: Sequence[ChangedFile], codebase: Codebase, ignored: Callable[[str], bool], root: Path | None
) -> Iterator[Hit]:
    project, skips = Project(files, codebase), Skips()
    removals = list(project.removals())
    codebase.expect(removal.name for removal in removals)

    # The work goes file by file, so that each file is parsed once.
    suspects = defaultdict[str, list[Removal]](list, {file.path: [] for file in files if file.added})
    for removal in removals:
        for path in {removal.file.path, *project.naming(removal)}:
            suspects[path].append(removal)
    by_title = defaultdict(list)
    for path in sorted(suspects):
        skipped = project.changed[path].skipped if path in project.changed else skips.by_name(path) or ignored(path)
        user = None if skipped or is_inert(path) else project.code(path)
        if user and not has_long_lines(user.source.data):
            for hit in _hits_in(user, suspects[path], project, root):
                if is_built(path, codebase):
                    by_title[hit.title].append(hit)
    for hits in by_title.values():
        yield from bounded(hits, "uses of this name")


def _hits_in(user: Code, removals: list[Removal], project: Project, root: Path | None) -> Iterator[Hit]:
    reader, added = _IMPORT_READERS.get(user.family), project.added_lines(user.path)
    exported = {(path, removal.name): removal for removal in removals for path in removal.exported_from}
    names, imported_on = {name for _, name in exported}, defaultdict(list)
    for taken in reader.imports(user) if reader and (added or names) else ():
        line = line_of(taken.node)
        paths = reader.missing_from(taken, user, project) if reader and (line in added or taken.name in names) else []
        if not paths or (taken.name and user.sets_member(taken.name)):
            continue
        if cause := next((exported[path, taken.name] for path in paths if (path, taken.name) in exported), None):
            imported_on[cause].append(line)
        elif line in added and (verdict := _judge_added_import(taken, paths, project, root)):
            yield _hit(user, line, *verdict)
    for removal in removals:
        certain = imported_on[removal] + direct_uses(removal, user, project)
        for line in certain or likely_uses(removal, user, project):
            yield _hit(user, line, "high" if certain else "medium", *_wording(removal))


def _judge_added_import(
    taken: Import, paths: list[str], project: Project, root: Path | None
) -> tuple[Severity, str, str] | None:
    """Judge an import by the tree, and by the checkout at `root`, where a file may have been left out of git."""
    absent = [path for path in paths if not project.exists(path)]
    has_module = absent != paths
    if taken.name and not has_module:
        return None  # The import of the module itself is reported.
    for path in absent:
        if root and (root / path).is_file() and not project.is_git_ignored(path):
            return "high", f"{path} is imported but not committed", "Add that file with `git add`."
    packages = (posixpath.join(posixpath.dirname(path), "__init__.py") for path in paths)
    if not (has_module or taken.module.startswith(".") or any(map(project.exists, packages))):
        return None  # The module belongs to a library.
    modules = [path for path in absent if path.endswith(f"/{taken.name}.py")] if has_module else absent
    if modules and (_BUILT_MODULE.search(taken.name or taken.module) or any(map(project.is_git_ignored, modules))):
        return None
    if has_module:
        return "high", f"`{taken.module}` has no `{taken.name}`", "It may have been renamed since this was written."
    return "medium", f"`{taken.module}` is not in the repository", "Add it, unless the build makes it."


def _wording(removal: Removal) -> tuple[str, str]:
    name, path = removal.name, removal.old.path
    if removal.only_moved:
        return f"`{name}` was moved", f"{path} is now {removal.file.path}. Take `{name}` from there."
    if new_name := removal.successor:
        return f"`{name}` was renamed but is still used", f"{path} now seems to call it `{new_name}`. Update this use."
    cause = f"{path} no longer defines it" if removal.file.new else f"{path}, which defined it, was deleted"
    return f"`{name}` was removed but is still used", f"{cause}. Restore it or update this use."


def _hit(user: Code, line: int, severity: Severity, title: str, advice: str) -> Hit:
    return Hit("missing-definition", user.source, line, line, severity, mask(title), mask(advice))
