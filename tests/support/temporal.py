"""The Temporal dev server on loopback, workers for it, and what its history holds."""

import asyncio
import json
import socket
import subprocess
import threading
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.project import Project, eventually
from tests.support.repo import scratch_env

PROGRAM = Path(__file__).parents[2] / ".tools/temporal/bin/temporal"


def free_port():
    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        return listener.getsockname()[1]


@contextmanager
def dev_server(folder):
    """Gives its address."""
    assert PROGRAM.exists(), "run scripts/install-temporal"
    env, port = scratch_env(folder) | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}, free_port()
    command = [PROGRAM, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    log = folder / "log"
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as server:
        try:
            eventually(lambda: "Server:" in log.read_text() or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


def clone_of(project, name, model):
    """As on another machine: with a home of its own, and its own key and model server."""
    folder = project.path.parent
    project.git("clone", "--quiet", "--no-local", str(project.remote.path), str(folder / name))
    clone = Project(folder / name, scratch_env(folder / f"{name}-home"))
    clone.use(model)
    return clone


@contextmanager
def running(project, *arguments):
    with project.start("agentd", *arguments) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def cheap_worker(address, queue, attempt, concurrency=16):
    """The real workflow, with the coroutine function `attempt` in place of a daemon."""
    from agentd.cli.temporal.server import connect
    from agentd.cli.temporal.worker import worker

    stopping = threading.Event()

    async def serve():
        async with worker(await connect(address, None), queue, attempt, concurrency):
            await asyncio.to_thread(stopping.wait)

    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def histories(address, run, at_least):
    """Of every attempt in a run, as protobuf messages. The server lists them a moment after they start."""
    from temporalio.api.history.v1 import History

    from agentd.cli.temporal.server import connect

    async def read():
        client = await connect(address, None)
        listed = client.list_workflows(f"WorkflowId STARTS_WITH 'agentd-{run}-'")
        found = [History(events=history.events) async for history in listed.map_histories()]
        return len(found) >= at_least and found

    return eventually(lambda: asyncio.run(read()))


def fanout_arguments(project, address, items, *more):
    """The items and the results are beside the checkout."""
    (file := project.path.parent / "items.json").write_text(json.dumps(items, ensure_ascii=False), "utf-8")
    places = ["--items", str(file), "--out", str(project.path.parent / "out.json")]
    return ["fanout", *places, "--prompt", "Do <{{item}}>", "--temporal", address, *more]


def written(project):
    return json.loads((project.path.parent / "out.json").read_text())
