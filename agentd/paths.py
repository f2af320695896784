"""Find the repository, its state folder, and the user's folders.

Git hooks import this, so it uses only modules that cost nothing to load.
"""

from __future__ import annotations

import os

from agentd.errors import AgentdError, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

NO_HOOKS = (
    "core.hooksPath=/dev/null",
    # Hooks that are defined in git's configuration run wherever the hooks folder is.
    *(f"hook.{event}.enabled=false" for event in ("post-checkout", "post-index-change", "reference-transaction")),
)
"""The settings that keep the user's hooks from firing inside agentd's own git commands."""

LASTING_ORIGIN = ".git/agentd-origin"
"""In a proposal's lasting checkout: the file that names the checkout from which it was opened."""


class Location:
    """The repository around the current folder."""

    def __init__(self, common_dir: str, git_dir: str, root: str | None, head: str | None, branch: str | None) -> None:
        self.common_dir = common_dir
        self.git_dir = git_dir
        self.root = root
        """The checkout's top folder, or None in a bare repository."""
        self.head = head
        self.branch = branch
        """`head` and `branch` are None before the first commit."""


def locate(folder: str = ".") -> Location:
    """Find the repository around a folder. git gets the inherited environment, so a hook's GIT_DIR counts."""
    ask = ["-C", folder, "rev-parse", "--path-format=absolute", "--git-common-dir", "--git-dir"]
    head = ["--revs-only", "HEAD", "--symbolic-full-name", "HEAD"]
    status, output = run_git([*ask, "--show-toplevel", *head])
    rows: list[str | None] = [*output.split("\n")[:-1], None, None]
    if status != 0:
        status, output = run_git([*ask, *head])
        rows = [*output.split("\n")[:-1], None, None]
        rows.insert(2, None)
    if status != 0 and "not a git repository" in output:
        raise UsageError("this is not a git repository", "Run agentd inside one, or name one with -C.")
    if status != 0 or not (rows[0] and rows[1] and os.path.isdir(rows[0])):
        cause = output.strip().removeprefix("fatal: ")
        raise UsageError(f"git cannot open this repository: {cause}", "agentd needs git 2.39 or later.")
    return Location(os.path.realpath(rows[0]), rows[1], rows[2], rows[3], rows[4])


def from_root(path: str, location: Location, start: str | None = None) -> str:
    """Return a path as seen from the checkout's top. A relative one starts at `start`, or in the current folder."""
    real = os.path.realpath(os.path.join(start or ".", path))
    return os.path.relpath(real, os.path.realpath(location.root)) if location.root else path


def state_dir(common_dir: str) -> str:
    return os.path.join(common_dir, "agentd")


def unreviewed_pushes(common_dir: str) -> str:
    """Return the file in which a hook notes a push that no daemon saw. The state folder may be what is broken."""
    return os.path.join(common_dir, "agentd-pushes.jsonl")


def config_home(env: Mapping[str, str]) -> str:
    return _user_folder(env, "XDG_CONFIG_HOME", ".config")


def cache_home(env: Mapping[str, str]) -> str:
    return _user_folder(env, "XDG_CACHE_HOME", ".cache")


def state_home(env: Mapping[str, str]) -> str:
    return _user_folder(env, "XDG_STATE_HOME", ".local/state")


def _user_folder(env: Mapping[str, str], variable: str, default: str) -> str:
    """Return an XDG folder. The environment is an argument, as the daemon must use its client's and not its own."""
    folder = env.get(variable, "")
    if not os.path.isabs(folder):
        folder = os.path.join(env.get("HOME") or os.path.expanduser("~"), default)
    return os.path.join(folder, "agentd")


def run_git(arguments: list[str]) -> tuple[int, str]:
    """Run git, and return its status with its standard output, or with its standard error if it failed."""
    pipes = [os.pipe(), os.pipe()]
    actions = [(os.POSIX_SPAWN_DUP2, end, stream) for stream, (_, end) in enumerate(pipes, 1)]
    try:
        pid = os.posix_spawnp("git", ["git", *arguments], {**os.environ, "LC_ALL": "C"}, file_actions=actions)
    except OSError as error:
        raise AgentdError(f"cannot run git: {error.strerror}", "Install git 2.39 or later.") from error
    outputs = []
    for start, end in pipes:
        os.close(end)
        with open(start, "rb") as stream:
            outputs.append(os.fsdecode(stream.read()))
    status = os.waitpid(pid, 0)[1]
    return status, outputs[1] if status else outputs[0]
