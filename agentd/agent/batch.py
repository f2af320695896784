"""Run the tool calls of one reply in order. Consecutive calls that cannot disturb each other run at the same time."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from pydantic import ValidationError

from agentd.agent.tool import AnyTool, Done, ToolError, ToolInput, current_call
from agentd.errors import AgentdError
from agentd.invalid import validation_text
from agentd.model.messages import ToolCall, sendable
from agentd.protocol import ToolAnswered, ToolCalled
from agentd.secrets import mask

MAX_RESULT_CHARS = 100_000

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    text: str
    is_error: bool = False
    ends_work: bool = False

    def event(self) -> ToolAnswered:
        return ToolAnswered(call=self.call.id, tool=self.call.name, text=self.text, is_error=self.is_error)


@dataclass(frozen=True)
class _Valid:
    call: ToolCall
    tool: AnyTool
    arguments: ToolInput


async def run_calls(
    calls: Sequence[ToolCall],
    tools: Sequence[AnyTool],
    at_once: int,
    on_result: Callable[[ToolResult], None] = lambda _: None,
) -> AsyncGenerator[ToolCalled | ToolResult]:
    """Run the calls and yield their results in order. `on_result` gets a result as soon as it is there."""
    places = asyncio.Semaphore(at_once)

    async def run(call: _Valid | ToolResult) -> ToolResult:
        on_result(result := await _run(call, places))
        return result

    for together, neighbours in groupby((_validate(call, tools) for call in calls), _concurrent):
        for batch in [list(neighbours)] if together else [[checked] for checked in neighbours]:
            for checked in batch:
                yield ToolCalled(call=checked.call.id, tool=checked.call.name, input=checked.call.input)
            tasks = [asyncio.create_task(run(checked)) for checked in batch]
            try:
                for task in tasks:
                    yield await task
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)


def _validate(call: ToolCall, tools: Sequence[AnyTool]) -> _Valid | ToolResult:
    """Return the call with its tool and its parsed input, or else the error that answers it."""
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        names = ", ".join(tool.name for tool in tools if not tool.deferred)
        return ToolResult(call, f"There is no tool named {call.name}. The tools are: {names}.", is_error=True)
    if call.input is None:
        tool.on_broken_call()
        return ToolResult(call, "The input was not a whole JSON object, so nothing ran. Send it again.", is_error=True)
    try:
        return _Valid(call, tool, tool.input_model.model_validate(call.input))
    except ValidationError as error:
        problems = validation_text(error, limit=20)
        advice = [f"ToolSearch shows its schema: select:{call.name}"] if tool.deferred else []
        return ToolResult(call, "\n".join([f"Invalid input for {call.name}:", problems, *advice]), is_error=True)


def _concurrent(checked: _Valid | ToolResult) -> bool:
    return isinstance(checked, ToolResult) or checked.tool.concurrent(checked.arguments)


async def _run(checked: _Valid | ToolResult, places: asyncio.Semaphore) -> ToolResult:
    if isinstance(checked, ToolResult):
        return checked
    current_call.set(checked.call.id)
    try:
        async with places:
            output = await checked.tool.run(checked.arguments)
    except ToolError as error:
        return ToolResult(checked.call, _fit(str(error)), is_error=True)
    except AgentdError:
        raise
    except Exception as error:
        _log.exception("%s failed", checked.call.name)
        return ToolResult(checked.call, _fit(f"{checked.call.name} failed: {error!r}"), is_error=True)
    if isinstance(output, Done):
        return ToolResult(checked.call, _fit(output.text), ends_work=True)
    return ToolResult(checked.call, _fit(output))


def _fit(text: str) -> str:
    text = sendable(mask(text))
    if len(text) > MAX_RESULT_CHARS:
        return f"{text[:MAX_RESULT_CHARS]}\n[{len(text) - MAX_RESULT_CHARS:,} more characters not shown]"
    return text if text.strip() else "(no output)"
