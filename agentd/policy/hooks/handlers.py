"""Call one handler: a command, an HTTP endpoint or a model."""

from __future__ import annotations

import asyncio
import json
import os
import re
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agentd.policy import process
from agentd.policy.hooks.files import with_project_dir
from agentd.policy.hooks.replies import HookResult, NoAnswer, blocked, failed, read_exit, read_reply
from agentd.secrets import mask, mask_all
from agentd.settings.hooks import AgentHandler, CommandHandler, Handler, HttpHandler, PromptHandler

MAX_REPLY_BYTES = 1 << 20

Judge = Callable[[str, bool, str | None], Awaitable[tuple[bool, str] | None]]
"""Takes a prompt, whether tools may be used, and a model. Gives (ok, reason), or None if no answer could be had."""

_SHELL = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")


@dataclass(frozen=True)
class HookContext:
    session_id: str
    transcript_path: str
    cwd: Path
    project_dir: Path
    env: Mapping[str, str]
    judge: Judge
    matches: Callable[[str, str, Mapping[str, Any]], bool]
    """Whether a permission rule matches a tool and its input."""


async def call(handler: Handler, context: HookContext, event: str, payload: Mapping[str, Any]) -> HookResult:
    by = f"{event} hook {_name(handler)}"
    try:
        async with asyncio.timeout(handler.timeout):
            match handler:
                case CommandHandler():
                    return read_exit(event, by, await _run(handler, context, payload))
                case HttpHandler():
                    return read_reply(event, by, await _post(handler, context, payload))
                case _:
                    ok, reason = await _judge(handler, context, payload)
                    return HookResult() if ok else blocked(event, by, reason)
    except TimeoutError:
        return failed(event, by, f"took more than {handler.timeout:g} s")
    except NoAnswer as error:
        return failed(event, by, str(error))
    except Exception as error:  # Whatever a hook does, the agent's work goes on.
        return failed(event, by, f"could not run: {error}")


def _name(handler: Handler) -> str:
    if isinstance(handler, HttpHandler):  # The rest of an address can hold a token.
        return "at " + urlsplit(handler.url).netloc.rpartition("@")[2]
    words = [handler.command, *(handler.args or ())] if isinstance(handler, CommandHandler) else [handler.prompt]
    text = " ".join(mask(" ".join(words)).split())
    return f"`{text[:57]}...`" if len(text) > 60 else f"`{text}`"


def _environment(context: HookContext) -> dict[str, str]:
    env = {name: value for name, value in context.env.items() if not name.upper().startswith("ANTHROPIC_")}
    return env | dict.fromkeys(("CLAUDE_PROJECT_DIR", "AGENTD_PROJECT_DIR"), str(context.project_dir))


async def _run(handler: CommandHandler, context: HookContext, payload: Mapping[str, Any]) -> process.Finished:
    if handler.args is None:
        command = [_SHELL, "-c", handler.command]
    else:
        command = [with_project_dir(word, str(context.project_dir)) for word in (handler.command, *handler.args)]
    finished = await process.run(
        command,
        cwd=context.cwd,
        env=_environment(context),
        seconds=handler.timeout,
        limit=MAX_REPLY_BYTES,
        stdin=json.dumps(payload).encode() + b"\n",
    )
    if finished.exit_code is None:
        raise TimeoutError
    return finished


async def _post(handler: HttpHandler, context: HookContext, payload: Mapping[str, Any]) -> str:
    import httpx2  # Slow to load, and few projects have such a hook.

    env = _environment(context)
    allowed = {name: env.get(name, "") for name in handler.allowed_env_vars}
    headers = httpx2.Headers({"content-type": "application/json"})
    for name, value in handler.headers.items():
        headers[name] = _VARIABLE.sub(lambda found: allowed.get(found[1] or found[2], ""), value).strip()
    headers["accept-encoding"] = "identity"  # A compressed reply has no bound.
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
    # One line with no closing tag, so that nothing in the event can pass for a part of the prompt.
    # It is masked first, since JSON's escapes would hide a secret.
    data = json.dumps(mask_all(dict(payload))).replace("</", "<\\/")
    template = handler.prompt if "$ARGUMENTS" in handler.prompt else f"{handler.prompt}\n\n$ARGUMENTS"
    answer = await context.judge(template.replace("$ARGUMENTS", data), handler.type == "agent", handler.model)
    if answer is None:
        raise NoAnswer("got no answer from the model")
    return answer
