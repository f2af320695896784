"""What the keys do to findings, proposals and requests. Each action returns what to tell the user."""

from __future__ import annotations

import asyncio
import os

from rich.text import Text
from textual.app import App

from agentd.async_client import Json
from agentd.cli.triage import checkouts, render
from agentd.cli.triage.dialogs import Dialog, Pick, PressKey, TypeLine
from agentd.cli.triage.state import TriageState
from agentd.errors import AgentdError
from agentd.paths import Location, locate
from agentd.prompter import VERDICTS
from agentd.protocol import Finding, Proposal
from agentd.terminal import one_line

# For each key in a proposal's dialog: what it is called, and the method and parameters behind it.
_WHILE_WAITING: dict[str, tuple[str, str, Json]] = {
    "a": ("apply to files", "apply", {}),
    "m": ("amend its commit", "apply", {"amend": True}),
    "c": ("new commit", "apply", {"commit": True}),
    "x": ("discard", "discard", {}),
}
_ONCE_APPLIED: dict[str, tuple[str, str, Json]] = {"u": ("undo", "undo", {})}


class Declined(Exception):
    """The user left a dialog without answering."""


class Actions:
    def __init__(self, app: App[None], state: TriageState) -> None:
        self._app, self._state = app, state

    async def ask(self, dialog: Dialog) -> str:
        if (answer := await self._app.push_screen_wait(dialog)) is None:
            raise Declined
        return answer

    async def fix(self, finding: Finding, *, suggestion: bool) -> str:
        if finding.state != "open":
            return f"This finding is {finding.state}."
        if finding.id in self._state.fixing:
            return "This finding is being fixed."
        if suggestion and finding.suggestion is None:
            return "This finding has no suggestion. Press f to have it fixed."
        answer = await self._state.fix(finding.id, await self._checkout_with(finding), suggestion=suggestion)
        result, place = answer["value"], f"{finding.path}:{finding.line}"
        if result["proposal"]:
            caveat = f"\nThe job is incomplete: {result['reason']}" if result["reason"] else ""
            return _with_warnings(f"A fix for {place} is waiting. Press p on its finding.{caveat}", answer)
        return _with_warnings(f"Nothing was changed for {place}: {result['reason'] or result['result']}", answer)

    async def dismiss(self, finding: Finding) -> str:
        if finding.state != "open":
            return f"This finding is {finding.state}."
        question = Text.assemble((one_line(finding.title), "bold"), "\nWhy do you dismiss it? Later reviews are told.")
        answer = await self._state.decide("dismiss", {"id": finding.id, "reason": await self.ask(TypeLine(question))})
        return _with_warnings(f"Dismissed: {finding.title}", answer)

    async def restore(self, finding: Finding) -> str:
        if finding.state not in ("dismissed", "refuted"):
            return "This finding is not dismissed."
        answer = await self._state.decide("restore", {"id": finding.id})
        return render.from_daemon(answer["text"]).plain

    async def edit(self, finding: Finding) -> str:
        where = await self._checkout_with(finding)
        located = await self._state.call("locate", {"paths": [finding.path], "ids": [finding.id]}, where)
        line = next((found["line"] for found in located["value"] if found["id"] == finding.id), finding.line)
        if not (where.root and os.path.isfile(file := os.path.join(where.root, finding.path))):
            return f"Your files have no {finding.path}."
        with self._app.suspend():
            exit_code = checkouts.edit(file, line)
        return f"The editor ended with status {exit_code}. $VISUAL or $EDITOR names it." if exit_code else ""

    async def show_proposal(self, finding: Finding | None) -> str:
        """Show the finding's fix, or else let the user pick another proposal, and do with it what they say."""
        state = self._state
        proposal = (finding and state.proposal_for(finding)) or await self._pick_proposal()
        home = locate(proposal.root) if proposal.root and os.path.isdir(proposal.root) else None
        summary, patch = [await state.call(method, {"id": proposal.id}, home) for method in ("proposals", "diff")]
        choices = _WHILE_WAITING if proposal.waiting else _ONCE_APPLIED
        text = render.from_daemon(f"{summary['text']}\n\n{patch['text']}")
        key = await self.ask(PressKey(text, **{key: label for key, (label, _, _) in choices.items()}))
        _, method, params = choices[key]
        fixed = next(filter(None, map(state.findings.get, proposal.fixes)), None)
        where = await self._checkout_with(fixed) if fixed and method == "apply" else None
        if method == "undo" and proposal.applied_in and os.path.isdir(proposal.applied_in):
            where = locate(proposal.applied_in)
        answer = await state.call(method, {"id": proposal.id, **params}, where)
        if params:  # It made a commit, for which no hook ran. That commit's review is what clears a suggestion.
            await state.call("queue", {"scope": {"kind": "unpushed"}}, where)
        await state.reload()
        return _with_warnings(render.from_daemon(answer["text"]).plain, answer)

    async def answer_request(self) -> str:
        if not self._state.overview.approvals:
            return "No agent is waiting for you."
        approval, text = self._state.overview.approvals[0]
        keys = {"y": "allow once", **({"a": "always"} if approval.rules else {}), "n": "deny"}
        is_question = approval.kind == "question"
        dialog = TypeLine(render.from_daemon(text)) if is_question else PressKey(render.from_daemon(text), **keys)
        typed = await self.ask(dialog)
        if all(approval.id != waiting.id for waiting, _ in self._state.overview.approvals):
            return "That request has run out of time, or was answered elsewhere."
        response = {"verdict": "answer", "text": typed} if is_question else {"verdict": VERDICTS[typed]}
        await self._state.call("respond", {"id": approval.id, "response": response})
        return ""

    async def _pick_proposal(self) -> Proposal:
        waiting = {proposal.id: proposal for proposal in self._state.proposals if proposal.waiting}
        if not waiting:
            raise AgentdError("No proposal is waiting", "Press f or s on a finding to make one.")
        choices = [(proposal.id, f"{proposal.title} ({proposal.state})") for proposal in waiting.values()]
        return waiting[await self.ask(Pick("This finding has no fix yet. These proposals are waiting:", choices))]

    async def _checkout_with(self, finding: Finding) -> Location:
        """Return a checkout that holds a finding. If none does, offer to switch this one to its branch."""
        location = self._state.location
        if finding.here or not finding.branches:
            return location
        if elsewhere := await asyncio.to_thread(checkouts.worktree_of, location, finding.branches):
            return elsewhere
        branch = finding.branches[0]
        await asyncio.to_thread(checkouts.require_clean, location, branch)
        question = Text(f"This finding is on {one_line(branch)}. Switch your checkout to that branch?")
        await self.ask(PressKey(question, y="switch"))
        await asyncio.to_thread(checkouts.switch, location, branch)
        await self._state.reload()
        return location


def _with_warnings(text: str, answer: Json) -> str:
    return "\n".join([text, *answer["warnings"]])
