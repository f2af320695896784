"""Keep a client informed while it waits for a job."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from agentd.jobs.job import Job
from agentd.jobs.render import approval_request
from agentd.jobs.session import ClientSession
from agentd.protocol import Asked, Logged, Notice, Progress, Responded

_REMIND_SECONDS = 0.5


@contextmanager
def watching(client: ClientSession, job: Job, *, every_event: bool) -> Iterator[None]:
    """Send a client the job's notices and requests, and either `every_event` or its status now and then."""
    began = time.monotonic()

    def unlogged(event: Progress | Asked) -> Logged:
        return Logged(job=job.id, seq=0, time=time.time(), event=event)

    def send(logged: Logged) -> None:
        if isinstance(logged.event, Asked):
            client.notify(logged.model_copy(update={"text": approval_request(logged.event.approval, client.style)}))
        elif every_event or isinstance(logged.event, Responded | Notice):
            client.notify(logged)

    async def remind() -> None:
        while True:
            await asyncio.sleep(_REMIND_SECONDS)
            client.notify(unlogged(Progress(message=job.status, seconds=time.monotonic() - began)))

    with ExitStack() as stack:
        if every_event:
            for logged in client.daemon.transcripts.read(job.id):
                send(logged)
        else:
            client.notify(unlogged(Progress(message=job.status)))  # So that the client knows what to cancel.
            for approval in client.daemon.approvals.pending():
                if approval.job == job.id:
                    send(unlogged(Asked(approval=approval)))
            stack.callback(asyncio.create_task(remind()).cancel)
        job.listeners.add(send)
        stack.callback(job.listeners.discard, send)
        yield
