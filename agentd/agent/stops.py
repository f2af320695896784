"""Decide what the loop does next. An Outcome ends it, a Prompt is sent to the model, and None asks the model again."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import partial

from agentd.agent.batch import ToolResult
from agentd.agent.repeats import STOP_AT, STOP_IDLE_AT, WARN_AT, WARN_IDLE_AT
from agentd.agent.state import Agent, Conversation
from agentd.errors import AgentdError
from agentd.model.endpoint import CREDENTIALS_HINT
from agentd.model.messages import ModelError, Reply
from agentd.protocol import Outcome, Prompt
from agentd.terminal import counted

MAX_STRIKES = 3

_SMALLER = "Set contextWindow to the model's real window, so that less is sent at once."

_log = logging.getLogger(__name__)


def after_reply(reply: Reply, agent: Agent, conversation: Conversation) -> Reply | Outcome | Prompt | None:
    """Record the reply, and return it if its calls may run."""
    if agent.window:
        agent.window.measure(agent, conversation, reply)
    match reply.stop_reason:
        case "tool_use" | "end_turn" | "stop_sequence":
            conversation.strikes = 0
            conversation.hear(reply.content)
            return reply if reply.calls else _after_prose(reply, agent, conversation)
        case "pause_turn" | "compaction":
            conversation.hear(reply.content)
            return reply if reply.calls else None
        case "max_tokens":
            # Thinking that was cut short has no signature, and cannot be sent back.
            conversation.hear(
                [block for block in reply.content if block["type"] != "thinking" or block.get("signature")]
            )
            for call in reply.calls:
                conversation.answer(ToolResult(call, "Not run: the reply was cut off.", is_error=True))
            for tool in agent.tools:
                if any(call.name == tool.name for call in reply.calls):
                    tool.on_broken_call()
            conversation.max_tokens *= 2
            again = Prompt(text="Your reply was cut off at the output limit. Go on, in smaller steps.")
            return _strike(conversation, "the model's replies kept passing the output limit") or again
        case "schema_enforcement_failed":
            return _strike(conversation, "the model's replies kept breaking their schema")
        case "refusal":
            text = f"the model refused: {reply.stop_detail or 'it gave no reason'}"
            return Outcome(kind="refused", text=text, hint="Try another model, with --model or the `model` setting.")
        case "model_context_window_exceeded":
            text = "the conversation outgrew the model's context window"
            return None if agent.window else Outcome(kind="overflow", text=text, hint=_SMALLER)
        case other:
            return Outcome(kind="unusable", text=f"the model stopped for a reason unknown to agentd: {other}")


def after_tools(results: Sequence[ToolResult], conversation: Conversation) -> Outcome | Prompt | None:
    last = results[-1]
    all_worked = not any(result.is_error for result in results)
    if last.ends_work or (all_worked and any(result.ends_work for result in results)):
        return Outcome(kind="complete")
    repeats, tool = conversation.repeats.count_failures(results)
    idle_turns = conversation.repeats.count_idle(results)
    if repeats >= STOP_AT:
        return Outcome(kind="stuck", text=f"the model kept repeating a call to {tool} that failed")
    if idle_turns >= STOP_IDLE_AT:
        return Outcome(kind="stuck", text=f"the model kept repeating a call to {last.call.name}, with the same result")
    if repeats >= WARN_AT:
        return Prompt(
            text=f"You have now made this failing call, or nearly the same one, {repeats} times. "
            "Read the error and do something different, or you will be stopped."
        )
    if idle_turns >= WARN_IDLE_AT:
        return Prompt(
            text="You keep repeating calls whose results you already have. "
            "Do something different or finish, or you will be stopped."
        )
    return None


def after_failure(error: ModelError, agent: Agent, conversation: Conversation) -> Outcome | None:
    if error.cause == "thinking" and conversation.forget_thinking():
        return None
    return None if agent.window and agent.window.recovers(agent, conversation, error) else failure(error)


def no_room(text: str) -> Outcome:
    hint = "Send less at once, start anew, or check contextWindow and autoCompactWindow against the model's window."
    return Outcome(kind="overflow", text=text, hint=hint)


def failure(error: ModelError) -> Outcome:
    outcome = partial(Outcome, text=str(error), model_error=error.cause)
    match error.cause:
        case "rate_limit" | "server" | "connection":
            return outcome(kind="outage", hint="Try again later; `agentd doctor` tests the connection.")
        case "overflow":
            return outcome(kind="overflow", hint=_SMALLER)
        case "credentials":
            return outcome(kind="rejected", hint=CREDENTIALS_HINT)
        case "spend_cap":
            return outcome(kind="rejected", hint="Raise the spend limit of the key's workspace or organization.")
        case "request" if error.status == 404:
            hint = "The server does not know this model or path. Give a model's id, or opus, sonnet or haiku."
            return outcome(kind="rejected", hint=f"{hint} `agentd doctor` tests the address.")
        case "request" | "thinking":
            return outcome(kind="rejected", hint="Run `agentd doctor`.")


def crashed(error: Exception) -> Outcome:
    """Return the Outcome of work that ended with an exception."""
    if isinstance(error, AgentdError):
        return Outcome(kind="failed", text=error.message, hint=error.hint)
    _log.error("an agent failed", exc_info=error)
    return Outcome(kind="failed", text=f"internal error: {error!r}")


def out_of_turns(agent: Agent, conversation: Conversation) -> Outcome | None:
    if conversation.turns < agent.max_turns:
        return None
    text = f"an agent reached its ceiling of {counted(agent.max_turns, 'turn')}"
    return Outcome(kind="turns", text=text, hint="Raise budget.maxTurns or --max-turns.")


def _after_prose(reply: Reply, agent: Agent, conversation: Conversation) -> Outcome | Prompt | None:
    if agent.inbox and agent.inbox.has_messages():
        return None
    if agent.final_tool is None and reply.text:
        return Outcome(kind="complete", text=reply.text)
    if conversation.reminded:
        what = f"answered in prose instead of calling {agent.final_tool}" if reply.text else "gave an empty reply"
        return Outcome(kind="unusable", text=f"the model {what}", hint="Try again, or use a model that can call tools.")
    conversation.reminded = True
    if agent.final_tool is None:
        return Prompt(text="Your reply was empty. Go on, or say what you did.")
    for tool in agent.tools:
        if tool.name == agent.final_tool and reply.text:
            tool.on_prose(reply.text)
    return Prompt(text=f"Nobody reads your prose. Call {agent.final_tool} to finish.")


def _strike(conversation: Conversation, cause: str) -> Outcome | None:
    """Count a reply that could not be used, and give up after too many in a row."""
    conversation.strikes += 1
    return Outcome(kind="unusable", text=cause) if conversation.strikes >= MAX_STRIKES else None
