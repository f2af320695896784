import asyncio
import sys

import pytest

from agentd.policy.sandbox import availability, probe
from agentd.settings.schema import SandboxSettings


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(probe, "SYSTEM_FOLDER", str(tmp_path / "system"))
    monkeypatch.setattr(probe, "APPARMOR_SWITCH", tmp_path / "apparmor")


def install(folder, script):
    folder.mkdir(exist_ok=True)
    (folder / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bwrap").chmod(0o755)
    return str(folder / "bwrap")


def ask(tmp_path, **settings):
    return asyncio.run(availability({"PATH": str(tmp_path / "user")}, SandboxSettings(**settings)))


def test_the_system_copy_is_preferred(tmp_path):
    users = install(tmp_path / "user", "")
    assert ask(tmp_path).bwrap == users
    systems = install(tmp_path / "system", "")
    assert ask(tmp_path).bwrap == systems


def test_only_success_is_remembered(tmp_path):
    install(tmp_path / "system", "exit 1")
    assert not ask(tmp_path).bwrap
    install(tmp_path / "system", f"echo tried >> {tmp_path}/log")
    assert ask(tmp_path).bwrap and ask(tmp_path).bwrap
    assert (tmp_path / "log").read_text() == "tried\n"


@pytest.mark.parametrize(
    ("said", "apparmor", "problem", "fix"),
    [
        (None, "1", "not installed", "apt install"),
        ("setting up uid map: Permission denied", "1", "AppArmor", "bwrap-userns-restrict"),
        ("No permissions to create new namespace", "0", "user namespaces", "sysctl"),
        ("Cannot mount proc", "0", "Cannot mount proc", "/proc"),
    ],
)
def test_each_problem_comes_with_its_fix(tmp_path, said, apparmor, problem, fix):
    (tmp_path / "apparmor").write_text(apparmor)
    if said:
        install(tmp_path / "system", f"echo 'bwrap: {said}' >&2; exit 1")
    found = ask(tmp_path)
    assert found.bwrap is None and problem in found.problem and fix in found.fix


def test_macos_and_the_setting_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "macOS" in ask(tmp_path).problem
    assert "sandbox.enabled" in ask(tmp_path, enabled=False).fix
