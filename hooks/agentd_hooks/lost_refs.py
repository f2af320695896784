"""Notice that a push may hold refs which another tool's hook has not passed on to agentd.

git's list of refs can be read only once. An earlier command in the hook may have read some or all of it, and the
pre-commit framework passes on only one ref.
"""

from __future__ import annotations

import os

from agentd import terminal
from agentd.errors import AgentdError
from agentd.paths import Location, run_git
from agentd_hooks.files import runs_our_script
from agentd_hooks.remote import has_all

_OPTIONS = {"--all": "--branches", "--branches": "--branches", "--tags": "--tags", "--mirror": "--all"}
"""The options of `git push` that choose refs, each with the option of `git rev-list` that names the same refs."""


def stop_push(location: Location, remote: str, address: str, refs: list[dict[str, str]]) -> bool:
    """Say so if the push may send commits that are in none of the `refs`, and return whether that stops it."""
    words = _arguments_of_push()
    pushed = ["HEAD", "--branches", "--tags"] if words is None else _pushed_revisions(remote, words)
    untold = ["--ignore-missing", *pushed, "--not", f"--remotes={remote}", *(ref["local_id"] for ref in refs), "--"]
    if not run_git(["rev-list", "-1", *untold])[1]:
        return False
    from agentd_hooks.calls import is_called_with_input
    from agentd_hooks.managers import locate
    from agentd_hooks.without_daemon import only_warns

    if runs_our_script("pre-push") or is_called_with_input(locate(os.getcwd()), "pre-push"):
        return False
    if has_all(remote, address, untold):  # No tracking ref shows which tags the remote has.
        return False
    cause = "this push may hold refs that the hook which runs agentd has not passed on"
    hint = "Run `agentd init`, or put agentd's command first in that hook. AGENTD_SKIP=1 skips the review once."
    terminal.report(AgentdError(cause, hint), "not reviewed: ")
    return not only_warns(location)


def _arguments_of_push() -> list[str] | None:
    """Return the words after `push` in the command of the git that runs this hook, or None if there is no such git."""
    import subprocess

    try:
        listing = subprocess.run(["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], capture_output=True).stdout
    except OSError:
        return None
    processes = {row[0]: row[1:] for row in map(str.split, os.fsdecode(listing).split("\n")) if len(row) > 2}
    pid = str(os.getppid())
    while pid in processes:
        pid, program, *words = processes.pop(pid)
        if os.path.basename(program) == "git":
            return words[words.index("push") + 1 :] if "push" in words else None
    return None


def _pushed_revisions(remote: str, words: list[str]) -> list[str]:
    """Return arguments for `git rev-list` that cover all that `git push WORDS` can send."""
    options = {word for word in words if word.startswith("--")} - {"--"}  # git lets an option be abbreviated.
    if "-d" in words or any(map("--delete".startswith, options)):
        return []
    revisions = [revision for name, revision in _OPTIONS.items() if any(map(name.startswith, options))]
    after_remote = words[words.index(remote) + 1 :] if remote in words else []
    refspecs = [word for word in after_remote if not word.startswith(("-", "^")) and _is_refspec(word)]
    if not (refspecs or revisions):
        refspecs = _setting("--get-all", f"remote.{remote}.push") or ["HEAD"]
        revisions += ["--branches"] if _setting("push.default") == ["matching"] else []
        revisions += ["--all"] if _setting("--bool", f"remote.{remote}.mirror") == ["true"] else []
    for refspec in (refspec.removeprefix("+") for refspec in refspecs if not refspec.startswith("^")):
        source = refspec.partition(":")[0]
        if refspec == ":":
            revisions.append("--branches")
        elif source:
            revisions.append(f"--glob={source}" if "*" in source else source)
    return revisions


def _is_refspec(word: str) -> bool:
    """Tell a refspec from the value of an option, as in `-o ci.skip`."""
    is_pair = (":" in word or "*" in word) and "=" not in word
    return is_pair or run_git(["rev-parse", "--verify", word.removeprefix("+").partition(":")[0]])[0] == 0


def _setting(*arguments: str) -> list[str]:
    return run_git(["config", *arguments])[1].split()
