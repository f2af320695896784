"""What well-known programs do with their arguments: which only read, and which files they read or change."""

from __future__ import annotations

import itertools
import posixpath
import re
from dataclasses import dataclass
from typing import Literal

from agentd.policy.shell.words import GLOB, HOLE, UNKNOWN, Words

Use = Literal["read", "write", "replace", "destination"]
"""`replace` reaches all that a folder holds. So does `destination`, unless that folder exists already."""


@dataclass(frozen=True)
class _Reader:
    unsafe: str = ""
    """The options with which the program writes, runs something, or reads files that are not named."""
    recursive: str | bool = False
    """The options that make the program recursive, or True if it always is."""


_PLAIN = "cat head tail cut nl tac rev od cmp comm paste stat readlink realpath cd test [ [[ uniq sed"
_GIT = "--output --ext-diff --textconv --show-signature --help"
_READERS = {
    **dict.fromkeys(_PLAIN.split(), _Reader()),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum"), _Reader("-c --check")),
    **dict.fromkeys(
        ("grep", "egrep", "fgrep"), _Reader("", "-r -R -d --recursive --dereference-recursive --directories")
    ),
    "rg": _Reader("-z --pre --search-zip --hostname-bin", True),
    "ls": _Reader("", "-R --recursive"),
    "tree": _Reader("-o -R", True),
    "diff": _Reader("-l --paginate", True),
    "du": _Reader("--files0-from", True),
    "wc": _Reader("--files0-from"),
    "file": _Reader("-C -f -z -Z --compile --files-from --uncompress --uncompress-noreport"),
    "sort": _Reader("-o -T --output --compress-program --temporary-directory --files0-from"),
    "git status": _Reader(_GIT, "-v --verbose"),
    "git grep": _Reader(f"{_GIT} -O --open-files-in-pager", True),
    **{f"git {name}": _Reader(_GIT) for name in ("blame", "describe", "merge-base", "rev-parse", "shortlog")},
    **{f"git {name}": _Reader(_GIT, True) for name in ("diff", "log", "show", "ls-files", "ls-tree", "rev-list")},
}
_FILELESS = {
    # Programs that open no file, and the arguments with which they change nothing.
    "echo|true|false|:|pwd|basename|dirname|which|type|tr|seq|sleep|uname|whoami|id|nproc|exit": ".*",
    "printf": "(?!-|.*%[^a-zA-Z]*[hjlLtz]*n).*",  # -v and %n assign to a variable.
    "command": "-[vV] .*",
    "date": r"(-u ?)?(\+\S*)?",
    "set": r"([-+][eux]+ ?|[-+][eux]*o pipefail ?)+",
    "git branch|git tag|git remote": r"((-[alrv]+|--(all|list|remotes|show-current|verbose))( |$))*",
    "git stash|git worktree": "list",
    "git log": r"((-n ?\d+|-\d+|--(oneline|graph|all|decorate|stat|name-only|(format|pretty)=\S*)|HEAD)( |$))*",
}
_FIND_UNSAFE = re.compile(r"-(delete|exec|execdir|ok|okdir|fls|fprint[0f]?|files0-from)")
_ADDRESS = r"(\d+|\$|/[\w .*^$()=:+?|-]+/)"
_PRINT_SCRIPT = re.compile(rf"(({_ADDRESS}(,({_ADDRESS}|\+\d+))?)?[pq](; ?|\Z))+")
_CHANGERS: dict[str, Use] = {
    **dict.fromkeys(("rm", "rmdir", "unlink", "chmod", "chown", "chgrp", "git rm"), "replace"),
    **dict.fromkeys(("tee", "touch", "truncate", "shred", "mkdir"), "write"),
}
_SOURCES: dict[str, Use] = {"cp": "read", "install": "read", "ln": "write", "mv": "replace", "git mv": "replace"}


@dataclass(frozen=True)
class Effects:
    read_only: bool
    reads_unnamed_files: bool
    files: list[tuple[Use, str]]


def effects(program: str, arguments: Words) -> Effects:
    """Return what a program does with these arguments. One that is not known is never read-only."""
    if program == "git":
        arguments = tuple(itertools.dropwhile(lambda word: word in ("--no-pager", "--no-optional-locks"), arguments))
        program, arguments = " ".join(("git", *arguments[:1])), arguments[1:]
    known = not any(HOLE in word for word in arguments)
    globs = any(map(GLOB.search, arguments))
    for programs, pattern in _FILELESS.items():
        if program in programs.split("|") and re.fullmatch(pattern, " ".join(arguments), re.DOTALL):
            return Effects(program == "echo" or (known and not globs), globs, [])
    # A glob at the start of a word can match a file whose name is an option.
    known_options = not any(UNKNOWN.match(word) or (word[:1] == "-" and _name_is_glob(word)) for word in arguments)
    if program == "find":
        return _find(arguments, known and known_options)
    if program not in _READERS:
        return Effects(False, False, _changes(program, arguments))
    return _reading(program, arguments, known, known_options)


