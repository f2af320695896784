"""Fill a skill's text with its arguments and the output of its commands, in one pass."""

from __future__ import annotations

import re
import shlex
from collections.abc import Awaitable, Callable
from contextlib import suppress

from agentd.definitions.skills import SkillDefinition
from agentd.errors import UsageError
from agentd.secrets import mask

MAX_COMMANDS = 20
_MAX_COMMAND_CHARS = 10_000

InlineShell = Callable[[str], Awaitable[str]]

# An inline command is a block that opens with ```! or is written as !`command`.
_COMMAND = re.compile(r"^[ \t]*```![ \t]*\n((?s:.*?))\n[ \t]*```|(?<![^\s(*_\"'])!`([^`\n]+)`", re.MULTILINE)
# Shell text, and the quote that is still open at its end.
_QUOTED = re.compile(r"""(?:[^\\'"]|\\.|'[^']*'|"(?:[^\\"]|\\.)*")*+(?P<open>'[^']*|"(?:[^\\"]|\\.)*+)?""", re.DOTALL)
# After one of these, such as a here-document or a substitution, the shell reads quotes by other rules.
_OTHER_SYNTAX = re.compile(r"<<|`|\$[({\['\"]|\$\Z|\(\(|\[\[|(?<!\w)#")


async def expanded(skill: SkillDefinition, arguments: str, shell: InlineShell) -> str:
    """Fill in a skill's text. No argument or output is ever taken for a placeholder or a command."""
    filler = _Filler(skill, arguments.strip())
    pieces = _COMMAND.split(skill.body)
    prose = [filler.fill(text, in_shell=False) for text in pieces[::3]]
    written = [block or line or "" for block, line in zip(pieces[1::3], pieces[2::3], strict=True)]
    if len(written) > MAX_COMMANDS or sum(map(len, written)) > _MAX_COMMAND_CHARS:
        limits = f"over {MAX_COMMANDS} inline commands, or over {_MAX_COMMAND_CHARS:,} characters of them"
        raise UsageError(f"{skill.file.source} has {limits}", "Put them in a script.")
    commands = [filler.fill(text, in_shell=True) for text in written]
    outputs = [(await shell(command)).strip("\n") for command in commands]
    text = "".join(before + output for before, output in zip(prose, [*outputs, ""], strict=True))
    if filler.whole and not filler.used:
        text += f"\n\nARGUMENTS: {filler.whole}"
    return mask(text)


def has_commands(skill: SkillDefinition) -> bool:
    return _COMMAND.search(skill.body) is not None


class _Filler:
    """Replaces placeholders with one call's arguments, and notes whether any argument was used."""

    def __init__(self, skill: SkillDefinition, arguments: str) -> None:
        self._skill, self.whole, self.used = skill, arguments, False
        self._words = arguments.split()
        lexer = shlex.shlex(arguments, posix=True)
        lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
        with suppress(ValueError):  # With a lone apostrophe, as in "don't", words end at spaces.
            self._words = list(lexer)
        names = "|".join(sorted(("ARGUMENTS", *skill.arguments), key=len, reverse=True))
        self._placeholder = re.compile(
            r"(?P<escape>\\)?\$(?:(?P<folder>\{(?:CLAUDE|AGENTD)_SKILL_DIR\})"
            rf"|ARGUMENTS\[(?P<index>[0-9]{{1,2}})\]|(?P<number>[0-9]{{1,2}})(?!\w|[.,][0-9])|(?P<name>{names})(?!\w))"
        )

    def fill(self, text: str, *, in_shell: bool) -> str:
        def filled(found: re.Match[str]) -> str:
            if found["escape"]:
                return found[0][1:]
            if (value := self._value(found)) is None:
                return found[0]
            if not in_shell:
                return value
            before = self._placeholder.sub(
                lambda placeholder: placeholder[0][1:] if placeholder["escape"] else "_", text[: found.start()]
            )
            return self._quoted(value, self._words if found["name"] == "ARGUMENTS" else [value], before)

        return self._placeholder.sub(filled, text)

    def _value(self, found: re.Match[str]) -> str | None:
        """Return a placeholder's value, or None for a `$2` without an argument, which may be a price or awk's."""
        if found["folder"]:
            return str(self._skill.file.path.parent)
        name = found["name"]
        if name == "ARGUMENTS":
            self.used = True
            return self.whole
        index = self._skill.arguments.index(name) if name else int(found["index"] or found["number"])
        if index >= len(self._words):
            return None if found["number"] else ""
        self.used = True
        return self._words[index]

    def _quoted(self, value: str, words: list[str], before: str) -> str:
        """Quote a value for the shell. A quote that is open `before` it is closed first, and reopened after it."""
        state = _QUOTED.fullmatch(before)
        if state and not _OTHER_SYNTAX.search(before):
            quote = (state["open"] or "")[:1]
            return quote + shlex.quote(value) + quote if quote else shlex.join(filter(None, words))
        if re.fullmatch(r"[\w@%+=:,./ -]*", value) and (" " not in value or len(words) > 1):
            return value
        message = f"{self._skill.file.source} puts {value!r} at a place in a command where it cannot be quoted"
        raise UsageError(mask(message), "Give it as plain words, or simplify the command.")
