"""Install and remove agentd's git hooks without losing or breaking the hooks that were there."""

from __future__ import annotations

import fcntl
import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from agentd import terminal
from agentd.errors import AgentdError
from agentd.files import replacing
from agentd_hooks import advice, lefthook, lfs, script, standby
from agentd_hooks.calls import find_calls, is_called_with_input
from agentd_hooks.files import KEPT_SUFFIX, PATH_SETTING, is_framework, is_ours, read
from agentd_hooks.managers import HookLocation, git, locate
from agentd_hooks.script import DEFAULT_HOOKS, HOOKS, WITH_PRE_COMMIT, Runtime
from agentd_hooks.state import (
    Installation,
    describe,
    has_our_files,
    installed_hooks,
    is_neighbour_link,
    kept_folder,
    kept_hook,
    lfs_state,
    own_scripts,
    slot,
    warn_if_displaced,
)

# This file holds the number of nested folders that install had to create.
_CREATED = ".created-by-agentd"
_THIS_RUNTIME = Runtime()


def install(cwd: str, *, pre_commit: bool = False, runtime: Runtime = _THIS_RUNTIME) -> Installation:
    """Write our script for each hook that no other tool runs agentd for, unless the folder is tracked or shared."""
    site = locate(cwd)
    folder = site.directory
    notes = [lfs.missed_uploads()] if lfs_state(site) == "missed" else []
    had_pre_commit = any(own_scripts(place, "pre-commit") or kept_hook(place, "pre-commit") for place in site.private)
    wanted = WITH_PRE_COMMIT if pre_commit or had_pre_commit else DEFAULT_HOOKS
    for_new_worktrees = ["post-checkout"] if site.manager and site.manager.name == "husky" else []
    changed = []
    if site.is_writable:
        with _editing(folder):
            try:
                for hook in (*wanted, *for_new_worktrees):
                    _unwrap_framework(folder, hook)
                    notes += _yield_to_newcomer(folder, hook)
                    if hook not in installed_hooks(folder) and is_called_with_input(site, hook):
                        continue
                    notes += _free_lefthook_backup(folder, hook)
                    if _install_hook(folder, hook, script.render(hook, folder.name, runtime)):
                        changed.append(hook)
            finally:
                _link_neighbours(folder)
    elif notes:  # An older script of ours is in a folder that has since become tracked or shared.
        make_room_for_lfs(cwd, "pre-push")
    notes += _outlast_other_tools(site, wanted, runtime)
    found = describe(site, pre_commit=pre_commit)
    if "pre-push" in changed:
        waiting = [call for call in find_calls(site, "pre-push") if call.needs_set_up]
        notes += [f"{call.explain('pre-push')} Until then, agentd's own hook does the work." for call in waiting]
    return replace(found, changed=tuple(changed), advice="\n".join(filter(None, [*notes, found.advice])))


def install_from_hook() -> Installation:
    """Install in the current checkout, from a hook, whose own command line does not name agentd's program."""
    command = git(".", "config", PATH_SETTING) or _THIS_RUNTIME.command
    return install(".", runtime=replace(_THIS_RUNTIME, command=command))


def restore_gate(tool: str) -> bool:
    """From inside a hook, put back the scripts that `tool` has replaced. Return whether pre-push was one of them."""
    if "pre-push" not in install_from_hook().changed:
        warn_if_displaced(".")
        return False
    terminal.say(f"{tool} had replaced agentd's pre-push hook, which is now back. `agentd init` makes that last.")
    return True


def _outlast_other_tools(site: HookLocation, hooks: Sequence[str], runtime: Runtime) -> list[str]:
    """See to it that agentd still runs after another tool has taken over the hooks. Return what to tell the user."""
    git(site.top, "config", PATH_SETTING, runtime.command)
    if not git(site.top, "-c", "hook.probe.event=pre-push", "-c", "hook.probe.command=:", "hook", "list", "pre-push"):
        # This git has no configured hooks. husky is installed by npm, so other projects need nothing for it.
        is_npm_project = git(site.top, "ls-files", "--cached", "--others", "--exclude-standard", ":/*package.json")
        return advice.add_to_husky_start_up() if is_npm_project else []
    for hook in hooks:
        git(site.top, "config", f"hook.{standby.NAME}{hook}.command", standby.command(hook))
        git(site.top, "config", f"hook.{standby.NAME}{hook}.event", hook)
    return []


