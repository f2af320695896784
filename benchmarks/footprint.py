"""What a daemon holds after many jobs: memory, descriptors, processes and worktrees."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentd import paths
from benchmarks.bench import Bench, Subject, Unmeasured
from benchmarks.figures import Figure
from benchmarks.loopback import nothing_found
from tests.support.model import Request, call, text
from tests.support.model.script import Block

_MAX_MEGABYTES = 130 + 35  # The second part is what the whole SDK adds.
_MIX = ("review", "review", "read", "review", "review", "read", "review", "review", "read", "write")


def after_many_jobs(bench: Bench) -> Iterator[Figure]:
    subject = bench.subject()
    shutil.rmtree(_worktrees(subject), ignore_errors=True)  # Those of other rows.
    subject.warm()
    pid, path = subject.ask("status")["pid"], max(subject.change, key=lambda name: name.endswith(".py"))
    megabytes(pid, "VmRSS")
    read = [call("Read", file_path=path, limit=100), call("Grep", pattern="import", path=path)]
    steps = {"read": read, "write": [*read, call("Write", file_path="notes.txt", content="A note.\n")]}

    def answer(request: Request) -> Block:
        if "ReportFindings" in request.tools:
            return nothing_found(request) if request.turn else read[0]
        script = steps["write" if "Do the write job" in request.prompt else "read"]
        return script[request.turn] if request.turn < len(script) else text("Done.")

    def run(numbers: range) -> dict[str, int]:
        for number in numbers:
            if (kind := _MIX[number % len(_MIX)]) == "review":
                subject.commit_anew()
                done = subject.ask("review", scope={"kind": "unpushed"})
            else:
                done = subject.ask("edit", kind="run", instruction=f"Do the {kind} job, number {number}.")
            if done["status"] != "complete" or not done["job"] or (kind == "write" and not done["proposal"]):
                raise Unmeasured(f"job {number}, a {kind}, did not do its work: {done['reason']}")
        subject.settle()
        return _held(subject, pid)

    bench.model.answer = answer
    first = max(bench.jobs // 10, len(_MIX))
    before, early = run(range(first)), megabytes(pid, "VmRSS")
    after, late = run(range(first, bench.jobs)), megabytes(pid, "VmRSS")
    yield Figure(
        f"daemon memory after {max(bench.jobs, first):,} reviews and runs",
        f"{late:.1f} MB ({early:.1f} after {first})",
        f"at most {_MAX_MEGABYTES} MB",
        late <= _MAX_MEGABYTES,
    )
    for name, count in after.items():
        yield Figure(f"  {name}", f"{count} ({before[name]} after {first})", "no growth", count <= before[name])


def megabytes(pid: int, measure: str) -> float:
    """In millions of bytes."""
    status = Path(f"/proc/{pid}/status")
    if not (found := status.exists() and re.search(rf"{measure}:\s+(\d+) kB", status.read_text())):
        raise Unmeasured("memory is read from /proc, which this system lacks")
    return int(found[1]) * 1024 / 1e6


def _held(subject: Subject, pid: int) -> dict[str, int]:
    """The least of a few looks, since the connection that asked last may still be closing."""
    looks = []
    for _ in range(5):
        subject.project.git("status")
        looks.append(
            {
                "descriptors": len(list(Path(f"/proc/{pid}/fd").iterdir())),
                "processes": _processes(subject),
                "worktrees": sum(path.is_dir() for path in _worktrees(subject).glob("*/*")),
            }
        )
    return {name: min(look[name] for look in looks) for name in looks[0]}


def _worktrees(subject: Subject) -> Path:
    return Path(paths.cache_home(subject.project.env), "worktrees")


def _processes(subject: Subject) -> int:
    """Those with the scratch HOME, which takes in any that the daemon has orphaned, and the daemon's zombies."""
    home, daemon, count = f"HOME={subject.project.env['HOME']}\0".encode(), subject.ask("status")["pid"], 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            count += (
                f"PPid:\t{daemon}\n" in (process / "status").read_text() or home in (process / "environ").read_bytes()
            )
    return count
