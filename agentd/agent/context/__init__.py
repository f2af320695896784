"""Keep a long conversation inside the model's window. Start with `window`."""

from agentd.agent.context.folder import checkpoints
from agentd.agent.context.splice import SummaryHooks
from agentd.agent.context.window import ContextWindow

__all__ = ["ContextWindow", "SummaryHooks", "checkpoints"]
