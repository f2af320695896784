"""Deferred tools: the model sees only their names, until it loads them with ToolSearch.

A server that supports `defer_loading` gets every definition at once, and later a reference to each tool that is loaded.
Any other server gets a definition only once it is loaded, which invalidates the prompt cache.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pydantic import Field

from agentd.agent.state import TOOL_SEARCH, Agent, Conversation, blocks
from agentd.agent.token_count import size
from agentd.agent.tool import AnyTool, Tool, ToolError, ToolInput, definition
from agentd.model.catalog import DEFER
from agentd.model.messages import Block, Message, offers

MAX_FOUND = 5
MAX_SELECTED = 20

_LOADED = "Loaded, and ready to be called: "
_LISTED_IN_FULL = 12
_LIST_CHARS = 12_000
_NOISE_TOKENS = 1000


class ToolSearchInput(ToolInput):
    query: str = Field(min_length=1, max_length=2000, description="Keywords, or `select:name,name` for exact names.")


class ToolSearch(Tool[ToolSearchInput]):
    name = TOOL_SEARCH
    input_model = ToolSearchInput

    def __init__(self, deferred: Sequence[AnyTool]) -> None:
        self._tools = {tool.name: tool for tool in deferred}

    def describe(self) -> str:
        names = "\n".join(_listed(list(self._tools)))
        if len(names) > _LIST_CHARS:
            names = names[:_LIST_CHARS].rpartition(",")[0] + ", and more that keywords find."
        return f"Load more tools, so that you can call them. These can be loaded:\n{names}"

    async def run(self, arguments: ToolSearchInput) -> str:
        query = arguments.query.strip()
        if query.startswith("select:") or query in self._tools:
            names = list(dict.fromkeys(re.findall(r"[^\s,]+", query.removeprefix("select:"))))
            if len(names) > MAX_SELECTED:
                raise ToolError(f"Load at most {MAX_SELECTED} tools at a time.")
            found = [name for name in names if name in self._tools]
        else:
            words = set(re.findall(r"[^\W_]+", query.lower()))
            scores = {name: _score(tool, words) for name, tool in self._tools.items()}
            best = max(scores.values())
            found = sorted((name for name in scores if scores[name] * 2 > best), key=lambda name: -scores[name])
            names = found = found[:MAX_FOUND]
        if not found:
            return f"No tool that can be loaded matches {query}. The description of {self.name} lists them."
        unknown = ", ".join(name for name in names if name not in found)
        return _LOADED + ", ".join(found) + (f"\nNot among those that can be loaded: {unknown}" if unknown else "")


def declare(agent: Agent, conversation: Conversation) -> None:
    """Bring the tools of a new or resumed conversation in line with the agent's, and with what its server can do."""
    known = {tool["name"] for tool in conversation.tools}
    if not offers(agent.model, DEFER) and any(tool.get("defer_loading") for tool in conversation.tools):
        resolve_references(conversation)
        conversation.tools = conversation.loaded_tools()
    if search := next((tool for tool in agent.tools if tool.name == TOOL_SEARCH), None):
        _append(conversation, [search])
        if offers(agent.model, DEFER):
            missing = [tool for tool in agent.tools if tool.deferred and tool.name not in known]
            added = [{**definition(tool), "defer_loading": True} for tool in missing]
            conversation.tools = [*conversation.tools, *added]


def catch_up(agent: Agent, conversation: Conversation) -> None:
    """Show a resumed conversation the tools that it did not have before. That invalidates the prompt cache once."""
    search = next((tool for tool in agent.tools if tool.name == TOOL_SEARCH), None)
    _append(conversation, [tool for tool in agent.tools if not (tool.deferred and search)])
    if search:
        listed = next(tool["description"] for tool in conversation.tools if tool["name"] == TOOL_SEARCH)
        # The list changes only for new names, so that an MCP server that comes and goes keeps the cache valid.
        if not set(search.describe().replace(",", " ").split()) <= set(listed.replace(",", " ").split()):
            conversation.tools = [
                definition(search) if tool["name"] == TOOL_SEARCH else tool for tool in conversation.tools
            ]
            conversation.rewrite(conversation.messages)


