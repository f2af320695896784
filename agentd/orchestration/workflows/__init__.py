"""Scripts that run agents, repeatably."""
