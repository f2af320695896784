"""What `agentd run` sends: the share that is read from the prompt cache, and the cost of 100 MCP tools.

    scripts/run python -m benchmarks.context

The tests' loopback server counts the tokens and simulates the cache.
"""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support import mcp_server
from tests.support.model import ModelServer, call, reply, text, thinking
from tests.support.model.prompt import flatten
from tests.support.project import Project, stop_daemons
from tests.support.repo import scratch_env

TURNS = 50
TOOLS = 100
LEAST_CACHED = 0.85
MOST_ADDED = 0.1

_SOURCE = Path(__file__).parents[1] / "agentd"


def main() -> int:
    met = []
    for name, listed in (("a server with context editing and deferred tools", True), ("a server with neither", False)):
        print(name)
        with _project(listed) as (project, model):
            read, total = _cached(project, model)
            met.append(read >= LEAST_CACHED * total)
            _show(f"read from the cache in {TURNS} turns", read, total, f"at least {LEAST_CACHED:.0%}", met[-1])
            _show("the same in a window of 30,000", *_cached(project, model, 30_000))
            added, schemas = _added(project, model)
            met.append(added <= MOST_ADDED * schemas)
            _show(f"added by {TOOLS} MCP tools", added, schemas, f"at most {MOST_ADDED:.0%}", met[-1])
            assert not model.refused, model.refused
    return int(not all(met))


@contextmanager
def _project(listed: bool) -> Iterator[tuple[Project, ModelServer]]:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        model.models = model.models if listed else None
        project = Project.create(Path(folder, "project"), scratch_env(Path(folder, "home")))
        project.commit({str(file.relative_to(_SOURCE)): file.read_text() for file in _SOURCE.rglob("*.py")})
        project.use(model)
        try:
            yield project, model
        finally:
            stop_daemons(folder)


def _cached(project: Project, model: ModelServer, window: int | None = None) -> tuple[int, int]:
    """The agent works through agentd's own source: it searches, reads two files, writes one, and so on."""
    paths = iter(project.git("ls-files").split("\n"))
    steps = []
    for turn in range(TURNS - 1):
        if turn % 4 == 0:
            step = call("Grep", pattern=f"^(async )?def {chr(ord('a') + turn // 4)}")
        elif turn % 4 == 3:
            step = call("Write", file_path=f"notes/{turn}.md", content="A line of what was found.\n" * 20)
        else:
            step = call("Read", file_path=next(paths))
        steps.append(reply(thinking("What next? " * 30), text("Looking further."), step))
    steps.append(text("Done."))
    model.respond(lambda request: text("A note. " * 500) if request.wants_summary else steps.pop(0))
    model.requests.clear()
    model.advance(3600)  # The cache starts cold.
    project.configure(contextWindow=window)
    project.json("run", "Describe this code in notes.")
    project.configure()
    assert not steps
    read = sum(request.usage["cache_read_input_tokens"] for request in model.requests)
    return read, sum(request.tokens for request in model.requests)


def _added(project: Project, model: ModelServer) -> tuple[int, int]:
    config = project.path.with_name("mcp.json")
    config.write_text(json.dumps({"mcpServers": {"tracker": mcp_server.entry("--tools", TOOLS)}}))
    model.script(text("Done."), text("Done."))
    project.json("run", "Say done.")
    project.json("run", "Say done.", "--mcp-config", str(config))
    without, with_tools = model.requests[-2:]
    tools = list(mcp_server.generated_tools(TOOLS))
    assert all(tool["name"].encode() in with_tools.raw for tool in tools)
    return with_tools.tokens - without.tokens, flatten({"tools": tools, "messages": []})[-1].tokens


def _show(what: str, part: int, whole: int, target: str = "", met: bool = True) -> None:
    verdict = f"   target {target}: {'met' if met else 'MISSED'}" if target else ""
    print(f"  {what:<33} {part:>9,} of {whole:>9,} tokens {part / whole:6.1%}{verdict}")


if __name__ == "__main__":
    sys.exit(main())
