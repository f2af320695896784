"""Publish a review on a GitHub pull request. Only `agentd review --post` loads this."""
