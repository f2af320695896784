"""Run a command where it sees only loopback, the system's programs, this checkout and one scratch folder."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives", "/etc/passwd")


def enclosure(scratch: Path) -> list[str]:
    """What goes before the command. Every process inside ends when the command does."""
    command = ["bwrap", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--new-session"]
    command += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    for path in (*_SYSTEM, sys.base_prefix, sys.prefix, str(ROOT)):
        command += ["--ro-bind-try", path, path]
    return [*command, "--bind", str(scratch), str(scratch), "--chdir", str(ROOT)]


def obstacle(scratch: Path, env: dict[str, str]) -> str | None:
    """Why there can be no such enclosure on this machine."""
    try:
        trial = subprocess.run([*enclosure(scratch), "git", "--version"], env=env, capture_output=True, text=True)
    except FileNotFoundError:
        return "bubblewrap is not installed"
    return f"bubblewrap failed: {trial.stderr.strip()}" if trial.returncode else None


def has_only_loopback() -> bool:
    devices = Path("/proc/net/dev")
    return devices.exists() and [row.split(":")[0].strip() for row in devices.read_text().splitlines()[2:]] == ["lo"]
