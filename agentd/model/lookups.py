"""Look credentials up in a child process, and remember them until they expire or a server refuses them."""

from __future__ import annotations

import asyncio
import json
import math
import os
import signal
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from dataclasses import dataclass, replace

from agentd.model.endpoint import Endpoint, Lookup
from agentd.model.messages import ModelError
from agentd.secrets import mask

LOOKUP_SECONDS = 30
_MAX_OUTPUT_BYTES = 1 << 16
_EXPIRY_MARGIN_SECONDS = 30


@dataclass
class _Found:
    endpoint: Endpoint
    expires: float
    was_refused: bool = False


class Lookups:
    def __init__(self) -> None:
        self._found: dict[Endpoint, _Found] = {}
        self._running: dict[Endpoint, asyncio.Task[None]] = {}

    async def complete(self, endpoint: Endpoint) -> Endpoint:
        """Return the endpoint with its credentials. Jobs share a lookup, so a password manager asks only once."""
        if endpoint.lookup is None:
            return endpoint
        found = self._found.get(endpoint)
        if found is None or found.was_refused or found.expires <= time.time():
            if endpoint not in self._running:
                was_refused = found is not None and found.was_refused
                task = asyncio.create_task(self._look_up(endpoint, endpoint.lookup, was_refused=was_refused))
                self._running[endpoint] = task
                task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())  # Nobody may be waiting.
            await asyncio.shield(self._running[endpoint])
        return self._found[endpoint].endpoint

    def note_refusal(self, endpoint: Endpoint, refused: Endpoint) -> None:
        """Have the credentials looked up again, unless another job has already replaced them."""
        if (found := self._found.get(endpoint)) and found.endpoint == refused:
            found.was_refused = True

    async def _look_up(self, endpoint: Endpoint, lookup: Lookup, *, was_refused: bool) -> None:
        try:
            variables, expires = await _ask_child(lookup, was_refused=was_refused)
        except (OSError, ValueError) as error:
            raise ModelError("credentials", f"no credentials came from {endpoint.source}: {error}") from error
        finally:
            del self._running[endpoint]
        usable = replace(lookup.complete(variables), source=endpoint.source, stall_seconds=endpoint.stall_seconds)
        if usable.problem:
            raise ModelError("credentials", usable.problem)
        self._found[endpoint] = _Found(usable, expires - _EXPIRY_MARGIN_SECONDS)


async def _ask_child(lookup: Lookup, *, was_refused: bool) -> tuple[dict[str, str], float]:
    """Return the credentials as environment variables, and the time at which they expire."""
    if lookup.kind == "helper":
        words = (await _output(["/bin/sh", "-c", lookup.argument], lookup)).split()
        if len(words) != 1:
            raise ValueError("it printed more than a key" if words else "it printed nothing")
        return {"ANTHROPIC_API_KEY": words[0]}, math.inf
    # With -E, a project's PYTHONPATH cannot put its own code into the process that holds the key.
    command = [sys.executable, "-E", "-P", "-m", "agentd.model.chains", lookup.kind, lookup.argument]
    found = json.loads(await _output([*command, "--refused"] if was_refused else command, lookup))
    return found["variables"], math.inf if found["expires"] is None else found["expires"]


async def _output(command: list[str], lookup: Lookup) -> str:
    # It runs outside the checkout, where a branch could supply a script, and without a hook's GIT_DIR and the like.
    env = {name: value for name, value in lookup.env.items() if not name.startswith("GIT_")}
    child = await asyncio.create_subprocess_exec(
        *command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=env, cwd=env.get("HOME") or "/", start_new_session=True
    )
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            output, errors = await asyncio.gather(_read(child.stdout), _read(child.stderr))
            status = await child.wait()
    except (TimeoutError, ValueError, asyncio.CancelledError) as error:
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        if isinstance(error, TimeoutError):
            raise ValueError(f"it gave no answer in {LOOKUP_SECONDS} seconds") from error
        raise
    if status:
        last_line = mask(errors.strip().rpartition("\n")[2])[:400]
        raise ValueError(last_line or f"it exited with status {status}")
    return output


async def _read(stream: asyncio.StreamReader | None) -> str:
    assert stream
    try:
        await stream.readexactly(_MAX_OUTPUT_BYTES)
    except asyncio.IncompleteReadError as ended:
        return ended.partial.decode("utf-8-sig", errors="replace")
    raise ValueError(f"it printed over {_MAX_OUTPUT_BYTES >> 10} KiB")
