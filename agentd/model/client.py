"""The Anthropic SDK behind the `Model` interface."""

from __future__ import annotations

import json
import re
import ssl
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, cast

import anthropic
import httpx2
from pydantic_core import to_json

from agentd.model.assembly import Assembly
from agentd.model.catalog import CLEAR_RESULTS, CLEAR_THINKING, DEFER, ModelInfo
from agentd.model.endpoint import Endpoint
from agentd.model.messages import Block, Cause, Message, ModelError, Reply, Request
from agentd.protocol import Text, Usage

_CLIENTS = {  # By name, as to touch a provider's class loads all of the SDK.
    "anthropic": "AsyncAnthropic",
    "bedrock": "AsyncAnthropicBedrockMantle",
    "vertex": "AsyncAnthropicVertex",
    "foundry": "AsyncAnthropicFoundry",
}
_CACHED = {"cache_control": {"type": "ephemeral"}}
_LIST_SECONDS = 10
_SHORTEST_KEY = 8  # Local servers take any dummy, and to hide an "x" would garble the message.
_WEB_PAGE = "with a web page, not as the Messages API does"
_EDITS_BETA = "context-management-2025-06-27"
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_CAPABILITIES = {
    CLEAR_RESULTS: ("context_management", CLEAR_RESULTS),
    CLEAR_THINKING: ("context_management", CLEAR_THINKING),
    DEFER: ("server_tools",),  # It has no entry of its own, and came with the server's tools.
    **{effort: ("effort", effort) for effort in _EFFORTS},
}
_MENTIONS = {CLEAR_RESULTS: "context.management|clear_t|beta", DEFER: "defer|tool.reference"}
_VAGUE_OBJECTION = "extra|unknown|unexpected|unrecogni|unsupported|not (supported|permitted|allowed)"
_OVERFLOW = "prompt is too long|exceeds? (the available )?context (limit|size)|maximum context length"
_WINDOW = r"(?:> |n_ctx\W+|context size \(|context length is )(\d{4,})"
_PROMPT_TOKENS = r"(?:too long: |limit: |n_prompt_tokens\W+|request \()(\d+)"


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.lacks: defaultdict[str, set[str]] = defaultdict(set)
        if not (endpoint.key.isascii() and endpoint.key.isprintable()):
            raise ModelError("credentials", "the API key holds characters that no key has")
        if not all(name.isascii() and f"{name}{value}".isprintable() for name, value in endpoint.headers):
            raise ModelError("request", "ANTHROPIC_CUSTOM_HEADERS holds characters that no header has")
        try:
            verify = ssl.create_default_context(cafile=endpoint.certificates) if endpoint.certificates else True
            http = anthropic.DefaultAsyncHttpxClient(
                proxy=endpoint.proxy, verify=verify, trust_env=False, event_hooks={"response": [self._note_server]}
            )
            self.sdk = _sdk(endpoint, http)
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise ModelError("request", f"cannot set up a connection to {endpoint.host}: {error}") from error
        # Headers given to the constructor are mixed with those in this process's environment, which is not the job's.
        self.sdk._custom_headers = dict(endpoint.headers)

    async def _note_server(self, response: httpx2.Response) -> None:
        # It closes a connection after a stream, having said that it would not, and the next request may be on its way.
        if response.headers.get("server") == "llama.cpp":
            self.sdk._custom_headers = {**self.sdk._custom_headers, "Connection": "close"}

    async def models(self) -> list[ModelInfo]:
        """The server's models that are not retired, active ones first and newest first."""
        with self.translated_errors():
            page = await self.sdk.get(  # `models.list` would load all of the SDK.
                "/v1/models", cast_to=object, options={"params": {"limit": 1000}, "timeout": _LIST_SECONDS}
            )
            # Other servers leave out or null most fields.
            listed: list[dict[str, Any]] = list(cast(Block, page)["data"])
            listed.sort(key=_preference, reverse=True)
            return [_model_info(model) for model in listed if model.get("lifecycle") != "retired"]

    @contextmanager
    def translated_errors(self, features: Sequence[str] = ()) -> Iterator[None]:
        """`features` are the optional ones that the request uses."""
        host, key = self.endpoint.host, self.endpoint.key
        try:
            yield
        except anthropic.APIStatusError as error:
            said = str(error.api_message or error.body or error.response.reason_phrase)
            message = said.replace(key, "[key]") if len(key) >= _SHORTEST_KEY else said
            message = _WEB_PAGE if _is_web_page(error.response) else " ".join(message.split())[:300]
            status = f"{error.status_code} " if error.status_code != 200 else ""
            failure = ModelError(
                _cause(error, said), f"{host} answered {status}{message}", _retry_after(error.response)
            )
            if failure.cause == "overflow":
                failure.tokens, failure.window = (_number(p, f"{said} {error.body}") for p in (_PROMPT_TOKENS, _WINDOW))
            elif failure.cause == "request":
                named = [feature for feature in features if re.search(_MENTIONS[feature], said, re.IGNORECASE)]
                failure.features = named or (features if re.search(_VAGUE_OBJECTION, said, re.IGNORECASE) else ())
            raise failure from error
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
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
    client: Client
    info: ModelInfo

    @property
    def lacks(self) -> set[str]:
        return self.client.lacks[self.info.id]

    async def stream(self, request: Request) -> AsyncGenerator[Text | Usage | Reply]:
        options = request.options
        features = [DEFER] if any(DEFER in tool for tool in request.tools) else []
        parameters: dict[str, Any] = {
            "model": self.info.id,
            "max_tokens": min(filter(None, (request.max_tokens, self.info.max_output, options.room))),
            "system": [{"type": "text", "text": request.system, **_CACHED}],
            "messages": _marked(request.messages, options.shared),
        }
        if request.tools:
            parameters["tools"] = request.tools
            if options.no_tools:
                parameters["tool_choice"] = {"type": "none"}
        if request.effort in self.info.features:
            parameters["output_config"] = {"effort": request.effort}
        headers = {}
        if options.edits:
            features.append(CLEAR_RESULTS)
            own = [value for name, value in self.client.endpoint.headers if name.lower() == "anthropic-beta"]
            headers["anthropic-beta"] = ",".join([*own, _EDITS_BETA])
            parameters["context_management"] = {"edits": options.edits}
        if self.info.thinks:
            parameters["thinking"] = {"type": "adaptive", "display": "summarized"}
        assembly = Assembly()
        with self.client.translated_errors(features):
            # `messages.create` would make a typed object of every event, only for us to take it apart again.
            async with await self.client.sdk.post(
                "/v1/messages",
                **_payload(self.client.endpoint, parameters | {"stream": True}),
                options={"headers": headers},
                cast_to=object,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            ) as events:
                if _is_web_page(events.response):
                    raise ModelError("connection", f"{self.client.endpoint.host} answered {_WEB_PAGE}")
                async for event in events:
                    for item in assembly.add(cast(Block, event)):
                        yield item
            yield assembly.reply()


