"""Fit what tools return: long results go to files, and lines that the model can still see are not sent again."""

from __future__ import annotations

import asyncio
import posixpath
import re
from collections import OrderedDict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import takewhile

from agentd.agent.context.spill import Spills, go_on, within
from agentd.agent.state import Conversation
from agentd.agent.tool import AnyTool, Done, ToolError, ToolInput, Wrapper, current_call

MAX_READS = 100

_ROW = re.compile(r" *(\d+)\t")
_UNCHANGED = "[Lines {}-{} are unchanged since you read them. They are in an earlier result.]"


@dataclass(frozen=True)
class _Read:
    path: str
    rows: frozenset[int]
    """This holds a hash of each row, which includes the line's number."""
    cut_short: Callable[[str, int], None]


class Reads:
    """Tracks which lines of which files the model can still see."""

    def __init__(self) -> None:
        self._in_view: OrderedDict[str, _Read] = OrderedDict()
        """These are the reads that the model can still see, by call, with the least recently used first."""
        self._fresh: dict[str, _Read] = {}
        """These are the reads of this turn, which the model has not received yet."""
        self._withheld: dict[str, str] = {}
        """These are the texts of this turn's reads that were answered with a note that nothing changed, by call."""

    def answer(self, call: str, path: str, text: str, limit: int, cut_short: Callable[[str, int], None]) -> str:
        """Return what the model is told of a Read: at most `limit` bytes, and no lines that it can still see.

        If the model does not get all of `text`, now or later, `cut_short` is called with the first line that it misses.
        """
        lines = text.split("\n")
        rows = list(takewhile(_ROW.match, lines))
        if not rows:
            return text
        remarks = lines[len(rows) :]
        page = within(rows, limit - len("\n".join(remarks).encode(errors="replace")))
        first = int(rows[0].partition("\t")[0])
        if len(page) < len(rows):
            cut_short(call, first + len(page))
            remarks = [go_on(first + len(page)), *(remark for remark in remarks if not remark.startswith("[lines "))]
        read = _Read(posixpath.normpath(path), frozenset(map(hash, page)), cut_short)
        text = "\n".join([*page, *remarks])
        reference = "\n".join([_UNCHANGED.format(first, first + len(page) - 1), *remarks])
        for earlier, known in self._in_view.items():
            if known.path == read.path and read.rows <= known.rows:
                self._in_view.move_to_end(earlier)
                self._withheld[call] = text
                return reference
        self._fresh[call] = read
        return text

    def changed(self, path: str) -> None:
        for reads in (self._in_view, self._fresh):
            for call in [call for call, read in reads.items() if read.path == posixpath.normpath(path)]:
                del reads[call]

    def cut(self, calls: Collection[str]) -> None:
        """Record that these new results did not reach the model whole."""
        for call in calls:
            if read := self._fresh.pop(call, None):
                read.cut_short(call, 1)

    def sent(self, conversation: Conversation) -> None:
        """Record that the model has replied to the new results."""
        for call in (result["tool_use_id"] for result in conversation.fresh_results()):
            if call in self._fresh:
                self._in_view[call] = self._fresh[call]
        self._fresh, self._withheld = {}, {}
        while len(self._in_view) > MAX_READS:
            self._in_view.popitem(last=False)

    def forget(self, conversation: Conversation) -> None:
        """Forget the earlier results, which are being removed. A new result that refers to one gets its text back."""
        for call in (result["tool_use_id"] for result in conversation.fresh_results()):
            if call in self._withheld:
                conversation.amend(call, self._withheld[call])
        self._in_view.clear()
        self._withheld = {}


class Fitted(Wrapper):
    """A tool whose results pass through an agent's `Spills` and `Reads`."""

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
