"""Make a reviewer's suggestion into the lines that it stands for, alike in an editor, a proposal and a pull request."""

from __future__ import annotations


def suggested_lines(suggestion: str, old: str) -> str:
    """Return what replaces the `old` lines, with line feeds between its lines and none at its end."""
    new = suggestion.replace("\r\n", "\n").rstrip().lstrip("\n")
    if new and "\n" not in new and not new[0].isspace():  # Models often leave out a single line's indentation.
        return old[: len(old) - len(old.lstrip(" \t"))] + new
    return new
