"""Open a shell on a worktree, run commands in it, and clear up after it."""

import asyncio
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agentd.agent.shell import Ran
from agentd.errors import AgentdError
from agentd.git.pool import Worktree, delete
from agentd.policy import process
from agentd.policy.sandbox import links, probe
from agentd.policy.sandbox.dependencies import Dependencies, find_dependencies
from agentd.policy.sandbox.environment import clean_env
from agentd.policy.sandbox.layout import Site, lay_out
from agentd.policy.sandbox.mounts import Mounts, obstacle
from agentd.secrets import mask
from agentd.settings.schema import SandboxSettings

OUTPUT_BYTES = 1 << 20

# bwrap exits with 1 when it fails, as commands do. This word on standard error tells the two apart.
_STARTED = "agentd-started"
_LAUNCH = ("/bin/sh", "-c", f'command -v bash >/dev/null && echo {_STARTED} >&2; exec bash -c -- "$0" 2>&1')
_DOCTOR = "Run `agentd doctor`."


@dataclass
class WorktreeShell:
    site: Site
    env: Mapping[str, str]
    borrowed: tuple[str, ...]
    """What is mounted or linked into the worktree, and is no part of the work."""
    bwrap: Sequence[str] = ()
    mounts: Mounts = field(default_factory=Mounts)
    # One at a time, so that no command can plant a symlink while the next one's mounts are made.
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def sandboxed(self) -> bool:
        return bool(self.bwrap)

    async def run(self, command: str, seconds: float) -> Ran:
        async with self._turn:
            try:
                done = await process.run(
                    [*self._wrapper(), *_LAUNCH, command],
                    cwd=Path("/") if self.sandboxed else self.site.root,
                    env=self.env,
                    seconds=seconds,
                    limit=OUTPUT_BYTES,
                )
            except (OSError, ValueError) as error:
                raise AgentdError(f"the command could not be started: {error}", _DOCTOR) from error
        if done.exit_code is not None and _STARTED not in done.stderr:
            probe.forget()
            raise AgentdError(f"the shell could not start: {mask(done.stderr + done.stdout).strip()}", _DOCTOR)
        return Ran(done.exit_code, mask(done.stdout))

    def close(self) -> None:
        delete(self.site.scratch)
        for name in self.borrowed:
            with suppress(OSError):
                if not obstacle(self.site.root, Path(name).parent.parts):
                    delete(self.site.root / name)

    def _wrapper(self) -> list[str]:
        if not self.sandboxed:
            return []
        finish = ["--dev", "/dev", "--proc", "/proc", "--remount-ro", "/", "--chdir", str(self.site.checkout)]
        return [*self.bwrap, *self.mounts.arguments(), *finish]


async def open_shell(
    worktree: Worktree,
    common_dir: Path,
    env: Mapping[str, str],
    settings: SandboxSettings,
    protected: Sequence[str] = (),
    untracked: Sequence[str] = (),
) -> WorktreeShell:
    """`untracked` is what `Checkout.untracked` gives: the places to look for things to borrow."""
    bwrap = (await probe.availability(env, settings)).bwrap
    found = await asyncio.to_thread(find_dependencies, worktree, untracked, env)
    root, home = worktree.root.resolve(), Path(env.get("HOME") or Path.home()).resolve()
    scratch = Path(tempfile.mkdtemp(prefix="agentd-shell-")).resolve()
    site = Site(root, worktree.checkout or root, common_dir, home, scratch)
    try:
        if bwrap:
            return await _sandboxed(bwrap, site, found, env, settings, protected)
        return await asyncio.to_thread(_bare, site, found, env, settings)
    except BaseException as error:
        delete(scratch)
        if isinstance(error, OSError):
            raise AgentdError(f"cannot prepare the worktree for commands: {error}", _DOCTOR) from error
        raise


async def _sandboxed(
    bwrap: str,
    site: Site,
    found: Dependencies,
    env: Mapping[str, str],
    settings: SandboxSettings,
    protected: Sequence[str],
) -> WorktreeShell:
    # Overlays need a recent bwrap, and a kernel and a file system that allow them.
    node = next((str(path.resolve()) for path in found.borrowed if path.name == "node_modules"), None)
    layers = node is not None and await probe.attempt(bwrap, "--overlay-src", node, "--tmp-overlay", node) is None
    mounts = await asyncio.to_thread(lay_out, site, found, env, settings, protected, layers)
    variables = clean_env(env, settings, offline=not settings.network)
    variables |= {"PATH": ":".join(map(str, found.path)), "HOME": str(site.private_home), "TMPDIR": "/tmp"}
    added = [each.target for each in mounts if each.optional and not os.path.lexists(site.in_worktree(each.target))]
    borrowed = _names([path for path in added if not any(parent in added for parent in path.parents)], site)
    network = ["--share-net"] if settings.network else []
    return WorktreeShell(site, variables, borrowed, [bwrap, *probe.ISOLATION, *network], mounts)


def _bare(site: Site, found: Dependencies, env: Mapping[str, str], settings: SandboxSettings) -> WorktreeShell:
    linked = [path for path in found.borrowed if not obstacle(site.root, path.parent.relative_to(site.checkout).parts)]
    for path in linked:
        links.link(path, site.in_worktree(path))
    variables = clean_env(env, settings, offline=False)
    variables |= {"PATH": ":".join(str(site.in_worktree(path)) for path in found.path), "TMPDIR": str(site.scratch)}
    if imports := list(filter(None, [*links.editable_folders(site, found), variables.get("PYTHONPATH")])):
        variables["PYTHONPATH"] = ":".join(map(str, imports))
    return WorktreeShell(site, variables, _names(linked, site))


def _names(inside: Sequence[Path], site: Site) -> tuple[str, ...]:
    return tuple(str(path.relative_to(site.checkout)) for path in inside)
