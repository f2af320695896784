"""The one queue in which agents wait for the user, who may answer from any client."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from agentd.errors import UsageError, sole_match
from agentd.jobs.job import Job
from agentd.protocol import Approval, Asked, Responded, Response
from agentd.secrets import mask, mask_all


@dataclass(frozen=True)
class _Waiting:
    approval: Approval
    answer: asyncio.Future[Response]
    save: Callable[[Sequence[str]], None]


class Approvals:
    def __init__(self) -> None:
        self._waiting: dict[str, _Waiting] = {}

    def pending(self) -> list[Approval]:
        """Return the requests that wait for an answer, oldest first."""
        return [waiting.approval for waiting in self._waiting.values() if not waiting.answer.done()]

    async def ask(
        self, job: Job, seconds: float, save: Callable[[Sequence[str]], None], approval: Approval
    ) -> Response:
        """Wait for the user's answer. If that is "always", `save` writes the rules to their settings."""
        fields = mask_all(approval.model_dump())
        fields |= {"id": os.urandom(3).hex(), "job": job.id, "expires": time.time() + seconds}
        if fields["rules"] != approval.rules:  # No secret goes into a settings file.
            fields["rules"] = []
        approval = Approval.model_validate(fields)
        waiting = self._waiting[approval.id] = _Waiting(approval, asyncio.get_running_loop().create_future(), save)
        response = Response(verdict="timeout")
        job.emit(Asked(approval=approval), approval.agent)
        try:
            with suppress(TimeoutError):
                response = await asyncio.wait_for(waiting.answer, seconds)
        finally:
            del self._waiting[approval.id]
            job.emit(Responded(id=approval.id, response=response), approval.agent)
        return response

    def respond(self, prefix: str, response: Response) -> Approval:
        pending = {approval.id: approval for approval in self.pending()}
        approval = pending[sole_match("waiting request", prefix, pending, "`agentd approvals` lists them.")]
        text = mask(response.text.strip())
        if approval.kind == "question" and response.verdict != "deny":
            if not text:
                raise UsageError("this is a question, and needs an answer", f"Run `agentd answer {approval.id} TEXT`.")
            numbered = {str(number): choice for number, choice in enumerate(approval.choices, 1)}
            response, text = Response(verdict="answer"), numbered.get(text, text)
        elif response.verdict in ("answer", "timeout"):
            raise UsageError("this asks for permission", f"Run `agentd approve {approval.id}` or `agentd deny`.")
        elif response.verdict == "always":
            if not approval.rules:
                raise UsageError("no rule would allow just this call", f"Allow it once: agentd approve {approval.id}")
            self._waiting[approval.id].save(approval.rules)
        self._waiting[approval.id].answer.set_result(Response(verdict=response.verdict, text=text))
        return approval
