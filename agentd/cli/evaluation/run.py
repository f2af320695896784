"""Review each case in a scratch copy of its repository, through a daemon of that copy's own."""

from __future__ import annotations

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from agentd import client
from agentd.cli.evaluation.cases import Case
from agentd.cli.evaluation.repositories import CaseRepository, Repositories
from agentd.cli.evaluation.scores import CaseScore, ReviewScore, score_pack, score_review
from agentd.errors import AgentdError
from agentd.paths import Location, state_dir
from agentd.protocol import Finding, Review

Ask = Callable[[str, dict[str, Any]], Any]
"""A function that calls a method of the daemon, and returns its answer's value."""


@dataclass
class Evaluation:
    repositories: Repositories
    variants: Sequence[tuple[str, str | None]]
    """Each depth and model to review with. `auto` is `standard` with credentials, and no review without."""
    max_turns: int | None
    max_cost: float | None
    """The ceiling for all the reviews together."""
    spent: float = 0.0

    def score(self, case: Case) -> CaseScore:
        with tempfile.TemporaryDirectory(prefix="agentd-eval-", ignore_cleanup_errors=True) as folder:
            try:
                copy = self.repositories.copy(case, Path(folder))
                with fresh_daemon(copy.location) as ask:
                    preview = ask("review", {"scope": _scope(copy.base), "depth": "standard", "dry_run": True})
                    auto = ask("review", {"scope": _scope("HEAD"), "depth": "auto"})["depth"]  # No change, no request.
                pack = score_pack(case, preview["requests"], copy.text)
            except AgentdError as error:
                return CaseScore(id=case.id, failure=error.message)
            wanted = ((depth, model) for depth, model in self.variants if depth != "auto" or auto != "checks")
            reviews = [self._review(case, copy, auto if depth == "auto" else depth, model) for depth, model in wanted]
            return CaseScore(id=case.id, pack=pack, reviews=reviews)

    def _review(self, case: Case, copy: CaseRepository, depth: str, model: str | None) -> ReviewScore:
        params = {"depth": depth, "model": model, "max_turns": self.max_turns, "max_cost": self._dollars_left()}
        try:
            if model and self._dollars_left() == 0:
                raise AgentdError(f"the evaluation reached its ceiling of ${self.max_cost:g}")
            with fresh_daemon(copy.location) as ask:
                if model:
                    ask("warm", {})  # Loading the SDK is no part of a review's time.
                began = time.monotonic()
                review = Review.model_validate(ask("review", {"scope": _scope(copy.base), **params}))
                seconds = time.monotonic() - began
                self.spent += review.usage.cost_usd
                return score_review(case, review, model, seconds, partial(self._is_about, ask))
        except AgentdError as error:
            return ReviewScore(depth=depth, model=model, status="incomplete", reason=error.message, bugs=len(case.bugs))

    def _is_about(self, ask: Ask, description: str, findings: list[Finding]) -> bool:
        texts = [f"{finding.title}\n{finding.explanation}" for finding in findings]
        answer = ask("compare", {"bug": description, "findings": texts, "max_cost": self._dollars_left()})
        self.spent += answer["usage"]["cost_usd"]
        return bool(answer["same"])

    def _dollars_left(self) -> float | None:
        return None if self.max_cost is None else max(self.max_cost - self.spent, 0)


@contextmanager
def fresh_daemon(location: Location) -> Iterator[Ask]:
    """Run a daemon with an empty store, since what one review found would help the next."""
    try:
        with closing(client.connect(location)) as connection:
            yield lambda method, params: connection.call(method, params)["value"]
    finally:
        if running := client.find(location):  # After Ctrl-C the first connection is in the middle of a call.
            with closing(running), suppress(AgentdError):
                for method in ("cancel", "gc", "stop"):  # Its worktrees are in the user's cache.
                    running.call(method, {})
                running.wait_until_closed()
        shutil.rmtree(state_dir(location.common_dir), ignore_errors=True)


def _scope(base: str) -> dict[str, str]:
    return {"kind": "revision", "revision": f"{base}..HEAD"}
