"""Act on the lines that the user enters: the chat's own commands, and turns, each a job that resumes the last."""

from __future__ import annotations

import asyncio
from collections import deque
from dataclasses import dataclass, field
from functools import partial

from agentd.async_client import Json
from agentd.cli.chat.link import ChatLink
from agentd.cli.chat.view import BOLD, RED, YELLOW, ChatView
from agentd.client import DaemonLost
from agentd.errors import EXIT_INCOMPLETE, EXIT_USAGE, AgentdError, UsageError
from agentd.terminal import counted, one_line, with_hint

COMMANDS = {
    "/compact": "Summarise the conversation; add what to focus on",
    "/context": "Show what fills the window",
    "/checkpoints": "List the summaries; add a number to read one",
    "/cost": "Show what this conversation and today have cost",
    "/diff": "Show the proposal",
    "/apply": "Merge the proposal into your files",
    "/clear": "Begin a new conversation",
    "/help": "List the commands",
    "/exit": "Leave",
}
AFTER_THE_TURN = ("/compact", "/apply", "/clear")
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
        self.commands = COMMANDS
        """What each command and each skill does, by its name."""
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

    async def take(self, line: str) -> None:
        name, *rest = line.split(maxsplit=1)
        try:
            if name in COMMANDS:
                self.view.write(await self._run_command(name, "".join(rest)))
            else:
                await self._turn(line)
        except AgentdError as error:
            self.report(error)

    async def list_skills(self) -> None:
        try:
            listed = (await self.link.ask("commands", {}))["value"]
        except AgentdError as error:
            self.report(error)
            return
        named = {f"/{one_line(skill['name']).removeprefix('/')}": one_line(skill["description"]) for skill in listed}
        self.commands = COMMANDS | {name: about for name, about in named.items() if name not in COMMANDS}

    def report(self, error: AgentdError) -> None:
        self.exit_code = max(self.exit_code, error.exit_code)
        self.view.note(with_hint(f"agentd: {error.message}", error.hint), RED)

    def close(self) -> None:
        self.link.close()
        for line in self.typed:
            self.view.note(f"Not sent: {line}", YELLOW)
        self._end_conversation()

    async def _waiting_proposal(self, jobs: set[str | None]) -> str | None:
        """Ask the daemon each time, since a turn may be writing the proposal, or it may have been applied elsewhere."""
        for proposal in (await self.link.ask("proposals", {}))["value"]:
            is_ours = jobs.intersection(proposal["jobs"]) and not proposal["agent"]
            if is_ours and proposal["files"] and proposal["state"] != "applied":
                return str(proposal["id"])
        return None

    async def _run_command(self, name: str, argument: str) -> str:
        """Run one of the chat's own commands, and return what to print."""
        if argument and name not in ("/compact", "/checkpoints"):
            raise UsageError(f"{name} takes no argument")
        ask = self.link.ask
        job = (self.running and self.running.id) or self.job
        match name:
            case "/exit":
                self.interrupt(leave=True)
                return ""
            case "/help":
                await self.list_skills()
                rows = [f"{command:<13} {about}" for command, about in self.commands.items()]
                return "\n".join([*rows, self.view.keys])
            case "/clear":
                self._end_conversation()
                return "This is a new conversation."
            case "/cost":
                return f"This conversation: ${self.cost:.4f}\n\n{(await ask('cost', {}))['text']}"
            case _ if job is None:
                raise UsageError(f"there is no conversation for {name} yet", "Send a message first.")
            case "/compact":
                limits = {key: self.options[key] for key in ("model", "max_cost")}
                answer = (await self._run("compact", {"id": job, "focus": argument, **limits})).answer
            case "/context":
                answer = await ask("context", {"id": job})
            case "/checkpoints":
                if argument and not (argument.isdecimal() and len(argument) < 10):
                    raise UsageError(f"{argument!r} is no checkpoint's number", "/checkpoints lists them.")
                answer = await ask("checkpoints", {"id": job, "number": int(argument) if argument else None})
            case _:
                self.proposal = await self._waiting_proposal({job, self.job})
                if self.proposal is None:
                    return "No proposal waits."
                answer = await ask(name[1:], {"id": self.proposal})
                if name == "/apply":
                    self.proposal = None
        return answer["text"] if answer else ""

    async def _turn(self, instruction: str) -> None:
        params = {"kind": "run", "chat": True, "instruction": instruction, "resume": self.job, **self.options}
        job = await self._run("edit", params)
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

    async def _run(self, method: str, params: Json) -> ChatJob:
        """Run a job, and show it until it ends."""
        job = self.running = ChatJob()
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

    def _end_conversation(self) -> None:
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
