"""Run the script that the daemon sends, and tell it how that ended."""

from __future__ import annotations

import asyncio
import gc
import hashlib
import os
import warnings
from collections import Counter
from typing import Any

from agentd.orchestration.workflows.child import guards
from agentd.orchestration.workflows.child.api import Api
from agentd.orchestration.workflows.child.channel import Channel


def main() -> None:
    channel, loop = Channel(), asyncio.new_event_loop()
    api, script, started = Api(channel), channel.opening["script"], Counter[str]()

    def placed_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
        """Name a task after the one that started it and its position there, which no timing can change."""
        parent = task.get_name() if (task := asyncio.current_task(loop)) else ""
        started[parent] += 1
        name = hashlib.sha256(f"{parent}.{started[parent]}".encode()).hexdigest()[:12]
        return asyncio.Task(work, loop=loop, name=name, context=options.get("context"))

    def unheard(_: object, context: dict[str, Any]) -> None:
        if error := context.get("exception"):
            channel.send("failure", **api.explained(error, script["source"], "in a task that nothing awaited: "))

    def warn(message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any) -> None:
        text = f"{filename}:{lineno}: {message}".partition("\n")[0]
        channel.send("failure" if "was never awaited" in text else "log", kind="failed", text=text)

    loop.set_task_factory(placed_task)
    loop.set_exception_handler(unheard)
    warnings.showwarning = warn
    guards.install()
    try:
        value = loop.run_until_complete(api.run(script))
        gc.collect()  # Only this brings out the work that nothing awaited.
        if left := sum(not task.cancelling() for task in asyncio.all_tasks(loop)):
            text = f"{script['source']}: it ended with {left} of its tasks unfinished; await or cancel them"
            channel.send("failure", kind="failed", text=text)
        channel.send("end", value=value)
    except BaseException as error:
        channel.send("end", failure=api.explained(error, script["source"]))
    os._exit(0)  # Threads and tasks that the script has left must not keep it alive.
