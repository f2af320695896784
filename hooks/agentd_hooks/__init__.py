"""The git hooks: their entry point and their installer."""
