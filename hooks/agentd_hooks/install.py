"""Install and remove agentd's git hooks without losing or breaking the hooks that were there."""

from __future__ import annotations

import fcntl
import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from agentd.errors import AgentdError
from agentd_hooks import lfs, script
from agentd_hooks.files import KEPT_SUFFIX, is_ours, read
from agentd_hooks.managers import FRAMEWORK_CONFIG, HookLocation, is_framework, locate
from agentd_hooks.script import HOOKS, Runtime

# Holds the number of nested folders that install had to create.
_CREATED = ".created-by-agentd"
_THIS_RUNTIME = Runtime()

LfsState = Literal["unused", "uploads", "missed", "no hook"]
"""What a push does about Git LFS. `missed` means that an older script of ours has kept it from running."""


@dataclass(frozen=True)
class Installation:
    """The state of a repository's hooks after a call. A hook is never both active and stale."""

    directory: str
    active: tuple[str, ...]
    changed: tuple[str, ...]
    kept: tuple[str, ...]
    stale: tuple[str, ...]
    manager: str | None
    advice: str
    lfs: LfsState


def inspect(cwd: str) -> Installation:
    return _describe(locate(cwd))


def install(cwd: str, *, pre_commit: bool = False, runtime: Runtime = _THIS_RUNTIME) -> Installation:
    site = locate(cwd)
    folder = site.directory
    notes = [lfs.missed_uploads()] if _lfs_state(site) == "missed" else []
    if site.manager:
        if notes:  # The manager has not replaced our scripts yet.
            make_room_for_lfs(cwd, "pre-push")
        found = _describe(site, pre_commit=pre_commit)
        return replace(found, advice="\n".join(filter(None, [*notes, found.advice])))
    changed = []
    with _editing(folder):
        try:
            for hook in HOOKS:
                if hook == "pre-commit" and not pre_commit and hook not in _installed(folder):
                    continue
                notes += _yield_to_newcomer(folder, hook)
                if _install_hook(folder, hook, script.render(hook, folder.name, runtime)):
                    changed.append(hook)
        finally:
            _link_neighbours(folder)
    return replace(_describe(site), changed=tuple(changed), advice="\n".join(notes))


def make_room_for_lfs(cwd: str, hook: str) -> bool:
    """Give Git LFS the place behind our script for `hook`. True if pushes may have gone out without it."""
    site = locate(cwd)
    folder = site.directory
    with _editing(folder):
        _add_lfs_hooks(site, folder, [hook])
        _link_neighbours(folder)
        missed = hook == "pre-push" and script.predates_lfs(_slot(folder, hook))
        if missed:  # The new script records that the user has been told.
            _install_hook(folder, hook, script.render(hook, folder.name, _THIS_RUNTIME))
    return missed


def uninstall(cwd: str) -> Installation:
    site = locate(cwd)
    changed, restored = [], []
    notes = [lfs.missed_uploads()] if _lfs_state(site) == "missed" else []
    for folder in site.private:
        if not (_kept_folder(folder).is_dir() or any(_copies(folder, hook) for hook in HOOKS)):
            continue
        with _editing(folder):
            own = [hook for hook in HOOKS if _kept(folder, hook)]
            if lfs.is_used(site.common_dir):
                _add_lfs_hooks(site, folder, [hook for hook in lfs.SHARED_HOOKS if lfs.is_displaced(folder, hook)])
            for hook in HOOKS:
                if _copies(folder, hook):
                    changed.append(hook)
                notes += _yield_to_newcomer(folder, hook)
                slot = _slot(folder, hook)
                if kept := _kept(folder, hook):
                    kept.replace(slot)
                    restored += [hook] if hook in own else []
                elif is_ours(slot, hook):
                    slot.unlink()
            _remove_folders(folder)
    if changed and _lfs_state(site) == "no hook":
        notes.append(f"No hook uploads Git LFS content now. {lfs.HOW_TO_ADD}")
    if site.manager and (removal := site.manager.advice_to_remove()):
        notes.append(removal)
    notes += [f"Remove agentd-{hook} from {site.top / FRAMEWORK_CONFIG}." for hook in site.run_by_framework()]
    return replace(
        _describe(site),
        changed=tuple(dict.fromkeys(changed)),
        kept=tuple(dict.fromkeys(restored)),
        advice="\n".join(notes),
    )


