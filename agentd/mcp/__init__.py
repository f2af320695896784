"""Tools from outside agentd, which MCP servers provide."""
