"""Run git's conversions between a file in the user's checkout and its blob: filters, encodings and line endings."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from agentd.git.run import Git

ATTRIBUTES_FILE = ".gitattributes"

_ASKED = ("filter", "working-tree-encoding", "text", "eol", "crlf", "ident")


class Attributes(NamedTuple):
    """The attributes that convert a file, as `git check-attr` gives them. One that is not specified is empty."""

    filter: str
    encoding: str
    text: str
    eol: str
    crlf: str
    ident: str


def attributes_of(git: Git, paths: Iterable[str]) -> dict[str, Attributes]:
    """Return each path's attributes. The index is hidden, since the commands that convert a file ignore it."""
    without_index = git.with_env(GIT_INDEX_FILE=str(git.git_dir / "agentd-no-index"))
    fields = without_index.rows("check-attr", "-z", "--stdin", *_ASKED, paths=paths)
    values: dict[str, list[str]] = {}
    for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        is_off = value == "unspecified" or (value == "unset" and name not in ("text", "crlf"))
        values.setdefault(path, []).append("" if is_off else value)
    return {path: Attributes(*found[: len(_ASKED)]) for path, found in values.items()}


@dataclass(frozen=True)
class Converter:
    """The conversions of one path. Blobs are read from, and written to, the private store."""

    git: Git
    path: str
    attributes: Attributes
    config: Mapping[str, str]

    @property
    def rewrites(self) -> bool:
        """Whether more than line endings and `$Id$` may differ between the file and its blob."""
        return bool(self.attributes.filter or self.attributes.encoding)

    @property
    def converts(self) -> bool:
        return any(self.attributes) or self.config.get("core.autocrlf", "false") != "false"

    @property
    def detects_text(self) -> bool:
        """Whether git decides by itself which files are text. It then leaves CRLF in a file that has it committed."""
        return self.attributes.text == "auto" or not (self.attributes.text or self.attributes.eol)

    def smudge(self, blob: str, *, filtered: bool = True) -> bytes:
        """Return what git would check out. Where the encoding fails, git only warns, and gives the blob."""
        return self.git.run(*self._settings(filtered), "cat-file", "--filters", f"--path={self.path}", blob)

    def clean(self, data: bytes, *, filtered: bool = True) -> str:
        """Return the blob that git would make. A filter that fails is an error, where git might store plain text."""
        driver = f"filter.{self.attributes.filter}"
        has_command = filtered and any(self.config.get(f"{driver}.{key}") for key in ("clean", "process"))
        settings = ["-c", f"{driver}.required=true"] if has_command else self._settings(filtered)
        command = ("-c", "core.safecrlf=false", "hash-object", "-w", "--stdin", f"--path={self.path}")
        return self.git.text(*settings, *command, stdin=data)

    def _settings(self, filtered: bool) -> list[str]:
        off = () if filtered or not self.attributes.filter else ("clean=", "smudge=", "process=", "required=false")
        return [word for setting in off for word in ("-c", f"filter.{self.attributes.filter}.{setting}")]


class Filters:
    """Finds the converters of paths in a checkout, as they will be once some attributes files have changed."""

    def __init__(self, git: Git, changed: Mapping[str, str | None]) -> None:
        """`changed` gives the new blob of each of those files, or None for one that goes."""
        self._git = git
        self._changed = changed
        self._scratch: Path | None = None
        self._found: dict[str, Converter] = {}

    def close(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def converters(self, paths: Iterable[str]) -> dict[str, Converter]:
        """Return each path's converter. It runs in the checkout, where a filter's script may be, wherever it can."""
        paths = list(paths)
        if new := sorted(set(paths) - self._found.keys()):
            on_disk = attributes_of(self._git, new)
            elsewhere = self._with_due_attributes(new) if self._not_on_disk else self._git
            for path, due in (attributes_of(elsewhere, new) if self._not_on_disk else on_disk).items():
                self._found[path] = Converter(self._git if due == on_disk[path] else elsewhere, path, due, self._config)
        return {path: self._found[path] for path in paths}

    @cached_property
    def _config(self) -> dict[str, str]:
        listed = self._git.rows("config", "-z", "--get-regexp", r"^(filter\..*|core\.autocrlf)$", ok=(0, 1))
        return dict(row.partition("\n")[::2] for row in listed)

    @cached_property
    def _not_on_disk(self) -> dict[str, str | None]:
        """Return the changed attributes files, and those that `git add` would take from a sparse checkout's index."""
        assert self._git.work_tree is not None
        rows = self._git.staged(f":(glob)**/{ATTRIBUTES_FILE}").items()
        staged = {path: entry.split()[1] for path, entry in rows if not os.path.lexists(self._git.work_tree / path)}
        return {**staged, **self._changed}

    def _with_due_attributes(self, paths: Iterable[str]) -> Git:
        """Make a work tree that holds only the attributes files, since git 2.39 reads them from nowhere else."""
        assert self._git.work_tree is not None
        self._scratch = self._scratch or Path(tempfile.mkdtemp(prefix="agentd-"))
        for name in {str(folder / ATTRIBUTES_FILE) for path in paths for folder in PurePosixPath(path).parents}:
            saved, copy = self._git.work_tree / name, self._scratch / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if blob := self._not_on_disk.get(name):
                copy.write_bytes(self._git.run("cat-file", "blob", blob))
            elif name not in self._not_on_disk and saved.is_file():
                shutil.copyfile(saved, copy)
        return Git(self._git.git_dir, self._scratch, self._git.env)
