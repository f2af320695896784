"""Find scripts, read their `meta` without running them, and know which need trust."""

from __future__ import annotations

import ast
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, ValidationError

from agentd.definitions.catalog import files_in, read_up_to
from agentd.errors import UsageError
from agentd.invalid import validation_text
from agentd.jobs.session import ClientSession
from agentd.orchestration.workflows.child.compiling import compiled
from agentd.protocol import Data
from agentd.protocol.workflows import WorkflowArgument
from agentd.settings.trust import Claim

MAX_BYTES = 1 << 20

_SHIPPED = Path(__file__).with_name("shipped")
_COMPUTED = (ast.Name, ast.Call, ast.JoinedStr, ast.BinOp)
_EXAMPLE = 'Begin the script with a plain literal, such as meta = {"name": "sweep", "description": "What it does"}'


def _arguments(written: Any) -> Any:
    """Accept the short forms of `args`: a list of names, or just a description or a default for each name."""
    written = dict.fromkeys(map(str, written), "") if isinstance(written, list | tuple) else written
    if not isinstance(written, dict):
        return written
    return {
        name: value if isinstance(value, dict) else {"description" if isinstance(value, str) else "default": value}
        for name, value in written.items()
    }


class Meta(Data):
    name: str = Field(pattern=r"^\w[\w .:-]{0,63}$")
    description: str = ""
    phases: list[JsonValue] = []
    args: Annotated[dict[str, WorkflowArgument], BeforeValidator(_arguments)] = {}


@dataclass(frozen=True)
class Script:
    path: Path
    source: str
    """Its path as the user is shown it."""
    from_repository: bool

    @cached_property
    def data(self) -> bytes:
        """The file's bytes, which are read once so that what is checked and trusted is what runs."""
        if not os.path.isfile(self.path):
            raise UsageError(f"{self.source} is not a file", "`agentd workflow list` shows the workflows.")
        if len(data := read_up_to(self.path, self.source, MAX_BYTES)) > MAX_BYTES:
            raise UsageError(f"{self.source} is over {MAX_BYTES >> 20} MiB", "Pass its data through `args`.")
        return data

    @cached_property
    def meta(self) -> Meta:
        """The script's `meta`. Reading it raises UsageError for any fault that shows without running the script."""
        try:
            compiled(text := decode_source(self.data), self.source)
        except SyntaxError as error:
            raise UsageError(f"{self.source}:{error.lineno or 1}: {error.msg}", "Correct the script.") from error
        except (ValueError, RecursionError, MemoryError) as error:
            line = self.data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise UsageError(f"{self.source}:{line}: {error}", "Correct the script.") from error
        for line, mistake, hint in _common_mistakes(module := ast.parse(text)):
            raise UsageError(f"{self.source}:{line}: {mistake}", hint)
        node = next(_values_of_meta(module), None)
        if node is None:
            raise UsageError(f"{self.source}:1: the script has no `meta`", _EXAMPLE)
        try:
            return Meta.model_validate({"name": self.path.stem, **ast.literal_eval(node)})
        except ValidationError as error:
            problem = validation_text(error, within=["meta"], limit=1)
            raise UsageError(f"{self.source}:{node.lineno}: {problem}", _EXAMPLE) from error
        except (ValueError, TypeError) as error:
            computed = (part for part in ast.walk(node) if isinstance(part, _COMPUTED))
            line = next(computed, node).lineno
            raise UsageError(f"{self.source}:{line}: `meta` is not a literal dict", _EXAMPLE) from error

    @property
    def name(self) -> str:
        with suppress(UsageError):
            return self.meta.name
        return self.path.stem

    @property
    def shipped(self) -> bool:
        return self.path.parent == _SHIPPED

    @property
    def claim(self) -> Claim:
        return Claim(self.source, f"workflows.{self.path.stem}", {"sha256": hashlib.sha256(self.data).hexdigest()})

    def called_with(self, args: JsonValue) -> dict[str, JsonValue]:
        """Return what the script's process needs to run it."""
        declared, args = self.meta.args, {} if args is None else args
        if declared:
            if not isinstance(args, dict):
                raise UsageError(f"the args of {self.name} are an object", f"It takes {', '.join(declared)}.")
            for name, argument in declared.items():
                if argument.required and args.get(name) in (None, ""):
                    hint = f"Add {name}=VALUE. {argument.description}"
                    raise UsageError(f"{self.name} needs the argument {name}", hint)
                if "default" in argument.model_fields_set and name not in args:
                    args = args | {name: argument.default}
        return {"source": self.source, "text": decode_source(self.data), "args": args}


