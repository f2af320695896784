"""Find the files that hooks' commands name. Agents may not write those, or they could change what a hook does."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from agentd.definitions.agents import Agents
from agentd.settings.hooks import CommandHandler, command_handlers
from agentd.settings.schema import Settings

_PROJECT_DIR = re.compile(r"\$(?:(?:CLAUDE|AGENTD)_PROJECT_DIR\b|\{(?:CLAUDE|AGENTD)_PROJECT_DIR(?::?-[^}]*)?\})")
_WORKING_DIR = re.compile(r"\$PWD\b|\$\{PWD\}|\$\((?:pwd|git rev-parse --show-toplevel)\)")
_SCRIPT_SUFFIX = re.compile(r"\.(?:sh|bash|zsh|py|[cm]?[jt]s|rb|pl|php|lua|jq|awk)")
# A word of this form may name a script that does not exist yet, which an agent could create for the hook to run.
_SCRIPT = re.compile(rf"[\w./-]*/[\w.-]+|[\w.-]+{_SCRIPT_SUFFIX.pattern}")
_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME\})(?=/)")
_HOOK_FOLDERS = (".claude/hooks", ".agentd/hooks")
_COMMAND_ENDS = (";", "&&", "||")
_LEAD_INS = ("!", "if", "then", "else", "elif", "{")


def with_project_dir(text: str, folder: str) -> str:
    return _PROJECT_DIR.sub(lambda _: folder, text)


def named_files(handlers: Iterable[CommandHandler], root: Path) -> tuple[str, ...]:
    """Return the files that hooks name, relative to the root, with links' targets and scripts that do not exist yet."""
    real_root = Path(os.path.realpath(root))
    found: set[str] = set()
    for word in {word for handler in handlers for word, _ in _words(handler)}:
        path = Path(os.path.normpath(root / word))
        if "\0" in word or not (os.path.isfile(path) or (_SCRIPT.fullmatch(word) and not os.path.isdir(path))):
            continue
        for candidate, base in ((path, root), (Path(os.path.realpath(path)), real_root)):
            if candidate.is_relative_to(base):
                found.add(candidate.relative_to(base).as_posix())
    shared = filter(is_script, hook_folder_files([root / name for name in found], root))
    return tuple(sorted({*found, *(path.relative_to(root).as_posix() for path in shared)}))


def paths_of(handler: CommandHandler, root: Path, home: Path, *, written: bool = False) -> list[Path]:
    """Return the words that could name files, as absolute paths: those `written` by a redirect, or the others."""
    words = [word for word, is_written in _words(handler) if is_written == written and "\0" not in word]
    paths = {root / _HOME.sub(lambda _: str(home), word) for word in words}
    # A command may start in a folder that it names, as `cd tools && ./guard` and `uv --directory tools run a.py` do.
    folders = [path for path in paths if os.path.isdir(path)]
    paths.update(folder / word for folder in folders for word in words if os.path.isfile(folder / word))
    return sorted({Path(os.path.normpath(path)) for path in paths})


def scripts_of(handler: CommandHandler, root: Path, home: Path) -> list[Path]:
    """Return the scripts that a handler names. Other files may hold secrets, so the sandbox is not given them."""
    return list(filter(is_script, paths_of(handler, root, home)))


def is_script(path: Path) -> bool:
    return os.path.isfile(path) and (os.access(path, os.X_OK) or bool(_SCRIPT_SUFFIX.fullmatch(path.suffix)))


def hook_folder_files(named: Collection[Path], root: Path) -> list[Path]:
    """Return all the files of each hooks folder that holds a `named` one, since scripts there share code."""
    folders = [root / name for name in _HOOK_FOLDERS if any(root / name in path.parents for path in named)]
    return [path for folder in folders for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]


def _words(handler: CommandHandler) -> Iterator[tuple[str, bool]]:
    """Yield each word of a command, and whether output is redirected to it."""
    for part in handler.words:
        previous = ""
        for word in _split(_WORKING_DIR.sub(".", with_project_dir(part, "."))):
            yield word, previous in (">", ">>")
            previous = word


def _split(text: str) -> Iterator[str]:
    """Yield the text, its words, and the words inside those, as in `sh -c "./guard --rules=rules.toml"`."""
    yield text
    text = text.replace("\n", " ; ")
    lexer = shlex.shlex(text, posix=True, punctuation_chars="();<>|&`=")
    lexer.whitespace_split, lexer.commenters = True, ""
    command: list[str] = []
    with suppress(ValueError):  # A quote is not closed.
        for word in lexer:
            if word in _COMMAND_ENDS and _only_looks(command):
                command.clear()
            elif word in _COMMAND_ENDS or (set(word) <= set("();|&`") and command[-1:] != [">"]):
                yield from (inner for word in command if word != text for inner in _split(word))
                command.clear()
            elif command or word not in _LEAD_INS:
                command.append(word)
    if not _only_looks(command):
        yield from (inner for word in command if word != text for inner in _split(word))


def _only_looks(command: list[str]) -> bool:
    """Return whether a command only looks at files, like `test -f api.py`. The agent must be able to write those."""
    takes_patterns = command[:1] == ["grep"] and any(re.match(r"-\w*f|--file", word) for word in command)
    substitutes = any("$(" in word or "`" in word for word in command)
    return bool(command) and command[0] in ("test", "[", "[[", "grep") and not (takes_patterns or substitutes)


def all_handlers(settings: Settings, agents: Agents | None = None) -> list[CommandHandler]:
    """Return the command handlers of the settings and of every agent definition."""
    defined = [definition.hooks for definition in agents.by_name.values()] if agents else []
    return [handler for hooks in (settings.hooks, *defined) for handler in command_handlers(hooks)]


def scripts_in(checkout: Path, handlers: Iterable[CommandHandler]) -> list[Path]:
    """Return the scripts in the checkout that these handlers need. A worktree lacks those that git ignores."""
    named = {path for handler in handlers for path in scripts_of(handler, checkout, checkout)}
    return sorted(path for path in {*named, *hook_folder_files(named, checkout)} if checkout in path.parents)
