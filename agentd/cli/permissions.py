"""Answer agents that are waiting, and try the permission rules."""

from __future__ import annotations

import json
from typing import Annotated

from cyclopts import App, Parameter

from agentd.cli.calls import Format, call, show
from agentd.errors import UsageError

_Id = Annotated[str, Parameter(help="A request's id, or the start of it.")]

permissions = App(name="permissions", help="Try the permission rules.")


def approvals(*, format: Format = "text") -> int:
    """List the requests and questions that are waiting for you."""
    return show(call("approvals", {}), format)


def approve(id: _Id, /, *, always: bool = False, format: Format = "text") -> int:
    """Allow a call.

    Parameters
    ----------
    always
        Also save a narrow rule for it in .agentd/settings.local.json.
    """
    return show(call("respond", {"id": id, "response": {"verdict": "always" if always else "once"}}), format)


def deny(id: _Id, /, *, reason: str = "", format: Format = "text") -> int:
    """Refuse a call, or decline to answer a question.

    Parameters
    ----------
    reason
        What the agent is told.
    """
    return show(call("respond", {"id": id, "response": {"verdict": "deny", "text": reason}}), format)


def answer(id: _Id, text: str, /, *, format: Format = "text") -> int:
    """Answer an agent's question.

    Parameters
    ----------
    text
        Your answer, or the number of a choice.
    """
    return show(call("respond", {"id": id, "response": {"verdict": "answer", "text": text}}), format)


@permissions.command
def check(tool: str, input_json: str, /, *, format: Format = "text") -> int:
    """Say what the rules decide for a call, and which rule. Nothing is run.

    Parameters
    ----------
    tool
        Such as Bash, Read or Edit.
    input_json
        The call's input, such as '{"command": "git push"}'.
    """
    hint = """For example: agentd permissions check Bash '{"command": "git push"}'"""
    try:
        arguments = json.loads(input_json)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the input is not JSON: {error}", hint) from error
    if not isinstance(arguments, dict):
        raise UsageError("the input must be a JSON object", hint)
    return show(call("permission", {"tool": tool, "input": arguments}), format)
