"""The Bash tool."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import Field

from agentd.agent.tool import Tool, ToolError, ToolInput
from agentd.agent.worktree import Shell
from agentd.secrets import mask
from agentd.tools.document import MASK
from agentd.tools.workspace import Seen


class BashInput(ToolInput):
    command: str = Field(min_length=1)
    timeout: int = Field(default=120_000, ge=1, le=600_000, description="In milliseconds.")


class Bash(Tool[BashInput]):
    name = "Bash"
    input_model = BashInput

    def __init__(self, shell: Shell, seen: Seen, checks: Sequence[str] = ()) -> None:
        self._shell = shell
        self._seen = seen
        self._checks = checks

    def describe(self) -> str:
        usage = (
            "Run a bash command. Each command starts at the repository root, in a fresh shell, usually without "
            "network, and nothing that it starts outlives it. git can only read: do not add, commit, stash or check "
            "out. To read, search or edit files, use the tools made for that."
        )
        checks = ["The project's own checks, which show how its tests are run:", *map(mask, self._checks)]
        return "\n".join([usage, *checks]) if self._checks else usage

    def preview(self, arguments: BashInput) -> str:
        return arguments.command

    async def run(self, arguments: BashInput) -> str:
        if "\0" in arguments.command:
            raise ToolError("A command cannot hold a NUL character.")
        for label in MASK.findall(arguments.command):
            if label in self._seen.secrets:
                raise ToolError(f"{label} stands for a secret, which only Edit and Write can put in its place.")
        ran = await self._shell.run(arguments.command, arguments.timeout / 1000)
        if ran.exit_code == 0:
            return ran.output
        where = f"at {ran.limit}" if ran.limit else f"after {arguments.timeout:,} ms"
        ending = f"Stopped {where}." if ran.exit_code is None else f"Exit code {ran.exit_code}."
        raise ToolError(f"{ending}\n{ran.output}".rstrip())
