"""The prompts of main agents, sub-agents and judges, which are the Markdown files in this folder."""
