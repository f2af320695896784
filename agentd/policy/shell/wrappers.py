"""Find what a wrapper such as `env`, `xargs` or `bash -c` would run."""

from __future__ import annotations

import re
from dataclasses import dataclass

from agentd.policy.shell.words import ASSIGNMENT, HOLE, UNKNOWN, Words, plain

_OPTIONS = {
    # For each wrapper, the options that stand alone and those that take the next word. No other is understood.
    "builtin": ("", ""),
    "command": ("-p", ""),
    "doas": ("-n", "-u"),
    "env": (r"-i?|--ignore-environment|-u.+|--unset=.+", "-u|--unset"),
    "exec": ("-[cl]+", ""),
    "nice": (r"-n?-?\d+|--adjustment=.+", "-n|--adjustment"),
    "nohup": ("", ""),
    "setsid": ("-[cfw]+", ""),
    "stdbuf": ("-[ioe].+|--(input|output|error)=.+", "-[ioe]"),
    "sudo": ("-[EHnS]+|-[ug].+|--(user|group)=.+", "-[ug]|--user|--group"),
    "time": ("-[pv]", ""),
    "timeout": ("-v|-[ks].+|--(foreground|preserve-status|verbose|kill-after=.+|signal=.+)", "-[ks]|--signal"),
    "xargs": ("-[0rtx]+|-[dnILPs].+|--(null|no-run-if-empty|max-(args|procs)=.+)", "-[dnILPs]"),
}
_NEED_A_RULE = {"doas", "setsid", "sudo"}
_SHELLS = {"bash", "sh", "dash", "ash", "zsh", "ksh", "fish"}
_OPAQUE = re.compile(
    # Keywords in a place where the grammar missed them; builtins that rebind names or evaluate text; other launchers.
    r"[!{}]|if|then|elif|else|fi|for|select|while|until|do|done|case|esac|function|coproc"
    r"|alias|bind|compgen|complete|enable|fc|hash|jobs|let|mapfile|readarray|shopt"
    r"|busybox|chroot|chrt|flock|ionice|nsenter|parallel|strace|su|taskset|unshare|watch"
)
_EVALUATING = {
    # Arguments that make bash evaluate a subscript or arithmetic, or git run an alias.
    "declare|typeset|local|readonly|export": rf"-\w*[aAin]\w*|[^=]*[\[{HOLE}].*",
    "read|unset|getopts|wait": rf".*[\[{HOLE}].*",
    r"printf|test|\[": "-v.*",
    r"\[\[": "-(v|eq|ne|lt|le|gt|ge)",
    "git": r"(?i:(--config-env=)?alias\..*=.*)",
}
_STREAM = re.compile(r"(^|/)(dev|proc)/|^-$")


@dataclass(frozen=True)
class Inner:
    """What a wrapper runs. Unless it is `certain`, it may run more."""

    commands: tuple[Words, ...] = ()
    scripts: tuple[str, ...] = ()
    transparent: bool = False
    """Whether the wrapper adds nothing that needs a permission of its own."""
    certain: bool = True


def unwrap(program: str, arguments: Words, stdin: str | None) -> Inner:
    """Find the command that a wrapper runs. `stdin` is the text of a here-document or here-string."""
    if program in _OPTIONS:
        return _prefix(program, arguments)
    if program in _SHELLS:
        return _shell(program, arguments, stdin)
    if program in ("eval", "trap"):
        arguments = arguments[arguments[:1] == ("--",) :]
        script = " ".join(arguments if program == "eval" else arguments[:1])
        return Inner(scripts=(script,), transparent=program == "eval")
    if program in ("source", "."):
        return Inner(certain=not any(UNKNOWN.search(word) or _STREAM.search(word) for word in arguments[:2]))
    if program == "find":
        return _find(arguments)
    evaluates = any(
        re.fullmatch(pattern, plain(word), re.DOTALL)
        for programs, pattern in _EVALUATING.items()
        if re.fullmatch(programs, program)
        for word in arguments
    )
    return Inner(certain=not evaluates and not _OPAQUE.fullmatch(program))


def _prefix(program: str, arguments: Words) -> Inner:
    if program == "command" and arguments[:1] in (("-v",), ("-V",)):
        return Inner()
    alone, valued = _OPTIONS[program]
    at, certain = 0, True
    while at < len(arguments) and arguments[at].startswith("-"):
        option = arguments[at]
        at += 2 if re.fullmatch(valued, option) else 1
        if option == "--":
            break
        certain &= bool(re.fullmatch(f"{alone}|{valued}", option))
    at += program == "timeout"
    own, command = arguments[:at], arguments[at:]
    certain &= not any(map(UNKNOWN.search, own))
    if program in ("env", "sudo"):  # Unlike bash, they split an assignment's value and take any name.
        first = next((word for word in command if not ASSIGNMENT.match(word) or HOLE in word), "")
        certain &= "=" not in first
    if program == "xargs" and command:
        for option, following in zip(own, (*own[1:], ""), strict=False):
            if option.startswith("-I"):
                command = tuple(word.replace(option[2:] or following, HOLE) for word in command)
        command += (HOLE,)
    return Inner((command,) if command else (), (), bool(command) and program not in _NEED_A_RULE, certain)


def _shell(program: str, arguments: Words, stdin: str | None) -> Inner:
    at, letters = 0, ""
    while at < len(arguments) and arguments[at].startswith(("-", "+")):
        letters += arguments[at][1:]
        at += 2 if re.fullmatch(r"[-+]\w*[oO]", arguments[at]) else 1
    if arguments in (("--version",), ("--help",)):
        return Inner()
    understood = bool(re.fullmatch("[celnouvx]*", letters)) and not any(map(UNKNOWN.search, arguments[: at + 1]))
    if at < len(arguments) and "c" in letters:
        script = arguments[at]
        alike = program == "bash" or (
            program in ("sh", "dash") and not re.search(r"""\$['"]|&>|\[\[|\d\d[<>]""", script)
        )
        return Inner(scripts=(script,), transparent="l" not in letters, certain=understood and alike)
    if at < len(arguments) and not _STREAM.search(arguments[at]):
        return Inner(certain=understood)
    return Inner(scripts=(stdin,) if stdin else (), certain=False)


def _find(arguments: Words) -> Inner:
    commands = []
    words = iter(arguments)
    for word in words:
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            command: list[str] = []
            for word in words:
                if word == ";" or (word == "+" and command[-1:] == [HOLE]):
                    break
                command.append(word.replace("{}", HOLE))
            commands.append(tuple(command))
    return Inner(tuple(commands), certain=not any(HOLE in word for word in arguments))
