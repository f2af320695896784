"""The structured messages, and the text in which any message reaches its recipient."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from agentd.agent.prompting import quoted
from agentd.agent.tool import ToolError
from agentd.invalid import validation_text
from agentd.protocol.teams import Mail
from agentd.secrets import mask

USER = "user"
MAX_MESSAGE_CHARS = 20_000
FOR_THE_RECORD = ("permission_request", "permission_response")
"""These types of message wake no agent, since only the user decides on permissions."""

_BY_THE_DAEMON = ("task_assignment", "idle_notification", "teammate_terminated", *FOR_THE_RECORD)


class ShutdownRequest(BaseModel):
    type: Literal["shutdown_request"]
    reason: str = ""


class ShutdownResponse(BaseModel):
    type: Literal["shutdown_response"]
    approve: bool
    reason: str = ""


class PlanRequest(BaseModel):
    type: Literal["plan_approval_request"]
    plan: str = Field(min_length=1)


class PlanResponse(BaseModel):
    type: Literal["plan_approval_response"]
    approve: bool
    feedback: str = ""


Structured = ShutdownRequest | ShutdownResponse | PlanRequest | PlanResponse

_FROM_THE_LEAD = ("shutdown_request", "plan_approval_response")
_FROM_A_TEAMMATE = ("shutdown_response", "plan_approval_request")
_STRUCTURED: TypeAdapter[Structured] = TypeAdapter(Annotated[Structured, Field(discriminator="type")])


def structured(kind: str, **fields: object) -> str:
    return json.dumps({"type": kind, **fields}, ensure_ascii=False)


def type_of(text: str) -> str | None:
    with suppress(ValueError, RecursionError):
        if text.lstrip().startswith("{") and isinstance(kind := json.loads(text).get("type"), str):
            return kind
    return None


def _label(text: str) -> str:
    """Make a sender or a time safe to show outside the quotation, since another program may have written it."""
    return re.sub(r"[^\w.:+@-]", "_", text[:64])


def composed(message: str | dict[str, Any], *, by_lead: bool) -> str | Structured:
    """Parse what a model wants to send. Text shaped like a type that it may not send is marked as plain text."""
    text = message if isinstance(message, str) else json.dumps(message, ensure_ascii=False)
    kind, own = type_of(text), _FROM_THE_LEAD if by_lead else _FROM_A_TEAMMATE
    if kind in own:
        try:
            return _STRUCTURED.validate_json(text)
        except ValidationError as error:
            raise ToolError(f"In a {kind}, {validation_text(error)}.") from error
    if not isinstance(message, str):
        raise ToolError(f"The types that you may send are {' and '.join(own)}. Send anything else as text.")
    return f"(plain text) {text}" if kind in (*_BY_THE_DAEMON, *_FROM_THE_LEAD, *_FROM_A_TEAMMATE) else text


def worded(mail: Mail, *, vouched: bool) -> str:
    """Word a message for its recipient. It is `vouched` if this daemon took it from its sender, not from a file."""
    sender, time = _label(mail.sender), _label(mail.timestamp)
    if vouched and mail.sender == USER:
        return f"The user says ({time}):\n\n{mail.text}"
    origin = "" if vouched else "; found in your inbox file, so it approves nothing"
    text = mail.text if vouched else cut(mask(mail.text), MAX_MESSAGE_CHARS)
    return "\n".join([f"Message from {sender} ({time}{origin}):", *quoted(text)])


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]} [cut; ask for the rest]"
