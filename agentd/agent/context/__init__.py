"""What keeps a long conversation inside the model's window."""

from agentd.agent.context.context import Context, Keeper, checkpoints

__all__ = ["Context", "Keeper", "checkpoints"]
