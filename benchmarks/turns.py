"""The time from a reply that calls Read to the request that carries its result, beside Claude Code's."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Iterator

from benchmarks.bench import CLAUDE, Bench, Timing, Unmeasured
from benchmarks.figures import Figure, Samples
from tests.support.model import Request, call, text
from tests.support.model.script import Block

_TURNS = 50
_LINES = 100
_PROMPT = "Read the source files, one at a time."


def read_loop(bench: Bench) -> Iterator[Figure]:
    subject, samples = bench.subject(), Samples()
    project, faults = subject.project, []
    sources = (project.path / name for name in project.git("ls-files", "*.py").split("\n"))
    # Every read is of other lines, so that neither tool can answer that nothing has changed.
    parts = (
        {"file_path": str(path), "offset": first, "limit": _LINES}
        for path in sources
        for first in range(1, path.read_bytes().count(b"\n") - _LINES, _LINES)
    )
    reads = list(itertools.islice(parts, _TURNS))
    if len(reads) < _TURNS:
        raise Unmeasured(f"the repository has less than {_TURNS * _LINES:,} lines of Python to read")

    def answer(request: Request) -> Block:
        faults.extend(result.text for result in request.results if result.is_error)
        return call("Read", **reads[request.turn]) if request.turn < _TURNS else text("Done.")

    def per_turn(timing: Timing) -> float:
        if faults or len(timing.exchanges) != _TURNS + 1:
            raise Unmeasured(f"the loop took {len(timing.exchanges)} requests; failed reads: {faults[:1]}")
        return statistics.mean(then.arrived - first.answered for first, then in itertools.pairwise(timing.exchanges))

    bench.model.answer = answer
    subject.warm()
    for number in range(1 + max(bench.rounds // 2, 1)):
        if number == 1:
            samples.clear()
        samples["P"] += bench.p(subject)
        samples["turn"].append(per_turn(bench.timed(project, "agentd", "run", _PROMPT)))
        if claude := bench.peer(CLAUDE, subject, ["--bare", "-p", _PROMPT, "--allowedTools", "Read"]):
            samples[CLAUDE].append(per_turn(claude))

    yield samples.in_p(f"overhead per turn, {_TURNS}-turn Read loop", "turn", None)
    yield samples.against("  beside Claude Code's", "turn", CLAUDE, 1)
