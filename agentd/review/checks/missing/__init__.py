"""Uses of what the tree does not define: definitions that a change removed, and imports that it added."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from agentd.codebase.codebase import Codebase
from agentd.protocol import Severity
from agentd.review.checks.hit import Hit, bounded
from agentd.review.checks.missing import javascript, packages, python
from agentd.review.checks.missing.calls import own_calls
from agentd.review.checks.missing.code import Code
from agentd.review.checks.missing.likely import likely_uses
from agentd.review.checks.missing.project import Project, Removal, Unresolved
from agentd.review.checks.places import is_built, is_inert
from agentd.review.files import ChangedFile
from agentd.review.skips import Skips, has_long_lines
from agentd.secrets import mask

# By family of languages: what finds the lines that are sure to fail.
_PROOFS: dict[str, list[Callable[[Removal, Code, Project], Iterable[int]]]] = {
    "python": [python.broken_uses],
    "javascript": [javascript.broken_uses],
    "go": [packages.go_uses],
    "rust": [own_calls, packages.rust_paths],
    "java": [own_calls, packages.java_statics],
}
_ADDED_IMPORTS = {"python": python.added_imports, "javascript": javascript.added_imports}


def missing_definitions(
    files: Sequence[ChangedFile], codebase: Codebase, ignored: Callable[[str], bool], root: Path | None
) -> Iterator[Hit]:
    project = Project(files, codebase)
    yield from _still_used(project, ignored)
    for file in files:
        if file.added and not file.skipped and not is_inert(file.path) and (user := project.code(file.path)):
            find = _ADDED_IMPORTS.get(user.family)
            for unresolved in find(user, file.added, project) if find else ():
                if hit := _hit_of_import(unresolved, user, project, root):
                    yield hit


def _hit_of_import(unresolved: Unresolved, user: Code, project: Project, root: Path | None) -> Hit | None:
    """Judge an import by the tree, and by the checkout at `root`, where a file may have been left out of git."""
    line, module, name = unresolved.line, unresolved.module, unresolved.name
    paths = [path for path in unresolved.paths if not project.is_git_ignored(path)]
    severity: Severity = "high"
    if forgotten := next((path for path in paths if root and (root / path).is_file()), None):
        title, advice = f"{forgotten} is imported but not committed", "Add that file with `git add`."
    elif name:
        title, advice = f"`{module}` has no `{name}`", "It may have been renamed since this line was written."
    elif unresolved.is_own and paths == unresolved.paths:
        title, advice = f"`{module}` is not in the repository", "Add it, unless the build makes it."
        severity = "medium"
    else:
        return None
    return Hit("missing-definition", user.source, line, line, severity, mask(title), advice)


def _still_used(project: Project, ignored: Callable[[str], bool]) -> Iterator[Hit]:
    codebase, skips = project.codebase, Skips()
    removals = list(project.removals())
    codebase.expect(removal.name for removal in removals)

    # The work goes file by file, so that each file is parsed once.
    suspects = defaultdict(list)
    for removal in removals:
        for path in {removal.file.path, *project.naming(removal)}:
            suspects[path].append(removal)
    by_name: dict[str, list[Hit]] = defaultdict(list)
    for path in sorted(suspects):
        skipped = project.changed[path].skipped if path in project.changed else skips.by_name(path) or ignored(path)
        user = None if skipped or is_inert(path) else project.code(path)
        if user and not has_long_lines(user.source.data) and is_built(path, codebase):
            for removal in suspects[path]:
                if user.family == removal.family and removal.name.encode() in user.source.data:
                    by_name[removal.name] += _hits(removal, user, project)
    for hits in by_name.values():
        yield from bounded(hits, "uses of this name")


def _hits(removal: Removal, user: Code, project: Project) -> list[Hit]:
    certain = [line for proof in _PROOFS.get(user.family, [own_calls]) for line in proof(removal, user, project)]
    lines = certain or list(likely_uses(removal, user, project))
    if not lines:
        return []
    title, advice = (mask(text) for text in _wording(removal))
    severity: Severity = "high" if certain else "medium"
    return [Hit("missing-definition", user.source, line, line, severity, title, advice) for line in lines]


def _wording(removal: Removal) -> tuple[str, str]:
    name, path = removal.name, removal.old.path
    if removal.only_moved:
        return f"`{name}` was moved", f"{path} is now {removal.file.path}. Take `{name}` from there."
    if successor := removal.successor():
        return f"`{name}` was renamed but is still used", f"{path} now seems to call it `{successor}`. Update this use."
    cause = f"{path} no longer defines it" if removal.file.new else f"{path}, which defined it, was deleted"
    return f"`{name}` was removed but is still used", f"{cause}. Restore it or update this use."
