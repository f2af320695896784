"""What keeps a long conversation inside the model's window. Start with `context`."""

from agentd.agent.context.context import Context
from agentd.agent.context.folder import checkpoints
from agentd.agent.context.splice import Keeper

__all__ = ["Context", "Keeper", "checkpoints"]
