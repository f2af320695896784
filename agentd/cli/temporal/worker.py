"""`agentd worker`: take items from Temporal, and hand each to this clone's daemon."""

from __future__ import annotations

import asyncio
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from agentd import async_client, client, terminal
from agentd.cli.temporal.server import connect, has_workers
from agentd.cli.temporal.workflow import ACTIVITY, Item
from agentd.errors import AgentdError
from agentd.paths import locate
from agentd.secrets import mask

_BEAT_SECONDS = 0.5

Json = dict[str, Any]


async def serve(address: str, namespace: str | None, setup: Json, concurrency: int) -> None:
    """Run items until SIGINT or SIGTERM. `setup` is a WorkerSetup with its task queue."""
    temporal = await connect(address, namespace)
    queue = setup["task_queue"]
    await has_workers(temporal, queue)  # It says clearly that a namespace is missing.
    loop = asyncio.get_running_loop()
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stopping.set)
    try:
        async with worker(temporal, queue, lambda assignment: _attempt(setup, assignment), concurrency):
            terminal.say(f"serving the task queue {queue}, {concurrency} at once")
            await stopping.wait()
    except RuntimeError as error:
        raise AgentdError(mask(f"Temporal failed: {error.__cause__ or error}"), "Check the server.") from error


def worker(temporal: Client, queue: str, attempt: Callable[[Json], Awaitable[Json]], concurrency: int) -> Worker:
    @activity.defn(name=ACTIVITY)
    async def run(assignment: dict[str, Any]) -> dict[str, Any]:
        return await attempt(assignment)

    return Worker(
        temporal,
        task_queue=queue,
        workflows=[Item],
        activities=[run],
        max_concurrent_activities=concurrency,
        max_cached_workflows=0,  # A history is short to replay, and then none waits for a worker that has died.
        disable_eager_activity_execution=True,
        max_heartbeat_throttle_interval=timedelta(seconds=_BEAT_SECONDS),
    )


async def _attempt(setup: Json, assignment: Json) -> Json:
    """Run one item and return an Attempt. It never raises, as the error would enter the history unmasked."""
    pulses: list[Json] = []
    name, item = f"the worker on {socket.gethostname()}", f"item {assignment.get('index')}"

    def on_event(told: Json) -> None:
        if "event" not in told:
            pulses[:] = [told]
        elif told["event"]["type"] == "notice":
            terminal.say(f"{item}: {told['event']['message']}")
        elif told["event"]["type"] == "approval":
            terminal.say(f"{item} is waiting for an answer: see `agentd approvals`")

    async def run_item() -> Json:
        # The daemon cancels the job when this connection closes.
        with closing(await async_client.connect(locate())) as connection:
            await connection.share_environment(setup["mcp_config"])
            return await connection.call("worker_item", {"setup": setup, "assignment": assignment}, on_event)

    try:
        answer = await _with_heartbeats(pulses, run_item())
        terminal.warn(answer)
        attempt: Json = answer["value"]
    except asyncio.CancelledError:
        attempt = {"ending": "lost", "error": "it was stopped"}
    except client.DaemonLost:
        attempt = {"ending": "lost", "error": "its daemon stopped"}
    except AgentdError as error:
        attempt = {"ending": "refused", "error": mask(error.in_full)}
    except Exception as error:
        attempt = {"ending": "refused", "error": mask(f"internal error: {error!r}")}
    terminal.say(": ".join(filter(None, [f"{item} {attempt['ending'].replace('_', ' ')}", attempt["error"]])))
    error_text = attempt["error"] and f"{name}: {attempt['error']}"
    return {"pulse": pulses[0] if pulses else {}} | attempt | {"error": error_text}


async def _with_heartbeats(pulses: list[Json], work: Awaitable[Json]) -> Json:
    call = asyncio.ensure_future(work)
    try:
        while not (await asyncio.wait([call], timeout=_BEAT_SECONDS))[0]:
            activity.heartbeat(*pulses)
        return call.result()
    finally:
        call.cancel()
