"""The commands that talk to a Temporal server: the sender of a fan-out, and `agentd worker`."""
