"""The syntax of permission rules: `Tool` or `Tool(spec)`, and what a spec matches."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from agentd.definitions.agents import DEFAULT_TYPE
from agentd.policy.shell.words import ASSIGNMENT, HOLE, UNKNOWN, Words, lex, plain, spelled
from agentd.settings.section import split_rule
from agentd.settings.tool_names import names_of

# Private-use characters, which no command that is judged can hold, stand for a wildcard and for the gap between words.
_ANY = "\U000f0001"
_BETWEEN_WORDS = "\U000f0002"
_MAX_GLOBAL_OPTIONS = 32
# The options of git itself that take the next word as their value.
_GIT_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source", "--super-prefix")


@dataclass(frozen=True)
class Rule:
    text: str
    tool: str
    spec: str | None
    """What the rule's brackets hold, if it has any."""

    def names(self, tool: str) -> bool:
        """Return whether the rule names this tool: exactly, by a wildcard, or by its MCP server."""
        names_server = self.tool.startswith("mcp__") and self.tool.count("__") == 1
        if names_server and tool.startswith(f"{self.tool}__"):
            return True
        return any(_fits(self.tool.split("*"), name) for name in names_of(tool))

    def covers_agent(self, role: str) -> bool:
        """Return whether this is a rule such as Agent or Agent(explore, plan) that covers a type of agent."""
        return self.names("Agent") and any(_is_named(part, role) for part in (self.spec or "*").split(","))

    def fits_input(self, input: Mapping[str, Any]) -> bool:
        """Match the input against `param:value`, or against a value alone for any parameter."""
        if self.spec is None:
            return True
        name, colon, pattern = self.spec.partition(":")
        if self.tool == "Agent" and not colon:
            role = "" if input.get("fork") else input.get("subagent_type") or DEFAULT_TYPE
            return self.covers_agent(str(role))
        names_parameter = colon and name.strip() in ("args", "file")  # A skill's name may have a colon too.
        if self.tool == "Skill" and not names_parameter:
            skill, spec = str(input.get("skill", "")).removeprefix("/"), self.spec.removeprefix("skill:")
            return _is_named(spec.removesuffix(" *"), skill) or _is_named(spec, f"{skill} {input.get('args', '')}")
        values = [value for key, value in input.items() if key == name.strip() or not colon]
        pieces = (pattern if colon else name).strip().split("*")
        return any(_fits(pieces, value if isinstance(value, str) else json.dumps(value)) for value in values)


def _is_named(pattern: str, name: str) -> bool:
    """Match a name as loosely as agent types and skills are looked up, or another spelling would get past a rule."""
    return _fits(pattern.strip().lower().split("*"), name.strip().lower())


@lru_cache(maxsize=4096)
def parse_rule(text: str) -> Rule:
    return Rule(text, *split_rule(text))


@lru_cache(maxsize=4096)
def path_pattern(spec: str, any_case: bool) -> re.Pattern[str]:
    """Compile a rule's gitignore pattern. One that is not valid matches its literal text."""
    spec = re.sub(r"^(?=[!#])", r"\\", "/**" if spec in (".", "./", "/") else re.sub(r"^\./", "/", spec))
    with suppress(ValueError, re.error):
        if regex := GitIgnoreSpecPattern.pattern_to_regex(spec)[0]:
            return re.compile(regex, re.DOTALL | (re.IGNORECASE if any_case else 0))
    return re.compile(rf"^{re.escape(spec.lstrip('/'))}(/|\Z)")


def exact_path(path: str) -> str:
    """Return the spec of a rule that matches only this path."""
    return "/" + re.sub(r"([\\*?\[\]]| $)", r"\\\1", path)


def exact_command(words: Words) -> str:
    """Return the spec of a rule that matches only this command."""
    return spelled(words).replace("*", r"\*")


def permits(spec: str, words: Words) -> bool:
    """Match a command for an allow rule, which needs the same words, split and quoted to the same effect."""
    pattern = _command_pattern(spec)
    if not pattern or (ASSIGNMENT.match(words[0]) and "=" not in pattern[0] and pattern != (_ANY,)):
        return False
    return _fits_words(tuple(map(str, pattern)), _BETWEEN_WORDS, _BETWEEN_WORDS.join(words))


def catches(spec: str, words: Words) -> bool:
    """Match a command for a deny or ask rule, which covers any spelling of it, however it is quoted."""
    return any(_fits_words(_loose_pattern(spec), " ", plain(" ".join(form))) for form in _forms(words))


def might_catch(spec: str, words: Words) -> bool:
    """Return whether the command could match once its unknown words are known."""
    start, wildcard, _ = " ".join(_loose_pattern(spec)).partition(_ANY)
    for form in _forms(words):
        text = " ".join(form)
        if unknown := UNKNOWN.search(text):
            known = plain(text[: unknown.start()])
            if f"{start} ".startswith(known) or (wildcard and known.startswith(start)):
                return True
    return False


@lru_cache(maxsize=4096)
def _command_pattern(spec: str) -> Words:
    spec = re.sub(r"\\\*|\*", lambda star: _ANY if star[0] == "*" else "*", re.sub(r":\*$", " *", spec))
    return tuple(lex(spec).tokens)


def _loose_pattern(spec: str) -> Words:
    """Return the words of a deny or ask rule. One that was copied from a web page may have no-break spaces."""
    return tuple(map(plain, _command_pattern(spec.replace("\N{NO-BREAK SPACE}", " "))))


def _forms(words: Words) -> Iterator[Words]:
    """Yield a command as written, with the program's bare name, and without the options before a subcommand."""
    yield words
    if not words:
        return
    program = posixpath.basename(words[0]).lower()
    may_be_value = False
    for index, word in enumerate(words[1:], 1):
        if index > _MAX_GLOBAL_OPTIONS:
            yield program, HOLE
            return
        if not (program == "git" and may_be_value) or HOLE in word:
            yield program, *words[index:]
        option = word.startswith(("-", "+"))
        if not option and not may_be_value:
            return
        may_be_value = word in _GIT_VALUED if program == "git" else option and "=" not in word
    if len(words) == 1:
        yield (program,)


def _fits_words(pattern: Words, separator: str, text: str) -> bool:
    """Match a text against a pattern of words. A final ` *` also matches no arguments at all."""
    patterns = (pattern, pattern[:-1]) if pattern[-1:] == (_ANY,) else (pattern,)
    return any(_fits(separator.join(candidate).split(_ANY), text) for candidate in patterns)


def _fits(pieces: list[str], text: str) -> bool:
    """Return whether the text is these pieces with anything between them. A regular expression could be slow."""
    if len(pieces) == 1:
        return text == pieces[0]
    at = len(pieces[0])
    for piece in pieces[1:-1]:
        at = text.find(piece, at)
        if at < 0:
            return False
        at += len(piece)
    return text.startswith(pieces[0]) and text[at:].endswith(pieces[-1])
