"""How quickly the language server answers with 1,000 findings stored, in units of P, the time of `python -c pass`.

scripts/run python -m benchmarks.editor
"""

from __future__ import annotations

import asyncio
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from agentd import client
from agentd.paths import locate
from benchmarks.figures import judge
from tests.support.lsp import TestEditor, editing, until
from tests.support.model import ModelServer
from tests.support.project import BUG, Project, report, stop_daemons
from tests.support.repo import scratch_env

TARGETS = {"a stored finding, on opening": 2.0, "a finding, as it is stored": 2.0, "code actions": 2.0}
FILES, FINDINGS_IN_A_FILE, ROUNDS = 100, 10, 30


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        project = Project.create(Path(folder, "project"), scratch_env(Path(folder, "home")))
        try:
            findings = _store_findings(project, model)
            times = asyncio.run(_measure(project, findings))
        finally:
            stop_daemons(folder)
    return judge(times, TARGETS)


def _store_findings(project: Project, model: ModelServer) -> list[dict]:
    """By real reviews, of files of 200 lines."""
    project.use(model)
    project.commit()
    for batch in range(0, FILES, 10):
        paths = [f"m{number}.py" for number in range(batch, batch + 10)]
        project.commit(dict.fromkeys(paths, "".join(f"def f{n}(a):\n    return a + {n}\n\n\n" for n in range(50))))
        faults = [
            {"path": p, "line": 4 * n + 2, "quote": f"return a + {n}"} for p in paths for n in range(FINDINGS_IN_A_FILE)
        ]
        model.script(report(*(BUG | fault for fault in faults)))
        project.json("review", "HEAD", "--depth", "quick", exit_code=1)
    findings = project.json("findings")
    assert len(findings) == FILES * FINDINGS_IN_A_FILE
    return findings


async def _measure(project: Project, findings: list[dict]) -> dict[str, list[float]]:
    times: dict[str, list[float]] = defaultdict(list)
    async with editing(project) as editor:
        await until(lambda: len(editor.state.get("findings", ())) == len(findings))
        with closing(client.connect(locate(str(project.path)))) as daemon:
            for number in range(ROUNDS):
                path = f"m{number}.py"
                name = next(finding["id"] for finding in findings if finding["path"] == path)
                await asyncio.sleep(0.3)  # Each measure starts from rest, as it would for a person.
                began = time.perf_counter()
                subprocess.run([sys.executable, "-c", "pass"], env=project.env, check=True)
                times["P"].append(time.perf_counter() - began)

                del editor.client.diagnostics[editor.uri(path)]
                began = time.perf_counter()
                editor.open(path)
                times["a stored finding, on opening"].append(await _shown(editor, path, FINDINGS_IN_A_FILE) - began)

                began = time.perf_counter()
                assert await editor.actions(path, 1)
                times["code actions"].append(time.perf_counter() - began)

                daemon.call("dismiss", {"id": name})
                await _shown(editor, path, FINDINGS_IN_A_FILE - 1)
                await asyncio.sleep(0.3)
                began = time.perf_counter()
                daemon.call("restore", {"id": name})
                times["a finding, as it is stored"].append(await _shown(editor, path, FINDINGS_IN_A_FILE) - began)
    return times


async def _shown(editor: TestEditor, path: str, count: int) -> float:
    await until(lambda: len(editor.diagnostics(path)) == count)
    return time.perf_counter()


if __name__ == "__main__":
    sys.exit(main())
