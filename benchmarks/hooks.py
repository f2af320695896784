"""How long the git hooks take with a warm daemon, in units of P, the time of `python -c pass`.

    scripts/run python -m benchmarks.hooks
    scripts/run python -m benchmarks.hooks --repo ~/src/click --commit 0585f456

The first uses a generated repository. The second replays one commit of a real one, in a scratch clone.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.figures import judge
from benchmarks.synthetic import edit_six_files, generate
from tests.support.model import ModelServer
from tests.support.project import Project, eventually, report, stop_daemons
from tests.support.repo import scratch_env

TARGETS = {"post-commit": 2.0, "pre-push, already reviewed": 3.0, "pre-push to first request": 6.5}
WARM_UP_ROUNDS = 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=5000, help="the size of the generated repository")
    parser.add_argument("--repo", type=Path, help="a real repository to use instead")
    parser.add_argument("--commit", default="HEAD", help="the commit of --repo to replay")
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        model.respond(lambda _: report())
        project = Project.create(Path(folder, "project"), scratch_env(Path(folder, "home")))
        try:
            base, change = (
                _real(project, options.repo, options.commit) if options.repo else _generated(project, options.files)
            )
            times = _measure(project, model, base, change, options.rounds)
        finally:
            stop_daemons(folder)

    return judge(times, TARGETS)


def _generated(project: Project, files: int) -> tuple[str, dict[str, bytes]]:
    contents = generate(files)
    return project.commit(contents), {path: text.encode() for path, text in edit_six_files(contents).items()}


def _real(project: Project, source: Path, commit: str) -> tuple[str, dict[str, bytes]]:
    head = subprocess.check_output(["git", "-C", source, "rev-parse", commit], text=True).strip()
    project.git("fetch", "--quiet", str(source.resolve()), head)
    project.git("reset", "--quiet", "--hard", head)
    paths = project.git("diff", "--name-only", "--diff-filter=AM", "HEAD^", "HEAD").split("\n")
    return project.git("rev-parse", "HEAD^"), {path: (project.path / path).read_bytes() for path in paths}


def _measure(
    project: Project, model: ModelServer, base: str, change: dict[str, bytes], rounds: int
) -> dict[str, list[float]]:
    project.use(model)
    project.git("remote", "add", "origin", "unused")
    project.git("update-ref", "refs/remotes/origin/main", base)
    project.git("reset", "--quiet", "--hard", base)
    project.agentd("init")
    project.agentd("daemon", "start")
    hooks = project.path / ".git/hooks"
    times: dict[str, list[float]] = defaultdict(list)

    def settle() -> None:
        eventually(lambda: not any(map(project.json("daemon", "status").get, ("jobs", "indexing"))), seconds=600)

    def timed(*command: str | Path, stdin: str = "") -> tuple[float, float]:
        began = time.perf_counter()
        subprocess.run(
            command, cwd=project.path, env=project.env, input=stdin.encode(), capture_output=True, check=True
        )
        return began, time.perf_counter() - began

    def commit_anew(number: int) -> str:
        """The change, with a number of blank lines at the end of each file that makes it one never seen before."""
        project.git("reset", "--quiet", "--hard", base)
        project.write({path: data + b"\n" * number for path, data in change.items()})
        project.git("add", "--all")
        project.git("commit", "--quiet", "-m", "The change", AGENTD_SKIP="1")
        settle()
        return f"refs/heads/main {project.git('rev-parse', 'HEAD')} refs/heads/main {base}\n"

    for number in range(WARM_UP_ROUNDS + rounds):
        refs, sent = commit_anew(2 * number + 1), len(model.requests)
        began, _ = timed(hooks / "pre-push", "origin", "unused", stdin=refs)
        times["pre-push to first request"].append(model.requests[sent].arrived - began)

        refs = commit_anew(2 * number + 2)
        times["P"] += [timed(sys.executable, "-c", "pass")[1] for _ in range(3)]
        sent = len(model.requests)
        times["post-commit"].append(timed(hooks / "post-commit")[1])
        model.wait_for(sent + 1)
        settle()

        sent = len(model.requests)
        times["pre-push, already reviewed"].append(timed(hooks / "pre-push", "origin", "unused", stdin=refs)[1])
        assert len(model.requests) == sent, "the push was reviewed again"
    return {name: values[WARM_UP_ROUNDS:] for name, values in times.items()}


if __name__ == "__main__":
    sys.exit(main())
