"""What keeps a long conversation inside the model's window. Start with `context`."""

from agentd.agent.context.context import ContextWindow
from agentd.agent.context.folder import checkpoints
from agentd.agent.context.splice import SummaryHooks

__all__ = ["ContextWindow", "SummaryHooks", "checkpoints"]
