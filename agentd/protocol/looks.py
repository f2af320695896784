"""What an agent has looked at, which is stored with its answer."""

from __future__ import annotations

from typing import Literal

from agentd.protocol.basics import Data


class Look(Data):
    """A part of the repository on which an answer depends. By default it is all of it."""

    at: Literal["content", "names", "diff"] = "content"
    """What the files hold, only which files there are, or the diff of the whole run."""
    path: str = "."
    """A file or a folder."""
    extension: str = ""
    """If this is set, the answer depends only on files whose paths contain it, such as `.py`."""
    pattern: str | None = None
    """If this is set, the answer depends only on files in which this regular expression matches."""
