"""Find or clone a case's repository, and copy it as it stood at the case's head.

git runs here and not in the daemon, because a clone needs the user's own credentials and terminal.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from agentd.cli.evaluation.cases import Case, LineRange
from agentd.errors import AgentdError
from agentd.paths import NO_HOOKS, Location, cache_home, locate
from agentd.secrets import mask
from agentd.settings.layers import REPOSITORY_FILES

_ON_GITHUB = re.compile(r"\w[\w-]*/[\w.-]+")
_URL = re.compile(r"\w+://.+|\w[\w.@-]*:(?!:).+")
# A hook or `git rebase --exec` sets these, and they would aim git at the user's repository.
_REDIRECTING = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


@dataclass(frozen=True)
class CaseRepository:
    """A repository that holds `head` and its ancestors, and no other object."""

    location: Location
    base: str
    head: str

    def text(self, lines: LineRange) -> list[str]:
        missing = f"{lines.path} is not a file at {self.head[:8]}"
        file = _git(self.location.git_dir, "cat-file", "blob", f"{self.head}:{lines.path}", failure=missing)
        rows = file.removeprefix("\ufeff").split("\n")
        if lines.end > len(rows):
            raise AgentdError(f"{lines} is past the end of that file at {self.head[:8]}")
        return rows[lines.start - 1 : lines.end]


@dataclass(frozen=True)
class Repositories:
    cases_folder: Path
    repos_folder: Path | None
    tell: Callable[[str], None]

    def copy(self, case: Case, folder: Path) -> CaseRepository:
        source = self._local(case.repo) or self._cloned(case)
        base, head = (_commit(source, case.repo, name) for name in (case.base, case.head))
        base = _git(source.git_dir, "merge-base", base, head, failure="base and head have no history in common")
        if base == head:
            raise AgentdError(f"base {case.base} is not before head {case.head}")
        git_dir = _copy_history(Path(source.common_dir), head, folder)
        for name in REPOSITORY_FILES if source.root else ():  # Today's deny rules hold for old commits too.
            if (settings := Path(source.root or "", name)).is_file():
                (folder / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(settings, folder / name)
        return CaseRepository(Location(git_dir, git_dir, str(folder.resolve()), head, "refs/heads/main"), base, head)

    def _local(self, repo: str) -> Location | None:
        places = [self.cases_folder / os.path.expanduser(repo)]
        if self.repos_folder:
            parts = re.split("[/:]", repo.rstrip("/").removesuffix(".git"))[-2:]
            names = ("+".join(parts), "/".join(parts), parts[-1])
            places += [self.repos_folder / f"{name}{ending}" for name in names for ending in ("", ".git")]
        found = next(filter(os.path.isdir, places), None)
        try:
            return locate(str(found)) if found else None
        except AgentdError as error:
            raise AgentdError(f"{found}: {error.message}") from error

    def _cloned(self, case: Case) -> Location:
        url = f"https://github.com/{case.repo}" if _ON_GITHUB.fullmatch(case.repo) else case.repo
        if not _URL.fullmatch(url):
            raise AgentdError(f"there is no repository at {self.cases_folder / case.repo}")
        clone = Path(cache_home(os.environ), "eval", hashlib.sha256(url.encode()).hexdigest()[:16])
        if not clone.exists():
            self.tell(f"cloning {mask(url)}")
            clone.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=clone.parent) as unfinished:
                _git(unfinished, "clone", "--quiet", "--bare", "--", url, "clone")
                Path(unfinished, "clone").rename(clone)
        elif not _git(clone, "rev-list", "--max-count=1", "--ignore-missing", "--end-of-options", case.head, "--"):
            _git(clone, "fetch", "--quiet", "--tags", "origin", "+refs/heads/*:refs/heads/*")
        return locate(str(clone))


def _copy_history(source: Path, head: str, folder: Path) -> str:
    """Copy the history up to `head`. Unlike a fetch, this indexes nothing twice and works on a partial clone."""
    hash_name = "sha256" if len(head) == 64 else "sha1"
    _git(folder, "init", "--quiet", "--template=", "--initial-branch=main", f"--object-format={hash_name}")
    own = folder.resolve() / ".git"
    if (source / "shallow").exists():
        shutil.copyfile(source / "shallow", own / "shallow")
    borrowed = own / "objects/info/alternates"
    borrowed.write_bytes(os.fsencode(source / "objects") + b"\n")
    _git(own, "pack-objects", "--quiet", "--revs", "--missing=allow-any", "--window=0", "objects/pack/pack", stdin=head)
    borrowed.unlink()
    _git(own, "update-ref", "HEAD", head)
    return str(own)


def _commit(source: Location, repo: str, name: str) -> str:
    missing = f"{mask(repo)} has no commit {name}"
    return _git(source.git_dir, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}", failure=missing)


def _git(folder: str | Path, *arguments: str, stdin: str = "", failure: str = "") -> str:
    env = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
    command = ["git", "-C", str(folder), *(word for setting in NO_HOOKS for word in ("-c", setting)), *arguments]
    done = subprocess.run(command, env=env, input=f"{stdin}\n".encode(), capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        raise AgentdError(failure or mask(f"git {arguments[0]} failed: {cause}"))
    return done.stdout.decode(errors="replace").removesuffix("\n")
