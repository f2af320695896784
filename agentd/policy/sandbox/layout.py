"""Decide what a sandboxed command sees: the worktree in place of the checkout, toolchains, and little else."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentd import paths
from agentd.errors import UsageError
from agentd.git import redacted
from agentd.git.objects import ObjectStore
from agentd.policy.sandbox.dependencies import Dependencies
from agentd.policy.sandbox.mounts import NODE_CACHES, Mount, Mounts, obstacle
from agentd.policy.sandbox.toolchains import SYSTEM, credentials, expand, resolved
from agentd.settings.schema import SandboxSettings

# Without overlays, each package takes a mount of its own, and a thousand add a second or two to every command.
_FEW_PACKAGES = 300
_MAX_PACKAGES = 2500
_OBJECTS = Path("/.objects")


@dataclass(frozen=True)
class LayoutInputs:
    """The places that a shell is built from."""

    root: Path
    checkout: Path
    common_dir: Path
    home: Path
    scratch: Path
    """A temporary folder, which is deleted when the shell closes."""
    toolchains: Collection[Path] = ()

    @property
    def private_home(self) -> Path:
        """The sandbox's home folder. It has the real one's path, where toolchains look, unless that is taken."""
        return Path("/tmp/home") if self.home.is_relative_to(self.checkout) or not self.home.name else self.home

    def in_worktree(self, path: Path) -> Path:
        return self.root / path.relative_to(self.checkout) if path.is_relative_to(self.checkout) else path


@dataclass(frozen=True)
class ReadDenials:
    covers: Callable[[str], bool]
    """Returns whether a rule covers the file at an absolute path."""
    starts: Sequence[Path]
    """The rules' paths, each up to its first wildcard."""

    def shown_by(self, mounts: Mounts, opened: Sequence[Path]) -> Iterator[Path]:
        """Yield the denied files and folders that the mounts would show.

        Only the folders that the user has `opened` and those that a rule names are searched. So `*.pem` takes nothing
        out of a virtualenv or a toolchain, whose programs need their own files.
        """
        named = [start for start in self.starts if mounts.places(resolved(start))]
        reached = [folder for folder in opened if any(map(folder.is_relative_to, self.starts))]
        for path in filter(os.path.exists, {*named, *reached}):
            yield from map(resolved, self._under(path))

    def _under(self, path: Path) -> Iterator[Path]:
        # No file is named NUL, so only a rule for all of a folder's files covers that name.
        if self.covers(str(path)) or self.covers(f"{path}/\0"):
            yield path
        elif os.path.isdir(path) and os.access(path, os.R_OK):
            for child in path.iterdir():
                if not child.is_symlink():  # Its target is judged where it is.
                    yield from self._under(child)


def lay_out(
    inputs: LayoutInputs,
    found: Dependencies,
    env: Mapping[str, str],
    settings: SandboxSettings,
    protected: Sequence[str],
    layers: bool,
    denials: ReadDenials | None = None,
) -> Mounts:
    """Return the sandbox's mounts. `layers` says that overlays work, and `protected` files become read-only."""
    mounts, top = _private_mounts(inputs, env), inputs.scratch / "root"
    mounts.add(Mount("write", inputs.root, inputs.checkout))

    shown = {*SYSTEM, *inputs.toolchains}
    if settings.network:
        shown.add(Path("/etc/resolv.conf"))  # It is often a link into /run.
    read, write = _opened(settings.read, inputs), _opened(settings.write, inputs)
    for path in (*shown, *read, *write, *found.skills, *found.path, Path(env.get("HOME", "/"))):
        _copy_links(path, top)
    own = _own_folders(inputs, env)
    for path in sorted(filter(os.path.exists, map(resolved, shown))):
        if mounts.at(path).kind == "private" and not any(map(path.is_relative_to, own)):
            mounts.add(Mount("read", path, path))
    for path in map(resolved, found.skills):
        if not path.is_relative_to(inputs.checkout):
            mounts.add(Mount("read", path, path))
    for mount in _borrowed_mounts(found.borrowed, inputs, layers):
        mounts.add(mount)
    for path in (*read, *write):
        inside = inputs.checkout in path.parents
        if not any(map(resolved(path).is_relative_to, own)):
            target = path if inside else resolved(path)
            mounts.add(Mount("write" if path in write else "read", resolved(path), target, optional=inside))

    secret = set(map(resolved, credentials(shown | set(found.borrowed), inputs.home)))
    secret -= set(map(resolved, read + write))
    # As with the Skill tool, a skill's dot files are out of reach, such as a .env.
    secret |= {
        resolved(path) for folder in found.skills for path in folder.glob(".*") if path.is_file() or path.name == ".git"
    }
    denied = denials.shown_by(mounts, [*read, *write, *found.skills]) if denials else ()
    for path in sorted({*own, *secret, *denied}):
        _hide(path, mounts, inputs)
    mounts.pin(inputs.checkout)
    for name in protected:
        if (inputs.root / name).is_file() and not obstacle(inputs.root, Path(name).parts, is_folder=False):
            mounts.add(Mount("read", inputs.root / name, inputs.checkout / name, optional=True))
            mounts.pin(inputs.checkout / name)
    for mount in _git_mounts(inputs):
        mounts.add(mount)
    return mounts


