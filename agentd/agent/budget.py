"""The ceilings on spending. One budget covers a job and every agent in it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from agentd.agent.rate_limiter import RateLimiter
from agentd.protocol import Outcome, Usage


class Account(Protocol):
    """The user's spending across all their repositories, as one job sees it."""

    def today_usd(self, *, only_background: bool = False) -> float: ...

    def record(self, model: str, usage: Usage, *, background: bool) -> None: ...


@dataclass(eq=False)
class Budget:
    job_usd: float
    day_usd: float
    account: Account
    in_background: Callable[[], bool]
    """This is called each time, because a job stops being background work once a user waits for it."""
    usage: Usage = Usage()  # noqa: RUF009  It is immutable.
    rate_limiter: RateLimiter = field(default_factory=RateLimiter)
    group: set[Budget] = field(default_factory=set, repr=False)
    """The budgets of the jobs that are one piece of work with this one, and so have one ceiling."""

    def join(self, group: set[Budget]) -> None:
        group.add(self)
        self.group = group

    def refusal(self) -> Outcome | None:
        """Return why no further request may be sent, or None if one may."""
        if sum(budget.usage.cost_usd for budget in self.group or [self]) >= self.job_usd:
            return _over(f"the job reached its ceiling of ${self.job_usd:g}", "Raise budget.jobUsd or --max-cost.")
        if self.account.today_usd() >= self.day_usd:
            return _over(f"today's spending reached the ceiling of ${self.day_usd:g}", "Raise budget.dayUsd.")
        if self.in_background() and self.account.today_usd(only_background=True) >= self.day_usd / 2:
            text = f"background reviews have used their half of today's ${self.day_usd:g}"
            return _over(text, "A push or `agentd review` can use the rest.")
        return None

    def charge(self, model: str, usage: Usage) -> None:
        self.usage += usage
        self.account.record(model, usage, background=self.in_background())


def _over(text: str, hint: str) -> Outcome:
    return Outcome(kind="budget", text=text, hint=hint)
