"""Call one handler: a command, an HTTP endpoint or a model."""

from __future__ import annotations

import asyncio
import json
import re
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agentd.policy.hooks.commands import PROJECT_VARIABLES, HookRunner
from agentd.policy.hooks.replies import (
    MAX_REPLY_BYTES,
    HookResult,
    NoAnswer,
    blocked,
    combine,
    failed,
    read_exit,
    read_reply,
)
from agentd.policy.paths import PathView, Places, below
from agentd.secrets import mask, mask_all
from agentd.settings.hooks import AgentHandler, CommandHandler, Handler, HttpHandler, PromptHandler
from agentd.settings.tool_traits import traits_of

Judge = Callable[[str, bool, str | None], Awaitable[tuple[bool, str] | None]]
"""A judge takes a prompt, whether tools may be used, and a model. It returns (ok, reason), or None for no answer."""

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")


@dataclass(frozen=True)
class HookContext:
    """What handlers need from the agent whose event they handle."""

    session_id: str
    transcript_path: str
    places: Places
    env: Mapping[str, str]
    judge: Judge
    matches: Callable[[str, str, Mapping[str, Any]], bool]
    """Returns whether a permission rule matches a tool and its input."""
    hook_runner: Callable[[], Awaitable[HookRunner]]
    """Returns the runner of commands. It may have to prepare a worktree, so call it only to run a command."""


async def call(
    handler: Handler, context: HookContext, hook_runner: HookRunner | None, event: str, payload: Mapping[str, Any]
) -> HookResult:
    """Run one handler and return its result. A command handler needs a `hook_runner`."""
    by = name_of(handler, event)
    folder = hook_runner.folder(handler) if hook_runner and isinstance(handler, CommandHandler) else context.places.root
    payload = {**payload, "cwd": str(folder), "transcript_path": context.transcript_path}
    field = traits_of(payload.get("tool_name", "")).path_field
    if field and isinstance(path := payload["tool_input"].get(field), str):
        payload["tool_input"] = {**payload["tool_input"], field: _absolute(path, folder, context.places)}
    try:
        async with asyncio.timeout(handler.timeout):
            match handler:
                case CommandHandler():
                    assert hook_runner is not None
                    result = await _run(handler, context, hook_runner, event, payload)
                case HttpHandler():
                    result = read_reply(event, by, await _post(handler, context, payload))
                case _:
                    ok, reason = await _judge(handler, context, payload)
                    result = HookResult() if ok else blocked(event, by, reason)
    except TimeoutError:
        return failed(event, by, f"took more than {handler.timeout:g} s")
    except NoAnswer as error:
        return failed(event, by, str(error))
    except Exception as error:  # Whatever a hook does, the agent's work goes on.
        return failed(event, by, f"could not run: {error}")
    if field and (rewrite := result.updated_input) and isinstance(path := rewrite.get(field), str):
        # Each handler may see the worktree at another path, so only a relative path means the same to the tools.
        inside = below(path, str(folder))
        return replace(result, updated_input={**rewrite, field: path if inside is None else inside or "."})
    return result


def name_of(handler: Handler, event: str) -> str:
    """Name a handler for a message."""
    if isinstance(handler, HttpHandler):  # Only the host is shown, since the rest of an address can hold a token.
        return f"{event} hook at " + urlsplit(handler.url).netloc.rpartition("@")[2]
    words = handler.words if isinstance(handler, CommandHandler) else [handler.prompt]
    text = " ".join(mask(" ".join(words)).split())
    return f"{event} hook `{text[:57]}...`" if len(text) > 60 else f"{event} hook `{text}`"


def _absolute(path: str, folder: Path, places: Places) -> str:
    """Return a path in the repository, however the model spelled it, as an absolute path under `folder`."""
    if "\0" in path:
        return path
    view = PathView(places)
    written = view.locate_input(path).written
    inside = view.inside(written)
    return written if inside is None else str(folder / inside)


def _environment(context: HookContext) -> dict[str, str]:
    return {name: value for name, value in context.env.items() if not name.upper().startswith("ANTHROPIC_")}


async def _run(
    handler: CommandHandler, context: HookContext, hook_runner: HookRunner, event: str, payload: Mapping[str, Any]
) -> HookResult:
    finished = await hook_runner.run(handler, payload, _environment(context))
    if finished.stopped_at:
        raise NoAnswer(f"was stopped at {finished.stopped_at}")
    if finished.exit_code is None:
        raise TimeoutError
    by = name_of(handler, event)
    if not (cause := hook_runner.failure_cause(handler, finished, context.env)):
        return read_exit(event, by, finished)
    reply = read_reply(event, by, finished.stdout, plain_is_context=finished.exit_code == 0)
    return combine([failed(event, by, f"could not run: {cause}"), reply.without_grants()])


async def _post(handler: HttpHandler, context: HookContext, payload: Mapping[str, Any]) -> str:
    import httpx2  # It is slow to load, and few projects have such a hook.

    env = _environment(context) | dict.fromkeys(PROJECT_VARIABLES, payload["cwd"])
    allowed = {name: env.get(name, "") for name in handler.allowed_env_vars}
    headers = httpx2.Headers({"content-type": "application/json"})
    for name, value in handler.headers.items():
        headers[name] = _VARIABLE.sub(lambda found: allowed.get(found[1] or found[2], ""), value).strip()
    headers["accept-encoding"] = "identity"  # A compressed reply could unpack to any size.
    verify = ssl.create_default_context(cafile=env["SSL_CERT_FILE"]) if env.get("SSL_CERT_FILE") else True
    body = bytearray()
    try:
        async with (
            httpx2.AsyncClient(verify=verify, trust_env=False, follow_redirects=False, timeout=None) as client,
            client.stream("POST", handler.url, headers=headers, content=json.dumps(payload)) as response,
        ):
            if not response.is_success:
                raise NoAnswer(f"answered with status {response.status_code}")
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise NoAnswer(f"answered with more than {MAX_REPLY_BYTES >> 20} MiB")
    except httpx2.LocalProtocolError as error:  # Its message would quote the header's value.
        raise NoAnswer("has a header that HTTP does not allow") from error
    except httpx2.HTTPError as error:
        raise NoAnswer(f"could not be reached: {str(error) or type(error).__name__}") from error
    return body.decode(errors="replace")


async def _judge(
    handler: PromptHandler | AgentHandler, context: HookContext, payload: Mapping[str, Any]
) -> tuple[bool, str]:
    # The event becomes one line with no closing tag, so that nothing in it can pass for a part of the prompt.
    # It is masked first, since JSON's escapes would hide a secret.
    data = json.dumps(mask_all(dict(payload))).replace("</", "<\\/")
    template = handler.prompt if "$ARGUMENTS" in handler.prompt else f"{handler.prompt}\n\n$ARGUMENTS"
    answer = await context.judge(template.replace("$ARGUMENTS", data), handler.type == "agent", handler.model)
    if answer is None:
        raise NoAnswer("got no answer from the model")
    return answer
