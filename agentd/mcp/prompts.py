"""Fetch a server's prompt, which the user types as a command with arguments."""

from __future__ import annotations

import re
from collections.abc import Sequence

from agentd.agent.tool import ToolError
from agentd.errors import UsageError
from agentd.mcp.listing import ServerListing, block_text, capped

MAX_PROMPT_CHARS = 100_000
_WORD = re.compile(r"""\s*(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+))""")


async def expand(listing: ServerListing, name: str, typed: str) -> str:
    prompt = listing.prompts[name]
    wanted = prompt.arguments or []
    values = _values([argument.name for argument in wanted], typed.strip())
    if missing := [argument.name for argument in wanted if argument.required and argument.name not in values]:
        usage = " ".join(
            argument.name.upper() if argument.required else f"[{argument.name.upper()}]" for argument in wanted
        )
        raise UsageError(f"/{name} needs {', '.join(missing)}", f"Type: /{name} {usage}")
    try:
        result = await listing.ask(lambda client: client.get_prompt(prompt.name, values), retry=True)
    except ToolError as error:
        raise UsageError(f"/{name}: {error}") from error
    parts = ["Assistant: " * (message.role == "assistant") + block_text(message.content) for message in result.messages]
    text = capped("\n\n".join(parts), MAX_PROMPT_CHARS)
    if not text:
        raise UsageError(f"/{name}: the server's prompt is empty")
    return text if wanted else f"{text}\n\n{typed}".strip()


def _values(names: Sequence[str], typed: str) -> dict[str, str]:
    """Give each name a word or a quoted phrase of the typed text. The last name takes all the rest."""
    values = {}
    for name in names:
        if not (word := _WORD.match(typed)):
            break
        rest = typed[word.end() :]
        values[name] = typed.strip() if rest and name == names[-1] else word[word.lastindex or 0]
        typed = rest
    return values
