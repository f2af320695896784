"""Measure agentd's speed and memory beside Claude Code and Gito, and print each figure against its target.

    scripts/install-peers
    scripts/run python -m benchmarks.peers PATH-TO-A-CLONE-OF-pallets/click
    scripts/run python -m benchmarks.peers --rows hooks turns --rounds 4

With no clone, the change is a generated one in 5,000 files. The tools take turns against one model on loopback, in a
network namespace that has nothing else, with a scratch HOME. Where bubblewrap cannot make one, agentd is measured
alone. The exit code is 1 if a target was missed, and otherwise 3 if a figure could not be measured.
"""

from __future__ import annotations

import argparse
import compileall
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from agentd import __version__
from agentd.errors import AgentdError
from benchmarks import footprint, hooks, isolation, scale, turns
from benchmarks.bench import CLAUDE, GITO, PEERS, Bench, Unmeasured, absence
from benchmarks.figures import Figure
from benchmarks.loopback import nothing_found
from tests.support.project import stop_daemons
from tests.support.repo import Repo, scratch_env

ROWS = {
    "hooks": hooks.warm,
    "commits": hooks.different_commits,
    "cold": hooks.cold,
    "turns": turns.read_loop,
    "memory": footprint.after_many_jobs,
    "files": scale.repository,
    "diff": scale.diff,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", nargs="?", type=Path, help="a repository that has the commit")
    parser.add_argument("--commit", default="0585f456", help="the change to review (default: %(default)s)")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--rounds", type=_positive, default=20, help="of the hooks; slower rows take a share of them")
    parser.add_argument("--jobs", type=_positive, default=1000, help="for the row on memory")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        return _measure(Bench(options.inside, options.rounds, options.jobs), options.rows)

    for package in ("agentd", "hooks"):  # As an installation would. The checkout is read-only from here on.
        compileall.compile_dir(isolation.ROOT / package, quiet=2)
    with tempfile.TemporaryDirectory(prefix="agentd-") as name:
        folder = Path(name).resolve()
        env = scratch_env(folder / "home")
        if options.clone:
            found = Repo(".", env).run("git", "-C", options.clone, "rev-parse", "--verify", f"{options.commit}^0")
            if found.returncode:
                parser.error(f"{options.clone} is not a repository that has the commit {options.commit}")
            source = Repo.create(folder / "source", env)
            source.git("fetch", "--quiet", "--depth=100", str(options.clone.resolve()), found.stdout.strip())
            source.git("update-ref", "HEAD", "FETCH_HEAD")
        print(f"The change: {f'{options.commit} of {options.clone}' if options.clone else 'generated'}", flush=True)
        if obstacle := isolation.obstacle(folder, env):
            print(f"No network namespace: {obstacle}", flush=True)
        command = [sys.executable, "-m", "benchmarks.peers", *sys.argv[1:], "--inside", str(folder)]
        enclosure = [] if obstacle else isolation.enclosure(folder)
        return subprocess.run([*enclosure, *command], cwd=isolation.ROOT, env=env, stdin=subprocess.DEVNULL).returncode


def _measure(bench: Bench, rows: list[str]) -> int:
    os.environ |= {"ANTHROPIC_API_KEY": bench.model.key, "ANTHROPIC_BASE_URL": bench.model.url}
    print(*_setting(), "", sep="\n", flush=True)
    verdicts, took = set(), []
    for row in rows:
        began = time.monotonic()
        for figure in _figures(bench, row):
            print(figure, flush=True)
            verdicts |= {figure.met} if figure.target else set()
        took.append(f"{row} {time.monotonic() - began:.0f}")
    print(f"\nTimes are medians, and P is the time of `python -c pass`. Seconds taken: {', '.join(took)}.")
    return 1 if False in verdicts else 3 if None in verdicts else 0


def _figures(bench: Bench, row: str) -> Iterator[Figure]:
    bench.model.answer = nothing_found
    try:
        yield from ROWS[row](bench)
    except (Unmeasured, AgentdError, TimeoutError) as error:
        yield Figure(row, str(error), "-")
    finally:
        for git_dir in bench.folder.glob("*/.git"):
            stop_daemons(git_dir)


def _setting() -> Iterator[str]:
    git = subprocess.check_output(["git", "--version"], text=True).strip()
    yield f"agentd {__version__}, anthropic {metadata.version('anthropic')}, Python {platform.python_version()}, {git}"
    package = PEERS / "claude/node_modules/@anthropic-ai/claude-code/package.json"
    yield absence(CLAUDE) or f"{CLAUDE} {json.loads(package.read_text())['version']}"
    found = metadata.distributions(name="gito-bot", path=list(map(str, PEERS.glob("gito/lib/*/site-packages"))))
    yield absence(GITO) or f"{GITO} {next(iter(found)).version}"
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    yield (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GB, "
        f"{platform.system()} {platform.release()}, load {os.getloadavg()[0]:.1f} at the start"
    )


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("should be a whole number, 1 or more")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
