"""Keep the format version of a repository's state folder."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from agentd.errors import AgentdError

FORMAT = 3
"""The state folder's format. Raise it for any change that an older agentd would misread. No file means format 1."""


def claim(folder: Path) -> None:
    """Refuse a folder in a newer format. Call this before opening anything there, since opening also repairs."""
    file = folder / "format"
    try:
        written = file.read_text(errors="replace").strip()
    except FileNotFoundError:
        written = ""
    except OSError as error:
        raise AgentdError(f"cannot read {file}: {error.strerror}", "Make it readable.") from error
    if written and written not in map(str, range(1, FORMAT + 1)):
        raise AgentdError(
            f"{folder} was written by a newer agentd (format {written[:20]!r}, and this one reads {FORMAT})",
            f"Upgrade agentd. If no newer one ran here, {file} is damaged: delete it.",
        )
    if written != str(FORMAT):
        with suppress(OSError):  # On a full disk the next daemon does it.
            file.write_text(f"{FORMAT}\n")
