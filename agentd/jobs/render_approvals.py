"""A request as the user must see it to decide: whole, and with nothing hidden."""

from __future__ import annotations

from agentd.protocol import Approval
from agentd.style import Style
from agentd.terminal import one_line, visible


def request(approval: Approval, style: Style) -> str:
    who = "The agent" if approval.agent == "agent" else approval.agent
    wish = "asks" if approval.kind == "question" else f"wants to use {one_line(approval.tool)}"
    rows = [style.bold(f"{who} {wish}") + style.dim(f" [{approval.id}, job {approval.job}]")]
    # The bar keeps a line of the command from passing for a line of ours.
    rows += [f"  | {line}" for line in visible(approval.detail).removesuffix("\n").split("\n")]
    rows += [f"  {number}. {one_line(choice)}" for number, choice in enumerate(approval.choices, 1)]
    rows += [f"  Why you are asked: {one_line(approval.why)}"] if approval.why else []
    rows += [f"  Always would allow: {one_line(', '.join(approval.rules))}"] if approval.rules else []
    return "\n".join(rows)
