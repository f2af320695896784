"""The wire: the version handshake, and requests that make no sense."""

import asyncio
import json
import socket
from contextlib import closing, contextmanager, suppress

import pytest

from agentd import __version__, async_client, client, wire
from agentd.errors import AgentdError
from agentd.paths import Location, locate
from tests.support.model import Hold
from tests.support.project import eventually, is_running, report


class Wire:
    def __init__(self, stream, project):
        self.stream = stream
        self.git_dir = str(project.state.parent)

    def send(self, line):
        self.stream.write(line + b"\n")
        self.stream.flush()
        return json.loads(self.stream.readline())

    def ask(self, method, **params):
        return self.send(json.dumps({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}).encode())

    def hello(self, version=__version__):
        place = {"common_dir": self.git_dir, "git_dir": self.git_dir, "root": None}
        return self.ask("hello", version=version, protocol=wire.PROTOCOL, **place)


@contextmanager
def connected(project):
    project.json("jobs")
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect((project.state / "socket").read_text())
        with connection.makefile("rwb") as stream:
            yield Wire(stream, project)


@pytest.mark.cold_start
def test_an_older_client_is_served_and_restarts_nothing(keyless):
    with connected(keyless) as older:
        served = older.hello("0.0.1")["result"]
        assert served["serving"]
        assert older.ask("jobs")["result"]["value"] == []
    assert keyless.pid == served["pid"]


@pytest.mark.cold_start
def test_a_newer_client_retires_an_idle_daemon_at_once(keyless):
    with connected(keyless) as newer:
        answer = newer.hello("999.0.0")["result"]

    assert not answer["serving"]
    keyless.json("jobs")
    assert keyless.pid not in (None, answer["pid"])


@pytest.mark.cold_start
@pytest.mark.long
def test_a_newer_client_retires_a_busy_daemon_once_its_jobs_end(project, model):
    model.script(held := Hold(report()))
    project.commit({"tax.py": "rate = 1\n"})
    waiting = project.start("agentd", "review", "--depth", "quick", "--format", "json")
    assert held.reached.wait(30)

    with connected(project) as newer:
        answer = newer.hello("999.0.0")["result"]
        assert answer["serving"]
    held.release()

    assert json.loads(waiting.communicate()[0])["status"] == "complete"
    eventually(lambda: not is_running(answer["pid"]))


def test_an_older_daemon_that_stays_busy_is_given_no_work_but_can_be_stopped(project, model, monkeypatch):
    model.script(held := Hold(report()))
    project.commit({"tax.py": "rate = 1\n"})
    waiting = project.start("agentd", "review", "--depth", "quick")
    assert held.reached.wait(30)
    location = locate(str(project.path))
    monkeypatch.setattr(client, "__version__", "999.0.0")
    monkeypatch.setattr(client, "START_SECONDS", 0)

    with pytest.raises(AgentdError, match=r"an older daemon .* is still finishing its jobs"):
        client.connect(location)
    assert asyncio.run(async_client.find(location)) is None
    with closing(client.find(location)) as running:
        assert running.call("stop", {})["text"] == "Stopped."
    waiting.communicate()


def test_a_malformed_request_gets_its_error_and_the_connection_goes_on(keyless):
    with connected(keyless) as peer:
        assert peer.ask("jobs")["error"]["message"] == "the first request must be hello"
        assert peer.ask("hello")["error"]["code"] == -32602
        peer.hello()

        for line in (b"", b"{", b"\xff\xfe\x00", b"[" * 100_000):
            assert peer.send(line)["error"]["code"] == -32700
        for line in (b"[]", b"7", b'{"id": 1}', b'{"method": 3}'):
            assert peer.send(line)["error"]["code"] == -32600
        assert peer.ask("jbos")["error"]["code"] == -32601
        assert peer.ask("jobs", limit="many")["error"]["code"] == -32602
        assert peer.ask("review", scope={"kind": "everything"})["error"]["code"] == -32602
        assert peer.send(b'{"id": 1, "method": "jobs", "params": []}')["error"]["code"] == -32602

        answer = peer.ask("jobs", limit=10**30)
        assert (answer["jsonrpc"], answer["id"], answer["result"]["value"]) == ("2.0", 7, [])


def test_an_oversized_request_is_refused_by_the_daemon_and_by_the_client(keyless):
    keyless.json("jobs")
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect((keyless.state / "socket").read_text())
        with suppress(ConnectionError):  # The daemon does not wait for the rest.
            connection.sendall(b" " * (wire.MAX_REQUEST_BYTES + 1))
        assert json.loads(connection.recv(1 << 16))["error"]["message"] == "a request is over 16 MiB"

    git_dir = str(keyless.state.parent)
    with closing(client.find(Location(git_dir, git_dir, None, None, None))) as running:
        with pytest.raises(AgentdError, match="over 16 MiB"):
            running.call("dismiss", {"id": "a" * wire.MAX_REQUEST_BYTES})
        assert running.call("jobs", {"commas": "," * 300_000})["value"] == []
        with pytest.raises(AgentdError, match="over 250,000 values"):
            running.call("dismiss", {"id": "a", "more_ids": [1] * 300_000})


def test_the_clients_own_json_agrees_with_the_standard_one():
    message = {"text": 'é\n"inf nan\udcff😀', "list": [1, -2.5, 1e100, float("inf"), True, False, None, {}]}
    assert json.loads(wire.encode(message)) == wire.decode(json.dumps(message).encode()) == message
