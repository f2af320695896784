"""Print medians in units of P, each against its target."""

from __future__ import annotations

import statistics


def judge(times: dict[str, list[float]], targets: dict[str, float]) -> int:
    """The exit code: 1 if a target was missed. `times` has the samples of P too."""
    p = statistics.median(times["P"])
    print(f"P = {p * 1000:.1f} ms")
    medians = {name: statistics.median(times[name]) for name in targets}
    for name, median in medians.items():
        verdict = "met" if median <= targets[name] * p else "MISSED"
        print(f"{name:<30} {median * 1000:6.1f} ms {median / p:5.2f} P   target {targets[name]} P: {verdict}")
    return int(any(median > targets[name] * p for name, median in medians.items()))
