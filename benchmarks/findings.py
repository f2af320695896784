"""What a review of one line costs the daemon with 200 and with 2,000 open findings in other files.

scripts/run python -m benchmarks.findings
"""

from __future__ import annotations

import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from tests.support.model import ModelServer
from tests.support.model.script import Block
from tests.support.project import BUG, Project, report, stop_daemons
from tests.support.repo import scratch_env

SIZES, FINDINGS_IN_A_FILE, FILES_IN_A_COMMIT, ROUNDS = (200, 2000), 10, 10, 10
MOST_GROWTH = 1.5


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        project = Project.create(Path(folder, "project"), scratch_env(Path(folder, "home")))
        project.use(model)
        project.configure(budget={"dayUsd": 1e6})
        project.commit()
        try:
            costs, stored = [], 0
            for size in SIZES:
                while stored < size:
                    stored += store_findings(project, model.script, stored)
                costs.append(statistics.median(_review_one_line(project, model) for _ in range(ROUNDS)))
                print(f"{size:,} open findings: {costs[-1] * 1000:.0f} ms of the daemon's CPU")
        finally:
            stop_daemons(folder)
    return int(costs[1] > MOST_GROWTH * costs[0])


def store_findings(project: Project, script: Callable[[Block], object], first: int) -> int:
    """Commit and review new files with bugs, and count the findings. `script` sets the model's next reply."""
    files, bugs = {}, []
    for number in range(first, first + FILES_IN_A_COMMIT):
        path, rows = f"m{number}.py", [f"return price_{number} + {row}" for row in range(FINDINGS_IN_A_FILE)]
        files[path] = "".join(f"def f{index}(price_{number}):\n    {row}\n\n\n" for index, row in enumerate(rows))
        bugs += [BUG | {"path": path, "line": 4 * index + 2, "quote": row} for index, row in enumerate(rows)]
    project.commit(files)
    script(report(*bugs))
    return len(project.json("review", "HEAD", "--depth", "quick", exit_code=1)["findings"])


def _review_one_line(project: Project, model: ModelServer) -> float:
    project.commit({"line.py": f"count = {len(model.requests)}\n"})
    model.script(report())
    daemon = project.json("daemon", "status")["pid"]
    before = _cpu_seconds(daemon)
    project.json("review", "HEAD", "--depth", "quick")
    return _cpu_seconds(daemon) - before


def _cpu_seconds(pid: int) -> float:
    """Return the time that a process's threads have run, which Linux counts in nanoseconds."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


if __name__ == "__main__":
    sys.exit(main())
