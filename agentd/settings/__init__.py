"""Layered settings, and the trust that some of a repository's settings need."""
