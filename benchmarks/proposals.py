"""The CPU that a warm edit costs besides the model, and how long `agentd open` takes beside `git worktree add`.

    scripts/run python -m benchmarks.proposals

The CPU is that of the daemon and of the git commands that it runs. It is read from /proc, so this needs Linux.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.figures import Figure, Samples, cpu_seconds
from tests.support.desk import write
from tests.support.model import ModelServer, text
from tests.support.project import Project, eventually, stop_daemons
from tests.support.repo import scratch_env

EDIT_CPU_SECONDS = 0.6
OPEN_RATIO = 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=20_000, help="the size of the generated repository")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        project = Project.create(Path(folder, "project"), scratch_env(Path(folder, "home")))
        project.use(model)
        project.configure(permissions={"allow": ["Edit"]})
        project.commit({f"p{number // 100}/m{number}.txt": f"{number}\n" for number in range(options.files)})
        project.git("gc", "--quiet")
        try:
            return _report(_measure(project, model, options.rounds), options.files)
        finally:
            stop_daemons(project.path)


def _report(samples: Samples, files: int) -> int:
    figures = [
        Figure.at_most(
            "a warm edit, in seconds of CPU", round(statistics.median(samples["edit"]), 2), EDIT_CPU_SECONDS
        ),
        samples.against("agentd open, beside git worktree add", "open", "git worktree add", OPEN_RATIO),
    ]
    print(f"{files:,} files; medians of {len(samples['edit'])} rounds", *figures, sep="\n", flush=True)
    return int(not all(figure.met for figure in figures))


def _measure(project: Project, model: ModelServer, rounds: int) -> Samples:
    samples = Samples()
    for number in range(-2, rounds):
        project.json("daemon", "start")
        eventually(lambda: not project.json("daemon", "status")["indexing"], seconds=300)
        daemon = project.json("daemon", "status")["pid"]
        model.script(write("new.txt", f"{number}\n"), text("Done."))
        before = cpu_seconds(daemon)
        proposal = project.json("edit", "Add a file")["proposal"]
        if number < 0:  # The first rounds start the daemon, and fill its pool and its index.
            continue
        samples["edit"].append(cpu_seconds(daemon) - before)
        commands = {
            "open": ("agentd", "open", proposal),
            "git worktree add": ("git", "worktree", "add", "--quiet", "--detach", f"../plain{number}"),
        }
        for name, command in commands.items():
            os.sync()
            began = time.perf_counter()
            project.run(*command).check_returncode()
            samples[name].append(time.perf_counter() - began)
    return samples


if __name__ == "__main__":
    sys.exit(main())
