"""The daemon's model clients: the SDK loads once, off the event loop, and each server's model list is cached."""

from __future__ import annotations

import asyncio
import hashlib
import json
import time
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from agentd.importing import import_large
from agentd.model.catalog import ModelInfo, choose, fallback_for, is_claude, offered_by
from agentd.model.endpoint import Endpoint
from agentd.model.lookups import Lookups
from agentd.model.messages import Model, ModelError, Reply, Request
from agentd.model.requests import BodyEncoder
from agentd.protocol import Text, Usage

if TYPE_CHECKING:
    from agentd.model.client import SdkClient

_LIST_LIFETIME_SECONDS = 24 * 3600
_RETRY_LIST_SECONDS = 300
_KEPT_CLIENTS = 8


class Connections:
    def __init__(self, cache_folder: Path) -> None:
        self.lookups = Lookups()
        self._folder = cache_folder
        self._clients: dict[Endpoint, asyncio.Future[SdkClient]] = {}
        self._lists: dict[Endpoint, tuple[float, list[ModelInfo]]] = {}

    async def client(self, endpoint: Endpoint) -> SdkClient:
        if endpoint.problem:
            raise ModelError("credentials", endpoint.problem)
        endpoint = await self.lookups.complete(endpoint)
        if endpoint not in self._clients:
            if len(self._clients) >= _KEPT_CLIENTS:
                del self._clients[next(iter(self._clients))]
            self._clients[endpoint] = asyncio.ensure_future(asyncio.to_thread(_connect, endpoint))
        try:
            return await asyncio.shield(self._clients[endpoint])
        except ModelError:
            self._clients.pop(endpoint, None)  # The user may mend the cause, such as a missing certificate file.
            raise

    async def model(self, endpoint: Endpoint, name: str) -> Model:
        client = await self.client(endpoint)
        listed = await self._listed(client)
        info = choose(name, listed)
        other = fallback_for(info, listed)
        fallback = _ConnectedModel(self, endpoint, other, client.lacks[other.id]) if other else None
        return _ConnectedModel(self, endpoint, info, client.lacks[info.id], fallback)

    async def _listed(self, client: SdkClient) -> list[ModelInfo]:
        endpoint = client.endpoint
        if endpoint.provider != "anthropic":
            return offered_by(endpoint.provider)
        expires, listed = self._lists.get(endpoint, (0.0, []))
        if expires > time.time():
            return listed
        file = self._folder / f"models-{hashlib.sha256(endpoint.url.encode()).hexdigest()[:16]}.json"
        with suppress(OSError, ValueError, TypeError):
            listed = [ModelInfo(**fields) for fields in json.loads(file.read_text())]
            expires = file.stat().st_mtime + _lifetime(listed)
        if expires <= time.time():
            expires = time.time() + _RETRY_LIST_SECONDS
            # Many servers have no Models API. Any real trouble shows in the request that follows.
            with suppress(ModelError, OSError):
                listed = await client.models()
                expires = time.time() + _lifetime(listed)
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                file.write_text(json.dumps([asdict(model) for model in listed]))
        self._lists[endpoint] = expires, listed
        return listed


@dataclass(frozen=True)
class _ConnectedModel:
    """A model that asks for its client anew for each request, since credentials may expire during a job."""

    connections: Connections
    endpoint: Endpoint
    info: ModelInfo
    lacks: set[str]
    fallback: Model | None = None
    encoder: BodyEncoder = field(default_factory=BodyEncoder)

    async def stream(self, request: Request) -> AsyncGenerator[Text | Usage | Reply]:
        from agentd.model.client import SdkModel

        for may_renew in (self.endpoint.lookup is not None, False):
            client = await self.connections.client(self.endpoint)
            client.lacks[self.info.id] = self.lacks  # A client for new credentials has not learnt this yet.
            try:
                async with aclosing(SdkModel(client, self.info, self.encoder).stream(request)) as stream:
                    async for item in stream:
                        yield item
                return
            except ModelError as error:
                if error.cause != "credentials" or not may_renew:
                    raise
                self.connections.lookups.note_refusal(self.endpoint, client.endpoint)


def _lifetime(listed: list[ModelInfo]) -> float:
    """Return for how long a list is valid. A local server may restart with another model or window at any time."""
    return _LIST_LIFETIME_SECONDS if any(map(is_claude, listed)) else 0


def _connect(endpoint: Endpoint) -> SdkClient:
    with ThreadPoolExecutor(1) as thread:
        thread.submit(import_large("agentd.model.certificates").system_certificates)
        import_large("agentd.model.client")
    from agentd.model.client import SdkClient

    return SdkClient(endpoint)
