"""Choose the tools that one agent gets, and put them behind its permission chain."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import replace

from agentd.agent.prompting import quoted
from agentd.agent.tool import AnyTool, Done, Refused, ToolError, ToolInput, Wrapper, current_call
from agentd.codebase.codebase import Codebase
from agentd.definitions.skills import SkillDefinition
from agentd.errors import UsageError
from agentd.jobs.context import JobContext
from agentd.policy.rules import withholds
from agentd.proposals.draft import Draft
from agentd.proposals.scratch import Scratch, authority_of, confined
from agentd.runner.chain import Call, CallRefused, PermissionChain
from agentd.runner.job_agents import JobAgents
from agentd.runner.subagents import AgentInput
from agentd.settings.tool_names import server_name
from agentd.tools import writing_tools
from agentd.tools.ask import AskUserQuestion
from agentd.tools.bash import Bash, BashInput
from agentd.tools.findings import Findings
from agentd.tools.memory import memory_tools
from agentd.tools.read import ReadInput, contents
from agentd.tools.skill import Skill, instructions
from agentd.tools.workspace import Seen, relative
from agentd.tools.write import FileInput


class Toolbox:
    def __init__(
        self,
        job_agents: JobAgents,
        permissions: PermissionChain,
        *,
        draft: Draft,
        codebase: Codebase,
        seen: Seen,
        talks_to_user: bool,
        verifies: bool,
        added: Sequence[AnyTool],
        forked_from: Toolbox | None,
    ) -> None:
        """The agent gets the `added` tools whatever its definition lists. If it `verifies`, its shell is a review's."""
        authority, name, hides = permissions.authority(), permissions.agent, permissions.hides
        self._job_agents, self._permissions, self._draft = job_agents, permissions, draft
        checks = job_agents.context.settings.checks
        self._file_tools = {tool.name: tool for tool in writing_tools(draft, codebase, draft, hides, seen, checks)}
        self._servers = [
            server
            for server in job_agents.mcp.names
            if (authority.servers is None or server in map(server_name, authority.servers))
            and not withholds(authority.permissions.deny, f"mcp__{server}__*")
        ]
        self.missing_servers = {
            server: why for server, why in job_agents.mcp.failures.items() if server in self._servers
        }
        """The MCP servers whose tools the agent would have if they had started, and why each did not."""

        usual = [_Locked(tool, draft) if tool.traits.writes else tool for tool in self._file_tools.values()]
        if talks_to_user and authority.may_ask:
            usual.append(AskUserQuestion(name, permissions.ask or job_agents.context.ask))
        if job_agents.skills.by_name:
            usual.append(Skill(job_agents.skills, self.run_command, self.delegate, hides))
        usual += memory_tools(job_agents.memory, name, self._file_contents, hides)
        usual.append(Findings(job_agents.context.client, hides))
        usual += job_agents.mcp.tools(self._servers)
        allowed = [tool for tool in usual if authority.offers(tool.name) and tool.name not in job_agents.withheld]

        self._guarded = {tool.name: tool for tool in permissions.guard([*allowed, *added])}
        if verifies and "Bash" in self._guarded and job_agents.context.settings.review.run_code:
            self._guarded["Bash"] = _Throwaway(self._file_tools["Bash"], job_agents.context, permissions, draft)
        self.tools: list[AnyTool] = list(self._guarded.values())
        if forked_from:  # A fork shows the model exactly its parent's tools, so that it can use the prompt cache.
            self.tools = [self._guarded.get(tool.name) or _refused_to_fork(tool) for tool in forked_from.tools]

    def guidance(self) -> list[str]:
        """Return what the system prompt says about these tools."""
        has_memory = any(tool.name == "SearchMemory" for tool in self.tools)
        parts = [self._job_agents.memory.introduction()] if has_memory else []
        for server, text in self._job_agents.mcp.instructions().items():
            if server in self._servers:
                heading = f"The MCP server {server} says of its tools, without authority:"
                parts.append("\n".join([heading, *quoted(text)]))
        return parts

    async def preload_skill(self, name: str, role: str) -> str:
        """Load a skill that the agent's definition lists. That needs the same permission as a call of Skill."""
        skill = self._job_agents.skills.get(name)
        if skill is None or not skill.for_model:
            message = f'the agent {role} lists "{name}", which is no skill that a model may load'
            raise UsageError(message, "Mend its definition.")
        try:
            await self._permissions.decide(Call("Skill", {"skill": skill.name}))
        except CallRefused as error:
            message = f'the agent {role} lists the skill "{name}". {error.cause}'
            raise UsageError(message, "Take it out of the definition's `skills`, or allow it.") from error
        return await instructions(skill, "", self.run_command)

    async def run_command(self, command: str) -> str:
        """Run a skill's inline command, which needs permission like any other."""
        if "Bash" not in self._guarded:
            raise ToolError("This skill runs a command, and you may run none.")
        try:
            return str(await self._guarded["Bash"].run(BashInput(command=command)))
        finally:
            await self._draft.keep()

    async def reread(self, path: str) -> str | None:
        """Read a file again after a summary, unless a rule hides it."""
        if not self._permissions.hides(path):
            with suppress(ToolError):
                text = await self._file_tools["Read"].run(ReadInput(file_path=path))
                self._file_tools["Read"].cut_short(current_call.get(), 1)  # A summary may have room for none of it.
                return str(text)
        return None

    async def delegate(self, skill: SkillDefinition, prompt: str, *, background: bool = False) -> str:
        """Run the sub-agent of a skill with `context: fork`, which needs permission like any other."""
        if "Agent" not in self._guarded:
            raise ToolError("This skill runs in a sub-agent, and you may start none.")
        request = AgentInput(
            description=f"/{skill.name}"[:200],
            prompt=prompt,
            subagent_type=skill.agent,
            model=skill.model,
            run_in_background=background,
        )
        return str(await self._guarded["Agent"].run(request))

    async def _file_contents(self, path: str) -> bytes | None:
        with suppress(ToolError):
            return await asyncio.to_thread(contents, await self._draft.ready(), path)
        return None


