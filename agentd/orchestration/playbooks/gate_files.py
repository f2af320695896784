"""The files that decide whether a gate's command passes: its scripts, its tools' configuration and its tests.

An agent that changes one of them could make the command pass without doing the work.
"""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import dropwhile

from agentd.policy.shell.parse import ProgramRun, parts
from agentd.policy.shell.words import plain
from agentd.review.checks.places import is_sample

_ROOT = "/repository"
_SHELLS = re.compile(r"(ba|da|z|k)?sh|source|\.")
_INTERPRETERS = re.compile(r"python[\d.]*|node|deno|tsx|ts-node|ruby|perl|php|lua|Rscript|pwsh")
_LAUNCHERS = re.compile(r"(uv|poetry|pipenv|pdm|hatch) run |(bundle|npm|pnpm|yarn) exec |(npx|uvx|bunx) ")
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_PYTHON_TOOLS = ("pytest", "ruff", "mypy", "pyright", "pylint", "flake8", "black", "coverage", "tox")
_TEST_RUNNERS = re.compile(r"(pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|bats) |\S+ (--)?test ")
_TOOLING = re.compile(r"(^|[/_.-])(scripts?|tools?|ci|check|verify|test|lint|gate|validate)s?[/_.-]")
_RULE = re.compile(r"^([^\s#:=][^:=\n]*):(?!=)(.*)\n((?:[ \t].*\n|\n)*)", re.MULTILINE)


class GateFiles:
    def __init__(self, command: str, read: Callable[[str], str]) -> None:
        """`read` returns a file's text as it was before the agents worked, or nothing if there was no such file."""
        self._read = read
        self._scripts: set[str] = set()
        self._tools: set[str] = set()
        self._runs_tests = False
        self._followed: set[tuple[str, str]] = set()
        self._follow(command, _ROOT, is_nested=False)

    def is_script_or_configuration(self, path: str) -> bool:
        name = posixpath.basename(path)
        if name in ("pyproject.toml", "setup.cfg"):
            return not self._tools.isdisjoint(_PYTHON_TOOLS)
        # Most tools name their file after themselves: pytest.ini, .eslintrc.json, jest.config.js, noxfile.py.
        named = re.fullmatch(r"\.?(\w+?)(rc(\.\w+)?|\.?config\.\w+|file(\.py)?|\.(ini|toml|cfg|ya?ml))?", name)
        is_configuration = named and (named[2] or name.startswith(".")) and named[1].lower() in self._tools
        return path in self._scripts or bool(is_configuration)

    def is_test(self, path: str) -> bool:
        return self._runs_tests and (is_sample(path) or posixpath.basename(path) == "conftest.py")

    def _follow(self, script: str, folder: str, *, is_nested: bool = True) -> None:
        if (script, folder) in self._followed:
            return
        self._followed.add((script, folder))
        for part in parts(script, folder, "/"):
            if isinstance(part, ProgramRun) and part.words:
                for place in part.folders:
                    self._note_program([plain(word) for word in part.words], plain(place), is_nested=is_nested)

    def _note_program(self, words: Sequence[str], folder: str, *, is_nested: bool) -> None:
        program = posixpath.basename(words[0])
        line = " ".join([program, *words[1:], ""])
        operands = [word for word in words[1:] if not word.startswith("-")]
        self._tools.add(program)
        self._runs_tests |= bool(_TEST_RUNNERS.match(line))
        launcher = _LAUNCHERS.match(line)
        if launcher and (rest := list(dropwhile(lambda word: word[:1] == "-", words[launcher[0].count(" ") :]))):
            self._note_program(rest, folder, is_nested=is_nested)
        elif program in ("make", "just"):
            self._note_targets(program, operands, folder)
        elif program in _PACKAGE_MANAGERS:
            self._note_package_scripts(operands, folder)
        elif _INTERPRETERS.fullmatch(program) and "-m" in words[1:-1]:
            module = words[words.index("-m") + 1 :]
            self._note_script(f"{module[0].replace('.', '/')}.py", folder, is_nested=is_nested)
            self._note_program(module, folder, is_nested=is_nested)
        elif _SHELLS.fullmatch(program) or _INTERPRETERS.fullmatch(program):
            if operands and not {"-c", "-n", "--check", "-l"}.intersection(words[1:2]):
                self._note_script(operands[operands[0] == "run" and len(operands) > 1], folder, is_nested=is_nested)
        elif "/" in words[0] or words[0].endswith(".py"):
            self._note_script(words[0], folder, is_nested=is_nested)

    def _note_script(self, name: str, folder: str, *, is_nested: bool) -> None:
        """A script that another one starts may well be the program under test, so it counts only by its name."""
        path = _relative(folder, name)
        if is_nested and not _TOOLING.search(path):
            return
        self._scripts.add(path)
        text = self._read(path)
        if path.endswith((".sh", ".bash")) or re.match(r"#!.*sh\b", text):
            self._follow(text, folder)

    def _note_package_scripts(self, operands: Sequence[str], folder: str) -> None:
        """Follow the scripts in package.json that the operands name."""
        path, scripts = _relative(folder, "package.json"), []
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            defined = json.loads(self._read(path))["scripts"]
            scripts = [str(script) for name, script in defined.items() if name in operands]
        for script in scripts:
            self._scripts.add(path)
            self._follow(script, folder)

    def _note_targets(self, program: str, operands: Sequence[str], folder: str) -> None:
        """Follow the recipes of the named targets, or of the first, and those of the targets that they depend on."""
        for name in (f"{program}file", f"{program.title()}file", f"GNU{program}file"):
            rules = _RULE.findall(self._read(_relative(folder, name)) + "\n")
            wanted = list(operands) or [targets.strip() for targets, _, _ in rules if targets[0] != "."][:1]
            for target in wanted:  # The list grows by each target's prerequisites.
                for targets, prerequisites, recipe in rules:
                    if target in targets.split():
                        wanted += [needed for needed in prerequisites.split() if needed not in wanted]
                        self._follow(re.sub(r"(?m)^\s*[@+-]*", "", recipe), folder)


def _relative(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name)).removeprefix(f"{_ROOT}/")
