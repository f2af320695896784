"""Lifecycle hooks: run the handlers that the settings give for an event, and say what they decided."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Mapping
from typing import Any

from agentd.policy.hooks.files import named_files
from agentd.policy.hooks.handlers import HookContext, call
from agentd.policy.hooks.replies import HookResult, combine
from agentd.settings.hooks import CommandHandler, Handler
from agentd.settings.schema import Settings

__all__ = ["HookContext", "HookResult", "combine", "fire", "named_files"]

# The field that a matcher is compared with. Other events have none, and every group runs.
_SUBJECTS = {
    "PreToolUse": "tool_name",
    "PermissionRequest": "tool_name",
    "PostToolUse": "tool_name",
    "PostToolUseFailure": "tool_name",
    "SessionStart": "source",
    "SessionEnd": "reason",
    "SubagentStart": "agent_type",
    "SubagentStop": "agent_type",
    "PreCompact": "trigger",
    "PostCompact": "trigger",
}


async def fire(settings: Settings, context: HookContext, event: str, fields: Mapping[str, Any]) -> HookResult:
    """`fields` are the event's own. A handler's failure is part of the result and is never raised."""
    if not (handlers := _matching(settings, context, event, fields)):
        return HookResult()
    payload = {
        "session_id": context.session_id,
        "transcript_path": context.transcript_path,
        "cwd": str(context.cwd),
        "permission_mode": settings.permissions.default_mode,
        "hook_event_name": event,
        **fields,
    }
    awaited = []
    async with asyncio.TaskGroup() as group:
        for handler in handlers:
            answer = call(handler, context, event, payload)
            if isinstance(handler, CommandHandler) and handler.background:
                # On a loop of its own: Python 3.11's hangs if it is closed while a task is starting a process.
                threading.Thread(target=asyncio.run, args=(answer,), daemon=True).start()
            else:
                awaited.append(group.create_task(answer))
    return combine([each.result() for each in awaited])


def _matching(settings: Settings, context: HookContext, event: str, fields: Mapping[str, Any]) -> list[Handler]:
    def applies(rule: str | None) -> bool:
        tool = fields.get("tool_name")
        return rule is None or (tool is not None and context.matches(rule, tool, fields.get("tool_input", {})))

    groups = next((groups for name, groups in settings.hooks.items() if name == event), [])
    distinct = {
        handler.model_dump_json(exclude={"condition"}): handler
        for group in groups
        if event not in _SUBJECTS or group.covers(fields.get(_SUBJECTS[event], ""))
        for handler in group.hooks
        if applies(handler.condition)
    }
    return list(distinct.values())
