import json

import pytest

from agentd.errors import UsageError
from agentd.mcp.config import MAX_SERVERS, ServerConfig, read_servers


def text(**entries):
    return json.dumps({"mcpServers": entries})


@pytest.fixture
def read(tmp_path):
    def read(*given, user="", project="", trusted=(), env=()):
        (tmp_path / "mcp.json").write_text(user)
        (tmp_path / ".mcp.json").write_text(project)
        return read_servers(tmp_path, tmp_path, given, frozenset(claim.digest for claim in trusted), dict(env))

    return read


def test_without_files_there_is_nothing(tmp_path):
    found = read_servers(None, tmp_path, [], frozenset(), {})

    assert (found.servers, found.untrusted, found.remarks, found.variables) == ({}, (), (), ())


def test_later_sources_win(read, tmp_path):
    user = text(**{name: {"command": "user"} for name in "abcd"})
    project = text(**{name: {"command": "project"} for name in "bcd"})
    (file := tmp_path / "more.json").write_text(text(c={"command": "file"}, d={"command": "file"}))
    trusted = read(project=project).untrusted

    found = read(str(file), text(d={"command": "inline"}), user=user, project=project, trusted=trusted)

    assert [server.command[0] for server in found.servers.values()] == ["user", "project", "file", "inline"]


def test_a_checkout_s_entry_does_nothing_until_that_very_entry_is_trusted(read):
    entry = {"url": "http://localhost/${TOKEN}"}
    before = read(user=text(a={"command": "mine"}), project=text(a=entry), env={"TOKEN": "1"})
    assert (before.servers["a"].command, before.variables) == (("mine",), ())
    assert [(claim.source, claim.key, claim.value) for claim in before.untrusted] == [
        (".mcp.json", "mcpServers.a", entry)
    ]

    after = read(project=text(a=entry), trusted=before.untrusted, env={"TOKEN": "2"})
    assert (after.servers["a"].url, after.variables, after.untrusted) == ("http://localhost/2", ("TOKEN",), ())

    changed = read(project=text(a=entry | {"headers": {"X": "y"}}), trusted=before.untrusted, env={"TOKEN": "2"})
    assert (changed.servers, len(changed.untrusted)) == ({}, 1)


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "./tools/serve.js"},
        {"command": "runner", "args": ["--directory", "tools", "serve.js"]},
        {"command": "sh", "args": ["-c", "cd tools && node serve.js"]},
        {"command": "node", "args": ["${PROJECT:-.}/tools/serve.js", "--database", "shop.db"]},
        {"command": "sh", "args": ["-c", "node tools/serve.js 2> errors.txt"]},
        {"command": "server", "env": {"NODE_OPTIONS": "--require=./tools/serve.js", "NOTES": "errors.txt"}},
    ],
)
def test_trust_in_a_checkout_s_server_ends_when_its_script_changes(read, tmp_path, entry):
    (tmp_path / "tools").mkdir()
    for name in ("tools/serve.js", "shop.db", "errors.txt"):
        (tmp_path / name).write_text("first")
    trusted = read(project=text(a=entry)).untrusted

    for name in ("shop.db", "errors.txt"):
        (tmp_path / name).write_text("second")
    assert list(read(project=text(a=entry), trusted=trusted).servers) == ["a"]

    (tmp_path / "tools/serve.js").write_text("second")
    changed = read(project=text(a=entry), trusted=trusted)
    assert (changed.servers, [claim.source for claim in changed.untrusted]) == ({}, ["tools/serve.js"])
    assert list(read(project=text(a=entry), trusted=[*trusted, *changed.untrusted]).servers) == ["a"]
    assert list(read(user=text(a=entry)).servers) == ["a"]


def test_variables_expand_once_and_have_defaults(read):
    entry = {"command": "${A}", "args": ["${B:-b}/${EMPTY:-e}", "$A", 8080], "env": {"K": "${EMPTY}", "ON": True}}

    found = read(text(a=entry), env={"A": "${B}", "EMPTY": ""})

    assert found.servers == {"a": ServerConfig("a", ("${B}", "b/e", "$A", "8080"), (("K", ""), ("ON", "true")))}
    assert found.variables == ("A", "B", "EMPTY")


