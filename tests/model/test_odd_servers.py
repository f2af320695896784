"""Servers that stall or refuse, and ways to them that are not plain HTTP."""

import socket
import ssl
import subprocess
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from agentd.model.endpoint import Endpoint
from agentd.model.sources import endpoint_from
from tests.support.agent import converse, skip_retry_waits
from tests.support.model import ModelServer, error, reply, text
from tests.support.model.message import event
from tests.support.model.transport import Listener
from tests.support.project import BUG, BUGGY_CART, reviewer_that_knows


def review(desk):
    return desk.call("review", scope={"kind": "unpushed"}).value


@pytest.mark.parametrize(("block", "seconds"), [("text", "0.2"), ("thinking", "1")])
def test_a_stream_of_pings_is_given_up_and_tried_again_and_thinking_gets_longer(env, monkeypatch, block, seconds):
    def only_pings(connection, *_):
        start = event(type="content_block_start", index=0, content_block={"type": block, block: ""})
        connection.begin_stream([event(type="message_start", message={}), start])
        while True:  # Writing fails once the client has left.
            connection.stream([event(type="ping")], end=False)
            time.sleep(0.02)

    skip_retry_waits(monkeypatch)
    with closing(Listener(only_pings)) as server:
        events = converse(Endpoint("http://{}:{}".format(*server.address), "dummy", stall_seconds=0.2))

    assert events.outcome.kind == "outage" and len(events.of("retry")) == 1
    assert f"no progress for {seconds} seconds" in events.outcome.text + events.of("retry")[0].cause


def test_a_refusal_is_tried_on_another_model_and_then_reported_with_a_next_step(desk, model):
    desk.project.commit({"cart.py": BUGGY_CART})
    model.respond(lambda request: reply(stop="refusal"))
    refused = review(desk)
    assert [request.body["model"] for request in model.requests] == ["claude-sonnet-5-6", "claude-opus-5-5"]
    assert refused["status"] == "incomplete" and "another model" in refused["hint"]

    honest = reviewer_that_knows(BUG)
    model.respond(lambda request: honest(request) if "opus" in request.body["model"] else reply(stop="refusal"))
    assert review(desk)["blocking"]


def test_a_review_asks_for_high_effort_unless_the_server_rejects_that(desk, model):
    desk.project.commit({"cart.py": BUGGY_CART})
    model.script(error(400, message="output_config: Extra inputs are not permitted"))
    model.respond(reviewer_that_knows(BUG))

    assert review(desk)["blocking"]
    assert [request.body.get("output_config") for request in model.requests[:2]] == [{"effort": "high"}, None]


def test_what_one_server_has_reviewed_is_not_reused_for_another(desk, model):
    desk.project.commit({"cart.py": BUGGY_CART})
    model.respond(reviewer_that_knows())
    assert not review(desk)["blocking"]

    with ModelServer() as other:
        other.respond(reviewer_that_knows(BUG))
        desk.project.use(other)
        assert review(desk)["blocking"]


def test_a_socks_proxy_carries_the_request(model, env):
    def serve_socks(proxy):
        with proxy.accept()[0] as peer, socket.create_connection(model._listener.address) as server:
            peer.recv(64)
            peer.sendall(b"\5\0")
            asked.append(peer.recv(512))
            peer.sendall(b"\5\0\0\1" + bytes(6))
            threading.Thread(target=copy, args=(server, peer), daemon=True).start()
            copy(peer, server)

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)

    asked = []
    model.script(text("Done."))
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        threading.Thread(target=serve_socks, args=[proxy], daemon=True).start()
        variables = {"ANTHROPIC_API_KEY": model.key, "all_proxy": "socks5://{}:{}".format(*proxy.getsockname())}
        endpoint = endpoint_from(variables, "http://model.invalid")
        assert converse(endpoint).outcome.kind == "complete"
    assert b"model.invalid" in asked[0]

    with pytest.raises(Exception, match=r"through the proxy 127\.0\.0\.1:1"):
        converse(replace(endpoint, proxy="socks4://127.0.0.1:1"))


@pytest.mark.long
@pytest.mark.cold_start
def test_a_cold_daemon_reviews_over_https(project, model, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    project.commit({"cart.py": BUGGY_CART})
    model.respond(reviewer_that_knows(BUG))

    with closing(Listener(model._route, tls=context)) as server:
        project.env["ANTHROPIC_BASE_URL"] = "https://{}:{}".format(*server.address)
        assert "certificate" in project.json("review", exit_code=3)["reason"].lower()
        assert project.json("review", exit_code=1, SSL_CERT_FILE=str(certificate))["status"] == "complete"