def _private_mounts(inputs: LayoutInputs, env: Mapping[str, str]) -> Mounts:
    """Start with empty folders for the root, for temporary files and for the home folder."""
    mounts, top = Mounts(), inputs.scratch / "root"
    # Cargo and rustup write locks and state in their own folders, also if those are outside the home folder.
    rust = [resolved(inputs.home / env[name]) for name in ("CARGO_HOME", "RUSTUP_HOME") if env.get(name)]
    rust = [
        folder for folder in rust if not folder.is_relative_to(inputs.home) and inputs.checkout not in folder.parents
    ]
    for folder in (Path("/"), Path("/tmp"), Path("/var/tmp"), inputs.private_home, *filter(os.path.isdir, rust)):
        (top / folder.relative_to("/")).mkdir(parents=True, exist_ok=True)
        mounts.add(Mount("private", top / folder.relative_to("/"), folder))
    return mounts


def _opened(names: Sequence[str], inputs: LayoutInputs) -> list[Path]:
    """Return the paths of `sandbox.read` or `sandbox.write` that exist."""
    opened = [Path(os.path.normpath(inputs.checkout / expand(name, inputs.home))) for name in names]
    for name, path in zip(names, opened, strict=True):
        if resolved(path) in (inputs.checkout, Path("/")):
            raise UsageError(f"the sandbox cannot open all of {name}", "Name the folders in it that commands need.")
    return list(filter(os.path.exists, opened))


def _own_folders(inputs: LayoutInputs, env: Mapping[str, str]) -> list[Path]:
    """Return the user's git folder and all of agentd's folders. No setting opens these."""
    own = [inputs.common_dir, inputs.checkout / ".git", inputs.scratch]
    own += [Path(home(env)) for home in (paths.config_home, paths.state_home, paths.cache_home)]
    for parent in filter(None, (env.get("XDG_RUNTIME_DIR"), env.get("TMPDIR"), "/tmp")):
        own.append(Path(parent, f"agentd-{os.getuid()}"))
    with suppress(OSError):
        own.append(Path(Path(paths.state_dir(str(inputs.common_dir)), "socket").read_text()).parent)
    return list(map(resolved, own))


def _hide(path: Path, mounts: Mounts, inputs: LayoutInputs) -> None:
    """Cover a file or folder of the user's with an empty one, wherever the mounts would show it."""
    for target in mounts.places(path):
        below = mounts.at(target)
        if os.path.exists(path) and below.kind != "private" and below.source != inputs.root:
            mounts.add(Mount("private" if path.is_dir() else "read", _stand_in(path, inputs), target, below.optional))
            mounts.pin(target)


def _stand_in(path: Path, inputs: LayoutInputs) -> Path:
    """Make an empty file or folder to mount over `path`."""
    blank = inputs.scratch / "blank" / str(path).strip("/")
    if path.is_dir():
        blank.mkdir(parents=True, exist_ok=True)
    else:
        blank.parent.mkdir(parents=True, exist_ok=True)
        blank.write_text("<settings/>" if path.suffix == ".xml" else "")  # Maven stops at an empty file.
    return blank


def _borrowed_mounts(borrowed: Sequence[Path], inputs: LayoutInputs, layers: bool) -> Iterator[Mount]:
    """Mount what is borrowed read-only, but so that tools can keep their caches in node_modules."""
    packages = 0
    for path in borrowed:
        source = resolved(path)
        if path.name != "node_modules" or not source.is_dir():
            yield Mount("read", source, path, optional=True)
            continue
        if layers:
            yield Mount("layer", source, path, optional=True)
            continue
        names = os.listdir(source)
        vite_would_fail = "vite" in names and not {".vite", ".vite-temp"}.issubset(names)
        if packages + len(names) <= (_MAX_PACKAGES if vite_would_fail else _FEW_PACKAGES):
            packages += len(names)
            yield Mount("entries", source, path, optional=True)
            continue
        yield Mount("read", source, path, optional=True)
        for name in NODE_CACHES:
            if (path / name).is_dir():  # Nothing can make a mount point in a read-only folder.
                yield Mount("private", _stand_in(path / name, inputs), path / name, optional=True)


def _git_mounts(inputs: LayoutInputs) -> Iterator[Mount]:
    """Mount the worktree's own git folder, and the user's and agentd's objects at a path that has nothing else."""
    if (inputs.root / redacted.FOLDER).is_dir():
        yield Mount("read", inputs.root / redacted.FOLDER, inputs.checkout / ".git")
        return
    stores = [resolved(inputs.common_dir / "objects"), resolved(ObjectStore(inputs.common_dir).folder)]
    alternates, none = inputs.scratch / "alternates", inputs.scratch / "no-alternates"
    none.touch()
    for number, store in enumerate(stores):
        yield Mount("read", store, _OBJECTS / str(number))
        if (listing := store / "info/alternates").is_file():
            yield Mount("read", none, _OBJECTS / str(number) / "info/alternates")
            more = {resolved(store / line) for line in os.fsdecode(listing.read_bytes()).splitlines()}
            stores += [other for other in sorted(more) if other not in stores and other.is_dir()]
    alternates.write_text("".join(f"{_OBJECTS}/{number}\n" for number in range(len(stores))))
    yield Mount("read", inputs.root / ".git", inputs.checkout / ".git")
    yield Mount("read", alternates, inputs.checkout / ".git/objects/info/alternates")


def _copy_links(path: Path, top: Path) -> None:
    """Copy the symlinks that lead to a path under `top`, the sandbox's root, since mounts are made at real paths."""
    for step in (*reversed(path.parents), path):
        if os.path.islink(step):
            link = resolved(step.parent) / step.name
            if not os.path.lexists(copy := top / link.relative_to("/")):
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.symlink_to(link.readlink())
                _copy_links(link.parent / link.readlink(), top)
