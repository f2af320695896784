"""Which model a name means."""

import asyncio
import os
import ssl

import pytest

from agentd.model.catalog import ModelInfo
from agentd.model.connections import Connections
from agentd.model.endpoint import Endpoint
from agentd.model.messages import ModelError
from tests.support.agent import converse
from tests.support.model import text


@pytest.fixture
def resolve(model, tmp_path, env):
    """Each call is a new daemon, with the same cache folder."""

    async def run(names):
        connections, endpoint = Connections(tmp_path / "cache"), Endpoint(model.url, model.key)
        async with (await connections.client(endpoint)).sdk:
            return [(await connections.model(endpoint, name)).info for name in names]

    return lambda *names: asyncio.run(run(names))


def test_an_alias_is_the_newest_active_model_of_its_line(model, resolve):
    model.models.reverse()
    model.models.append(model.models[-1] | {"id": "old", "lifecycle": "deprecated", "created_at": "2027-01-01T00:00Z"})

    sonnet, opus, haiku = resolve("sonnet", "opus", "haiku")

    assert (sonnet.id, opus.id, haiku.id) == ("claude-sonnet-5-6", "claude-opus-5-5", "claude-haiku-5-5")


def test_an_id_is_taken_as_it_is_with_what_the_server_knows_of_it(resolve):
    assert resolve("claude-haiku-4-5", "unlisted") == [
        ModelInfo("claude-haiku-4-5", "haiku", 200_000, 64_000, thinks=False),
        ModelInfo("unlisted"),
    ]


def test_the_list_is_fetched_once_a_day_even_by_a_new_daemon(model, resolve, tmp_path):
    resolve("sonnet", "opus")
    resolve("sonnet")
    assert model.model_lists == 1

    os.utime(next((tmp_path / "cache").iterdir()), (0, 0))
    del model.models[0]
    assert resolve("sonnet")[0].id == "claude-sonnet-5-5"


def test_an_old_list_serves_while_the_server_gives_none(model, resolve, tmp_path):
    resolve("sonnet")
    os.utime(next((tmp_path / "cache").iterdir()), (0, 0))
    model.models = None
    assert resolve("sonnet")[0].id == "claude-sonnet-5-6"


@pytest.mark.parametrize("damage", ["{", "7", '[{"colour": "red"}]'])
def test_a_damaged_list_is_fetched_again(resolve, tmp_path, damage):
    resolve("sonnet")
    next((tmp_path / "cache").iterdir()).write_text(damage)
    assert resolve("sonnet")[0].id == "claude-sonnet-5-6"


def test_a_cache_folder_that_cannot_be_written_does_no_harm(resolve, tmp_path):
    (tmp_path / "cache").write_text("in the way")
    assert resolve("sonnet")[0].id == "claude-sonnet-5-6"


def test_without_a_models_api_the_built_in_table_serves_and_the_server_is_not_pestered(model, resolve):
    model.models = None
    assert [info.id for info in resolve("sonnet", "haiku")] == ["claude-sonnet-5-5", "claude-haiku-5-5"]
    assert model.model_lists == 1


def test_a_server_that_lists_little_more_than_ids_is_understood(model, resolve):
    local = {"id": "small.gguf", "capabilities": None, "max_input_tokens": None, "meta": {"n_ctx": 4096}}
    model.models = [{"id": "claude-sonnet-7"}, {"id": "claude-sonnet-6"}, local]

    assert resolve("sonnet", "small.gguf") == [ModelInfo("claude-sonnet-7"), ModelInfo("small.gguf", window=4096)]


def test_a_request_asks_only_for_what_its_model_can_do(model, env):
    model.models = None
    model.respond(lambda request: text("Done."))
    converse(model, model="sonnet")
    converse(model, model="small.gguf")

    assert ["thinking" in request.body for request in model.requests] == [True, False]


def test_a_connection_that_could_not_be_set_up_is_tried_afresh(model, tmp_path, env, monkeypatch):
    endpoint = Endpoint(model.url, model.key, certificates=str(tmp_path / "ca.pem"))

    async def mend_and_try_again():
        connections = Connections(tmp_path)
        with pytest.raises(ModelError, match="cannot set up"):
            await connections.client(endpoint)
        monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *_: None)
        async with (await connections.client(endpoint)).sdk:
            return await connections.model(endpoint, "sonnet")

    assert asyncio.run(mend_and_try_again()).info.id == "claude-sonnet-5-6"
