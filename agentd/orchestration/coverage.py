"""Which files a path or a pattern stands for, and which of those an agent has really been shown."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from pathspec import GitIgnoreSpec

from agentd.codebase.languages import language_of
from agentd.codebase.source import is_binary
from agentd.errors import UsageError
from agentd.git.diff import MAX_FILE_BYTES
from agentd.jobs.context import JobContext
from agentd.review.checks.places import is_sample
from agentd.review.skips import Linguist, Skips
from agentd.runner.session import AgentSession

_OTHER_CODE = re.compile(
    r".*\.(sh|bash|zsh|ps1|sql|kts?|scala|groovy|swift|mm?|dart|lua|p[lm]|r|jl|exs?|erl|hs|ml|fs|clj|zig|nim|sol|tf"
    r"|vue|svelte|astro)",
    re.IGNORECASE,
)


def files_matching(context: JobContext, commit: str, patterns: Sequence[str]) -> list[str]:
    """Return the files that match these .gitignore patterns, or all the files if there are no patterns."""
    paths = list(_sizes(context, commit))
    try:
        return _matching(paths, [_from_root(context, pattern) for pattern in patterns]) if patterns else paths
    except ValueError as error:
        raise UsageError(str(error)) from error


def source_files(context: JobContext, commit: str, places: Sequence[str]) -> list[str]:
    """Return the text files among `places`, and the source code in the folders and patterns among them.

    What a review would skip is left out of a folder, and so are tests and examples unless it holds nothing else.
    """
    sizes = _sizes(context, commit)
    skips = Skips(context.settings.review.ignore, Linguist(context.repository, context.repository.tree(commit)))
    code = [path for path, size in sizes.items() if size and (language_of(path) or _OTHER_CODE.fullmatch(path))]
    found: dict[str, None] = {}
    for place in places:
        name = _from_root(context, place).strip("/")
        if name in sizes:
            if not is_binary(context.repository.file(commit, name, MAX_FILE_BYTES) or b""):
                found[name] = None
            continue
        inside = [path for path in code if not name or path.startswith(f"{name}/")]
        if not inside:
            with suppress(ValueError):
                inside = _matching(code, [name])
        inside = [path for path in inside if not skips.by_name(path)]
        found |= dict.fromkeys([path for path in inside if not is_sample(path)] or inside)
    return list(found)


def unread(session: AgentSession, paths: Iterable[str]) -> list[str]:
    """Return the files that neither this agent nor any of its sub-agents has been shown in full."""
    paths = [path for path in paths if not session.seen.has_shown_all_of(path)]
    for child in session.subagents.sessions.values():
        paths = unread(child, paths)
    return paths


def _sizes(context: JobContext, commit: str) -> dict[str, int]:
    """Return the size of each regular file, by its path."""
    rows = (row.partition("\t") for row in context.repository.git.text("ls-tree", "-rlz", commit).split("\0"))
    return {path: int(facts.split()[3]) for facts, _, path in rows if facts.startswith("100")}


def _matching(paths: Iterable[str], patterns: Sequence[str]) -> list[str]:
    spec = GitIgnoreSpec.from_lines(pattern if pattern != "/" else "*" for pattern in patterns)
    return [path for path in paths if spec.match_file(path)]


def _from_root(context: JobContext, pattern: str) -> str:
    """People also write `./src`, `src//api` and absolute paths, which as .gitignore patterns would match nothing."""
    if pattern.startswith("!"):
        return f"!{_from_root(context, pattern[1:])}"
    path = re.sub(rf"^(\.|{re.escape(str(context.client.folder))})(/+|$)", "/", pattern)
    return posixpath.normpath(path).rstrip("/") + "/" * path.endswith("/") if path else path
