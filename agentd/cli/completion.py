"""Shell completion."""

from __future__ import annotations

import sys
from typing import Literal

from agentd.cli.commands import build_app
from agentd.errors import EXIT_OK

# Cyclopts defines its function and stops, which completes nothing from a file named `_agentd` or through `eval`.
_ZSH_ENDING = """
compdef _cyclopts_agentd agentd
if [[ $funcstack[1] == _agentd ]]; then _cyclopts_agentd "$@"; fi
"""


def completion(shell: Literal["bash", "zsh", "fish"], /) -> int:
    """Print the script that completes agentd's commands and options in a shell.

    Parameters
    ----------
    shell
        The README says where the script goes for each.
    """
    sys.stdout.write(build_app().generate_completion(shell=shell) + (_ZSH_ENDING if shell == "zsh" else ""))
    return EXIT_OK
