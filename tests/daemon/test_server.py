"""One daemon for each repository: when it starts, whom it serves, and when it goes."""

import json
import os
import shutil
import signal
import stat
import tempfile
from pathlib import Path

import pytest

from agentd import client
from tests.support.direct import Direct
from tests.support.project import eventually, is_running, report


def socket_of(project):
    return Path((project.state / "socket").read_text())


@pytest.mark.cold_start
def test_it_starts_on_demand_and_stops_when_told(keyless):
    assert keyless.json("daemon", "status") == keyless.json("daemon", "stop") == {"running": False, "pid": None}

    # The command's pipes close when it ends, so the daemon holds none of them.
    assert keyless.run("agentd", "jobs").stdout == "No jobs yet.\n"
    pid, socket = keyless.pid, socket_of(keyless)
    assert keyless.json("daemon", "start")["pid"] == pid
    assert f"Running: pid {pid}" in keyless.agentd("daemon", "status").stdout

    assert keyless.agentd("daemon", "stop").stdout == "Stopped.\n"
    eventually(lambda: not is_running(pid))
    assert not socket.exists()
    assert keyless.git("status", "--porcelain", "--ignored") == ""


@pytest.mark.cold_start
def test_many_clients_at_once_get_one_daemon(keyless):
    ask = "from agentd import client, paths; print(client.connect(paths.locate()).daemon['pid'])"
    clients = [keyless.start("python", "-c", ask) for _ in range(12)]

    assert {client.communicate() for client in clients} == {(f"{keyless.pid}\n", "")}


def test_linked_worktrees_share_a_daemon_and_keep_their_own_checkouts(keyless, tmp_path):
    keyless.git("worktree", "add", "--quiet", "-b", "side", tmp_path / "linked")
    linked = Direct(tmp_path / "linked", keyless.env)
    head = linked.commit({"src/side.py": "side = 1\n"})

    assert linked.json("-C", "src", "review")["head"] == head
    assert keyless.json("review", "HEAD")["head"] == keyless.git("rev-parse", "main")
    assert linked.pid == keyless.pid


def test_a_copy_gets_a_daemon_of_its_own(keyless, tmp_path):
    keyless.json("jobs")
    pid = keyless.pid
    copy = Direct(shutil.copytree(keyless.path, tmp_path / "copy"), keyless.env)

    assert copy.json("daemon", "stop")["running"] is False
    head = copy.commit({"tax.py": "rate = 1\n"})
    assert copy.json("review")["head"] == head
    assert keyless.pid == pid != copy.pid


def test_a_moved_repository_keeps_its_findings_and_a_deleted_one_leaves_no_daemon(keyless, tmp_path):
    keyless.commit({"tax.py": "rate = (\n"})
    [finding] = keyless.json("review", exit_code=1)["findings"]
    first = keyless.pid

    moved = Direct(keyless.path.rename(tmp_path / "moved"), keyless.env)
    assert moved.json("findings") == [finding]
    second, socket = moved.pid, socket_of(moved)
    eventually(lambda: not is_running(first))

    shutil.rmtree(moved.path)
    eventually(lambda: not is_running(second))
    assert not (socket.exists() or moved.path.exists() or keyless.path.exists())


@pytest.mark.cold_start
def test_a_long_and_odd_path_is_served(tmp_path, env, daemons):
    deep = tmp_path.joinpath("long" * 40, "a café? 100%#", "deep" * 40)
    project = Direct.create(deep, env | {"XDG_RUNTIME_DIR": str(deep), "TMPDIR": str(deep)})
    project.commit({"tax.py": "rate = (\n"})

    assert project.json("review", exit_code=1)["findings"][0]["path"] == "tax.py"


@pytest.fixture
def short_folder():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.mark.cold_start
def test_the_socket_is_in_a_private_folder_or_is_not_used(keyless, short_folder):
    shared = short_folder / "shared" / f"agentd-{os.getuid()}"
    shared.mkdir(parents=True)
    shared.chmod(0o755)
    keyless.env |= {"XDG_RUNTIME_DIR": str(shared.parent), "TMPDIR": str(short_folder)}
    keyless.json("jobs")

    folder = socket_of(keyless).parent
    assert folder.parent == short_folder
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, keyless.state)] == [0o700, 0o700]
    folder.chmod(0o755)
    assert keyless.pid is None
    folder.chmod(0o700)
    assert keyless.pid is not None


