"""Find the files of agent definitions and skills, check their fields, and choose among those of one name."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Generic, TypeVar

from pydantic import AfterValidator, BeforeValidator, ValidationError

from agentd.definitions.front_matter import MAX_BYTES, parse
from agentd.errors import UsageError
from agentd.files import path_inside
from agentd.secrets import mask
from agentd.settings.parse import Values, nearest, problem
from agentd.settings.section import ModelName, Section

MAX_FILES = 500


def as_list(value: object) -> object:
    """Read `a, b` as a list. A comma inside brackets does not end an item."""
    if not isinstance(value, str):
        return value
    return [item.strip() for item in re.findall(r"(?:[^,\n({]|\([^()]*\)|\{[^{}]*\}|[({])+", value) if item.strip()]


def unquoted(value: object) -> object:
    """Read a number or a truth value that somebody has put in quotes."""
    if isinstance(value, str) and re.fullmatch(r"true|false|[1-9][0-9]{0,9}", word := value.strip().lower()):
        return json.loads(word)
    return value


def _model_name(written: str) -> str | None:
    name = written.strip("“”‘’")  # noqa: RUF001  YAML does not take typographic quotes for quotes.
    return None if name.lower() == "inherit" else name


Flag = Annotated[bool, BeforeValidator(unquoted)]
Masked = Annotated[str, AfterValidator(lambda text: mask(text).strip())]
Model = Annotated[ModelName, AfterValidator(_model_name)]
Names = Annotated[list[str], BeforeValidator(as_list)]


class Defined(Section):
    """An agent type or a skill. Its fields are those of its file's front matter, except for the `derived` ones."""

    derived: ClassVar[tuple[str, ...]]
    ignored_keys: ClassVar[tuple[str, ...]]
    """The keys that are meant for other programs, and are ignored without a remark."""

    name: str


DefinedT = TypeVar("DefinedT", bound=Defined)


class BadFields(UsageError):
    """A file's fields are not valid. Each problem is also kept apart, to be listed on its own line."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__("; ".join(problems), "Correct the file.")
        self.problems = problems


def read_fields(model: type[Defined], file: DefinitionFile, remarks: list[str]) -> tuple[Values, str]:
    """Return a file's known fields and its body. So that no limit is lost, `max-turns` counts as `maxTurns`."""

    def bare(key: str) -> str:
        return re.sub(r"[-_ ]", "", key).lower()

    keys = [info.alias or name for name, info in model.model_fields.items() if name not in model.derived]
    known = {bare(key): key for key in (*keys, *model.ignored_keys)}
    written, body = parse(file.read(), file.source)
    values: Values = {}
    # The round trip through JSON turns YAML's dates and other types into text.
    for spelt, value in json.loads(json.dumps(written, default=str, skipkeys=True)).items():
        if (key := known.get(bare(spelt))) is None:
            meant = nearest(spelt, known.values(), cutoff=0.6)
            remarks.append(f'{file.source}: unknown key "{spelt}"' + f' ("{meant}"?)' * bool(meant))
        elif key in values:
            raise BadFields([f'{file.source}: the key "{key}" appears twice'])
        elif value is not None and key not in model.ignored_keys:
            values[key] = value
    return values, body


def validated(model: type[DefinedT], values: Values, source: str) -> DefinedT:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise BadFields([f"{source}: {problem(detail)}" for detail in error.errors()]) from error


@dataclass(frozen=True)
class DefinitionFile:
    path: Path
    source: str
    """The path as the user is shown it."""
    stem: str
    """The path below the folder that was searched, without `.md`."""
    root: Path | None
    """The repository that holds it, if it is not the user's own."""

    def read(self) -> bytes:
        if self.root and not ((real := path_inside(self.root, self.path)) and real.suffix.lower() == ".md"):
            hint = "Copy the file here, or link to it from your own folder."
            raise UsageError(f"{self.source} is a link that does not lead to a Markdown file in the repository", hint)
        if not os.path.isfile(self.path):
            raise UsageError(f"{self.source} does not lead to a file", "Correct the link, or remove it.")
        return read_up_to(self.path, self.source, MAX_BYTES)


def read_up_to(path: Path, source: str, limit: int) -> bytes:
    """Read a file up to the limit, and one byte more if the file is over it."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read {source}: {error.strerror}", "Make it readable.") from error


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    """List a folder's own files with these suffixes, except those whose names start with `.` or `_`."""
    return sorted(path for path in folder.glob("[!._]*") if path.suffix.lower() in suffixes)[:MAX_FILES]


def definition_folders(root: Path | None, config_folder: Path) -> list[tuple[Path, Path | None]]:
    """Return the folders that hold definitions, each with its repository or None. Later ones win."""
    return [(config_folder, None), *((root / name, root) for name in (".claude", ".agentd") if root)]


def markdown_in(folder: Path, root: Path | None, remarks: list[str], only: str = "") -> Iterator[DefinitionFile]:
    """Find the Markdown files below a folder, in a fixed order. `root` is the repository that holds the folder.

    With `only`, find just the files of that lower-case name, and do not search below a folder that has one.
    """

    def unreadable(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            remarks.append(f"cannot read {error.filename}: {error.strerror}")

    seen: set[str] = set()
    count = 0
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        wanted = [name for name in names if name.lower() == only or (not only and name.lower().endswith(".md"))]
        wanted = [name for name in wanted if name.lower() != "readme.md" and not name.startswith(".")]
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [] if only and wanted else sorted(name for name in folders if not name.startswith("."))
        for name in sorted(wanted)[: MAX_FILES - count]:
            path = Path(parent, name)
            yield DefinitionFile(
                path, str(path.relative_to(root) if root else path), str(path.relative_to(folder))[:-3], root
            )
        if (count := count + len(wanted)) > MAX_FILES or len(seen) > 2 * MAX_FILES:
            remarks.append(f"{folder}: only the first {MAX_FILES} files and {2 * MAX_FILES} folders were read")
            return


@dataclass(frozen=True)
class Catalog(Generic[DefinedT]):
    """The agent types or skills that were found, of which the last of each name wins, and their files' faults.

    A file that is not valid wins too. Falling back to an earlier definition could allow more than the user meant to.
    """

    entries: dict[str, DefinedT | UsageError] = field(default_factory=dict)
    """Each definition, or the error of its file, by its name in lower case."""
    problems: list[str] = field(default_factory=list)
    """The errors of all files, even of those that another file replaces."""
    remarks: list[str] = field(default_factory=list)
    """Sentences that say what was left out, or can have no effect."""

    @property
    def by_name(self) -> dict[str, DefinedT]:
        return {entry.name: entry for entry in self.entries.values() if not isinstance(entry, UsageError)}

    def get(self, name: str) -> DefinedT | None:
        """Look a name up, ignoring case. If its file is bad, raise that file's error."""
        entry = self.entries.get(name.strip().lower())
        if isinstance(entry, UsageError):
            raise UsageError(entry.message, entry.hint)
        return entry

    def add(self, defined: DefinedT) -> None:
        self.entries[defined.name.lower()] = defined

    def add_broken(self, file: DefinitionFile, name: str, error: UsageError) -> None:
        """Record a bad file under the name that it gives itself, or else under `name`."""
        self.problems.extend(error.problems if isinstance(error, BadFields) else [error.message])
        with suppress(UsageError):
            said = re.search(rb"(?im)^name[ \t]*:[ \t\"']*([\w.:-]+(?: [\w.:-]+)*)", file.read().replace(b"\0", b""))
            name = said[1].decode() if said else name
        self.entries[name.lower()] = error
