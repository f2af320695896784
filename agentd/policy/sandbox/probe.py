"""Find a bubblewrap that works, or say why there is none."""

import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from agentd.policy import process
from agentd.settings.schema import SandboxSettings

# --new-session is left out. There is no terminal to guard, and in our process group a kill reaches even a sandbox
# that is still starting.
ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
SYSTEM_FOLDER = "/usr/bin"
"""This folder is tried first, as AppArmor profiles cover only its copy of bwrap."""
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")

_INSTALL = "Install the bubblewrap package, such as with `sudo apt install bubblewrap`."
_working: set[tuple[str, ...]] = set()


@dataclass(frozen=True)
class Availability:
    """The path of a bwrap that works, or else the problem and how to fix it."""

    bwrap: str | None
    problem: str | None
    fix: str | None


async def availability(env: Mapping[str, str], settings: SandboxSettings) -> Availability:
    if not settings.enabled:
        return Availability(None, "the sandbox is turned off", "Set `sandbox.enabled` to true.")
    system: str = sys.platform  # Compared directly, it makes mypy skip a branch.
    if system == "darwin":
        return Availability(None, "bubblewrap does not run on macOS", "Run agentd in a Linux virtual machine.")
    folders = [SYSTEM_FOLDER, *(folder for folder in env.get("PATH", "").split(":") if folder.startswith("/"))]
    refusals = []
    for bwrap in dict.fromkeys(filter(None, (shutil.which("bwrap", path=folder) for folder in folders))):
        if (refusal := await attempt(bwrap)) is None:
            return Availability(bwrap, None, None)
        refusals.append(refusal)
    return _blocked(refusals[0]) if refusals else Availability(None, "bubblewrap is not installed", _INSTALL)


async def attempt(bwrap: str, *mounts: str) -> str | None:
    """Try a sandbox with these mounts, and return bwrap's error if it fails. Only success is remembered."""
    if (bwrap, *mounts) in _working and shutil.which(bwrap):
        return None
    command = [bwrap, *ISOLATION, "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", *mounts]
    try:
        done = await process.run([*command, "/bin/sh", "-c", ":"], cwd=Path("/"), env={}, seconds=20, limit=1000)
    except OSError as error:
        return str(error)
    if done.exit_code != 0:
        return done.stderr.strip() or "it gave no reason"
    _working.add((bwrap, *mounts))
    return None


def forget() -> None:
    """Forget what has worked, so that the next job tries bwrap again."""
    _working.clear()


def _blocked(refusal: str) -> Availability:
    if APPARMOR_SWITCH.exists() and APPARMOR_SWITCH.read_text().strip() == "1":
        return Availability(
            None,
            f"AppArmor blocks bubblewrap ({refusal})",
            "Install the bubblewrap and apparmor-profiles packages, copy /usr/share/apparmor/extra-profiles/"
            "bwrap-userns-restrict to /etc/apparmor.d/, and run `sudo systemctl reload apparmor`.",
        )
    if re.search("namespace|uid map", refusal):
        return Availability(
            None,
            f"user namespaces are disabled ({refusal})",
            "With sysctl, raise user.max_user_namespaces above 0 and, where it exists, set "
            "kernel.unprivileged_userns_clone to 1. A container must be started with user namespaces allowed.",
        )
    return Availability(None, f"bubblewrap fails ({refusal})", f"{_INSTALL} A container must let it mount /proc.")
