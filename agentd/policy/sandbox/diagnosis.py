"""Say what a failed command seems to have lacked in the sandbox, and which setting opens it."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from agentd.agent.worktree import CommandResult
from agentd.policy.sandbox.shell import WorktreeShell
from agentd.policy.sandbox.toolchains import resolved

_NOT_FOUND = re.compile(r"([\w.+-]+)['’]?: (?:command not found|not found|No such file)")  # noqa: RUF001
_PATH = re.compile(r"(?<![\w./:-])(?:~|\$HOME|\.\.)?/[\w.@+/-]*\w")
_NETWORK = re.compile(
    r"network is unreachable|name resolution|could not resolve|unknown ?host|connection refused|offline|"
    r"(?:failed to|could not|couldn't) connect|\bENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENOTCACHED|GOPROXY=off|"
    r"network (?:connectivity is|was) disabled",
    re.IGNORECASE,
)


def explain(ran: CommandResult, command: str, env: Mapping[str, str], shell: WorktreeShell) -> str | None:
    """Return advice for a command that failed in the sandbox, if it seems to have failed because of the sandbox."""
    return advice_on_output(ran.output, env, shell, command) if ran.exit_code != 0 and shell.sandboxed else None


def advice_on_output(output: str, env: Mapping[str, str], shell: WorktreeShell, command: str = "") -> str | None:
    """Return advice on what the output shows to be missing from the sandbox, if anything. `env` is the user's."""
    inputs = shell.inputs
    for name in _NOT_FOUND.findall(output):
        if (program := shutil.which(name, path=env.get("PATH", ""))) and is_hidden(Path(program), shell):
            return f"{name} is at {program}, which the sandbox does not show. Add it to `sandbox.read`."
    if re.search(r"mkdir\W+(path\W+)?\S*node_modules/\.", output):
        return "A cache folder in node_modules is missing. Run it once in your checkout, or upgrade bubblewrap."
    if "Read-only file system" in output or "EROFS" in output:
        return "It writes outside the worktree, or to installed packages. Add that folder to `sandbox.write`."
    for name in _PATH.findall(f"{output}\n{command}"):
        path = inputs.checkout / re.sub(r"^(~|\$HOME)", lambda _: str(inputs.home), name)
        if is_hidden(path, shell):
            return how_to_show(path)
    if "--share-net" not in shell.bwrap and _NETWORK.search(output):
        return "It seems to need the network. Set `sandbox.network` to true."
    return None


def how_to_show(path: Path) -> str:
    return f"The sandbox does not show {os.path.normpath(path)}. Add it to `sandbox.read`."


def is_hidden(path: Path, shell: WorktreeShell) -> bool:
    """Return whether the user has this path and sandboxed commands do not."""
    path = resolved(path)
    if not os.path.exists(path) or path.parts[1:2] in (("dev",), ("proc",)):
        return False
    mount = shell.mounts.at(path)
    seen = mount.source_of(path)
    return not os.path.lexists(seen) or seen.is_relative_to(shell.inputs.scratch / "blank")
