"""`agentd eval`: reviews of changes whose bugs are known, and their scores. A client of the daemon, like the CLI."""
