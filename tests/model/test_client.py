"""What reaches the server, and servers that are not what they should be."""

import socket
from contextlib import closing, contextmanager

import pytest

from agentd.model.client import SdkClient
from agentd.model.endpoint import Endpoint
from agentd.model.messages import ModelError
from agentd.model.sources import endpoint_from
from tests.support.agent import converse, skip_retry_waits
from tests.support.model import ModelServer, error, text
from tests.support.model.transport import Listener

PAGE = b"<!DOCTYPE html>\n<html>\n<body>Sign in to the network</body>\n</html>"


@pytest.fixture(autouse=True)
def _no_waiting(env, monkeypatch):
    skip_retry_waits(monkeypatch)


@contextmanager
def answering(status, body, content_type):
    def handle(connection, *_):
        connection.send(status, body, {"content-type": content_type})

    with closing(Listener(handle)) as listener:
        yield Endpoint("http://{}:{}".format(*listener.address), "test-key")


@pytest.mark.parametrize(("status", "kind"), [(200, "outage"), (502, "outage"), (404, "rejected")])
def test_a_web_page_is_called_one_and_is_not_quoted(status, kind):
    with answering(status, PAGE, "text/html") as endpoint:
        outcome = converse(endpoint).outcome

    assert outcome.kind == kind
    assert endpoint.host in outcome.text and "web page" in outcome.text and "<" not in outcome.text


@pytest.mark.parametrize(
    "data", [b"not json", b"[]", b"{}", b'{"type": "content_block_delta", "index": 3, "delta": {}}', b"\xff\xfe"]
)
def test_a_stream_of_nonsense_is_an_outage(data):
    with answering(200, b"event: message_start\ndata: " + data + b"\n\n", "text/event-stream") as endpoint:
        assert converse(endpoint).outcome.kind == "outage"


def test_a_server_that_is_not_listening_is_tried_twice_and_named_without_its_password():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        host = "{}:{}".format(*reserved.getsockname())
        events = converse(Endpoint(f"http://me:hunter2@{host}", "test-key"))

    assert (events.outcome.kind, len(events.of("retry"))) == ("outage", 1)
    assert host in events.outcome.text and "hunter2" not in events.outcome.text


def test_a_key_that_the_server_repeats_is_hidden(model):
    model.script(error(401, message=f"{model.key} has expired"))
    assert converse(model).outcome.text.endswith("[key] has expired (request id req_test)")


def test_a_dummy_key_of_one_letter_does_not_garble_errors():
    with ModelServer(key="o", window=1) as server:
        outcome = converse(server).outcome
    assert outcome.kind == "overflow" and "prompt is too long" in outcome.text


@pytest.mark.parametrize(
    "fields",
    [{"key": "“hunter2”"}, {"headers": (("X-Pass", "hunter2\0"),)}, {"certificates": "absent.pem"}, {"proxy": "x://"}],
)
def test_an_endpoint_that_cannot_work_is_refused_without_showing_its_secrets(model, fields):
    with pytest.raises(ModelError) as raised:
        SdkClient(Endpoint(**{"url": model.url, "key": model.key} | fields))
    assert "hunter2" not in str(raised.value)


def test_only_the_jobs_environment_counts_and_not_this_processs_own(model, monkeypatch):
    model.script(text("Done."))
    job = {"ANTHROPIC_AUTH_TOKEN": f"{model.key}\n", "ANTHROPIC_CUSTOM_HEADERS": "X-Job: a: b\nnonsense"}
    with ModelServer() as decoy:
        for name in ("ANTHROPIC_BASE_URL", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, decoy.url)
        for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE", "SSL_CERT_FILE"):
            monkeypatch.setenv(name, "daemons-own")

        assert converse(endpoint_from(job, model.url)).outcome.kind == "complete"

    assert model.requests[0].headers["x-job"] == "a: b"
    assert "daemons-own" not in str(model.requests[0].headers)


def test_the_jobs_proxy_is_used(model):
    with answering(403, {"error": {"message": "the proxy says no"}}, "application/json") as proxy:
        endpoint = endpoint_from({"ANTHROPIC_API_KEY": model.key, "http_proxy": proxy.url}, "http://model.invalid")
        said = converse(endpoint).outcome.text
    assert said.startswith("model.invalid through the proxy 127.0.0.1:") and "the proxy says no" in said


@pytest.mark.parametrize(
    ("host", "no_proxy", "exempt"),
    [
        ("api.example.com", "", False),
        ("api.example.com", "*", True),
        ("api.example.com", "a, .example.com", True),
        ("api.example.com", "a example.com", True),
        ("api.example.com", "ample.com", False),
        ("api.example.com", "api.example.com:8443", True),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("192.0.2.7", "198.51.100.0/24", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("localhost", "", True),
        ("127.0.0.2", "", True),
        ("[::1]", "", True),
    ],
)
def test_no_proxy_exempts_what_it_does_for_curl_and_loopback_needs_no_entry(host, no_proxy, exempt):
    env = {"ANTHROPIC_API_KEY": "k", "HTTPS_PROXY": "proxy.example.com:3128", "NO_PROXY": no_proxy}
    proxy = endpoint_from(env, f"https://{host}:8443").proxy
    assert proxy == (None if exempt else "http://proxy.example.com:3128")


def test_a_blank_key_is_no_key():
    assert endpoint_from({"ANTHROPIC_API_KEY": " "}, None) is None