def _describe(site: HookLocation, *, pre_commit: bool = False) -> Installation:
    folder, manager = site.directory, site.manager
    installed = _installed(folder)
    stale = tuple(hook for hook in installed if script.is_stale(_slot(folder, hook)))
    calling = {*installed, *site.run_by_framework(), *(manager.mentions() if manager else ())}
    return Installation(
        directory=str(folder),
        active=tuple(hook for hook in HOOKS if hook in calling and hook not in stale),
        changed=(),
        kept=tuple(hook for hook in installed if _kept(folder, hook)),
        stale=stale,
        manager=manager.name if manager else None,
        advice=manager.advice_to_add(pre_commit=pre_commit) if manager else "",
        lfs=_lfs_state(site),
    )


def _lfs_state(site: HookLocation) -> LfsState:
    folder, hook = site.directory, "pre-push"
    if not lfs.is_used(site.common_dir):
        return "unused"
    if hook in _installed(folder) and os.access(_slot(folder, hook), os.X_OK):
        return "missed" if lfs.is_displaced(folder, hook) and script.predates_lfs(_slot(folder, hook)) else "uploads"
    if not os.access(folder / hook, os.X_OK):
        return "no hook"
    if "call_lefthook" in read(folder / hook):  # lefthook runs Git LFS by itself.
        return "uploads"
    files = [folder / hook, _slot(folder, hook), *(site.manager.files(hook) if site.manager else ())]
    return "uploads" if any(lfs.is_run_by(file, hook) for file in files) else "no hook"


def _add_lfs_hooks(site: HookLocation, folder: Path, displaced: list[str]) -> None:
    """Put Git LFS's hooks where they would be had it come before agentd. No hook is overwritten."""
    places = {hook: _kept_folder(folder) / hook for hook in displaced if not _kept(folder, hook)}
    if not places:
        return
    places |= {hook: folder / hook for hook in lfs.OTHER_HOOKS if not os.path.lexists(folder / hook)}
    for hook, text in lfs.scripts(site.common_dir).items():
        if hook in places:
            places[hook].parent.mkdir(exist_ok=True)
            with _replacing(places[hook], text):
                pass


def _slot(folder: Path, hook: str) -> Path:
    """Where our script belongs.

    The pre-commit framework runs NAME.legacy with every ref, before it stashes. Were we to call the
    framework instead, a later `pre-commit install` would make it call us and trip its recursion guard.
    """
    path = folder / hook
    return folder / f"{hook}.legacy" if is_framework(path) else path


def _installed(folder: Path) -> list[str]:
    return [hook for hook in HOOKS if is_ours(_slot(folder, hook), hook)]


def _copies(folder: Path, hook: str) -> list[Path]:
    """Our script, wherever in the hooks folder another tool has moved it."""
    return [path for path in sorted([*folder.glob("*"), *folder.glob("*/*")]) if is_ours(path, hook)]


def _kept_folder(folder: Path) -> Path:
    return folder.parent / (folder.name + KEPT_SUFFIX)


def _kept(folder: Path, hook: str) -> Path | None:
    path = _kept_folder(folder) / hook
    return path if os.path.lexists(path) and not _is_neighbour_link(folder, path) else None


def _install_hook(folder: Path, hook: str, text: bytes) -> bool:
    """Put our script in place, keeping the hook that is there. False if it was in place already."""
    slot, kept = _slot(folder, hook), _kept_folder(folder) / hook
    ours = is_ours(slot, hook)
    if ours and slot.read_bytes() == text and os.access(slot, os.X_OK):
        return False
    with _replacing(slot, text):
        if _is_neighbour_link(folder, kept):
            kept.unlink()
        if os.path.lexists(slot) and not ours:
            kept.parent.mkdir(exist_ok=True)
            slot.rename(kept)
    return True


