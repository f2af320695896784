"""Run commands on a worktree: under bubblewrap where that works, and otherwise with no sandbox."""

from agentd.policy.sandbox.diagnosis import explain
from agentd.policy.sandbox.probe import Availability, availability
from agentd.policy.sandbox.shell import WorktreeShell, open_shell

__all__ = ["Availability", "WorktreeShell", "availability", "explain", "open_shell"]
