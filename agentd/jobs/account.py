"""A job's account of what fell short. The job's state, exit code, text and JSON all follow from it.

Code that sees something fall short records it there and then, and resolves it if it is mended later. No feature
decides for itself whether its job is complete.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from agentd.errors import exit_code_for
from agentd.protocol import JobResult, Outcome, Shortfall, Usage
from agentd.secrets import mask
from agentd.style import Style
from agentd.terminal import one_line

_IN_REASON = 3
_IN_TEXT = 20


class JobAccount:
    def __init__(self) -> None:
        self.stop: Outcome | None = None
        """Why the job's work as a whole ended early, if it did."""
        self.notices: list[str] = []
        """What the user should know of how the job was set up, although it does not make the job incomplete."""
        self._shortfalls: dict[str, Shortfall] = {}
        self._untold: list[str] = []
        """The keys of the shortfalls that the main agent has yet to hear of."""
        self._tell_model: Callable[[Shortfall], None] | None = None

    def record(
        self, key: str, text: str, next_step: str = "", *, proposal: str | None = None, tell_model: bool = False
    ) -> None:
        """Record a shortfall, in place of any earlier one with that key.

        A key names its subject, as `agent:explore-1` does. `text` is a clause such as "the check `make` was not run",
        and `next_step` is a sentence for the user. `proposal` is the id of the proposal that this leaves unfinished.
        Pass `tell_model` unless the model learns of the shortfall anyway, as from a tool's result.
        """
        shortfall = Shortfall(key=key, text=mask(text), next_step=mask(next_step), proposal=proposal)
        if tell_model and shortfall != self._shortfalls.get(key):
            self._untold.append(key)
        self._shortfalls[key] = shortfall
        self._tell()

    def resolve(self, key: str) -> None:
        """Take a shortfall off the account because it has been mended. An unknown key is ignored."""
        self._shortfalls.pop(key, None)

    def unresolved(self, proposal: str | None = None) -> list[Shortfall]:
        """Return what is still short: in the whole job, or only what leaves the given proposal unfinished."""
        recorded = list(self._shortfalls.values())
        if proposal:
            return [shortfall for shortfall in recorded if shortfall.proposal == proposal]
        if self.stop is None or any(shortfall.text == mask(self.stop.text) for shortfall in recorded):
            return recorded
        return [Shortfall(key="job", text=mask(self.stop.text), next_step=mask(self.stop.hint)), *recorded]

    def under(self, prefix: str) -> list[Shortfall]:
        """Return the unresolved shortfalls whose keys start with a prefix."""
        return [shortfall for key, shortfall in self._shortfalls.items() if key.startswith(prefix)]

    def merged(self, source: str, target: str) -> None:
        """Note that one proposal was merged into another, which now holds whatever was unfinished in it."""
        for key, shortfall in self._shortfalls.items():
            if shortfall.proposal == source:
                self._shortfalls[key] = shortfall.model_copy(update={"proposal": target})

    def tell_model_through(self, tell: Callable[[Shortfall], None] | None) -> None:
        """Say how the main agent is reached. It is told at once of what fell short before it began."""
        self._tell_model = tell
        self._tell()

    @property
    def status(self) -> Literal["complete", "incomplete"]:
        return "incomplete" if self.unresolved() else "complete"

    @property
    def reason(self) -> str | None:
        """Why the job is incomplete, in one line."""
        texts = [shortfall.text for shortfall in self.unresolved()]
        more = [f"and {len(texts) - _IN_REASON:,} more"] if len(texts) > _IN_REASON else []
        return "; ".join([*texts[:_IN_REASON], *more]) or None

    def result(self, job: str | None, usage: Usage) -> JobResult:
        """Return the fields that the JSON of every job begins with."""
        return JobResult(
            job=job,
            status=self.status,
            reason=self.reason,
            shortfalls=self.unresolved(),
            notices=[mask(notice) for notice in dict.fromkeys(self.notices)],
            usage=usage,
        )

    def exit_code(self, *, blocked: bool = False) -> int:
        """Return the job's exit code. `blocked` says that it found something wrong, which outranks being incomplete."""
        return exit_code_for(blocked=blocked, incomplete=self.unresolved())

    def rows(self, style: Style) -> list[str]:
        """Return the lines that tell the user what fell short, and the next step for each."""
        shortfalls, rows = self.unresolved(), []
        for shortfall in shortfalls[:_IN_TEXT]:
            rows.append(style.colored("yellow", f"Incomplete: {one_line(shortfall.text)}"))
            rows += style.paragraph(shortfall.next_step, "  ") if shortfall.next_step else []
        if len(shortfalls) > _IN_TEXT:
            rows.append(f"{len(shortfalls) - _IN_TEXT:,} more things fell short. `--format json` lists them all.")
        return rows

    def _tell(self) -> None:
        while self._tell_model and self._untold:
            if shortfall := self._shortfalls.get(self._untold.pop(0)):
                self._tell_model(shortfall)