def _yield_to_newcomer(folder: Path, hook: str) -> list[str]:
    """If another hook took our place, leave things as if it had met the kept hook there instead of ours."""
    slot = _slot(folder, hook)
    if not os.path.lexists(slot) or is_ours(slot, hook):
        return []
    kept, copies = _kept(folder, hook), _copies(folder, hook)
    notes = []
    if kept and not copies and _same_hook(kept, slot):
        kept.unlink()
    elif kept:
        target = copies.pop(0) if copies else _free_name(folder, hook + KEPT_SUFFIX)
        kept.replace(target)
        notes.append(f"Another {hook} hook took agentd's place. The one from before agentd is now {target}.")
    for copy in copies:
        with _replacing(copy, script.NO_OP):
            pass
    return notes


def _same_hook(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    return one.is_file() and other.is_file() and one.read_bytes() == other.read_bytes()


def _free_name(folder: Path, name: str) -> Path:
    names = itertools.chain([name], (f"{name}.{number}" for number in itertools.count(2)))
    return next(folder / name for name in names if not os.path.lexists(folder / name))


def _link_neighbours(folder: Path) -> None:
    """Let kept hooks find the files that used to be next to them."""
    kept_folder = _kept_folder(folder)
    if not kept_folder.is_dir():
        return
    if not os.path.lexists(kept_folder / ".gitignore"):
        # In a working tree, `git clean` would otherwise delete the hooks kept from an ignored folder.
        (kept_folder / ".gitignore").write_text("*\n")
    installed = {os.path.realpath(_slot(folder, hook)): hook for hook in _installed(folder)}
    wanted = {}
    for entry in folder.iterdir():
        hook = installed.get(os.path.realpath(entry))
        if entry.name not in installed.values() and (entry.is_symlink() or not hook):
            wanted[entry.name] = f"../{kept_folder.name}/{hook}" if hook else f"../{folder.name}/{entry.name}"
    for link in kept_folder.iterdir():
        if _is_neighbour_link(folder, link) and os.readlink(link) != wanted.get(link.name):
            link.unlink()
    for name, target in wanted.items():
        with suppress(FileExistsError):
            (kept_folder / name).symlink_to(target)


def _is_neighbour_link(folder: Path, path: Path) -> bool:
    target = os.readlink(path) if os.path.islink(path) else ""
    return target == f"../{folder.name}/{path.name}" or target.startswith(f"../{folder.name}{KEPT_SUFFIX}/")


def _remove_folders(folder: Path) -> None:
    """Remove the folders that install created. Files that kept hooks wrote beside themselves move back."""
    kept_folder = _kept_folder(folder)
    if kept_folder.is_dir():
        for entry in list(kept_folder.iterdir()):
            if entry.name == ".gitignore" or _is_neighbour_link(folder, entry):
                entry.unlink()
            else:
                entry.rename(_free_name(folder, entry.name))
        kept_folder.rmdir()
    created = int(read(folder / _CREATED) or 0)
    (folder / _CREATED).unlink(missing_ok=True)
    with suppress(OSError):  # Not empty: someone else uses it now.
        for path in (folder, *folder.parents)[:created]:
            path.rmdir()


@contextmanager
def _replacing(path: Path, text: bytes) -> Iterator[None]:
    """Write a script aside, run the block, then rename the script to `path`, never following a link."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".agentd-")
    try:
        with open(descriptor, "wb") as file:
            file.write(text)
        os.chmod(draft, 0o755)
        yield
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


@contextmanager
def _editing(folder: Path) -> Iterator[None]:
    """Create and lock the hooks folder: two runs at once could keep our script over the user's hook."""
    try:
        missing = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        if missing:
            (folder / _CREATED).write_text(str(len(missing)))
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
