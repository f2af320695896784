"""Wrap a tool so that its long results go to files, and lines that the model can still see are not sent again."""

from __future__ import annotations

import asyncio

from agentd.agent.context.reads import Reads
from agentd.agent.context.spill import Spills
from agentd.agent.tool import AnyTool, Done, ToolError, ToolInput, Wrapper, current_call


class Fitted(Wrapper):
    def __init__(self, tool: AnyTool, spills: Spills, reads: Reads) -> None:
        super().__init__(tool)
        self._spills = spills
        self._reads = reads

    async def run(self, arguments: ToolInput) -> str | Done:
        spills, given = self._spills, dict(arguments)
        # A saved text skips the permission chain, which it passed when it was made and which would refuse its path.
        if self.name == "Read" and (file := spills.folder.saved(given.get("file_path"))):
            return await asyncio.to_thread(spills.read, file, given)
        if self.name == "Grep" and (file := spills.folder.saved(given.get("path"))):
            return await asyncio.to_thread(spills.search, file, given)

        if self.traits.writes and self.traits.path_field:
            self._reads.changed(given[self.traits.path_field])
        try:
            output = await self.tool.run(arguments)
        except ToolError as error:
            raise ToolError(await spills.fitted(str(error))) from error
        if isinstance(output, Done):
            return Done(await spills.fitted(output.text))
        if self.name != "Read":
            return await spills.fitted(output)
        page = self._reads.answer(current_call.get(), given["file_path"], output, spills.limit, self.cut_short)
        if (fitted := await spills.fitted(page)) != page:
            self._reads.cut([current_call.get()])
        return fitted
