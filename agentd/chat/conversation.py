"""One chat's turns, each a job that resumes the last, and the lines that wait to be sent."""

from __future__ import annotations

import asyncio
from collections import deque

from agentd.chat.link import Json, Link
from agentd.chat.view import BOLD, RED, YELLOW, View
from agentd.client import DaemonLost
from agentd.errors import EXIT_INCOMPLETE, EXIT_USAGE, AgentdError
from agentd.terminal import counted

_RECAP_REQUESTS = 3


class Conversation:
    def __init__(self, view: View, options: Json) -> None:
        self.view = view
        self.options = options
        """What goes with every turn."""
        self.link = Link(lambda text: view.note(text, YELLOW))
        self.job: str | None = None
        """What the next turn resumes."""
        self.running: str | None = None
        self.proposal: str | None = None
        self.skills: dict[str, str] = {}
        self.typed: deque[str] = deque()
        self.busy = self.stopping = self.over = False
        self.cost = 0.0
        self.exit_code = 0
        self._shown_head: str | None = None
        self._news = asyncio.Event()

    async def resume(self, job: str) -> None:
        """An empty name means the latest conversation."""
        recap = await self._recall(job)
        self.view.note(f"Going on from job {self.job}, after {counted(len(recap['requests']), 'message')}.")
        for request in recap["requests"][-_RECAP_REQUESTS:]:
            self.view.note(f"> {request}", BOLD, brief=True)
        self.view.recap(recap["reply"] or "")
        if self.proposal:
            self.view.note(f"Proposal {self.proposal} waits. /diff shows it, /apply takes it.", BOLD)

    def submit(self, line: str) -> None:
        self.typed.append(line)
        self._news.set()

    def interrupt(self, *, leave: bool = False) -> None:
        self.over |= leave
        self.stopping = self.busy
        self._news.set()

    async def wait(self) -> None:
        await self._news.wait()
        self._news.clear()

    async def turn(self, instruction: str) -> None:
        params = {"kind": "run", "chat": True, "instruction": instruction, "resume": self.job, **self.options}
        answer = await self.run("edit", params)
        for proposal in answer["value"]["proposals"] if answer else ():
            if proposal["head"] != self._shown_head:
                self._shown_head = proposal["head"]
                self.view.proposal(proposal)

    async def run(self, method: str, params: Json) -> Json | None:
        """Show a job to its end. There is no answer if the daemon stopped."""
        job, hint, lost, answer = None, "", False, None

        def on_event(logged: Json) -> None:
            nonlocal job, hint, lost
            event = logged["event"]
            if job is None:
                job = self.running = logged["job"]
                self._news.set()
            if event["type"] == "usage":
                self.cost += event["usage"]["cost_usd"]
            elif event["type"] == "outcome" and logged["agent"] == "agent":
                hint = event["hint"]
            lost |= event["type"] == "job" and event["state"] == "interrupted"
            self.view.show(logged)

        self.busy, self.view.doing = True, "starting"
        call = asyncio.ensure_future(self.link.run(method, params | {"events": True}, on_event))
        call.add_done_callback(lambda _: self._news.set())
        try:
            await self._attend(call, listens=method == "edit")
            answer = call.result()
        except DaemonLost:
            lost = True
        finally:
            stopped, self.busy, self.stopping, self.running = self.stopping, False, False, None
            self.view.end_job()
        if lost or answer is None:
            self.link.close()
            self.view.note("The daemon stopped in mid-turn. Your next message goes on from here.", YELLOW)
            answer = None
        elif method == "edit" and answer["value"]["status"] != "complete":
            reason = f"Incomplete: {answer['value']['reason']}" + f"\n  {hint}" * bool(hint)
            self.view.note("Interrupted." if stopped else reason, YELLOW)
        self.exit_code = max(self.exit_code, answer["exit_code"] if answer else EXIT_INCOMPLETE)
        if method == "edit" and job:
            await self._move_on_to(job)
        return answer

    def report(self, error: AgentdError) -> None:
        self.exit_code = max(self.exit_code, error.exit_code)
        self.view.note(f"agentd: {error.message}" + f"\n  {error.hint}" * bool(error.hint), RED)

    def put_away(self) -> None:
        if self.job:
            self.view.note(f"To go on with this conversation: agentd chat --resume {self.job}")
        if name := self.proposal:
            self.view.note(f"Proposal {name} waits: agentd diff {name}, then agentd apply {name}", BOLD)
        self.job = self.proposal = self._shown_head = None
        self.cost = 0

    async def _attend(self, call: asyncio.Future[Json], *, listens: bool) -> None:
        """Pass on what the user says or does meanwhile. A line that the job does not take stays for the next turn."""
        while not call.done():
            try:
                if self.running and self.stopping:
                    await self.link.ask("cancel", {"id": self.running})
                    await asyncio.wait([call])
                elif self.running and listens and self.typed and not self.typed[0].startswith("/"):
                    told = await self.link.ask("tell", {"id": self.running, "text": self.typed[0]})
                    if listens := told["value"]["delivered"]:
                        self.typed.popleft()
                else:
                    await self.wait()
            except AgentdError as error:
                listens = self.stopping = False
                self.report(error)

    async def _move_on_to(self, job: str) -> None:
        before, self.job = self.job, job
        try:
            await self._recall(job)
        except AgentdError as error:
            if error.exit_code != EXIT_USAGE:
                raise
            self.job = before  # The job ended before it had a conversation.

    async def _recall(self, job: str) -> Json:
        recap: Json = (await self.link.ask("conversation", {"id": job}))["value"]
        self.job, self.proposal, self.cost = recap["job"], recap["proposal"], recap["usage"]["cost_usd"]
        return recap
