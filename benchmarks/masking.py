"""Measure the share of changed lines that are masked, on the latest commits of real repositories.

    scripts/run python -m benchmarks.masking [--commits N] [--show] REPOSITORY...

The lines of private keys are left out. Every other masked line counts, whether or not it holds a secret, so the share
is an upper bound on wrong masking.
"""

import argparse
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from agentd.codebase.codebase import Codebase
from agentd.git.repository import Repository
from agentd.git.run import GitError
from agentd.review.files import changed_files
from agentd.review.skips import Skips
from agentd.secrets import MASK_PREFIX, PRIVATE_KEY


def changed_lines(repository: Repository, commit: str) -> Iterator[tuple[str, str]]:
    """Give the path and the shown text of each added or removed line that a reviewer would be sent."""
    with closing(Codebase(repository, repository.tree(commit))) as codebase:
        files = changed_files(repository.parents(commit)[0], codebase, Skips())
    for file in files:
        for source, numbers in ((file.old, file.removed), (file.new, file.added)):
            if source and file.readable:
                keys = {number for lines, secret in source.secrets() if secret.kind == PRIVATE_KEY for number in lines}
                yield from ((file.path, source.lines[number - 1]) for number in sorted(numbers - keys))


def measure(folder: Path, commits: int, show: bool) -> tuple[int, int]:
    git_dir = folder / ".git" if (folder / ".git").is_dir() else folder
    total = masked = unreadable = 0
    with closing(Repository(git_dir.resolve())) as repository:
        latest = repository.git.text("rev-list", "--min-parents=1", "--max-parents=1", f"-{commits}", "HEAD").split()
        for commit in latest:
            try:
                lines = list(changed_lines(repository, commit))
            except GitError:  # A partial clone lacks some blobs.
                unreadable += 1
                continue
            total += len(lines)
            for path, line in lines:
                if MASK_PREFIX in line:
                    masked += 1
                    if show:
                        print(f"  {commit[:8]} {path}: {line.strip()[:160]}")
    print(f"{folder} at {latest[0][:8]}, {len(latest) - unreadable} commits: {share(masked, total)}")
    return masked, total


def share(masked: int, total: int) -> str:
    return f"{masked:,} of {total:,} changed lines masked, {1000 * masked / max(total, 1):.2f} in 1,000"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+", type=Path)
    parser.add_argument("--commits", type=int, default=300)
    parser.add_argument("--show", action="store_true", help="print each masked line")
    arguments = parser.parse_args()
    counts = [measure(folder, arguments.commits, arguments.show) for folder in arguments.repositories]
    print(f"All: {share(sum(masked for masked, _ in counts), sum(total for _, total in counts))}")


if __name__ == "__main__":
    main()
