"""Shell completion."""

from __future__ import annotations

import sys
from typing import Literal

from agentd.cli.commands import build_app
from agentd.errors import EXIT_OK

# Cyclopts does not know of `-C FOLDER`, and offers file names only for parameters that are typed as paths.
_BASH_ENDING = """
compopt -o default agentd 2>/dev/null || :  # bash 3 has no compopt.
"""

# Its zsh script also registers nothing, and describes a bare argument with `_message`, which stops Tab from inserting.
_ZSH_ENDING = """
_agentd_complete() {
  local insert=$compstate[insert]
  while [[ $words[2] == -C ]] && (( CURRENT > 2 )); do
    if (( CURRENT == 3 )); then _files -/; return; fi
    words[2,3]=()
    (( CURRENT -= 2 ))
  done
  _cyclopts_agentd "$@"
  compstate[insert]=$insert
  (( compstate[nmatches] )) || _files
}

compdef _agentd_complete agentd
if [[ $funcstack[1] == _agentd ]]; then _agentd_complete "$@"; fi
"""

_FISH_ENDING = """
complete -c agentd -n __fish_agentd_using_command -s C -x -a '(__fish_complete_directories)' -d 'Run in this folder.'
"""


def completion(shell: Literal["bash", "zsh", "fish"], /) -> int:
    """Print the script that completes agentd's commands and options in a shell.

    Parameters
    ----------
    shell
        The README says where the script goes for each.
    """
    script = build_app().generate_completion(shell=shell)
    if shell == "fish":  # Fish's own test would take the folder after -C for the command.
        script = script.replace("__fish_use_subcommand", "__fish_agentd_using_command")
    sys.stdout.write(script + {"bash": _BASH_ENDING, "zsh": _ZSH_ENDING, "fish": _FISH_ENDING}[shell])
    return EXIT_OK
