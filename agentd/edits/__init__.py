"""Work that changes files: agents in worktrees, their proposals, proof, and apply and undo."""
