"""What every row of `benchmarks.peers` works with: scratch repositories, the model, the peers and a stopwatch."""

from __future__ import annotations

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentd import client
from agentd.paths import locate
from benchmarks.isolation import ROOT, has_only_loopback
from benchmarks.loopback import Exchange, Model
from benchmarks.synthetic import edit_six_files, generate
from tests.support.project import Project, eventually

PEERS = ROOT / ".tools/peers"
CLAUDE, GITO = "Claude Code", "Gito"
_PROGRAMS = {CLAUDE: "claude/node_modules/@anthropic-ai/claude-code-*/claude", GITO: "gito/bin/gito"}


class Unmeasured(Exception):
    """Why there is no figure."""


@dataclass(frozen=True)
class Timing:
    began: float
    seconds: float
    exchanges: list[Exchange]
    output: str

    @property
    def to_first_request(self) -> float:
        if not self.exchanges:
            raise Unmeasured(f"no request was sent: {self.output[-300:]}")
        return min(exchange.arrived for exchange in self.exchanges) - self.began


@dataclass
class Subject:
    """A repository with agentd's hooks, and a change to make on top of `base`."""

    project: Project
    base: str
    change: dict[str, bytes]
    _numbers: itertools.count[int] = field(default_factory=itertools.count)

    def ask(self, method: str, **params: object) -> Any:
        with closing(client.connect(locate(str(self.project.path)))) as connection:
            return connection.call(method, params)["value"]

    def settle(self) -> None:
        """Wait until the daemon, which is started if need be, has nothing left to do."""
        eventually(lambda: not any(map(self.ask("status").get, ("jobs", "indexing"))), seconds=900)

    def warm(self) -> None:
        self.ask("warm")
        self.settle()

    def commit_anew(self) -> str:
        """Commit the change as one never seen before, and return what git would tell a pre-push hook."""
        # Spaces and tabs spell out the number, as they mean nothing in any of the files' languages.
        mark = f"{next(self._numbers):b}".replace("0", " ").replace("1", "\t").encode() + b"\n"
        self.project.git("update-ref", "HEAD", self.base)
        self.project.write({path: data + mark for path, data in self.change.items()})
        self.project.git("add", "--", *self.change)
        self.project.git("commit", "--quiet", "-m", "The change", AGENTD_SKIP="1")
        return f"refs/heads/main {self.project.git('rev-parse', 'HEAD')} refs/heads/main {self.base}\n"


@dataclass
class Bench:
    folder: Path
    """Has the repository `source`, with the change at its head, unless the change is to be generated."""
    rounds: int
    jobs: int
    model: Model = field(default_factory=Model)
    _numbers: itertools.count[int] = field(default_factory=itertools.count)

    def subject(self) -> Subject:
        """A fresh copy of the repository and the change that are being measured."""
        if not (source := self.folder / "source").exists():
            contents = generate(5000)
            return self.generated(contents, edit_six_files(contents))
        project = self._project()
        project.git("pull", "--quiet", "--update-shallow", str(source), "HEAD")
        paths = project.git("diff", "--name-only", "--diff-filter=AM", "HEAD^", "HEAD").split("\n")
        change = {path: (project.path / path).read_bytes() for path in paths}
        project.git("reset", "--quiet", "--hard", "HEAD^")
        return self._hooked(project, change)

    def generated(self, contents: dict[str, str], change: dict[str, str]) -> Subject:
        project = self._project()
        stream = "commit refs/heads/main\ncommitter Test <test@example.com> 0 +0000\ndata 0\n" + "".join(
            f"M 644 inline {path}\ndata {len(text.encode())}\n{text}\n" for path, text in contents.items()
        )
        self.timed(project, "git", "fast-import", "--quiet", stdin=stream)
        project.git("reset", "--quiet", "--hard")
        return self._hooked(project, {path: text.encode() for path, text in change.items()})

    def timed(self, project: Project, *command: str | Path, stdin: str = "", **env: str) -> Timing:
        sent, began = len(self.model.exchanges), time.perf_counter()
        done = subprocess.run(
            command, cwd=project.path, env=project.env | env, input=stdin.encode(), capture_output=True
        )
        seconds, output = time.perf_counter() - began, (done.stdout + done.stderr).decode(errors="replace").strip()
        if done.returncode:
            raise Unmeasured(f"{Path(command[0]).name} exited with {done.returncode}: {output[-300:]}")
        return Timing(began, seconds, self.model.exchanges[sent:], output)

    def p(self, subject: Subject) -> list[float]:
        return [self.timed(subject.project, sys.executable, "-c", "pass").seconds for _ in range(3)]

    def hook(self, subject: Subject, name: str, refs: str = "", **env: str) -> Timing:
        arguments = ("origin", "unused") if refs else ()
        timing = self.timed(subject.project, subject.project.path / ".git/hooks" / name, *arguments, stdin=refs, **env)
        if "incomplete" in timing.output.lower():  # It lets the push through all the same.
            raise Unmeasured(timing.output[-300:])
        return timing

    def peer(self, name: str, subject: Subject, arguments: Sequence[str], stdin: str = "") -> Timing | None:
        """None if it cannot be run, for the reason that `absence` gives."""
        if absence(name):
            return None
        env = {
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "LLM_API_TYPE": "anthropic",
            "LLM_API_KEY": self.model.key,
            "LLM_API_BASE": self.model.url,
            "MODEL": self.model.name,
            "TIKTOKEN_CACHE_DIR": str(PEERS / "tiktoken"),
        }
        return self.timed(subject.project, next(PEERS.glob(_PROGRAMS[name])), *arguments, stdin=stdin, **env)

    def _project(self) -> Project:
        project = Project.create(self.folder / f"project-{next(self._numbers)}", os.environ)
        project.configure(budget={"dayUsd": 1e6, "jobUsd": 1e3})
        return project

    def _hooked(self, project: Project, change: dict[str, bytes]) -> Subject:
        project.git("remote", "add", "origin", "unused")
        project.git("update-ref", "refs/remotes/origin/main", "HEAD")
        self.timed(project, "agentd", "init")
        return Subject(project, project.git("rev-parse", "HEAD"), change)


def absence(peer: str) -> str | None:
    """Why a peer cannot be run."""
    if not any(PEERS.glob(_PROGRAMS[peer])):
        return f"{peer} is not installed; run scripts/install-peers"
    return None if has_only_loopback() else f"{peer} runs only in a network namespace that has just loopback"