def _payload(endpoint: Endpoint, body: dict[str, Any]) -> dict[str, Any]:
    """The SDK would copy the whole history, and encode it slowly. Only the providers' clients need to see inside."""
    if endpoint.provider == "anthropic":
        with suppress(ValueError):  # A tool's input may be nested deeper than this encoder goes.
            return {"content": to_json(body, inf_nan_mode="null")}
    return {"body": body}


def _sdk(endpoint: Endpoint, http: httpx2.AsyncClient) -> anthropic.AsyncAnthropic:
    arguments: dict[str, Any] = dict(endpoint.arguments) or {"api_key": endpoint.key}
    if "credentials" in arguments:
        arguments["credentials"] = _google_credentials(arguments["credentials"])
    if token := arguments.get("azure_ad_token_provider"):
        arguments["azure_ad_token_provider"] = lambda: token
    # With retries, the SDK would obey any `retry-after`, and miss errors inside a stream.
    arguments |= {"base_url": endpoint.url, "max_retries": 0, "open_telemetry": False, "http_client": http}
    # The providers' clients share `post` with the plain one, and are asked for nothing else.
    return cast(anthropic.AsyncAnthropic, getattr(anthropic, _CLIENTS[endpoint.provider])(**arguments))


def _google_credentials(text: str) -> object:
    """Only a key or a login. The other kinds of file fetch their secret from addresses or programs that they name."""
    from google.oauth2 import credentials, service_account

    loaders: dict[str, Callable[..., object]] = {
        "service_account": service_account.Credentials.from_service_account_info,
        "authorized_user": credentials.Credentials.from_authorized_user_info,
    }
    try:
        info = json.loads(text)
        return loaders[info["type"]](info, scopes=["https://www.googleapis.com/auth/cloud-platform"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        message = "the Google credentials file is neither a service account's key nor a user's login"
        raise ModelError("credentials", message) from error


def _marked(messages: Sequence[Message], shared: tuple[int, int]) -> list[Message]:
    """Cache marks: after the block that other requests share, and after the last two user turns.

    A mark looks back only 20 blocks, so the earlier turn's keeps a turn of many tool calls from missing the cache.
    """
    marked = list(messages)
    turns = [number for number, message in enumerate(messages) if message["role"] == "user"]
    for number, position in [shared if shared[0] in turns else (0, 0), *((number, -1) for number in turns[-2:])]:
        content = list(marked[number]["content"])
        content[position] = {**content[position], **_CACHED}
        marked[number] = {"role": "user", "content": content}
    return marked


def _preference(model: dict[str, Any]) -> tuple[bool, str]:
    return model.get("lifecycle") == "active", model.get("created_at") or ""


def _model_info(model: dict[str, Any]) -> ModelInfo:
    def supports(*path: str) -> bool:
        with suppress(KeyError, TypeError):
            return bool(reduce(getitem, path, model["capabilities"])["supported"])
        return False

    thinks = supports("thinking", "types", "adaptive")
    features = [feature for feature, path in _CAPABILITIES.items() if supports(*path)]
    window = model.get("max_input_tokens") or (model.get("meta") or {}).get("n_ctx")
    return ModelInfo(model["id"], model.get("line"), window, model.get("max_tokens"), thinks, features)


def _number(pattern: str, text: str) -> int | None:
    return int(found[1]) if (found := re.search(pattern, text)) else None


def _cause(error: anthropic.APIStatusError, message: str) -> Cause:
    """An error inside a stream has status 200, so its type counts as much as the status."""
    status, kind = error.status_code, str(error.type)
    if status == 402 or kind == "billing_error" or "spend_limit" in (error.error_code or ""):
        return "spend_cap"
    if status == 429 or kind == "rate_limit_error":
        return "rate_limit"
    if status in (401, 403) or kind in ("authentication_error", "permission_error"):
        return "credentials"
    if status == 413 or kind == "exceed_context_size_error" or re.search(_OVERFLOW, message):
        return "overflow"
    if "bound to a different conversation" in message:
        return "thinking"
    if status >= 500 or status == 408 or (status == 200 and kind != "invalid_request_error"):
        return "server"
    return "request"


def _is_web_page(response: httpx2.Response) -> bool:
    return "html" in response.headers.get("content-type", "")


def _retry_after(response: httpx2.Response) -> float | None:
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if (seconds := float(response.headers[header]) * unit) >= 0:
                return seconds
    return None
