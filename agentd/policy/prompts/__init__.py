"""The prompts of the small model, as Markdown files."""
