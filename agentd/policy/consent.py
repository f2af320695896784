"""Ask the user, once for each job, before changed code runs where there is no sandbox."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from agentd.errors import AgentdError
from agentd.protocol import Approval, Response

Ask = Callable[[Approval], Awaitable[Response]]

_HINT = "`agentd doctor` says how to get a sandbox. To do without one, set `sandbox.enabled` to false in your settings."
_REFUSED = "there is no sandbox, and you chose not to run changed code without one"
_UNANSWERED = "there is no sandbox, and nobody was there to allow changed code to run without one"
_WHY = (
    "There is no sandbox, so changed code would run with all your rights. A yes covers every check and hook of "
    "this job, also after further changes."
)


class NoConsent(AgentdError):
    """Changed code was not run, because the user did not agree to that."""


class NobodyToAsk(NoConsent):
    """Changed code was not run, because the user could not be asked or did not answer."""


class Consent:
    def __init__(self) -> None:
        self.refusal: NoConsent | None = None
        """Why changed code was not run, if it was not. The job is then incomplete."""
        self._given = False
        self._lock = asyncio.Lock()

    async def require(self, command: str, changes: Callable[[], Awaitable[str]], ask: Ask | None) -> None:
        """Get the user's consent or raise NoConsent. `changes` describes the changed code, or is empty if none is."""
        async with self._lock:
            if self._given or not (changed := await changes()):
                return
            if self.refusal is None:
                detail = f"{command}\n\n{changed}"
                approval = Approval(agent="agent", kind="permission", tool="Bash", detail=detail, why=_WHY)
                verdict = (await ask(approval)).verdict if ask else "timeout"
                if verdict == "once":
                    self._given = True
                else:
                    self.refusal = NoConsent(_REFUSED, _HINT) if verdict == "deny" else NobodyToAsk(_UNANSWERED, _HINT)
            if self.refusal:
                raise self.refusal