def load(agent: Agent, conversation: Conversation) -> None:
    """Load the tools that the last turn found with ToolSearch, or called without searching for them."""
    called = {call["id"]: call["name"] for call in blocks(conversation.messages[-2:], "tool_use")}
    wanted = set(called.values())
    for result in conversation.fresh_results():
        call, text = result["tool_use_id"], result["content"]
        if called.get(call) == TOOL_SEARCH and isinstance(text, str) and text.startswith(_LOADED):
            listed, _, remarks = text.removeprefix(_LOADED).partition("\n")
            names = listed.split(", ")
            wanted.update(names)
            deferred = (tool["name"] for tool in conversation.tools if tool.get("defer_loading"))
            if held := [name for name in deferred if name in names]:
                conversation.amend(call, [{"type": "tool_reference", "tool_name": name} for name in held])
                conversation.tell(remarks.strip())  # A result cannot hold both references and text, such as a hook's.
                conversation.recount()
    _append(conversation, [tool for tool in agent.tools if tool.deferred and tool.name in wanted])


def resolve_references(conversation: Conversation) -> None:
    """Turn the tools that references loaded into plain tools, so that they no longer depend on any message."""
    used = {tool["name"] for tool in conversation.loaded_tools()}
    used |= {call["name"] for call in blocks(conversation.messages, "tool_use")}
    conversation.tools = [
        {key: value for key, value in tool.items() if key != "defer_loading" or tool["name"] not in used}
        for tool in conversation.tools
    ]
    conversation.rewrite(map(_without_references, conversation.messages))


def was_ignored(conversation: Conversation, tokens: int) -> bool:
    """Return whether the server's token count shows that it loaded the deferred definitions after all."""
    loaded = {tool["name"] for tool in conversation.loaded_tools()}
    deferred = sum(size(tool) for tool in conversation.tools if tool["name"] not in loaded)
    expected = conversation.token_count.tokens
    return deferred > expected + _NOISE_TOKENS and 0.8 * deferred < tokens - expected < 2 * deferred + expected


def _append(conversation: Conversation, tools: Sequence[AnyTool]) -> None:
    known = {tool["name"] for tool in conversation.tools} if tools else set()
    if missing := [definition(tool) for tool in tools if tool.name not in known]:
        conversation.tools = [*conversation.tools, *missing]
        conversation.rewrite(conversation.messages)


def _without_references(message: Message) -> Message:
    def plain(block: Block) -> Block:
        if block["type"] != "tool_result" or isinstance(block["content"], str):
            return block
        return {**block, "content": _LOADED + ", ".join(part["tool_name"] for part in block["content"])}

    return {"role": message["role"], "content": [plain(block) for block in message["content"]]}


def _listed(names: Sequence[str]) -> Iterator[str]:
    """List tool names. The tools of one server share a line and their prefix."""
    groups = defaultdict(list)
    for name in names:
        groups[found[0] if (found := re.match(r"mcp__.+?__", name)) else ""].append(name)
    for prefix, group in groups.items():
        if prefix and len(group) > _LISTED_IN_FULL:
            yield f"{prefix} followed by one of: {', '.join(name.removeprefix(prefix) for name in group)}"
        else:
            yield ", ".join(group)


def _score(tool: AnyTool, words: set[str]) -> int:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tool.name)
    score = 0
    for weight, text in ((4, f"{tool.name} {spaced}"), (3, tool.search_hint), (2, tool.describe())):
        whole = set(re.findall(r"[^\W_]+", text := text.lower()))
        score += weight * sum(
            2 if word in whole else len(word) > 3 and word.removesuffix("s") in text for word in words
        )
    return score