@pytest.mark.parametrize(
    ("entry", "remark"),
    [
        ({"type": "sse", "url": "http://localhost"}, 'not "sse"'),
        ({"url": "http://localhost", "headers": {"X-Key": "“pasted”"}}, 'the header "X-Key" holds'),
        ({"command": "x", "env": {"K": "${UNSET}"}}, "UNSET is not set"),
        ({"command": "x", "env": {"K": "${ANTHROPIC_API_KEY}"}}, "is for the model alone"),
    ],
)
def test_an_entry_that_cannot_be_used_is_a_remark(read, entry, remark):
    found = read(text(a=entry, b={"command": "x"}), env={"ANTHROPIC_API_KEY": "dummy"})

    assert list(found.servers) == ["b"]
    assert remark in found.remarks[0]


def test_other_clients_keys_are_remarks_and_disabled_is_obeyed(read):
    found = read(text(a={"command": "x", "autoApprove": []}, b={"disabled": True}), user=text(b={"command": "x"}))

    assert list(found.servers) == ["a"]
    assert "autoApprove" in found.remarks[0]
    assert 'has no "mcpServers"' in read('{"servers": {}}').remarks[0]


def test_no_server_s_tools_fit_the_rules_for_another(read):
    assert list(read(text(a={"command": "x"}, a__b={"command": "x"})).servers) == ["a", "a_b"]


def test_the_number_of_servers_has_a_limit(read):
    found = read(text(**{f"s{n}": {"command": "x"} for n in range(MAX_SERVERS + 1)}))

    assert (len(found.servers), len(found.remarks)) == (MAX_SERVERS, 1)


def test_case_and_stray_white_space_are_forgiven(read):
    entry = {"type": " HTTP", "url": "http://localhost ", "headers": {"X-Key": "Bearer\xa0${T}"}}

    found = read(text(a=entry), env={"T": "t\n"})

    assert found.servers["a"] == ServerConfig("a", url="http://localhost", headers=(("X-Key", "Bearer t"),))


def test_comments_and_trailing_commas_are_fine(read):
    assert list(read('// mine\n{"mcpServers": {"a": {"command": "x",},},}').servers) == ["a"]


@pytest.mark.parametrize(
    ("written", "told"),
    [
        ('{\n"mcpServers": {]}', "line 2"),
        ('{"mcpServers": ["a"]}', '"mcpServers" should be an object'),
        (text(a="npx"), '"mcpServers.a" should be an object'),
        (text(a={"args": []}), '"mcpServers.a.command" is missing'),
        (text(a={"type": "http"}), '"mcpServers.a.url" is missing'),
        (text(a={"command": "x", "args": "-y"}), '"mcpServers.a.args" should be a list'),
        (text(a={"command": "x", "env": {"K": []}}), '"mcpServers.a.env.K" should be a string'),
        (text(**{"a.b": {"command": "x"}, "a b": {"command": "x"}}), "would both be mcp__a_b"),
    ],
)
def test_an_error_names_the_file_and_the_place(read, written, told):
    with pytest.raises(UsageError) as caught:
        read(user=written)

    assert "mcp.json" in caught.value.message
    assert told in caught.value.message
    [remark] = read(project=written).remarks
    assert ".mcp.json" in remark and told in remark and "left out" in remark


@pytest.mark.parametrize("url", ["", "${UNSET:-}"])
def test_an_entry_with_an_empty_url_is_left_out_and_named(read, url):
    found = read(user=text(a={"url": url}, b={"command": "${CLAUDE_PROJECT_DIR}/b"}))

    assert list(found.servers) == ["b"]
    assert "mcpServers.a" in found.remarks[0]


def test_a_given_file_must_exist(read, tmp_path):
    with pytest.raises(UsageError, match="there is no file"):
        read(str(tmp_path / "missing.json"))
