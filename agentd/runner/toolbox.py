"""Which tools one agent gets."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from agentd.agent.tool import AnyTool, Done, ToolError, ToolInput, Wrapper, current_call
from agentd.agent.worktree import WRITING_TOOLS
from agentd.codebase.codebase import Codebase
from agentd.policy.rules import withholds
from agentd.proposals.draft import Draft
from agentd.runner.agent_tool import AgentInput, AgentTool
from agentd.runner.merging import Merge
from agentd.settings.tool_names import server_name
from agentd.tools import writing_tools
from agentd.tools.ask import AskUserQuestion
from agentd.tools.bash import BashInput
from agentd.tools.memory import memory_tools
from agentd.tools.read import ReadInput, contents
from agentd.tools.skill import Skill

if TYPE_CHECKING:
    from agentd.runner.session import AgentSession


class Toolbox:
    def __init__(self, session: AgentSession, codebase: Codebase, *, forked: bool) -> None:
        job_agents, permissions, authority = session.job_agents, session.permissions, session.authority()
        self._session = session
        self._plain = {
            tool.name: tool
            for tool in writing_tools(session.draft, codebase, session.draft, permissions.hides, session.seen)
        }
        named = job_agents.servers if authority.servers is None else set(map(server_name, authority.servers))
        deny = authority.permissions.deny
        self.servers = [name for name in job_agents.servers if name in named and not withholds(deny, f"mcp__{name}__*")]
        usual = [
            *(_InTurn(tool, session.draft) if tool.name in WRITING_TOOLS else tool for tool in self._plain.values()),
            *(
                [AskUserQuestion(session.name, job_agents.user.ask)]
                if not session.config.depth and authority.may_ask
                else []
            ),
            *([AgentTool(session)] if session.may_delegate else []),
            *(
                [Skill(job_agents.skills, self.shell, self._delegate, permissions.hides)]
                if job_agents.skills.by_name
                else []
            ),
            *memory_tools(job_agents.memory, session.name, self._file, permissions.hides),
            *job_agents.servers_in_use.tools(self.servers),
        ]
        allowed = [tool for tool in usual if authority.offers(tool.name) and tool.name not in job_agents.withheld]
        if session.subagents.writes(None) and any(tool.name == "Agent" for tool in allowed):
            allowed.append(Merge(session))
        supplied = [
            tool
            for supply in (*(each.tools for each in job_agents.extensions), session.config.tools)
            for tool in supply(session)
        ]
        self._guarded = {tool.name: tool for tool in permissions.guard([*allowed, *supplied])}
        self.tools: list[AnyTool] = list(self._guarded.values())
        if forked and (parent := session.config.parent):  # It sees its parent's tools, to the byte.
            self.tools = [self._guarded.get(tool.name) or _Refusing(tool) for tool in parent.toolbox.tools]

    async def shell(self, command: str) -> str:
        """For a skill's inline command, which is judged like any other."""
        if "Bash" not in self._guarded:
            raise ToolError("This skill runs a command, and you may run none.")
        try:
            return str(await self._guarded["Bash"].run(BashInput(command=command)))
        finally:
            await self._session.draft.keep()

    async def reread(self, path: str) -> str | None:
        if not self._session.permissions.hides(path):
            with suppress(ToolError):
                text = await self._plain["Read"].run(ReadInput(file_path=path))
                self._plain["Read"].cut_short(current_call.get(), 1)  # A summary may have room for none of it.
                return str(text)
        return None

    async def _delegate(self, role: str | None, model: str | None, prompt: str) -> str:
        if "Agent" not in self._guarded:
            raise ToolError("This skill runs in a sub-agent, and you may start none.")
        request = AgentInput(description="a skill", prompt=prompt, subagent_type=role, model=model)
        return str(await self._guarded["Agent"].run(request))

    async def _file(self, path: str) -> bytes | None:
        with suppress(ToolError):
            return await asyncio.to_thread(contents, await self._session.draft.ready(), path)
        return None


class _InTurn(Wrapper):
    """Others' work is not merged into a draft while a tool writes there. A call fails if its changes are refused."""

    def __init__(self, tool: AnyTool, draft: Draft) -> None:
        super().__init__(tool)
        self._draft = draft

    async def run(self, arguments: ToolInput) -> str | Done:
        async with self._draft.write_lock:
            output = await self.tool.run(arguments)
            await self._draft.keep()
            if refusal := self._draft.take_refusal():
                raise ToolError(f"{output}\n{refusal}".strip() if self.name == "Bash" else refusal)
            return output


class _Refusing(Wrapper):
    def concurrent(self, arguments: ToolInput) -> bool:
        return True

    async def run(self, arguments: ToolInput) -> str:
        why = "Sub-agents nest no deeper" if self.name == "Agent" else f"A fork cannot use {self.name}"
        raise ToolError(f"{why}. Go on without it, and put any open question in your result.")
