"""Medians of what was measured, each against its target."""

from __future__ import annotations

import os
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    name: str
    measured: str
    target: str = ""
    met: bool | None = None
    """None if it has no target, or could not be measured."""

    @classmethod
    def at_most(cls, name: str, count: float, limit: float) -> Figure:
        return cls(name, f"{count:g}", f"at most {limit:g}", count <= limit)

    def __str__(self) -> str:
        verdict = "" if not self.target else {True: "met", False: "MISSED", None: "NOT MEASURED"}[self.met]
        return f"{self.name:<52} {self.measured:<36} {self.target:<15} {verdict}".rstrip()


class Samples(defaultdict[str, list[float]]):
    """Seconds by name. `P` is the time of `python -c pass`."""

    def __init__(self) -> None:
        super().__init__(list)

    def in_p(self, title: str, name: str, limit: float | None) -> Figure:
        median, p = statistics.median(self[name]), statistics.median(self["P"])
        measured = f"{median * 1000:.1f} ms = {median / p:.2f} P of {p * 1000:.1f} ms"
        return Figure(title, measured, f"at most {limit} P", median <= limit * p) if limit else Figure(title, measured)

    def against(self, title: str, name: str, other: str, limit: float) -> Figure:
        ours, target = statistics.median(self[name]), f"at most {limit}"
        if not self[other]:
            return Figure(title, f"{ours * 1000:.1f} ms; {other} did not run", target)
        theirs = statistics.median(self[other])
        measured = f"{ours * 1000:.1f} / {theirs * 1000:.1f} ms = {ours / theirs:.2f}"
        return Figure(title, measured, target, ours <= limit * theirs)


def cpu_seconds(pid: int) -> float:
    """Return the user and system time of a process, and of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def judge(times: dict[str, list[float]], targets: dict[str, float]) -> int:
    """Print times that have targets in P. The exit code is 1 if one was missed."""
    samples = Samples()
    samples.update(times)
    figures = [samples.in_p(name, name, limit) for name, limit in targets.items()]
    print(*figures, sep="\n")
    return int(not all(figure.met for figure in figures))
