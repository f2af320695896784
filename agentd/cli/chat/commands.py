"""Act on a line that the user has entered: one of the chat's own commands, or else a turn."""

from __future__ import annotations

from agentd.cli.chat.conversation import Chat
from agentd.errors import AgentdError, UsageError
from agentd.terminal import one_line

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


async def take(chat: Chat, line: str) -> None:
    name, *rest = line.split(maxsplit=1)
    try:
        if name in COMMANDS:
            chat.view.write(await _run_command(chat, name, "".join(rest)))
        else:
            await chat.turn(line)
    except AgentdError as error:
        chat.report(error)


async def list_skills(chat: Chat) -> None:
    try:
        listed = (await chat.link.ask("commands", {}))["value"]
    except AgentdError as error:
        return chat.report(error)
    named = {f"/{one_line(skill['name']).removeprefix('/')}": one_line(skill["description"]) for skill in listed}
    chat.skills = {name: about for name, about in named.items() if name not in COMMANDS}
    return None


async def _waiting_proposal(chat: Chat, jobs: set[str | None]) -> str | None:
    """Ask the daemon each time, since a turn may be writing the proposal, or it may have been applied elsewhere."""
    for proposal in (await chat.link.ask("proposals", {}))["value"]:
        is_ours = jobs.intersection(proposal["jobs"]) and not proposal["agent"]
        if is_ours and proposal["files"] and proposal["state"] != "applied":
            return str(proposal["id"])
    return None


async def _run_command(chat: Chat, name: str, argument: str) -> str:
    """Run one of the chat's own commands, and return what to print."""
    if argument and name not in ("/compact", "/checkpoints"):
        raise UsageError(f"{name} takes no argument")
    ask = chat.link.ask
    job = (chat.running and chat.running.id) or chat.job
    match name:
        case "/exit":
            chat.interrupt(leave=True)
            return ""
        case "/help":
            await list_skills(chat)
            rows = [f"{command:<13} {about}" for command, about in (COMMANDS | chat.skills).items()]
            return "\n".join([*rows, chat.view.keys])
        case "/clear":
            chat.end_conversation()
            return "This is a new conversation."
        case "/cost":
            return f"This conversation: ${chat.cost:.4f}\n\n{(await ask('cost', {}))['text']}"
        case _ if job is None:
            raise UsageError(f"there is no conversation for {name} yet", "Send a message first.")
        case "/compact":
            limits = {key: chat.options[key] for key in ("model", "max_cost")}
            answer = (await chat.run("compact", {"id": job, "focus": argument, **limits})).answer
        case "/context":
            answer = await ask("context", {"id": job})
        case "/checkpoints":
            if argument and not (argument.isdecimal() and len(argument) < 10):
                raise UsageError(f"{argument!r} is no checkpoint's number", "/checkpoints lists them.")
            answer = await ask("checkpoints", {"id": job, "number": int(argument) if argument else None})
        case _:
            chat.proposal = await _waiting_proposal(chat, {job, chat.job})
            if chat.proposal is None:
                return "No proposal waits."
            answer = await ask(name[1:], {"id": chat.proposal})
            if name == "/apply":
                chat.proposal = None
    return answer["text"] if answer else ""
