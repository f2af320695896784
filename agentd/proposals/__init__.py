"""Proposals: how one is drafted in a worktree, checked, merged, applied and undone."""
