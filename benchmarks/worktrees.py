"""How long an editing job waits for a warm worktree, as a share of the time of `git worktree add`.

    scripts/run python -m benchmarks.worktrees

The wait covers all that a job gets: the files, those of .worktreeinclude, the branches and the sandbox's layout.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agentd.daemon.features import open_daemon
from agentd.jobs.context import JobContext
from agentd.jobs.job import Job
from agentd.jobs.session import ClientSession
from agentd.proposals.snapshot import snapshot
from agentd.proposals.workspace import workspace
from agentd.protocol import Hello
from agentd.settings.schema import Settings
from tests.support.repo import Repo, scratch_env

TARGET = 0.2
WARM_UP_ROUNDS = 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=50_000, help="the size of the generated repository")
    parser.add_argument("--changed", type=int, default=20, help="how many files change between two jobs")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        repo = Repo.create(Path(folder, "project"), scratch_env(Path(folder, "home")))
        files = {f"p{n // 100}/m{n}.py": f"VALUE = {n}\n" for n in range(options.files)}
        repo.commit(files | {".gitignore": ".env\n", ".worktreeinclude": ".env\n", ".env": "DEBUG=1\n"})
        repo.git("gc", "--quiet")
        changed = list(files)[:: max(options.files // options.changed, 1)][: options.changed]
        times = asyncio.run(_in_a_job(repo, changed, options.rounds))
        return _report(times, f"{options.files:,} files, {len(changed)} changed; medians of {options.rounds} rounds")


def _report(times: dict[str, list[float]], title: str) -> int:
    medians = {name: statistics.median(values[WARM_UP_ROUNDS:]) for name, values in times.items()}
    print(title)
    for name, median in medians.items():
        print(f"{name:<18} {median * 1000:7.0f} ms")
    share = medians["warm worktree"] / medians["git worktree add"]
    print(f"share {share:.3f}   target {TARGET}: {'met' if share <= TARGET else 'MISSED'}")
    return int(share > TARGET)


async def _in_a_job(repo: Repo, changed: list[str], rounds: int) -> dict[str, list[float]]:
    git_dir, plain = repo.path / ".git", repo.path.with_name("plain")
    (git_dir / "agentd").mkdir()
    daemon, settings = open_daemon(git_dir), Settings()
    place = {"common_dir": str(git_dir), "git_dir": str(git_dir), "root": str(repo.path)}
    session = ClientSession(daemon, Hello(protocol=1, version="0", env=repo.env, **place), lambda *_: None)
    times: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        times[name].append(time.perf_counter() - began)

    async def measure(job: Job) -> None:
        services = JobContext(session, job, settings)
        for number in range(WARM_UP_ROUNDS + rounds):
            repo.write(dict.fromkeys(changed, f"ROUND = {number}\n"))
            with timed("snapshot"):
                commit = snapshot(daemon.repository, session.checkout)
            began = time.perf_counter()
            async with workspace(services, commit) as ready:
                times["warm worktree"].append(time.perf_counter() - began)
                root = ready.worktree.root
                assert (root / changed[-1]).read_text() == f"ROUND = {number}\n" and (root / ".env").exists()
                (root / changed[0]).write_text("An agent was here.\n")
                (root / "litter.txt").touch()
            # Each in a new folder: ext4 is slow to reuse what was just deleted, which would flatter the pool.
            with timed("git worktree add"):
                repo.git("worktree", "add", "--quiet", "--detach", f"{plain}-{number}", commit)
            os.sync()

    job = daemon.scheduler.start("edit", "benchmark", measure, settings.budget, session.spending, background=False)
    await job.ended.wait()
    await daemon.close()
    assert job.record.state == "complete", job.record.reason
    return times


if __name__ == "__main__":
    sys.exit(main())
