"""A server, and the real SDK pointed at it."""

import os

import anthropic
import pytest

from tests.support.model import ModelServer, text


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def client(server, monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "CLAUDE_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    with anthropic.Anthropic(api_key=server.key, base_url=server.url, max_retries=0, timeout=30) as client:
        yield client


@pytest.fixture
def stream(client):
    def stream(messages="Hello", **params):
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        params = {"model": "claude-sonnet-5-5", "max_tokens": 4096, **params}
        api = client.beta if "betas" in params else client
        return api.messages.stream(messages=messages, **params)

    return stream


@pytest.fixture
def ask(stream):
    def ask(*args, **params):
        with stream(*args, **params) as events:
            return events.get_final_message()

    return ask


@pytest.fixture
def agreeable(server):
    server.respond(lambda request: text("Fine."))
