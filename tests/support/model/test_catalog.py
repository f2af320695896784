"""The Models API and token counting."""

import anthropic
import pytest


def test_the_list_is_newest_first_and_fits_the_sdk_types(server, client):
    models = client.models.list().data
    assert [model.created_at for model in models] == sorted((m.created_at for m in models), reverse=True)
    assert (models[0].id, models[0].line, server.model_lists) == ("claude-sonnet-5-6", "sonnet", 1)
    assert all(anthropic.types.ModelInfo.model_validate(model) for model in server.models)


def test_the_list_comes_in_pages(server, client):
    assert len({model.id for model in client.models.list(limit=2)}) == 5
    assert server.model_lists == 3


def test_a_retired_model_is_listed_only_on_request(client):
    assert {model.lifecycle for model in client.models.list()} == {"active"}
    assert [model.id for model in client.models.list(lifecycle=["retired"])] == ["claude-sonnet-4-5"]


def test_one_model_can_be_retrieved(client):
    assert client.models.retrieve("claude-haiku-4-5").max_input_tokens == 200_000
    with pytest.raises(anthropic.NotFoundError):
        client.models.retrieve("claude-unknown")


def test_a_test_can_add_a_model(server, ask, agreeable):
    server.models.insert(0, server.models[0] | {"id": "claude-sonnet-6"})
    assert ask(model="claude-sonnet-6").model == "claude-sonnet-6"


def test_without_a_models_api_any_model_answers(server, client, ask, agreeable):
    server.models = None
    with pytest.raises(anthropic.NotFoundError):
        client.models.list()
    assert ask(model="local").model == "local"


def test_counting_agrees_with_usage(server, client, ask, agreeable):
    messages = [{"role": "user", "content": "x" * 4000}]
    counted = client.messages.count_tokens(model="claude-sonnet-5-5", messages=messages).input_tokens
    assert counted == ask(messages).usage.input_tokens == pytest.approx(1000, abs=10)
    assert len(server.requests) == 1
