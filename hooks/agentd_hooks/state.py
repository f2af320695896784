"""Say which of agentd's hooks git would run in this checkout, and what is wrong with the others."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agentd import terminal
from agentd_hooks import advice, lefthook, lfs, script
from agentd_hooks.calls import find_calls, has_standby
from agentd_hooks.files import KEPT_SUFFIX, is_framework, is_ours
from agentd_hooks.managers import HookLocation, locate
from agentd_hooks.script import DEFAULT_HOOKS, HOOKS, WITH_PRE_COMMIT

LfsState = Literal["unused", "uploads", "missed", "no hook"]
"""What a push does about Git LFS. `missed` means that an older script of ours has kept it from running."""


@dataclass(frozen=True)
class Installation:
    """The state of a repository's hooks."""

    directory: str
    is_writable: bool
    """Whether agentd may put its own scripts there."""
    active: tuple[str, ...]
    """The hooks for which git would run agentd."""
    changed: tuple[str, ...]
    kept: tuple[str, ...]
    """The hooks for which agentd's script runs an earlier hook first."""
    stale: tuple[str, ...]
    """The hooks whose script cannot start agentd. None of them is active."""
    displaced: tuple[str, ...]
    """The hooks whose script another tool has overwritten, renamed or left in a folder that git no longer uses."""
    unmanaged: tuple[str, ...]
    """The hooks that the manager should run and does not. Any script of agentd's for them lasts until it reinstalls."""
    problems: tuple[str, ...]
    """Why each call of agentd from another tool's hook does not work."""
    manager: str | None
    advice: str
    lfs: LfsState


def inspect(cwd: str) -> Installation:
    return describe(locate(cwd))


def describe(site: HookLocation, *, pre_commit: bool = False) -> Installation:
    folder = site.directory
    installed = installed_hooks(folder)
    stale = [hook for hook in installed if script.is_stale(slot(folder, hook)) or keeps_framework(folder, hook)]
    calls = {hook: find_calls(site, hook) for hook in HOOKS}
    called = [hook for hook in HOOKS if has_standby(site, hook) or any(not call.problem for call in calls[hook])]
    wanted = WITH_PRE_COMMIT if pre_commit or "pre-commit" in installed else DEFAULT_HOOKS
    was_installed = any(map(has_our_files, site.private))
    unmanaged = [hook for hook in wanted if hook not in called and _is_managed(site, hook)]
    active = tuple(hook for hook in HOOKS if hook in {*installed, *called} and hook not in stale)
    # A call that only waits for its tool to be set up needs no second one beside it.
    to_add = [hook for hook in unmanaged if not any(call.needs_set_up for call in calls[hook])]
    if not any(hook.startswith("pre-") for hook in unmanaged):
        to_add = []  # The other hooks only start a review early, and are optional.
    return Installation(
        directory=str(folder),
        is_writable=site.is_writable,
        active=active,
        changed=(),
        kept=tuple(hook for hook in installed if kept_hook(folder, hook)),
        stale=tuple(stale),
        displaced=tuple(hook for hook in DEFAULT_HOOKS if hook not in active) if was_installed else (),
        unmanaged=tuple(to_add),
        problems=tuple(
            call.explain(hook)
            for hook in HOOKS
            for call in calls[hook]
            if hook not in called and not (call.needs_set_up and hook in active)
        ),
        manager=site.manager.name if site.manager else None,
        advice=advice.describe(site, to_add),
        lfs=lfs_state(site),
    )


def warn_if_displaced(cwd: str) -> None:
    if "pre-push" in inspect(cwd).displaced:
        terminal.say("another tool has replaced agentd's pre-push hook, so no push is reviewed. Run `agentd init`.")


def _is_managed(site: HookLocation, hook: str) -> bool:
    """Return whether the manager decides what this hook is. lefthook leaves alone those that it has no section for."""
    if site.manager and site.manager.name == "lefthook" and site.is_writable:
        return hook in lefthook.read_config(site.top) or lefthook.is_hook(site.other_hook(hook))
    return site.manager is not None


def lfs_state(site: HookLocation) -> LfsState:
    folder, hook = site.directory, "pre-push"
    if not lfs.is_used(site.common_dir):
        return "unused"
    if hook in installed_hooks(folder) and os.access(slot(folder, hook), os.X_OK):
        return "missed" if lfs.is_displaced(folder, hook) and script.predates_lfs(slot(folder, hook)) else "uploads"
    if not os.access(folder / hook, os.X_OK):
        return "no hook"
    if lefthook.is_hook(folder / hook):  # lefthook runs Git LFS by itself.
        return "uploads"
    files = [folder / hook, slot(folder, hook), *([site.manager.scripts / hook] if site.manager else [])]
    return "uploads" if any(lfs.is_run_by(file, hook) for file in files) else "no hook"


def slot(folder: Path, hook: str) -> Path:
    """Return where our script belongs.

    pre-commit and prek run NAME.legacy with every ref, before they stash. If our script called them instead, their
    next `install` would make them call it in turn, and their guard against recursion would fail every push.
    """
    path = folder / hook
    return folder / f"{hook}.legacy" if is_framework(path) else path


def installed_hooks(folder: Path) -> list[str]:
    return [hook for hook in HOOKS if is_ours(slot(folder, hook), hook)]


def own_scripts(folder: Path, hook: str) -> list[Path]:
    """Return our script for a hook, wherever in the hooks folder another tool has moved it."""
    return [path for path in sorted([*folder.glob("*"), *folder.glob("*/*")]) if is_ours(path, hook)]


def has_our_files(folder: Path) -> bool:
    """Return whether agentd was installed in a hooks folder. Where husky overwrote every script, the kept ones tell."""
    return kept_folder(folder).is_dir() or any(own_scripts(folder, hook) for hook in HOOKS)


def kept_folder(folder: Path) -> Path:
    return folder.parent / (folder.name + KEPT_SUFFIX)


def kept_hook(folder: Path, hook: str) -> Path | None:
    """Return the hook that was there before agentd's, if there was one."""
    path = kept_folder(folder) / hook
    return path if os.path.lexists(path) and not is_neighbour_link(folder, path) else None


def keeps_framework(folder: Path, hook: str) -> bool:
    """Return whether our script and prek's call each other, as they can after agentd 0.2.0 was installed."""
    kept = kept_hook(folder, hook)
    return kept is not None and is_framework(kept) and is_framework(folder / hook)


def is_neighbour_link(folder: Path, path: Path) -> bool:
    """Return whether `path` is one of the links that let a kept hook find the files that used to be next to it."""
    target = os.readlink(path) if os.path.islink(path) else ""
    return target == f"../{folder.name}/{path.name}" or target.startswith(f"../{folder.name}{KEPT_SUFFIX}/")
