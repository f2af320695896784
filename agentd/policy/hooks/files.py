"""Which of the project's files the command handlers name. Whoever can write those can leave the sandbox."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentd.settings.hooks import CommandHandler
from agentd.settings.schema import Settings

_PROJECT_DIR = re.compile(r"\$(?:(?:CLAUDE|AGENTD)_PROJECT_DIR\b|\{(?:CLAUDE|AGENTD)_PROJECT_DIR(?::?-[^}]*)?\})")
_WORKING_DIR = re.compile(r"\$PWD\b|\$\{PWD\}|\$\((?:pwd|git rev-parse --show-toplevel)\)")
# What an agent could create under a name that a hook would then run.
_SCRIPT = re.compile(r"[\w./-]*/[\w.-]+|[\w.-]+\.(?:sh|bash|py|[cm]?[jt]s|rb|pl|php)")


def with_project_dir(text: str, folder: str) -> str:
    return _PROJECT_DIR.sub(lambda _: folder, text)


def named_files(settings: Settings, root: Path) -> tuple[str, ...]:
    """Relative to the root. A link counts along with its target, and a script counts before it exists."""
    real_root = Path(os.path.realpath(root))
    found: set[str] = set()
    for word in set(_words(settings)):
        path = Path(os.path.normpath(root / word))
        if "\0" in word or not (os.path.isfile(path) or (_SCRIPT.fullmatch(word) and not os.path.isdir(path))):
            continue
        for each, base in ((path, root), (Path(os.path.realpath(path)), real_root)):
            if each.is_relative_to(base):
                found.add(each.relative_to(base).as_posix())
    return tuple(sorted(found))


def _words(settings: Settings) -> Iterator[str]:
    handlers = [handler for groups in settings.hooks.values() for group in groups for handler in group.hooks]
    for handler in handlers:
        if isinstance(handler, CommandHandler):
            for part in (handler.command, *(handler.args or ())):
                yield from _split(_WORKING_DIR.sub(".", with_project_dir(part, ".")))


def _split(text: str) -> Iterator[str]:
    """The text, its words and theirs, as in `sh -c "./guard --rules=rules.toml"`."""
    yield text
    lexer = shlex.shlex(text, posix=True, punctuation_chars="();<>|&`=")
    lexer.whitespace_split, lexer.commenters = True, ""
    with suppress(ValueError):  # An open quote.
        for word in lexer:
            if word != text:
                yield from _split(word)
