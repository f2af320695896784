"""Word a notice, and name the next step that our own clients offer with it, as a button or a command."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from agentd.errors import AgentdError
from agentd.terminal import one_line

# The daemon's messages begin in lower case. A path, a ref or an id at the start of one must stay as it is.
_OPENING_WORD = re.compile(r"^(an?|it|no|nothing|several|that|the|there|this|you|your) ")
_HINTED_STEPS = {
    "apply": ("Apply the Proposal", "apply"),
    "undo": ("Undo the Proposal", "undo"),
    "revise": ("Revise the Proposal", "revise"),
    "proposals": ("Preview the Proposal", "preview"),
    "cancel": ("Cancel the Agent", "cancel"),
    "log": ("Show the Transcript", "transcript"),
    "fix": ("Fix in a Worktree", "fix"),
}
"""The title and the editor's command that stand in for each terminal command."""
_HINTED_COMMAND = re.compile(rf"`agentd ({'|'.join(_HINTED_STEPS)}) (\w+)( --follow)?`")


@dataclass(frozen=True)
class NextStep:
    title: str
    command: str
    """The command's name, without `agentd.`."""
    argument: dict[str, object] = field(default_factory=dict)


LOG_IN = NextStep("Set the API Key", "login")
SHOW_FINDINGS = NextStep("Show Findings", "findings")


def show_transcript(job_id: str) -> NextStep:
    return NextStep("Show the Transcript", "transcript", {"id": job_id})


def step_for(error: AgentdError) -> NextStep | None:
    """Return the editor's command that stands in for the terminal command in an error's hint, if there is one."""
    if "`agentd login`" in error.hint:
        return LOG_IN
    if hinted := _HINTED_COMMAND.search(error.hint):
        return NextStep(*_HINTED_STEPS[hinted[1]], {"id": hinted[2]})
    return None


def as_notice(message: str) -> str:
    """Make a message into inert sentences, with a capital and a full stop."""
    message = _OPENING_WORD.sub(lambda word: word[0].capitalize(), inert(message).strip())
    return message if message.endswith((".", "?", "!")) else f"{message}."


def inert(text: str) -> str:
    """Make text safe for a message, where VS Code reads `[text](command:...)` as a link and `$(name)` as an icon."""
    return one_line(text.replace("\n", " ")).replace("](", "] (").replace("$(", "$\u200b(")
