"""Run a chat's turns, each of which is a job that resumes the last, and queue the lines that the user types."""

from __future__ import annotations

import asyncio
from collections import deque
from dataclasses import dataclass, field
from functools import partial

from agentd.async_client import Json
from agentd.cli.chat.link import ChatLink
from agentd.cli.chat.view import BOLD, RED, YELLOW, ChatView
from agentd.client import DaemonLost
from agentd.errors import EXIT_INCOMPLETE, EXIT_USAGE, AgentdError
from agentd.terminal import counted, with_hint

_RECAP_REQUESTS = 3


@dataclass
class ChatJob:
    id: str | None = None
    told: list[str] = field(default_factory=list)
    """The messages that the user sent while the job ran."""
    heard: list[str] = field(default_factory=list)
    """The messages that reached the agent."""
    stopped: bool = False
    """Whether the user stopped the job."""
    lost: bool = False
    """Whether the daemon died during the job."""
    answer: Json | None = None


class Chat:
    def __init__(self, view: ChatView, options: Json) -> None:
        self.view = view
        self.options = options
        """The parameters that are sent with every turn."""
        self.link = ChatLink(lambda text: view.note(text, YELLOW))
        self.job: str | None = None
        """The id of the job that the next turn resumes."""
        self.running: ChatJob | None = None
        self.proposal: str | None = None
        self.skills: dict[str, str] = {}
        self.typed: deque[str] = deque()
        self.over = False
        self.cost = 0.0
        self.exit_code = 0
        self._shown_head: str | None = None
        self._changed = asyncio.Event()

    async def resume(self, job: str) -> None:
        """Resume a job's conversation. An empty name means the latest one."""
        recap = await self._recall(job)
        self.cost = recap["usage"]["cost_usd"]
        self.view.note(f"Going on from job {self.job}, after {counted(len(recap['requests']), 'message')}.")
        for request in recap["requests"][-_RECAP_REQUESTS:]:
            self.view.note(f"> {request}", BOLD, brief=True)
        self.view.recap(recap["reply"] or "")
        if self.proposal:
            self.view.note(f"Proposal {self.proposal} waits. /diff shows it, /apply takes it.", BOLD)

    def submit(self, line: str) -> None:
        self.typed.append(line)
        self._changed.set()

    def interrupt(self, *, leave: bool = False) -> None:
        self.over |= leave
        if self.running:
            self.running.stopped = True
        self._changed.set()

    async def wait(self) -> None:
        await self._changed.wait()
        self._changed.clear()

    async def turn(self, instruction: str) -> None:
        params = {"kind": "run", "chat": True, "instruction": instruction, "resume": self.job, **self.options}
        job = await self.run("edit", params)
        value = job.answer["value"] if job.answer else {}
        shortfalls = [] if job.lost else value.get("shortfalls", [])
        if shortfalls and job.stopped:
            self.view.note("Interrupted.", YELLOW)
        else:
            for shortfall in shortfalls:
                self.view.note(with_hint(f"Incomplete: {shortfall['text']}", shortfall["next_step"]), YELLOW)
        for proposal in value.get("proposals", ()):
            if proposal["head"] != self._shown_head:
                self._shown_head = proposal["head"]
                self.view.proposal(proposal)
        kept = await self._move_on_to(job.id) if job.id else []
        if (job.lost or job.stopped) and instruction not in kept:
            self.view.note(f"Not sent: {instruction}", YELLOW)
        if job.answer is None:  # The daemon died, so the messages that it had not delivered and saved are sent again.
            self.typed.extendleft(line for line in reversed(job.told) if line not in kept or line not in job.heard)

    async def run(self, method: str, params: Json) -> ChatJob:
        """Run a job, and show it until it ends."""
        job = self.running = ChatJob()
        self.view.doing = "starting"
        call = asyncio.ensure_future(self.link.run(method, params | {"events": True}, partial(self._on_event, job)))
        call.add_done_callback(lambda _: self._changed.set())
        try:
            await self._relay_input(job, call, listens=method == "edit")
            job.answer = call.result()
        except DaemonLost:
            job.lost = True
        finally:
            self.running = None
            self.view.end_job()
        if job.lost:
            self.link.close()
            self.view.note("The daemon stopped in mid-turn. The conversation goes on from here.", YELLOW)
        self.exit_code = max(self.exit_code, job.answer["exit_code"] if job.answer else EXIT_INCOMPLETE)
        return job

    def report(self, error: AgentdError) -> None:
        self.exit_code = max(self.exit_code, error.exit_code)
        self.view.note(with_hint(f"agentd: {error.message}", error.hint), RED)

    def end_conversation(self) -> None:
        if self.job:
            self.view.note(f"To go on with this conversation: agentd chat --resume {self.job}")
        if name := self.proposal:
            self.view.note(f"Proposal {name} waits: agentd diff {name}, then agentd apply {name}", BOLD)
        self.job = self.proposal = self._shown_head = None
        self.cost = 0

    def _on_event(self, job: ChatJob, logged: Json) -> None:
        job.id, event = logged["job"], logged["event"]
        if event["type"] == "usage":
            self.cost += event["usage"]["cost_usd"]
        elif event["type"] == "prompt" and logged["agent"] == "agent":
            job.heard.append(event["text"])
        elif event["type"] == "job":
            job.lost = event["state"] == "interrupted"
        if event["type"] in ("job", "prompt"):  # It can be cancelled now, or has begun to listen.
            self._changed.set()
        self.view.show(logged)

    async def _relay_input(self, job: ChatJob, call: asyncio.Future[Json], *, listens: bool) -> None:
        """Pass on what the user says or does meanwhile. A line that the job does not take stays for the next turn."""
        while not call.done():
            await self.wait()
            try:
                while job.id and listens and self.typed and not self.typed[0].startswith("/"):
                    if not (await self.link.ask("tell", {"id": job.id, "text": self.typed[0]}))["value"]["delivered"]:
                        break
                    job.told.append(self.typed.popleft())
                if job.id and job.stopped and not call.done():
                    await self.link.ask("cancel", {"id": job.id})
            except DaemonLost:
                pass  # The call ends in the same way.
            except AgentdError as error:
                listens = False
                self.report(error)

    async def _move_on_to(self, job: str) -> list[str]:
        """Make this job the one that the next turn resumes, and return the user's messages in its conversation."""
        before, self.job = self.job, job
        try:
            return list((await self._recall(job))["requests"])
        except AgentdError as error:
            if error.exit_code != EXIT_USAGE:
                raise
            self.job = before  # The job ended before it had a conversation.
            return []

    async def _recall(self, job: str) -> Json:
        recap: Json = (await self.link.ask("conversation", {"id": job}))["value"]
        self.job, self.proposal = recap["job"], recap["proposal"]
        return recap
