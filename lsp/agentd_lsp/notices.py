"""Tell the user something together with the next step, which our own clients offer as a button or a command."""

from __future__ import annotations

from dataclasses import dataclass, field

from lsprotocol import types

from agentd_lsp.editor import Editor, inert
from agentd_lsp.link import Json, Link


@dataclass(frozen=True)
class NextStep:
    title: str
    command: str
    """The command's name, without `agentd.`."""
    argument: Json = field(default_factory=dict)


LOG_IN = NextStep("Set the API Key", "login")
SHOW_FINDINGS = NextStep("Show Findings", "findings")


def offer(
    editor: Editor, link: Link, message: str, step: NextStep, kind: types.MessageType = types.MessageType.Info
) -> None:
    if not editor.is_ours:
        editor.say(message, kind)
        return
    argument = {"uri": link.root.as_uri(), **step.argument}
    notice = {"type": kind.value, "message": inert(message), "title": step.title, "command": f"agentd.{step.command}"}
    editor.protocol.notify("agentd/notice", notice | {"argument": argument})