def test_it_exits_when_idle(keyless):
    keyless.configure(idleMinutes=0.001)
    pid = keyless.json("daemon", "start")["pid"]

    eventually(lambda: not is_running(pid))
    assert not (keyless.state / "socket").exists()


@pytest.mark.cold_start
def test_a_signal_stops_it_cleanly(keyless):
    keyless.json("jobs")
    pid, socket = keyless.pid, socket_of(keyless)

    os.kill(pid, signal.SIGTERM)

    eventually(lambda: not is_running(pid))
    assert not socket.exists()


@pytest.mark.cold_start
@pytest.mark.long
def test_a_hung_daemon_is_named_so_that_it_can_be_ended(keyless, monkeypatch):
    keyless.json("jobs")
    os.kill(pid := keyless.pid, signal.SIGSTOP)
    try:
        with monkeypatch.context() as impatient:
            impatient.setattr(client, "START_SECONDS", 0)
            impatient.setattr(client, "_HELLO_SECONDS", 0.1)
            for command in (["jobs"], ["daemon", "status"], ["daemon", "stop"]):
                assert f"kill -9 {pid}" in keyless.json(*command, exit_code=3)["error"]["hint"]
    finally:
        os.kill(pid, signal.SIGKILL)
    assert keyless.json("jobs") == []


ANSWER_IN_A_FRESH_DAEMON = """
import asyncio, json, sys
from pathlib import Path
from agentd import client, paths
from agentd.daemon.server import Server
from agentd.daemon.features import open_daemon

def ask(depth):
    return client.find(paths.locate()).call("review", {"scope": {"kind": "unpushed"}, "depth": depth})["value"]

async def main():
    daemon = open_daemon(Path(paths.locate().common_dir))
    server = Server(daemon)
    await server.listen()
    answers = [await asyncio.to_thread(ask, depth) for depth in ("checks", "quick")]
    daemon.stopping.set()
    await server.serve()
    loaded = sorted({"anthropic", "agentd.runner.build", "agentd.orchestration.teams.methods"} & set(sys.modules))
    print(json.dumps([[each["status"], each["cached"]] for each in answers] + [loaded]))

asyncio.run(main())
"""


def test_checks_and_stored_answers_load_neither_the_sdk_nor_an_agents_tools(project, model):
    model.script(report())
    project.commit({"tax.py": "rate = 1\n"})
    project.json("review", "--depth", "quick")
    project.json("daemon", "stop")

    done = project.run("python", "-c", ANSWER_IN_A_FRESH_DAEMON)

    assert json.loads(done.stdout) == [["checks-only", False], ["complete", True], []], done.stderr


@pytest.mark.cold_start
@pytest.mark.long
def test_a_changed_key_needs_no_restart_and_no_key_is_kept(project, model, tmp_path):
    model.key = "second-dummy-value"
    model.script(report())
    project.commit({"tax.py": "rate = 1\n"})
    review = ("review", "--depth", "quick")

    refused = project.agentd(*review, ANTHROPIC_API_KEY="first-dummy-value", GIT_AUTHOR_NAME="leaked")
    pid = project.pid
    assert refused.returncode == 3
    assert "the API key was refused" in refused.stdout
    assert "ANTHROPIC_API_KEY" in refused.stdout

    assert project.json(*review, ANTHROPIC_API_KEY=model.key)["status"] == "complete"
    assert project.pid == pid
    environment = project.run("ps", "eww", "-p", str(pid)).stdout
    assert "HOME=" in environment
    assert not any(word in environment for word in ("ANTHROPIC", "dummy-value", "leaked"))
    project.json("daemon", "stop")
    assert [file for file in tmp_path.rglob("*") if file.is_file() and b"dummy-value" in file.read_bytes()] == []
