"""A real Secret Service, on a session bus of the test's own."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager

import pytest

from tests.support.project import eventually

SESSION = """
printf dummy-password | gnome-keyring-daemon --foreground --unlock --components=secrets >/dev/null &
echo "$DBUS_SESSION_BUS_ADDRESS"
wait
"""


@contextmanager
def on_a_desktop(project):
    """Leave in the project's environment only PATH, HOME and the address of a session bus with an unlocked keyring."""
    if not (shutil.which("gnome-keyring-daemon") and shutil.which("dbus-run-session")):
        pytest.skip("gnome-keyring and dbus are not installed")
    env = {name: project.env[name] for name in ("PATH", "HOME")}
    with (
        tempfile.TemporaryDirectory() as runtime,
        subprocess.Popen(
            ["dbus-run-session", "--", "sh", "-c", SESSION],
            env=env | {"XDG_RUNTIME_DIR": runtime},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        ) as session,
    ):
        try:
            project.env = env | {"DBUS_SESSION_BUS_ADDRESS": session.stdout.readline().strip()}
            has_owner = ("/", "org.freedesktop.DBus.NameHasOwner", "string:org.freedesktop.secrets")
            ask = ("dbus-send", "--session", "--print-reply", "--dest=org.freedesktop.DBus", *has_owner)
            eventually(lambda: "true" in project.run(*ask).stdout)
            yield project
        finally:
            os.killpg(session.pid, signal.SIGKILL)
