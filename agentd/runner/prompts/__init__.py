"""The prompts of sub-agents, which are the Markdown files in this folder."""
