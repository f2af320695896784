"""The SendMessage tool. Approvals and shutdowns take effect here, where the sender is known, and never from text."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from agentd.agent.prompting import prompt_file
from agentd.agent.tool import Done, ToolError, ToolInput
from agentd.orchestration.teams import prompts
from agentd.orchestration.teams.messages import (
    MAX_MESSAGE_CHARS,
    PlanResponse,
    ShutdownRequest,
    ShutdownResponse,
    Structured,
    composed,
)
from agentd.orchestration.teams.task_tools import MemberTool
from agentd.orchestration.teams.teammate import PLAN, Teammate
from agentd.protocol.teams import LEAD
from agentd.runner.delegation import send_to_subagent
from agentd.terminal import one_line


class MessageInput(ToolInput):
    to: str = Field(min_length=1)
    message: str | dict[str, Any] = Field(min_length=1)
    summary: str | None = Field(default=None, max_length=200, description="A few words, for the board.")


class SendMessage(MemberTool[MessageInput]):
    name = "SendMessage"
    input_model = MessageInput
    search_hint = "team teammate resume continue sub-agent"

    def describe(self) -> str:
        return prompt_file(prompts.__name__, "send_message")

    async def act(self, arguments: MessageInput) -> str | Done:
        session, team = self.session, self.find_team()
        if len(str(arguments.message)) > MAX_MESSAGE_CHARS:
            raise ToolError(f"A message may have {MAX_MESSAGE_CHARS:,} characters. Name files instead of quoting them.")
        if team is None or (arguments.to in session.subagents.wakers and arguments.to not in team.mates):
            return send_to_subagent(session, arguments.to, str(arguments.message))
        message, names = composed(arguments.message, by_lead=self.me == LEAD), self._recipients(arguments.to)
        if isinstance(message, str):
            for name in names:
                await team.delivery.send(name, self.me, message, arguments.summary)
            if (mate := team.mates.get(self.me)) and (peers := [name for name in names if name != LEAD]):
                mate.to_peers.append(f"to {', '.join(peers)}: {one_line(arguments.summary or message)[:100]}")
        else:
            if self.me != LEAD and names != [LEAD]:
                raise ToolError(f"A {message.type} goes to {LEAD}.")
            for name in names:
                mate = team.mates[name if self.me == LEAD else self.me]
                await self._act_on(message, mate)
                await team.delivery.send(name, self.me, message.model_dump_json(), arguments.summary)
                if isinstance(message, ShutdownRequest):  # Only now, or it could miss a request that it never had.
                    mate.await_answer()
        return Done("You are shutting down.") if session.leaving else f"Sent to {', '.join(names) or 'nobody'}."

    def _recipients(self, address: str) -> list[str]:
        if address == "*":
            names = [LEAD, *(mate.name for mate in self.team.mates.values() if mate.active)]
            return [name for name in names if name != self.me]
        if (name := self.team.reachable(address)) == self.me:
            raise ToolError("That is you.")
        return [name]

    async def _act_on(self, message: Structured, mate: Teammate) -> None:
        """Carry out a structured message. `mate` is its sender or its recipient, whichever is not the lead."""
        match message:
            case ShutdownResponse():
                if not mate.shutdown:
                    raise ToolError("Nobody has asked you to shut down.")
                if not (message.approve or message.reason.strip()):
                    raise ToolError("A refusal needs a reason.")
                await mate.answer(approve=message.approve)
            case PlanResponse():
                if not (message.approve or message.feedback.strip()):
                    raise ToolError("A rejection needs feedback.")
                if message.approve:
                    mate.session.restraints.pop(PLAN, None)
                    await self.team.record.flush()
