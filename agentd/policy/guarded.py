"""Wrap a tool, so that the permission chain decides each call before it runs and hooks see its result."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from agentd.agent.tool import AnyTool, Done, ToolError, ToolInput, Wrapper, current_call
from agentd.invalid import validation_text
from agentd.policy.hooks import HookResult

Input = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """A tool call that awaits a decision. Its callbacks take the input, since a hook may rewrite that."""

    tool: str
    input: Input
    read_only: Callable[[Input], bool]
    """Returns whether the call changes nothing, or raises ToolError if the input is not valid."""
    preview: Callable[[Input], str]
    """Returns the command or diff that the user is shown when they are asked."""
    context: list[str] = field(default_factory=list)
    """The texts that hooks want the model to be told with the result."""
    rewritten: bool = False


class Guarded(Wrapper):
    def __init__(
        self,
        tool: AnyTool,
        decide: Callable[[Call], Awaitable[Input]],
        fire: Callable[[str, Mapping[str, Any]], Awaitable[HookResult]],
    ) -> None:
        super().__init__(tool)
        self._decide = decide
        self._fire = fire

    async def run(self, arguments: ToolInput) -> str | Done:
        tool = self.tool
        call = Call(
            self.name,
            arguments.model_dump(exclude_unset=True),
            lambda given: tool.read_only(self._valid(given)) or tool.traits.harmless,
            lambda given: tool.preview(self._valid(given)),
        )
        given = await self._decide(call)
        arguments = self._valid(given)
        restore = tool.restorer(arguments)
        fields = {"tool_name": self.name, "tool_input": given, "tool_use_id": current_call.get()}
        try:
            output = await tool.run(arguments)
        except ToolError as error:
            failed = await self._fire("PostToolUseFailure", {**fields, "error": str(error)})
            failed.raise_if_halted("PostToolUseFailure")
            raise ToolError(_with_feedback(str(error), call, failed)) from error

        text = output.text if isinstance(output, Done) else output
        after = await self._fire("PostToolUse", {**fields, "tool_response": text})
        try:
            if after.rollback and restore:
                restore()
                raise ToolError(_with_feedback("A hook rolled this edit back. The file is as it was.", call, after))
        finally:
            after.raise_if_halted("PostToolUse")
        if after.rollback and not tool.read_only(arguments):
            text += f"\n\nA hook wants this undone, but {self.name} cannot be rolled back. Undo it yourself."
        return output if isinstance(output, Done) else _with_feedback(text, call, after)

    def _valid(self, given: Input) -> ToolInput:
        try:
            return self.input_model.model_validate(given)
        except ValidationError as error:
            raise ToolError(validation_text(error)) from error


def from_hooks(context: Iterable[str]) -> list[str]:
    return [f"From the user's hook: {text}" for text in context if text]


def _with_feedback(text: str, call: Call, after: HookResult) -> str:
    objection = [after.reason] if after.decision == "deny" or after.rollback else []
    return "\n\n".join([text, *from_hooks([*call.context, *objection, *after.context])])