def make_room_for_lfs(cwd: str, hook: str) -> bool:
    """Add Git LFS's hook behind our script, and return whether pushes may have gone out without it."""
    site = locate(cwd)
    folder = site.directory
    with _editing(folder):
        _add_lfs_hooks(site, folder, [hook])
        _link_neighbours(folder)
        missed = hook == "pre-push" and script.predates_lfs(slot(folder, hook))
        if missed:  # The new script records that the user has been told.
            _install_hook(folder, hook, script.render(hook, folder.name, _THIS_RUNTIME))
    return missed


def uninstall(cwd: str) -> Installation:
    site = locate(cwd)
    changed, restored = [], []
    notes = [lfs.missed_uploads()] if lfs_state(site) == "missed" else []
    for folder in filter(has_our_files, site.private):
        with _editing(folder):
            own = [hook for hook in HOOKS if kept_hook(folder, hook)]
            if lfs.is_used(site.common_dir):
                _add_lfs_hooks(site, folder, [hook for hook in lfs.SHARED_HOOKS if lfs.is_displaced(folder, hook)])
            for hook in HOOKS:
                if own_scripts(folder, hook):
                    changed.append(hook)
                _unwrap_framework(folder, hook)
                notes += _yield_to_newcomer(folder, hook)
                place = slot(folder, hook)
                if kept := kept_hook(folder, hook):
                    kept.replace(place)
                    restored += [hook] if hook in own else []
                elif is_ours(place, hook):
                    place.unlink()
            _remove_folders(folder)
    if changed and lfs_state(site) == "no hook":
        notes.append(f"No hook uploads Git LFS content now. {lfs.HOW_TO_ADD}")
    git(cwd, "config", "--unset", PATH_SETTING)
    changed += [hook for hook in HOOKS if git(cwd, "config", "--remove-section", f"hook.{standby.NAME}{hook}") == ""]
    calls = [(hook, call.place) for hook in HOOKS for call in find_calls(site, hook)]
    notes += [f"Remove agentd's {hook} command from {place}." for hook, place in calls]
    return replace(
        describe(site),
        changed=tuple(dict.fromkeys(changed)),
        kept=tuple(dict.fromkeys(restored)),
        advice="\n".join(notes),
    )


def _add_lfs_hooks(site: HookLocation, folder: Path, displaced: list[str]) -> None:
    """Put Git LFS's hooks where they would be had it come before agentd. No hook is overwritten."""
    places = {hook: kept_folder(folder) / hook for hook in displaced if not kept_hook(folder, hook)}
    if not places:
        return
    places |= {hook: folder / hook for hook in lfs.OTHER_HOOKS if not os.path.lexists(folder / hook)}
    for hook, text in lfs.scripts(site.common_dir).items():
        if hook in places:
            places[hook].parent.mkdir(exist_ok=True)
            _write_script(places[hook], text)


def _install_hook(folder: Path, hook: str, text: bytes) -> bool:
    """Put our script in place and keep the hook that is there. Return False if it was in place already."""
    place, kept = slot(folder, hook), kept_folder(folder) / hook
    ours = is_ours(place, hook)
    if ours and place.read_bytes() == text and os.access(place, os.X_OK):
        return False
    with replacing(place, mode=0o755) as file:
        file.write(text)
        file.flush()  # On a full disk, this fails before the user's hook has moved.
        if is_neighbour_link(folder, kept):
            kept.unlink()
        if os.path.lexists(place) and not ours:
            kept.parent.mkdir(exist_ok=True)
            place.rename(kept)
    return True


def _yield_to_newcomer(folder: Path, hook: str) -> list[str]:
    """If another hook took our place, leave things as if it had met the kept hook there instead of ours."""
    place = slot(folder, hook)
    if not os.path.lexists(place) or is_ours(place, hook):
        return []
    kept, copies = kept_hook(folder, hook), own_scripts(folder, hook)
    notes = []
    is_lefthook = lefthook.is_hook(place)  # It renames the hook that it finds, and never calls that again.
    if kept and (lefthook.is_hook(kept) if is_lefthook else not copies and _same_hook(kept, place)):
        kept.unlink()
    elif kept:
        target = copies.pop(0) if copies and not is_lefthook else _free_name(folder, hook + KEPT_SUFFIX)
        kept.replace(target)
        notes.append(f"Another {hook} hook took agentd's place. The one from before agentd is now {target}.")
    for copy in copies:
        if is_lefthook:
            copy.unlink()
        else:
            _write_script(copy, script.NO_OP)
    return notes


