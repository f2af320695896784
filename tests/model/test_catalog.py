import pytest

from agentd.model.catalog import ModelInfo, choose, priced
from agentd.model.listing import models_in
from agentd.protocol import Usage


@pytest.mark.parametrize(
    ("model", "dollars"),
    [
        (ModelInfo("claude-fable-5-2", "fable"), 8 + 40),
        (ModelInfo("claude-opus-5-5", "opus"), 4 + 20),
        (ModelInfo("claude-opus-5", "opus"), 5 + 25),
        (ModelInfo("claude-haiku-5-5", "haiku"), 0.1 + 0.5),
        (ModelInfo("claude-haiku-4-5", "haiku"), 1 + 5),
        (ModelInfo("claude-haiku-4-5-20251001"), 1 + 5),
        (ModelInfo("anthropic.claude-haiku-4-5-20251001-v1:0"), 1 + 5),
        (ModelInfo("claude-sonnet-4-6"), 3 + 15),
        (ModelInfo("claude-3-5-sonnet-20241022"), 3 + 15),
        (ModelInfo("claude-opus-4-8"), 5 + 25),
        (ModelInfo("claude-fable-5"), 10 + 50),
        (ModelInfo("claude-opus-9"), 4 + 20),
        (ModelInfo("claude-epic-1", "epic"), 8 + 40),
        (ModelInfo("small.gguf"), 2 + 10),
    ],
)
def test_every_model_has_a_price_and_none_is_free(model, dollars):
    assert priced(model, Usage(input_tokens=1000, output_tokens=1000)).cost_usd == pytest.approx(dollars / 1000)


def test_haiku_costs_five_times_as_much_for_a_long_prompt_cached_or_not():
    haiku, short = ModelInfo("claude-haiku-5-5", "haiku"), Usage(cache_read_tokens=100_000, output_tokens=1000)
    long = short + Usage(input_tokens=1)
    assert priced(haiku, long).cost_usd == pytest.approx(5 * priced(haiku, short).cost_usd, rel=0.001)


def test_reading_the_cache_saves_and_writing_it_costs_extra():
    sonnet = ModelInfo("claude-sonnet-5-5", "sonnet")
    read, write = (priced(sonnet, Usage(**{name: 1_000_000})) for name in ("cache_read_tokens", "cache_write_tokens"))
    assert (read.cost_usd, read.saved_usd, write.cost_usd, write.saved_usd) == pytest.approx((0.1, 1.9, 2.5, -0.5))


@pytest.mark.parametrize(
    ("name", "meant"),
    [("sonnet", "gw/claude-sonnet-5-6"), ("opusplan", "gw/claude-sonnet-5-6"), ("Opus[1M]", "claude-opus-5-6")],
)
def test_an_alias_is_the_newest_of_its_family_at_a_gateway_that_lists_only_ids(name, meant):
    ids = ("claude-3-5-sonnet-20241022", "claude-sonnet-4-20250514", "gw/claude-sonnet-5-6", "claude-opus-5-6")
    chosen = choose(name, models_in({"data": [{"id": model_id} for model_id in ids]}))
    assert (chosen.id, chosen.window) == (meant, 1_000_000)


@pytest.mark.parametrize("name", ["us.anthropic.claude-opus-5-5", "claude-opus-5-5@20260922"])
def test_a_providers_id_is_sent_as_it_is_with_the_limits_of_the_model_that_it_names(name):
    assert choose(name, []) == ModelInfo(name, "opus", 1_000_000, 128_000, thinks=True)
