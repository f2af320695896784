"""Shell completion."""

from __future__ import annotations

import sys
from typing import Literal

from agentd.cli.commands import build_app
from agentd.errors import EXIT_OK


def completion(shell: Literal["bash", "zsh", "fish"], /) -> int:
    """Print the script that completes agentd's commands and options in a shell.

    Parameters
    ----------
    shell
        The README says where the script goes for each.
    """
    sys.stdout.write(build_app().generate_completion(shell=shell))
    return EXIT_OK