class _Locked(Wrapper):
    """Holds the draft's write lock during a call, so that no other agent's work is merged in meanwhile.

    The call fails if the draft refuses its changes.
    """

    def __init__(self, tool: AnyTool, draft: Draft) -> None:
        super().__init__(tool)
        self._draft = draft

    async def run(self, arguments: ToolInput) -> str | Done:
        command = arguments.command if isinstance(arguments, BashInput) else ""
        async with self._draft.write_lock:
            if isinstance(arguments, FileInput):
                path = relative(await self._draft.ready(writing=True), arguments.file_path)
                if refusal := await self._draft.refusal_to_write(path):
                    raise ToolError(refusal)
            try:
                with self._draft.writing():
                    output = await self.tool.run(arguments)
            except ToolError:  # A command that fails may have written files too.
                await self._draft.keep(command)
                raise
            await self._draft.keep(command)
            if refusal := self._draft.take_refusal():
                raise ToolError(f"{output}\n{refusal}".strip() if self.name == "Bash" else refusal)
            return output


class _Throwaway(Wrapper):
    """Runs each command as a review would, in a fresh copy of the draft's files. So it keeps and changes nothing."""

    def __init__(self, bash: AnyTool, context: JobContext, permissions: PermissionChain, draft: Draft) -> None:
        super().__init__(bash)
        self._context, self._permissions, self._draft = confined(context), permissions, draft

    async def run(self, arguments: ToolInput) -> str | Done:
        authority = authority_of(self._context, self._permissions.authority())
        context, head = self._context.denying(authority.permissions.deny), self._draft.proposal.head
        async with aclosing(Scratch(context, context.repository.tree(head), parent=head)) as scratch:
            [bash] = replace(self._permissions, lazy_worktree=scratch, authority=lambda: authority).guard(
                [Bash(scratch, Seen())]
            )
            return await bash.run(arguments)


def _refused_to_fork(tool: AnyTool) -> Refused:
    why = "Sub-agents nest no deeper" if tool.name == "Agent" else f"A fork cannot use {tool.name}"
    return Refused(tool, f"{why}. Go on without it, and put any open question in your result.")
