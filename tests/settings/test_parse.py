"""Settings files as people and their editors write them."""

import pytest

from agentd.errors import UsageError
from agentd.settings.parse import MAX_SETTINGS_BYTES, parse, read_bytes, validate

PLAIN = '{\n"review": {"depth": "quick"}\n}\n'


def stop_hook(handler):
    return '{"hooks": {"Stop": [{"hooks": [' + handler + "]}]}}"


def settings(text):
    return validate(parse(text.encode(), "settings.json"), "settings.json")


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n").encode(),
        b'// Ours.\r{"review": /* cheap */ {"depth": "quick"}}',
        b'{"review": {"depth": "quick",},}',
        "\ufeff{\r\n// Ours.\r\nreview: {depth: 'quick'},\r\n}".encode(),
    ],
)
def test_marks_comments_and_trailing_commas_load(data):
    assert parse(data, "settings.json") == {"review": {"depth": "quick"}}


@pytest.mark.parametrize("text", ["", " \n", "// Nothing yet.\n", "/* Nothing\nyet. */"])
def test_a_file_with_nothing_in_it_sets_nothing(text):
    assert parse(text.encode(), "settings.json") == {}


@pytest.mark.parametrize("comment", ["", "// Ours."])
def test_an_escaped_emoji_is_one_character(comment):
    assert settings(r'{"review": {"ignore": ["\ud83d\ude00/*"]}}' + comment).review.ignore == ["😀/*"]


def test_a_whole_number_may_have_a_point():
    found = settings('{"budget": {"maxTurns": 40.0}, "contextWindow": 3.2e4}')
    assert (found.budget.max_turns, found.context_window) == (40, 32000)


def test_an_alias_is_read_in_any_case_and_an_id_as_it_is():
    found = settings('{"model": " Opus ", "smallModel": "Qwen3-Coder"}')
    assert (found.model, found.small_model) == ("opus", "Qwen3-Coder")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"reveiw": {}}', 'unknown key "reveiw" (the nearest valid one is "review")'),
        ('{"review": {"block_on": "low"}}', '"review.block_on" (the nearest valid one is "review.blockOn")'),
        ('{"blockOn": "low"}', '"blockOn" (the nearest valid one is "review.blockOn")'),
        ('{"review.depth": "quick"}', 'write "review": {"depth": ...}'),
        ('{"review": {"depth": "quik"}}', "\"review.depth\" should be 'auto', 'checks', 'quick'"),
        ('{"review": {"background": "false"}}', '"review.background" should be a valid boolean, not "false"'),
        ('{"review": []}', '"review" should be an object, not []'),
        ('{"budget": {"maxTurns": 1.5}}', '"budget.maxTurns" should be a valid integer, not 1.5'),
        ('{"budget": {"jobUsd": NaN}}', '"budget.jobUsd" should be a finite number'),
        ('{"model": ""}', '"model" should have at least 1 character'),
        ('{"baseUrl": "localhost:8080"}', '"baseUrl" should be an address such as'),
        ('{"baseUrl": "http://localhost:80a"}', '"baseUrl" should be an address such as'),
        ('{"review": {"ignore": ["!"]}}', '"review.ignore.0" should be a gitignore pattern, not "!"'),
        ('{"hooks": {"Stop": 1}}', '"hooks.Stop" should be a valid list'),
        ('{"permissions": {"deny": ["Bash(rm *"]}}', 'of the form Tool or Tool(spec), not "Bash(rm *"'),
        ('{"permissions": {"allow": ["npm test"]}}', 'of the form Tool or Tool(spec), not "npm test"'),
        ('{"sandbox": {"env": ["CI=1"]}}', '"sandbox.env.0" should be the name of an environment variable'),
        ('{"hooks": {"preToolUse": []}}', 'unknown event "preToolUse" (the nearest valid one is "PreToolUse")'),
        ('{"Stop": []}', '(the nearest valid one is "hooks.Stop")'),
        ('{"hooks": {"Stop": [{"matchers": "", "hooks": []}]}}', '(the nearest valid one is "matcher")'),
        ('{"hooks": {"Stop": [{"matcher": "Edit(", "hooks": []}]}}', "or a regular expression (missing )"),
        (stop_hook('{"type": "comand"}'), '"hooks.Stop.0.hooks.0" (the nearest valid one is "command")'),
        (stop_hook('{"command": "x"}'), '"hooks.Stop.0.hooks.0.type" is missing'),
        (stop_hook('"x"'), '"hooks.Stop.0.hooks.0" should be an object'),
        (stop_hook('{"type": "http", "URL": "x"}'), '"hooks.Stop.0.hooks.0.URL" (the nearest valid one is "url")'),
        ('{"model": "opus", "model": "haiku"}', 'the key "model" appears twice'),
        ('{\n"model": "opus"\n"checks": []}', "is not valid JSON: line 3"),
        ("[]", "must hold one JSON object"),
        pytest.param("[" * 5000, "is not valid JSON", id="deep"),
        pytest.param(" " * (MAX_SETTINGS_BYTES + 1), "is over 256 KiB", id="large"),
    ],
)
def test_a_mistake_is_named_with_its_file(text, said):
    with pytest.raises(UsageError) as raised:
        settings(text)
    assert raised.value.message.startswith("settings.json")
    assert said in raised.value.message
    assert raised.value.hint


def test_another_encoding_is_refused():
    with pytest.raises(UsageError, match="not UTF-8"):
        parse('{"checks": ["café"]}'.encode("latin-1"), "settings.json")


def test_a_missing_file_is_empty_and_an_unreadable_one_is_an_error(tmp_path):
    assert read_bytes(tmp_path / "settings.json") == b""
    with pytest.raises(UsageError, match="cannot read"):
        read_bytes(tmp_path)
