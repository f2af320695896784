"""Give instructions to agents, follow what they do, and speak to them while they work."""

from __future__ import annotations

import asyncio
import re

from agentd.errors import UsageError
from agentd.terminal import one_line
from agentd_lsp.arguments import cursor_in, id_in, instruction_in, selection_in
from agentd_lsp.editor import Editor
from agentd_lsp.jobs import start_agent
from agentd_lsp.link import Json, Link

_EXPLAIN_FINDING = (
    "Explain this finding: its trigger, what goes wrong, and a fix. Say so if the code shows it mistaken."
)
_EXPLAIN_SELECTION = "Explain the selected code: what it does, how it is used, and anything surprising in it."
_WRITE_TESTS = "Write tests for {path}:{line}-{end_line}\nUse the project's own framework and style, and run them."
_READ_ONLY: Json = {"kind": "run", "allowed_tools": []}
_INSTRUCTION = re.compile(r"\bagentd:\s*(.+)")
_GATHER_SECONDS = 0.05
_following: dict[str, asyncio.Task[None]] = {}
"""The task that sends each job's transcript, by the job's id."""


async def edit(editor: Editor, link: Link, argument: Json) -> None:
    base = argument.get("base") or None
    if base and argument.get("range"):
        raise UsageError(f"the selected lines may be other code in {base}", "Name the code in the instruction instead.")
    selection = selection_in(editor, argument) if argument.get("range") else None
    instruction = instruction_in(argument)
    if not instruction and selection:  # A plain client has no way to ask for one.
        lines = editor.text(link, selection["path"]).lines[selection["line"] - 1 : selection["end_line"]]
        if written := _INSTRUCTION.search("".join(lines)):
            instruction = f"{written[1].strip()}\nAlso remove the `agentd:` comment that asks for this."
    if not instruction:
        raise UsageError(
            "there is no instruction", "Write it in a comment that starts with `agentd:`, inside the selection."
        )
    place = {"selection": selection} if selection else {"cursor": cursor_in(editor, link, argument)}
    params = {"instruction": instruction, "base": base, **place}
    start_agent(editor, link, "editing", "edit", params, typed=instruction_in(argument))


async def write_tests(editor: Editor, link: Link, argument: Json) -> None:
    selection = selection_in(editor, argument)
    params = {"instruction": _WRITE_TESTS.format_map(selection), "selection": selection}
    start_agent(editor, link, "writing tests", "edit", params)


async def explain_selection(editor: Editor, link: Link, argument: Json) -> None:
    params = {"instruction": _EXPLAIN_SELECTION, "selection": selection_in(editor, argument)}
    start_agent(editor, link, "explaining", "edit", params | _READ_ONLY)


async def explain(editor: Editor, link: Link, argument: Json) -> None:
    params = {"instruction": _EXPLAIN_FINDING, "finding": id_in(argument)}
    start_agent(editor, link, "explaining", "edit", params | _READ_ONLY)


async def fix(editor: Editor, link: Link, argument: Json, *, keep_test: bool = False) -> None:
    start_agent(editor, link, "fixing", "fix", {"ids": [id_in(argument)], "keep_test": keep_test})


async def team(editor: Editor, link: Link, argument: Json) -> None:
    goal = instruction_in(argument)
    start_agent(editor, link, "the team's work", "team_run", {"goal": goal}, typed=goal)


async def revise(editor: Editor, link: Link, argument: Json) -> None:
    _go_on(editor, link, "revising", argument, {"proposal": id_in(argument)})


async def reply(editor: Editor, link: Link, argument: Json) -> None:
    _go_on(editor, link, "replying", argument, {"resume": id_in(argument)})


def _go_on(editor: Editor, link: Link, title: str, argument: Json, conversation: Json) -> None:
    instruction = instruction_in(argument)
    params = {"instruction": instruction, "cursor": cursor_in(editor, link, argument), **conversation}
    start_agent(editor, link, title, "edit", params, typed=instruction)


async def tell(editor: Editor, link: Link, argument: Json) -> None:
    """Send words to a running job. If it has ended while they were being typed, its conversation goes on with them."""
    job_id, cursor = id_in(argument), cursor_in(editor, link, argument)
    if (await link.fetch("tell", id=job_id, text=instruction_in(argument), cursor=cursor))["delivered"]:
        editor.say("The agent reads your message at its next turn.")
        return
    await link.fetch("conversation", id=job_id)  # This fails for a job that has none, such as a review.
    editor.say("The agent had finished, so your message starts its next round.")
    await reply(editor, link, argument)


async def transcript(editor: Editor, link: Link, argument: Json) -> None:
    """Send the transcript of a job, or of a proposal's latest job, from its start and until the job ends."""
    job_id = id_in(argument)
    if link.proposal(job_id):
        job_id = ((await link.fetch("proposals", id=job_id))["jobs"] or [job_id])[-1]
    if editor.is_ours:
        if earlier := _following.get(job_id):
            earlier.cancel()
        _following[job_id] = editor.start(_follow(editor, link, job_id))
    elif not await editor.show(f"agentd job {job_id}", (await link.call("log", {"id": job_id}))["text"]):
        editor.say(f"This editor cannot show a transcript. Run `agentd log {job_id}`.")


async def _follow(editor: Editor, link: Link, job_id: str) -> None:
    title = next((f"{job.kind}: {job.title}" for job in link.overview.jobs if job.id == job_id), "")
    fields = {"id": job_id, "root": link.root.as_uri(), "title": one_line(title)}
    unsent: list[str] = []
    has_news = asyncio.Event()

    def on_event(logged: Json) -> None:
        if logged.get("text"):
            unsent.extend(logged["text"].split("\n"))
            has_news.set()

    call = asyncio.create_task(link.call("log", {"id": job_id, "follow": True}, on_event))
    call.add_done_callback(lambda _: has_news.set())
    try:
        is_first, has_ended = True, False
        while not has_ended:
            await has_news.wait()
            await asyncio.sleep(_GATHER_SECONDS)
            has_news.clear()
            has_ended = call.done()
            if has_ended:
                call.result()  # This raises the error of an unknown job or a lost daemon.
            editor.protocol.notify("agentd/transcript", fields | {"lines": unsent[:], "first": is_first})
            unsent.clear()
            is_first = False
    finally:
        call.cancel()
        if _following.get(job_id) is asyncio.current_task():
            del _following[job_id]
