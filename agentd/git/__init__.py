"""Run git for the daemon: objects, diffs, checkouts and agents' worktrees."""
