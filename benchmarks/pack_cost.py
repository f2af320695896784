"""What a pack costs in the simulated prompt cache when one reviewer and the verifiers of three findings read it.

scripts/run python -m benchmarks.pack_cost
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from agentd.model.catalog import choose, priced
from agentd.protocol import Usage
from benchmarks.figures import Figure
from tests.support.model import ModelServer
from tests.support.project import BUG, Project, reviewer_that_knows, stop_daemons
from tests.support.repo import scratch_env

FINDINGS, MOST_TIMES_PLAIN = 3, 1.6
SHORT, LONG = 1, 150


def main() -> int:
    """Two reviews differ only in the size of their pack, so the difference in their cost is the pack's."""
    (short_tokens, short_cost), (long_tokens, long_cost) = _review(SHORT), _review(LONG)
    plain = priced(choose("sonnet", ()), Usage(input_tokens=long_tokens - short_tokens)).cost_usd
    times = round((long_cost - short_cost) / plain, 2)
    print(figure := Figure.at_most("the pack's cost, in times its plain input price", times, MOST_TIMES_PLAIN))
    return int(not figure.met)


def _review(functions_in_a_file: int) -> tuple[int, float]:
    """Return the tokens of the reviewer's request, and what the whole review cost."""
    files, bugs = {}, []
    for number in range(FINDINGS):
        path, quote = f"m{number}.py", f"return price_{number} + 0"
        functions = (
            f"def f{row}(price_{number}):\n    return price_{number} + {row}\n" for row in range(functions_in_a_file)
        )
        files[path] = "\n\n".join(functions)
        bugs.append(BUG | {"path": path, "line": 2, "quote": quote})
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        project = Project.create(Path(folder, "project"), scratch_env(Path(folder, "home")))
        project.use(model)
        project.commit()
        project.commit(files)
        model.respond(reviewer_that_knows(*bugs))
        try:
            review = project.json("review", "HEAD", exit_code=1)
        finally:
            stop_daemons(folder)
    assert len(model.requests) == 1 + FINDINGS
    return model.requests[0].tokens, review["usage"]["cost_usd"]


if __name__ == "__main__":
    sys.exit(main())
