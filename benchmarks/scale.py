"""How a review grows with the repository, and with the diff."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Samples
from benchmarks.footprint import megabytes
from benchmarks.synthetic import edit, edit_six_files, generate
from tests.support.project import stop_daemons

_FUNCTIONS = 3  # In each module, so that 50,000 are indexed within a minute or two.


def repository(bench: Bench) -> Iterator[Figure]:
    small, large, samples = generate(5000, _FUNCTIONS), generate(50_000, _FUNCTIONS), Samples()
    change = edit_six_files(small)
    subjects = {"5,000": bench.generated(small, change), "50,000": bench.generated(large, change)}
    for subject in subjects.values():
        subject.warm()
    for number in range(1 + max(bench.rounds // 2, 1)):
        if number == 1:
            samples.clear()
        for name, subject in subjects.items():
            samples[name].append(bench.hook(subject, "pre-push", subject.commit_anew()).to_first_request)
            subject.settle()
    yield samples.against("first request in 50,000 files against 5,000", "50,000", "5,000", 3)


def diff(bench: Bench) -> Iterator[Figure]:
    contents = generate(300)
    yield from _tenfold(bench, "200 files against 20", [(contents, list(contents)[:count]) for count in (20, 200)])
    modules = [generate(1, functions) for functions in (200, 2000)]
    yield from _tenfold(bench, "2,000 hunks in a file against 200", [(module, list(module)) for module in modules])


def _tenfold(bench: Bench, title: str, sizes: list[tuple[dict[str, str], list[str]]]) -> Iterator[Figure]:
    """Each size has its own daemon, whose peak is therefore that of its reviews."""
    subjects = [bench.generated(contents, edit(contents, paths)) for contents, paths in sizes]
    samples, peaks = Samples(), []
    for subject in subjects:
        subject.warm()
    for number in range(1 + max(bench.rounds // 6, 1)):
        if number == 1:
            samples.clear()
        for name, subject in zip(("small", "large"), subjects, strict=True):
            samples[name].append(bench.hook(subject, "pre-push", subject.commit_anew()).seconds)
            subject.settle()
    yield samples.against(f"a diff of {title}: time", "large", "small", 12)
    for subject in subjects:
        peaks.append(megabytes(subject.ask("status")["pid"], "VmHWM"))
        stop_daemons(Path(subject.project.path, ".git"))
    ratio = peaks[1] / peaks[0]
    yield Figure("  peak memory", f"{peaks[1]:.0f} / {peaks[0]:.0f} MB = {ratio:.2f}", "at most 12", ratio <= 12)
