"""Fire a lifecycle event for one agent: at the settings' hooks, and then at those of its definitions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentd.policy.authority import Hooks
from agentd.policy.hooks import HookContext, HookResult, combine, fire
from agentd.policy.paths import Places
from agentd.protocol import Notice

if TYPE_CHECKING:
    from agentd.policy.chain import PermissionChain


async def fire_for(chain: PermissionChain, event: str, fields: Mapping[str, Any]) -> HookResult:
    authority, user = chain.authority(), chain.user
    if not any(event in hooks for hooks in (chain.settings.hooks, *authority.guards)):
        return HookResult()

    async def judge(prompt: str, with_tools: bool, model: str | None) -> tuple[bool, str] | None:
        # A hook's own agent meets the rules, but not the hooks, which would start it again.
        settings = chain.settings.model_copy(update={"hooks": {}})
        inner = replace(chain, agent="hook", settings=settings, authority=lambda: replace(authority, guards=()))
        return await chain.judges.judge(prompt, inner.guard(chain.for_agent_hooks) if with_tools else [], model)

    root = (await chain.lazy_worktree.ready(writing=chain.writes)).root
    places = Places(root, user.checkout, Path(user.env.get("HOME", "/")))
    hook_runner = partial(user.hook_runner, chain.lazy_worktree)
    context = HookContext(chain.job.id, str(user.transcript), places, user.env, judge, chain.matches, hook_runner)

    async def run(hooks: Hooks, fields: Mapping[str, Any]) -> HookResult:
        settings = chain.settings.model_copy(update={"hooks": hooks, "permissions": authority.permissions})
        return await fire(settings, context, event, {**chain.identity, **fields})

    result = await run(chain.settings.hooks, fields)
    if result.updated_input:
        fields = {**fields, "tool_input": {**fields.get("tool_input", {}), **result.updated_input}}
    for hooks in authority.guards:
        result = combine([result, (await run(hooks, fields)).without_grants()])
    for message in result.messages:
        chain.job.emit(Notice(message=message), chain.agent)
    return result
