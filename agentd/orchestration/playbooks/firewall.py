"""The context firewall: a sub-agent's long reply goes to the blackboard, and not into its parent's context."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import quote

from agentd.agent.prompting import prompt_file
from agentd.agent.token_count import size
from agentd.agent.tool import AnyTool
from agentd.errors import AgentdError
from agentd.jobs.context import JobContext
from agentd.orchestration.playbooks import prompts
from agentd.orchestration.playbooks.blackboard import MAX_CHARS, Blackboard
from agentd.orchestration.playbooks.plan import Plan
from agentd.orchestration.playbooks.runs import PlaybookRuns, run_id
from agentd.protocol import Notice
from agentd.runner.extension import Extension
from agentd.runner.session import AgentSession

_TOLERANCE = 3


class Firewall(Extension[AgentSession]):
    def __init__(self, context: JobContext, plan: Plan | None = None) -> None:
        settings = context.settings.orchestration
        self.runs = PlaybookRuns(context.client.daemon.folder)
        self.enforcement = (plan.enforcement if plan else None) or settings.enforcement or "gate"
        self.budget = (plan.handoff_summary_token_budget if plan else None) or settings.handoff_summary_token_budget
        self.tasks: dict[str, str] = {}
        """The task of each agent that has one, by the agent's name."""
        self.reads: defaultdict[str, set[str]] = defaultdict(set)
        """For each task, the owners of the artifacts that its agent or a sub-agent of that has read."""

    def tools(self, session: AgentSession) -> Sequence[AnyTool]:
        reader = session
        while reader.name not in self.tasks and reader.config.parent:
            reader = reader.config.parent
        return self._board(session).tools(self._owner(session), self.reads[self.tasks.get(reader.name, "")].add)

    def guidance(self, session: AgentSession) -> str:
        return prompt_file(prompts.__name__, "handoff").format(budget=self.budget)

    def refusal(self, session: AgentSession, reply: str) -> str | None:
        if self.enforcement != "gate" or not self._too_long(session, reply):
            return None
        return prompt_file(prompts.__name__, "refusal").format(tokens=size(reply), budget=self.budget)

    def reply_for_parent(self, session: AgentSession, reply: str) -> str:
        if self.enforcement == "off" or not self._too_long(session, reply):
            return reply
        excess = f"about {size(reply):,} tokens, where {self.budget:,} were asked for"
        session.events.emit(Notice(message=f"the reply of {session.name} has {excess}"))
        if self.enforcement == "warn":
            return reply
        path = f"{self._owner(session)}/reply"
        try:
            self._board(session).write(path, f"A reply of {excess}.", reply[:MAX_CHARS])
        except AgentdError as error:
            return f"[Withheld, as it has {excess}. It is not on the blackboard: {error.message}]"
        return f"[Withheld, as it has {excess}. It is on the blackboard at {path}]"

    def _too_long(self, session: AgentSession, reply: str) -> bool:
        """Judge the reply of a task or a sub-agent. A workflow's script has no context to protect."""
        parent = session.config.parent
        watched = session.name in self.tasks or (parent is not None and session.name in parent.subagents.wakers)
        return watched and size(reply) > _TOLERANCE * self.budget

    def _board(self, session: AgentSession) -> Blackboard:
        return self.runs.board(run_id(session.conversation_id))

    def _owner(self, session: AgentSession) -> str:
        """Name an agent's folder on the blackboard. The job's id keeps it apart from tasks and from later agents."""
        return self.tasks.get(session.name) or f"{quote(session.name, safe='')[-180:]}.{session.context.job.id[:4]}"