def _reading(program: str, arguments: Words, known: bool, known_options: bool) -> Effects:
    """Judge one of the readers. `known` says that no argument has an unknown value, and `known_options` no option."""
    reader, operands, globs = _READERS[program], _operands(arguments), any(map(GLOB.search, arguments))
    safe = known and not _has(arguments, reader.unsafe)
    safe &= known_options or not (reader.unsafe or program in ("test", "[", "sed"))
    files: list[tuple[Use, str]] = []
    if program == "sed":
        options = {word for word in arguments if word.startswith("-")}
        safe &= (
            "-n" in options and options <= {"-n", "-E", "-r"} and bool(_PRINT_SCRIPT.fullmatch("".join(operands[:1])))
        )
    if program in ("sed", "grep", "egrep", "fgrep", "rg", "git grep"):
        given_otherwise = _has(arguments, "-e -f --regexp --expression --files --exclude-from --ignore-file")
        operands = operands if given_otherwise or any(map(GLOB.search, operands[:1])) else operands[1:]
    if program == "sed" and _has(arguments, "-i --in-place"):
        files += [("write", word) for word in operands]
    if program == "uniq":
        safe &= len(operands) < 2 and not globs
        files += [("write", word) for word in operands[1:]]
    if program == "sort" or program.startswith("git "):
        files += [("write", word) for word in _values(arguments, "o" if program == "sort" else "", "--output")]
    if program.startswith("git "):
        operands += [word.rpartition(":")[2] for word in operands if ":" in word]
    attached = [word.partition("=")[2] for word in arguments if re.match(r"--[\w-]*(file|from|contents)[\w-]*=", word)]
    files += [
        ("read", word)
        for word in (*operands, *attached, *_values(arguments, "f" * ("grep" in program or program == "rg"), "--file"))
    ]
    recursive = reader.recursive if isinstance(reader.recursive, bool) else _has(arguments, reader.recursive)
    return Effects(safe, globs or recursive, files)


def _name_is_glob(option: str) -> bool:
    return bool(GLOB.search(option.partition("=")[0]))


def _find(arguments: Words, known: bool) -> Effects:
    rest = itertools.dropwhile(lambda word: word in ("-H", "-L", "-P"), arguments)
    starts = list(itertools.takewhile(lambda word: not word.startswith(("-", "(", "!")), rest)) or ["."]
    use: Use = "read"
    if "-delete" in arguments:
        use = "write" if any(re.fullmatch("-i?(name|path|regex)|-empty", word) for word in arguments) else "replace"
    return Effects(known and not any(map(_FIND_UNSAFE.fullmatch, arguments)), True, [(use, word) for word in starts])


def _changes(program: str, arguments: Words) -> list[tuple[Use, str]]:
    """Return the files that a program such as rm, cp or mv reads and changes."""
    operands = _operands(arguments)
    if program in _CHANGERS:
        return [(_CHANGERS[program], word) for word in operands]
    if program == "dd":
        return [("read" if word[0] == "i" else "write", word[3:]) for word in operands if word[:3] in ("if=", "of=")]
    if program not in _SOURCES or not operands:
        return []
    targets = _values(arguments, "t", "--target-directory") or [operands.pop() if len(operands) > 1 else "."]
    sources = [word for word in operands if word not in targets]
    whole: Use = "replace" if _has(arguments, "-T --no-target-directory") else "destination"
    files = [(_SOURCES[program], word) for word in sources] + [(whole, target) for target in targets]
    names = [posixpath.basename(word.rstrip("/")) for word in sources]
    return files + [("replace", f"{target}/{name}") for target in targets for name in names]


def _operands(arguments: Words) -> list[str]:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [word for word in arguments[:end] if word == "-" or not word.startswith("-")] + list(arguments[end + 1 :])


def _has(arguments: Words, options: str) -> bool:
    """Return whether one of the options is given: alone, in a cluster, or abbreviated."""
    return any(
        option.startswith(word.partition("=")[0]) if word[1] == "-" else len(option) == 2 and option[1] in word
        for word in arguments
        if word.startswith("-") and word not in ("-", "--")
        for option in options.split()
    )


def _values(arguments: Words, letter: str, long: str) -> list[str]:
    """Return the values of an option, which may be given by its letter or by its long name."""
    values = []
    for word, following in zip(arguments, (*arguments[1:], ""), strict=False):
        if word.startswith("--") and _has((word,), long):
            values.append(word.partition("=")[2] or following)
        elif letter and re.match(rf"-[a-zA-Z]*{letter}", word):
            values.append(word.partition(letter)[2] or following)
    return values
