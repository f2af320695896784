"""The model's part of a review, as three steps: run the stored reproductions, read the change, verify the findings."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import TYPE_CHECKING

from agentd.agent.tool import AnyTool
from agentd.review.agents.reviewers import Reviewers
from agentd.review.agents.verifiers import Verifiers
from agentd.review.pack.packer import Packer
from agentd.store.records import Tracked

if TYPE_CHECKING:  # A review that needs no model does not wait for this to load.
    from agentd.review.agents.runner import ReviewAgents

# The reviewers wait for the stored reproductions, and a push waits for the reviewers.
_REPLAY_SECONDS = 20

Recorder = Callable[["ReviewAgents"], AbstractAsyncContextManager[object]]


class ModelReview:
    def __init__(self, reviewers: Reviewers, verifiers: Verifiers, recorder: Recorder = nullcontext) -> None:
        """The steps run inside `recorder`, with which a deep review keeps its team's files."""
        self.draft, self.reviewers, self.verifiers = reviewers.draft, reviewers, verifiers
        self._recorder = recorder

    @property
    def pending(self) -> bool:
        """Whether anything is left for a model to do."""
        return bool(self.draft.unread or self.verifiers.unverified)

    def report_tools(self) -> list[AnyTool]:
        return [self.reviewers.form(self.draft.tracker), self.verifiers.form()]

    def findings(self) -> list[Tracked]:
        """Return the findings with the best evidence so far."""
        return [*(self.reviewers.early_findings() | self.draft.findings | self.verifiers.early_findings()).values()]

    async def recall(self) -> None:
        self.draft.recall(await asyncio.to_thread(self.reviewers.reading_keys))

    async def run(self, agents: ReviewAgents, packer: Packer) -> None:
        async with self._recorder(agents):
            await self._replay(agents)
            await self.reviewers.read_all(agents, packer)
            await self.verifiers.verify_all(agents, packer)

    async def _replay(self, agents: ReviewAgents) -> None:
        """Let their reproductions say which earlier findings are fixed. The reviewers are asked about the others."""
        draft, reproductions = self.draft, agents.reproductions
        if reproductions is None:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(_REPLAY_SECONDS):
                for earlier in [old for old in draft.earlier if old.standing != "dismissed"]:
                    match await reproductions.replay(earlier.found.tracked, draft.spec.head_tree):
                        case "passes":
                            draft.clear(earlier.finding.id)
                            draft.earlier.remove(earlier)
                        case "fails":
                            draft.reproduced.add(earlier.finding.id)
