"""Derive cases for `agentd eval` from the fixes in some repositories, with no judgement of ours in them.

    scripts/run python -m benchmarks.derived_cases REPOSITORY... > derived.jsonl

A fix is a small commit whose subject says so. Of the commits that last changed the lines it removes, the latest is
the case's head, and those lines are its bug. What else the fix touches, outside the diff of head, is its `needs`.
The heads of the example cases are left out. The labels are noisy: they suit a comparison of two packs.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentd.cli.evaluation.cases import EXAMPLE

CASES_PER_REPOSITORY = 20
FIX_LINES = 40
HEAD_LINES = 400
CONTEXT_LINES = 3

_FIX = re.compile(r"\b(fix(e[sd])?|regression|bug)\b", re.IGNORECASE)
_COSMETIC = re.compile(r"typo|spell|lint|doc|comment|style|format|warning|test|typ(e|ing)|clippy", re.IGNORECASE)
_CODE = re.compile(r"(?!.*(test|example|bench|docs?/|dist/)).*\.(py|js|go|rs|java)", re.IGNORECASE)

Hunks = dict[str, list[tuple[range, range]]]


def main() -> None:
    taken = {json.loads(line)["head"] for line in EXAMPLE.read_text().splitlines()}
    for repository in (Path(name).resolve() for name in sys.argv[1:]):
        found = 0
        for row in _git(repository, "log", "--no-merges", "--min-parents=1", "--format=%H %s").splitlines():
            case = _FIX.search(row) and not _COSMETIC.search(row) and _case(repository, row.split()[0])
            if case and case["head"] not in taken:
                taken.add(case["head"])
                print(json.dumps(case), flush=True)
                if (found := found + 1) == CASES_PER_REPOSITORY:
                    break


def _case(repository: Path, fix: str) -> dict[str, Any] | None:
    fixed = {path: hunks for path, hunks in _diff(repository, f"{fix}^", fix).items() if _CODE.fullmatch(path)}
    if _size(fixed) > FIX_LINES or sum(map(len, fixed.values())) < 2:
        return None
    blamed = [commit for path, hunks in fixed.items() for commit in _blame(repository, f"{fix}^", path, hunks)]
    if not blamed:
        return None
    head = max(blamed)[1]
    parents = _git(repository, "rev-parse", f"{head}^@").split()
    if len(parents) != 1 or _size(change := _diff(repository, parents[0], head)) > HEAD_LINES:
        return None
    bug = [{"path": path, "start": line, "end": line} for _, commit, path, line in blamed if commit == head]
    needs = [need for path, hunks in fixed.items() for need in _needs(repository, head, fix, path, hunks, change)]
    name = f"{repository.name}-{head[:8]}"
    case = {"id": name, "repo": str(repository), "base": parents[0], "head": head, "fix": fix}
    return case | {"bug": bug, "needs": needs} if needs else None


def _blame(repository: Path, commit: str, path: str, hunks: list[tuple[range, range]]) -> Iterator[tuple[Any, ...]]:
    """For each removed line: when and by which commit it was written, and its place there."""
    if spans := [f"-L{old.start},{old.stop - 1}" for old, _ in hunks if old]:
        output = _git(repository, "blame", "--line-porcelain", *spans, commit, "--", path)
        pattern = r"(?ms)^([0-9a-f]{40}) (\d+) .*?^committer-time (\d+).*?^filename (.*?)$"
        yield from ((int(time), by, name, int(line)) for by, line, time, name in re.findall(pattern, output))


def _needs(
    repository: Path, head: str, fix: str, path: str, hunks: list[tuple[range, range]], change: Hunks
) -> Iterator[dict[str, Any]]:
    """Each hunk of the fix with a line either side, if it stood so at head, once, and out of the diff's sight."""
    texts = (_git(repository, "show", f"{commit}:{path}") for commit in (f"{fix}^", head))
    before, then = (text.removesuffix("\n").split("\n") for text in texts)
    for old, _ in hunks:
        lines = before[max(old.start - 2, 0) : old.stop]
        starts = [n + 1 for n in range(len(then)) if then[n : n + len(lines)] == lines]
        if len(starts) == 1 and any(len(line.strip()) >= 12 for line in lines):
            start, end = starts[0], starts[0] + len(lines) - 1
            diff = (new for _, new in change.get(path, ()))
            if not any(start < new.stop + CONTEXT_LINES and end >= new.start - CONTEXT_LINES for new in diff):
                yield {"path": path, "start": start, "end": end}


def _diff(repository: Path, base: str, head: str) -> Hunks:
    def lines(start: str, count: str) -> range:
        first = int(start) + (count == "0")
        return range(first, first + int(count or 1))

    found: Hunks = {}
    for file in re.split(r"(?m)^diff --git a/.* b/", _git(repository, "diff", "-U0", "--no-renames", base, head))[1:]:
        headers = re.findall(r"(?m)^@@ -(\d+),?(\d*) \+(\d+),?(\d*) @@", file)
        found[file.partition("\n")[0]] = [(lines(*header[:2]), lines(*header[2:])) for header in headers]
    return found


def _size(diff: Hunks) -> int:
    return sum(len(old) + len(new) for hunks in diff.values() for old, new in hunks)


def _git(repository: Path, *arguments: str) -> str:
    return subprocess.run(["git", "-C", repository, *arguments], capture_output=True).stdout.decode(errors="replace")


if __name__ == "__main__":
    main()
