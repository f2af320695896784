"""The prompts of main agents and sub-agents, which are the Markdown files in this folder."""
