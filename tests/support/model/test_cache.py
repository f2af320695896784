"""What the prompt cache reads and writes."""

from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

from tests.support.model import Hold, error, reply, text

pytestmark = pytest.mark.usefixtures("agreeable")

MARK = {"type": "ephemeral"}
LONG = "word " * 800


def marked(words=LONG, **ttl):
    return [{"type": "text", "text": words, "cache_control": MARK | ttl}]


def test_a_marked_prefix_is_written_and_then_read(ask):
    first, second = ask("One", system=marked()).usage, ask("Two", system=marked()).usage
    assert first.cache_creation_input_tokens == second.cache_read_input_tokens == pytest.approx(1000, abs=10)
    assert first.cache_read_input_tokens == second.cache_creation_input_tokens == 0
    assert 0 < first.input_tokens == second.input_tokens < 10


def test_nothing_is_read_without_a_mark(ask):
    ask(system=marked())
    assert ask(system=LONG).usage.cache_read_input_tokens == 0


@pytest.mark.parametrize(
    "change", [{"model": "claude-opus-5-5"}, {"tools": [{"name": "Read", "input_schema": {"type": "object"}}]}]
)
def test_another_model_or_other_tools_miss(ask, change):
    ask(system=marked())
    assert ask(system=marked(), **change).usage.cache_read_input_tokens == 0


def test_changing_effort_keeps_the_system_prompt_and_loses_the_messages(ask):
    ask(LONG, system=marked(), cache_control=MARK)
    usage = ask(LONG, system=marked(), cache_control=MARK, output_config={"effort": "low"}).usage
    assert usage.cache_read_input_tokens == usage.cache_creation_input_tokens > 0


@pytest.mark.parametrize(("added", "hit"), [(19, True), (20, False)])
def test_a_top_level_mark_looks_back_twenty_blocks(ask, added, hit):
    written = ask(LONG, cache_control=MARK).usage.cache_creation_input_tokens
    content = [{"type": "text", "text": words} for words in [LONG, *["more"] * added]]
    usage = ask([{"role": "user", "content": content}], cache_control=MARK).usage
    assert usage.cache_read_input_tokens == (written if hit else 0)


@pytest.mark.parametrize(("model", "minimum"), [("claude-sonnet-5-5", 512), ("claude-haiku-4-5", 4096)])
def test_a_short_prefix_goes_uncached(ask, model, minimum):
    assert not ask(model=model, system=marked("four" * (minimum - 20))).usage.cache_creation_input_tokens
    assert ask(model=model, system=marked("four" * minimum)).usage.cache_creation_input_tokens


@pytest.mark.parametrize(("ttl", "seconds"), [("5m", 300), ("1h", 3600)])
def test_an_entry_lives_for_its_ttl_after_each_use(server, ask, ttl, seconds):
    hits = []
    for wait in (0, seconds - 60, seconds - 60, seconds + 1):
        server.advance(wait)
        hits.append(ask(system=marked(ttl=ttl)).usage.cache_read_input_tokens > 0)
    assert hits == [False, True, True, False]


def test_writes_are_split_by_ttl(ask):
    usage = ask(LONG * 2, system=marked(ttl="1h"), cache_control=MARK).usage
    assert usage.cache_creation.ephemeral_1h_input_tokens == pytest.approx(1000, abs=10)
    assert usage.cache_creation.ephemeral_5m_input_tokens == pytest.approx(2000, abs=10)


def test_an_entry_is_readable_once_its_response_begins(server, stream, ask):
    server.script(Hold(text("Slow")))
    with stream(system=marked()):
        assert ask(system=marked()).usage.cache_read_input_tokens > 0


def test_an_entry_is_not_readable_before_its_response_begins(server, ask):
    server.script(reply(text("Slow"), delay=3600))
    with ThreadPoolExecutor() as pool, server:
        pool.submit(ask, system=marked())
        server.wait_for(1)
        assert ask(system=marked()).usage.cache_read_input_tokens == 0


def test_a_failed_request_writes_nothing(server, ask):
    server.script(error(529))
    with pytest.raises(anthropic.OverloadedError):
        ask(system=marked())
    assert ask(system=marked()).usage.cache_read_input_tokens == 0
