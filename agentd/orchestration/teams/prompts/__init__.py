"""The prompts of leads and teammates, which are the Markdown files in this folder."""