def _common_mistakes(module: ast.Module) -> Iterator[tuple[int, str, str]]:
    """Look for code that is right in other Python programs, but in a script would fail late or do nothing."""
    used = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
    for node in ast.walk(module):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id="asyncio"), attr="run")):
                yield node.lineno, "a workflow is in an event loop already", "Write `await f()` for `asyncio.run(f())`."
            case ast.ImportFrom(module=str(name), level=0) | ast.Import(names=[ast.alias(name=name)]):
                if name.partition(".")[0] == "agentd":
                    yield node.lineno, f"a workflow cannot import {name}", "Remove the line: the API needs no import."
    if isinstance(last := next(reversed(module.body), None), ast.AsyncFunctionDef) and last.name not in used:
        yield last.lineno, f"{last.name} is never called", f"End the script with `return await {last.name}()`."


def _values_of_meta(module: ast.Module) -> Iterator[ast.expr]:
    for node in module.body:
        match node:
            case ast.Assign(targets=[ast.Name(id="meta")], value=value):
                yield value
            case ast.AnnAssign(target=ast.Name(id="meta"), value=ast.expr() as value):
                yield value


@dataclass(frozen=True)
class Scripts:
    root: Path | None
    config_folder: Path
    trusted: frozenset[str]
    asked_for: Path
    """This holds the path of the last script that was refused for want of trust, since it may lie in any folder."""

    @cached_property
    def by_name(self) -> dict[str, Script]:
        """The scripts by name in lower case. Of two with one name the later wins, even if it is broken."""
        own = (path for folder in (_SHIPPED, self.config_folder / "workflows") for path in files_in(folder, ".py"))
        found = [*(Script(path, str(path), False) for path in own), *self._in_repository]
        return {script.name.lower(): script for script in found}

    @property
    def untrusted(self) -> tuple[Claim, ...]:
        scripts = {script.path: script for script in self._in_repository}
        with suppress(OSError):
            other = self._at(Path(os.fsdecode(self.asked_for.read_bytes())))
            scripts.setdefault(other.path, other)
        return tuple(script.claim for script in scripts.values() if self.awaits_trust(script))

    def awaits_trust(self, script: Script) -> bool:
        with suppress(UsageError):  # What cannot be read cannot run.
            return script.from_repository and script.claim.digest not in self.trusted
        return False

    def find(self, name: str, *, may_be_path: bool = False) -> Script:
        """Return a script that is sound and may run, or raise UsageError."""
        if may_be_path and os.path.isabs(name):
            script: Script | None = self._at(Path(name))
        else:
            by_file = {script.path.stem.lower(): script for script in self.by_name.values()}
            script = (by_file | self.by_name).get(name.lower().removesuffix(".py"))
        if script is None:
            names = ", ".join(script.name for script in self.by_name.values())
            raise UsageError(f'there is no workflow "{name}"; there are {names}', "Scripts go in .agentd/workflows.")
        title = script.meta.name
        if self.awaits_trust(script):
            self.asked_for.write_bytes(os.fsencode(script.path))
            problem = f"the workflow {title} comes from the repository, and is not trusted as it is now"
            raise UsageError(problem, f"It runs with your rights. Read {script.source}, then run `agentd trust`.")
        return script

    @cached_property
    def _in_repository(self) -> list[Script]:
        return [self._at(path) for path in files_in(self.root / ".agentd/workflows", ".py")] if self.root else []

    def _at(self, path: Path) -> Script:
        """Return the script at a path. A link in the repository is the repository's, and so is a link into it."""
        for form in (path, Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path))):
            if self.root and form.is_relative_to(self.root):
                return Script(form, str(form.relative_to(self.root)), True)
        return Script(path, str(path), False)


def read_scripts(client: ClientSession) -> Scripts:
    asked_for = client.daemon.folder / "untrusted-workflow"
    return Scripts(client.root, client.config_folder, client.trust.digests(), asked_for)


def awaiting_trust(client: ClientSession) -> Iterable[Claim]:
    return read_scripts(client).untrusted
