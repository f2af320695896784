"""Find the user's toolchains, which the sandbox shows, and the credential files among them, which it hides."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from agentd.policy.sandbox.dependencies import VERSION_FILES, Dependencies

SYSTEM = tuple(map(Path, ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store")))

# For each package store: the variable that can move it, its usual place in the home folder, and the parts to show.
_STORES = (
    ("CARGO_HOME", ".cargo", "bin registry git"),
    ("RUSTUP_HOME", ".rustup", "toolchains settings.toml"),
    ("GOPATH", "go", "pkg/mod"),
    ("GOMODCACHE", "go/pkg/mod", "."),
    ("", ".m2", "repository wrapper"),
    ("", ".cache/node", "corepack"),
    ("", ".local/lib", "python3* node_modules"),
)
# Each of these strings lists globs. The first two are the parts to show of the folder above a `bin`.
_VERSION_MANAGER = "bin libexec shims versions version installs plugins *env.d"
_ANY_PREFIX = "lib lib64 libexec"
# What marks the folder above `bin` as an installation, all of which is needed.
_INSTALLATION = "pyvenv.cfg conda-meta Cellar lib/python3* lib/node_modules lib/modules pkg/tool boot/plexus*"
# These folders hold much besides toolchains, so none is ever shown whole.
_TOO_WIDE = ("/tmp", "/var/tmp", "/run", "/opt", "/mnt", "~", "~/.local/share", "~/.config", "~/.cache")

# The globs of credential files, by folder. Those for the empty name are looked for in every folder that is shown.
_CREDENTIALS = {
    "": ".npmrc npmrc etc/npmrc lib/node_modules/npm/npmrc pip.conf .condarc .netrc conf/settings*.xml",
    "/etc": "shadow* gshadow* ssh ssl/private krb5.keytab environment gitconfig netrc apt/auth.conf* xdg/pip uv xdg/uv "
    "conda maven/settings*.xml",
    "/usr/local": "etc/npmrc etc/pip.conf etc/gitconfig",
    "~": ".ssh .gnupg .aws .azure .kube .docker .git-credentials .pypirc .pip .config/pip .config/uv .config/gh "
    ".config/gcloud .local/share/uv/credentials .cargo/credentials* .m2/settings*.xml .gradle/gradle.properties",
}


def toolchains(found: Dependencies, checkout: Path, home: Path, env: Mapping[str, str]) -> set[Path]:
    """Return the toolchains' paths that the sandbox shows, spelled as programs will ask for them."""
    wide = [checkout, *(resolved(expand(name, home)) for name in _TOO_WIDE)]
    holds_too_much = {folder for place in wide for folder in (place, *place.parents)}

    def is_narrow(path: Path) -> bool:
        return resolved(path) not in holds_too_much

    shown = {folder / name for folder in (home, *checkout.parents) for name in VERSION_FILES}
    for variable, default, parts in _STORES:
        shown.update(_matches(home / (env.get(variable, "").split(":")[0] or default), parts))
    for config in _matches(home / env.get("CARGO_HOME", ".cargo"), "config config.toml"):
        if not re.search(r"token|secret|://\S+@", _text(config)):  # Cargo needs it to find a mirror's cache.
            shown.add(config)
    roots = [Path(env[name]) for name in ("JAVA_HOME", "GOROOT", "CONDA_PREFIX") if env.get(name)]
    # Windows folders on a WSL PATH are slow to list, and their programs cannot run in the sandbox.
    listed = [folder for folder in found.path if not re.match("/mnt/[a-z]/", str(folder))]
    folders = [*listed, *(root / "bin" for root in (*roots, *found.virtualenvs))]
    # The links in other folders of the checkout are the repository's choice, not the user's.
    folders = [folder for folder in folders if checkout not in folder.parents or folder.parent in found.virtualenvs]
    seen = set()
    while folders:
        if (folder := folders.pop()) in seen or not is_narrow(folder):
            continue
        seen.add(folder)
        shown.update([folder, *_needed_around(folder, is_narrow(folder.parent))])
        if base := re.search(r"^home *= *(/.*)", _text(folder.parent / "pyvenv.cfg"), re.MULTILINE):
            folders.append(Path(base[1].strip()))
        for link, program in _linked_programs(folder):
            shown.add(link)
            if program.parent.name in ("bin", "libexec"):
                folders.append(program.parent)
            shown.update(parent for parent in program.parents if parent.name == "node_modules")
    return {path for path in shown if path.is_absolute() and os.path.exists(path) and is_narrow(path)}


def credentials(shown: set[Path], home: Path) -> Iterator[Path]:
    """Yield the known credential files in the `shown` folders, the system's folders and the home folder."""
    for folder in shown:
        yield from _matches(folder, _CREDENTIALS[""])
        if os.path.isdir(folder / "Cellar"):
            yield folder / "var"  # Homebrew's databases and their sockets.
    for place, patterns in _CREDENTIALS.items():
        if place:
            yield from _matches(expand(place, home), f"{patterns} {_CREDENTIALS['']}")


def expand(name: str, home: Path) -> Path:
    return home / name[2:] if name == "~" or name.startswith("~/") else Path(name)


def resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop.


def _needed_around(folder: Path, may_show_parent: bool) -> list[Path]:
    """Return what the programs in a folder need from around it."""
    prefix = folder.parent
    if not may_show_parent or folder.name not in ("bin", "sbin", "condabin", "libexec", "shims"):
        return []
    if os.path.isdir(prefix / "shims"):
        return _matches(prefix, _VERSION_MANAGER)
    if _matches(prefix, _INSTALLATION) and not os.path.exists(prefix / ".git"):
        return [prefix]
    return _matches(prefix, _ANY_PREFIX)


def _linked_programs(folder: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the symlinks in a folder that lead to programs outside the system's folders, each with its program."""
    system = tuple(f"{folder}/" for folder in SYSTEM)
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in filter(os.DirEntry.is_symlink, entries):
            if entry.path.startswith(system) and "/" not in os.readlink(entry):
                continue  # This is another name for a file in the same folder, which the loop also visits.
            program = os.path.realpath(entry)
            if not program.startswith(system) and os.path.isfile(program) and os.access(program, os.X_OK):
                yield Path(entry), Path(program)


def _matches(folder: Path, patterns: str) -> list[Path]:
    found: list[Path] = []
    for pattern in patterns.split():
        with suppress(OSError):
            found += folder.glob(pattern) if "*" in pattern else filter(os.path.exists, [folder / pattern])
    return found


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
