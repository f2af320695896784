"""The Anthropic SDK behind the `Model` interface."""

from __future__ import annotations

import asyncio
import ssl
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import anthropic
import httpx2
import socksio

from agentd.model.assembly import Assembly
from agentd.model.catalog import EFFORT, ModelInfo, is_claude
from agentd.model.certificates import system_certificates
from agentd.model.endpoint import Endpoint
from agentd.model.listing import models_in
from agentd.model.messages import Block, Model, ModelError, Reply, Request
from agentd.model.providers import google_credentials
from agentd.model.rejections import WEB_PAGE, is_web_page, rejection
from agentd.model.requests import BETA_HEADER, BodyEncoder, body_of, features_of, headers_of
from agentd.protocol import Text, Usage

_T = TypeVar("_T")

_CLIENTS: dict[str, Callable[..., object]] = {
    "anthropic": anthropic.AsyncAnthropic,
    "bedrock": anthropic.AsyncAnthropicBedrock,
    "bedrock-mantle": anthropic.AsyncAnthropicBedrockMantle,
    "vertex": anthropic.AsyncAnthropicVertex,
    "foundry": anthropic.AsyncAnthropicFoundry,
}
_LIST_SECONDS = 10
_PATIENCE_FACTOR = 5
# Only connecting is limited here. A read timeout would take pings for progress.
_STREAM_TIMEOUT = httpx2.Timeout(None, connect=5)


class SdkClient:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.lacks: defaultdict[str, set[str]] = defaultdict(set)
        if not (endpoint.key.isascii() and endpoint.key.isprintable()):
            raise ModelError("credentials", "the API key holds characters that no key has")
        if not all(name.isascii() and f"{name}{value}".isprintable() for name, value in endpoint.headers):
            raise ModelError("request", "ANTHROPIC_CUSTOM_HEADERS holds characters that no header has")
        try:
            own = endpoint.certificates
            verify = ssl.create_default_context(cafile=own) if own else system_certificates()
            self._http = anthropic.DefaultAsyncHttpxClient(
                proxy=endpoint.proxy, verify=verify, trust_env=False, event_hooks={"response": [self._note_server]}
            )
            self.sdk = _sdk(endpoint, self._http)
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise ModelError("request", f"cannot set up a connection to {endpoint.route}: {error}") from error

    async def _note_server(self, response: httpx2.Response) -> None:
        # llama.cpp closes a connection after a stream without saying so, when the next request may be on its way.
        if response.headers.get("server") == "llama.cpp":
            self._http.headers["Connection"] = "close"

    async def models(self) -> list[ModelInfo]:
        with self.translated_errors():
            page = await self.sdk.get(  # `models.list` expects Anthropic's fields, and other servers have their own.
                "/v1/models", cast_to=object, options={"params": {"limit": 1000}, "timeout": _LIST_SECONDS}
            )
            return models_in(cast(Block, page))

    @contextmanager
    def translated_errors(self, features: Sequence[str] = ()) -> Iterator[None]:
        """Turn the libraries' errors into ModelError. `features` are the optional ones that the request uses."""
        host = self.endpoint.route
        try:
            yield
        except anthropic.APIStatusError as error:
            raise rejection(error, self.endpoint, features) from error
        except (anthropic.APIConnectionError, httpx2.HTTPError, socksio.SOCKSError) as error:
            detail = str(error.__cause__ or error) or type(error).__name__
            raise ModelError("connection", f"the connection to {host} failed: {detail}") from error
        except (anthropic.APIError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ModelError("connection", f"{host} did not answer as the Messages API does: {error!r}") from error
        except Exception as error:  # These libraries are extras, so their errors cannot be named here.
            if not type(error).__module__.startswith(("google.auth", "botocore")):
                raise
            raise ModelError("credentials", f"no request to {host} could be signed: {error}") from error


@dataclass(frozen=True)
class SdkModel:
    client: SdkClient
    info: ModelInfo
    encoder: BodyEncoder = field(default_factory=BodyEncoder)
    fallback: Model | None = None

    @property
    def lacks(self) -> set[str]:
        return self.client.lacks[self.info.id]

    async def stream(self, request: Request) -> AsyncGenerator[Text | Usage | Reply]:
        endpoint = self.client.endpoint
        if request.effort and (request.effort not in self.info.features or EFFORT in self.lacks):
            request = replace(request, effort=None)
        assembly = Assembly()
        is_local = not is_claude(self.info)  # Such a model may need minutes to read its prompt.
        with self.client.translated_errors(features_of(request)):
            # `messages.create` would make a typed object of every event, only for us to take it apart again.
            posting = self.client.sdk.post(
                "/v1/messages",
                **_payload(endpoint, body_of(request, self.info), self.encoder),
                options={"headers": headers_of(request, endpoint), "timeout": _STREAM_TIMEOUT},
                cast_to=object,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            may_be_slow = is_local
            async with await _unless_stalled(posting, endpoint, patient=may_be_slow) as events:
                if is_web_page(events.response):
                    raise ModelError("connection", f"{endpoint.route} answered {WEB_PAGE}")
                # The SDK passes no pings on, so they do not count as progress.
                while (event := await _unless_stalled(anext(events, None), endpoint, patient=may_be_slow)) is not None:
                    for item in assembly.add(cast(Block, event)):
                        yield item
                    may_be_slow = assembly.is_thinking or is_local
            yield assembly.reply()


async def _unless_stalled(step: Awaitable[_T], endpoint: Endpoint, *, patient: bool) -> _T:
    seconds = endpoint.stall_seconds * (_PATIENCE_FACTOR if patient else 1)
    try:
        async with asyncio.timeout(seconds):
            return await step
    except TimeoutError as error:
        message = f"the reply from {endpoint.route} made no progress for {seconds:g} seconds (see stallSeconds)"
        raise ModelError("connection", message) from error


def _payload(endpoint: Endpoint, body: dict[str, Any], encoder: BodyEncoder) -> dict[str, Any]:
    """Encode the body here, as the SDK would copy it and be slow. The providers' clients must rewrite it, though."""
    if endpoint.provider == "anthropic":
        with suppress(ValueError):  # A tool's input may be nested deeper than this encoder goes.
            return {"content": encoder.encode(body)}
    return {"body": body}


def _sdk(endpoint: Endpoint, http: httpx2.AsyncClient) -> anthropic.AsyncAnthropic:
    arguments: dict[str, Any] = dict(endpoint.arguments) or {"api_key": endpoint.key}
    if "credentials" in arguments:
        arguments["credentials"] = google_credentials(arguments["credentials"])
    if token := arguments.get("azure_ad_token_provider"):
        arguments["azure_ad_token_provider"] = lambda: token
    arguments["default_headers"] = {name: value for name, value in endpoint.headers if name.lower() != BETA_HEADER}
    # With retries, the SDK would obey any `retry-after`, and miss errors inside a stream.
    arguments |= {"base_url": endpoint.url, "max_retries": 0, "open_telemetry": False, "http_client": http}
    # The providers' clients share `post` with the plain one, and are asked for nothing else.
    return cast(anthropic.AsyncAnthropic, _CLIENTS[endpoint.provider](**arguments))
