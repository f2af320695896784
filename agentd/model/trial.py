"""Try a key before it is stored."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from agentd.errors import AgentdError
from agentd.model.catalog import ModelInfo, choose
from agentd.model.endpoint import Endpoint
from agentd.model.messages import Message, ModelError, Request

_TRIAL_SECONDS = 30
_UNREACHABLE = "The key was not stored. Check the network, and ANTHROPIC_BASE_URL or `baseUrl`."


def try_key(endpoint: Endpoint, model_name: str) -> str | None:
    """Raise if the key is refused or cannot be tried. Return any other error, such as an overload, as text."""
    try:
        asyncio.run(asyncio.wait_for(_say_hello(endpoint, model_name), _TRIAL_SECONDS))
    except TimeoutError as error:
        raise AgentdError(f"{endpoint.route} gave no answer in {_TRIAL_SECONDS} seconds", _UNREACHABLE) from error
    except ModelError as error:
        if error.cause == "credentials":
            hint = "The key was not stored. Get one from the Claude Console: a Claude subscription is not an API key."
            raise AgentdError(str(error), hint) from error
        if error.cause == "connection" or error.status is None:
            raise AgentdError(str(error), _UNREACHABLE) from error
        return str(error)
    return None


async def _say_hello(endpoint: Endpoint, model_name: str) -> None:
    """Ask for a few tokens. The list of models proves nothing, since some servers show it to anyone."""
    from agentd.model.client import SdkClient, SdkModel

    client = SdkClient(endpoint)
    async with client.sdk:
        listed: list[ModelInfo] = []
        with suppress(ModelError):
            listed = await client.models()
        hello = Message(role="user", content=[{"type": "text", "text": "Say OK."}])
        request = Request("This is a connection test.", tools=[], messages=[hello], max_tokens=16)
        async for _ in SdkModel(client, choose(model_name, listed)).stream(request):
            pass