def _unwrap_framework(folder: Path, hook: str) -> None:
    """Move prek's hook back in front of our script. agentd 0.2.0 kept it behind, which prek cannot work with."""
    kept, front = kept_hook(folder, hook), folder / hook
    if kept and is_framework(kept):
        if is_framework(front):
            kept.unlink()
        elif is_ours(front, hook):
            legacy = folder / f"{hook}.legacy"
            kept.replace(front)
            if os.path.lexists(legacy) and not is_ours(legacy, hook):
                legacy.rename(kept)
            _write_script(legacy, script.render(hook, folder.name, _THIS_RUNTIME))


def _free_lefthook_backup(folder: Path, hook: str) -> list[str]:
    """Free the name NAME.old. `lefthook install` will rename our script to it, and fails if it is taken."""
    backup = folder / f"{hook}.old"
    if not (lefthook.is_hook(folder / hook) and os.path.lexists(backup)):
        return []
    return [f"lefthook's backup {backup} is now {backup.rename(_free_name(folder, backup.name))}."]


def _same_hook(first: Path, second: Path) -> bool:
    if first.is_symlink() or second.is_symlink():
        return first.is_symlink() and second.is_symlink() and first.readlink() == second.readlink()
    return first.is_file() and second.is_file() and first.read_bytes() == second.read_bytes()


def _free_name(folder: Path, name: str) -> Path:
    names = itertools.chain([name], (f"{name}.{number}" for number in itertools.count(2)))
    return next(folder / name for name in names if not os.path.lexists(folder / name))


def _link_neighbours(folder: Path) -> None:
    """Let kept hooks find the files that used to be next to them."""
    kept_hooks = kept_folder(folder)
    if not kept_hooks.is_dir():
        return
    if not os.path.lexists(kept_hooks / ".gitignore"):
        # In a working tree, `git clean` would otherwise delete the hooks kept from an ignored folder.
        (kept_hooks / ".gitignore").write_text("*\n")
    installed = {os.path.realpath(slot(folder, hook)): hook for hook in installed_hooks(folder)}
    wanted = {}
    for entry in folder.iterdir():
        hook = installed.get(os.path.realpath(entry))
        if entry.name not in installed.values() and (entry.is_symlink() or not hook):
            wanted[entry.name] = f"../{kept_hooks.name}/{hook}" if hook else f"../{folder.name}/{entry.name}"
    for link in kept_hooks.iterdir():
        if is_neighbour_link(folder, link) and os.readlink(link) != wanted.get(link.name):
            link.unlink()
    for name, target in wanted.items():
        with suppress(FileExistsError):
            (kept_hooks / name).symlink_to(target)


def _remove_folders(folder: Path) -> None:
    """Remove the folders that install created. Files that kept hooks wrote beside themselves move back."""
    kept_hooks = kept_folder(folder)
    if kept_hooks.is_dir():
        for entry in list(kept_hooks.iterdir()):
            if entry.name == ".gitignore" or is_neighbour_link(folder, entry):
                entry.unlink()
            else:
                entry.rename(_free_name(folder, entry.name))
        kept_hooks.rmdir()
    created = int(read(folder / _CREATED) or 0)
    if created and {path.name for path in folder.iterdir()} <= {_CREATED, ".gitignore"}:
        (folder / ".gitignore").unlink(missing_ok=True)
    (folder / _CREATED).unlink(missing_ok=True)
    with suppress(OSError):  # Not empty: someone else uses it now.
        for path in (folder, *folder.parents)[:created]:
            path.rmdir()


def _write_script(path: Path, text: bytes) -> None:
    with replacing(path, mode=0o755) as file:
        file.write(text)


@contextmanager
def _editing(folder: Path) -> Iterator[None]:
    """Create and lock the hooks folder: two runs at once could keep our script over the user's hook."""
    try:
        missing = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        if missing:
            (folder / _CREATED).write_text(str(len(missing)))
            (folder / ".gitignore").write_text("*\n")  # It may be in a working tree, as husky's is.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with suppress(OSError):  # NFS cannot lock a folder.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
    except OSError as error:
        raise AgentdError(
            f"Cannot change the hooks in {folder}: {error.strerror}.",
            f"Make sure that it and {folder.parent} are folders you can write to, then try again.",
        ) from error
