"""Connect Claude Code to agentd."""
