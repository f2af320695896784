"""Turn a handler's exit code and reply into a result, and combine the results of several handlers."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from agentd.errors import AgentdError
from agentd.policy.process import Finished
from agentd.secrets import mask_output

MAX_CHARS = 10_000
MAX_REPLY_BYTES = 1 << 20

Decision = Literal["allow", "ask", "deny"]

_STRICTEST_FIRST: tuple[Decision, ...] = ("deny", "ask", "allow")
_WORDS: dict[str, Decision] = {
    "allow": "allow",
    "approve": "allow",
    "ask": "ask",
    "defer": "ask",
    "block": "deny",
    "deny": "deny",
    "rollback": "deny",
}


@dataclass(frozen=True)
class HookResult:
    decision: Decision | None = None
    """`deny` stands for every kind of block."""
    reason: str = ""
    by: str = ""
    """The name of the handler that decided."""
    updated_input: dict[str, Any] | None = None
    context: tuple[str, ...] = ()
    """Texts for the model."""
    messages: tuple[str, ...] = ()
    """Texts for the user."""
    halt: str | None = None
    """Why the agent must stop altogether, if it must."""
    rollback: bool = False

    def without_grants(self) -> HookResult:
        """Return the result without its permission and its rewrite, so that it can only object or advise."""
        return replace(self, decision=None if self.decision == "allow" else self.decision, updated_input=None)

    def raise_if_halted(self, event: str) -> None:
        if self.halt is not None:
            raise AgentdError(f"a {event} hook stopped the agent: {self.halt}")


class NoAnswer(Exception):
    """A handler gave no usable answer. The message completes a sentence that starts with the handler's name."""


def from_hooks(context: Iterable[str]) -> list[str]:
    return [f"From the user's hook: {text}" for text in context if text]


def failed(event: str, by: str, what: str) -> HookResult:
    """Return the result of a handler that failed. If it was to guard a call, the user is asked about that call."""
    message = _text(f"The {by} {what}")
    if event == "PreToolUse":
        return HookResult("ask", message, by, messages=(message,))
    return HookResult(messages=(message,))


def blocked(event: str, by: str, reason: str) -> HookResult:
    reason = _text(reason) or f"The {by} objected, and gave no reason."
    if event in ("SessionStart", "SessionEnd", "SubagentStart", "PostCompact"):  # These events cannot be blocked.
        return HookResult(messages=(reason,))
    return HookResult("deny", reason, by)


def read_exit(event: str, by: str, finished: Finished) -> HookResult:
    code, stderr = finished.exit_code, finished.stderr.strip()
    reply = read_reply(event, by, finished.stdout, plain_is_context=code == 0)
    if code == 0:
        return reply
    if code == 2:
        return reply if reply.decision == "deny" and not stderr else combine([blocked(event, by, stderr), reply])
    what = f"exited with {code}: {stderr}" if stderr else f"exited with {code}"
    # A shell exits with 126 or 127 if it could not start a program, and with more if a signal killed that.
    ran = code is not None and 0 < code < 126
    return combine([reply, HookResult(messages=(_text(f"The {by} {what}"),)) if ran else failed(event, by, what)])


def read_reply(event: str, by: str, text: str, *, plain_is_context: bool = True) -> HookResult:
    """Read a reply in any of Claude Code's forms. Text that is not JSON is context for the model, at a start only."""
    text = text.removeprefix("\ufeff").strip()
    if not text.startswith("{"):
        wanted = plain_is_context and event in ("SessionStart", "UserPromptSubmit", "SubagentStart")
        return HookResult(context=_texts(text if wanted else ""))
    try:
        reply = json.loads(text)
    except (ValueError, RecursionError) as error:
        return failed(event, by, f"answered with broken JSON: {error}")
    specific = _object(reply.get("hookSpecificOutput"))
    nested = _object(specific.get("decision"))
    stated = [specific.get("permissionDecision"), nested.get("behavior"), reply.get("decision")]
    words = [str(word).lower() for word in stated if word is not None]
    parts = reply | specific | nested
    reason = _text(parts.get("permissionDecisionReason") or parts.get("reason") or parts.get("message"))
    rollback = event == "PostToolUse" and (
        "rollback" in words or any(part.get("rollback") is True for part in (reply, specific))
    )
    results = [_decided(event, by, word, reason) for word in dict.fromkeys(["rollback"] if rollback else words)]
    rewrite = parts.get("updatedInput") if event in ("PreToolUse", "PermissionRequest") else None
    if not isinstance(rewrite, dict | None):
        results.append(failed(event, by, "answered with an updatedInput that is not an object"))
    halts = reply.get("continue") is False or nested.get("interrupt") is True
    rest = HookResult(
        by=by,
        updated_input=rewrite if isinstance(rewrite, dict) else None,
        context=_texts(parts.get("additionalContext")),
        messages=_texts(reply.get("systemMessage")),
        halt=(_text(reply.get("stopReason")) or reason or f"The {by} stopped the agent.") if halts else None,
        rollback=rollback,
    )
    return combine([*results, rest])


def combine(results: Sequence[HookResult]) -> HookResult:
    """Combine results. The strictest decision wins, and rewrites that disagree send the call to the user."""
    rewriters = [result for result in results if result.updated_input is not None]
    if any(result.updated_input != rewriters[0].updated_input for result in rewriters):
        names = " and ".join(result.by for result in rewriters)
        results = [*results, HookResult("ask", "Hooks rewrote the input in different ways.", names)]
        rewriters = []
    decision = next((word for word in _STRICTEST_FIRST if any(result.decision == word for result in results)), None)
    deciders = [result for result in results if result.decision == decision] if decision else rewriters
    combined = HookResult(
        decision,
        "\n".join(dict.fromkeys(result.reason for result in deciders if result.reason))[:MAX_CHARS],
        deciders[0].by if deciders else "",
        context=tuple(text for result in results for text in result.context),
        messages=tuple(text for result in results for text in result.messages),
        halt=next((result.halt for result in results if result.halt), None),
        rollback=any(result.rollback for result in results),
    )
    return replace(combined, updated_input=rewriters[0].updated_input) if rewriters and decision != "deny" else combined


def _decided(event: str, by: str, word: str, reason: str) -> HookResult:
    if word not in _WORDS:
        return failed(event, by, f'answered with the unknown decision "{word}"')
    return blocked(event, by, reason) if _WORDS[word] == "deny" else HookResult(_WORDS[word], reason, by)


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    """Mask a value and then shorten it, so that no part of a secret is left for the mask to miss."""
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    return mask_output(text.encode(errors="replace").decode().strip())[:MAX_CHARS]


def _texts(value: object) -> tuple[str, ...]:
    return (text,) if (text := _text(value)) else ()
