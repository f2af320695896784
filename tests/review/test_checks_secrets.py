import base64
import hashlib

import pytest

from tests.support.checks import brief, check


def token(seed=0):
    return "ghp_" + base64.b32encode(hashlib.sha256(bytes([seed])).digest()).decode()[:36]


def private_key(seed=0, indent=""):
    body = [base64.b64encode(hashlib.sha384(bytes([seed, n])).digest()).decode() for n in range(4)]
    lines = ["-----BEGIN RSA PRIVATE" + " KEY-----", *body, "-----END RSA PRIVATE KEY-----"]
    return "".join(f"{indent}{line}\n" for line in lines)


LEAK = f'TOKEN = "{token()}"\n'
PASSWORD = 'password = "' + "k8Tq2Zr9" + 'Xw4Lm7Vb"\n'


def test_an_added_token_blocks_and_is_not_repeated(repo):
    [hit] = check(repo, {"app.py": "a = 1\n"}, {"app.py": "a = 1\n" + LEAK})
    assert brief([hit]) == ["critical secret app.py:2"]
    assert "GitHub token" in hit.title
    assert token() not in hit.title + hit.explanation + hit.source.text


def test_a_private_key_is_one_hit_over_its_lines(repo):
    [hit] = check(repo, {}, {"deploy/id_rsa": private_key()})
    assert (hit.severity, hit.line, hit.end_line) == ("critical", 2, 5)


@pytest.mark.parametrize(
    ("path", "text", "severities"),
    [
        ("app.py", PASSWORD, ["medium"]),
        ("tests/app.py", PASSWORD, []),
        ("vendor/app.py", PASSWORD, []),
        ("tests/app.py", LEAK, ["critical"]),
        ("vendor/app.py", LEAK, ["critical"]),
        ("yarn.lock", LEAK, ["critical"]),
        ("tests/server.pem", private_key(), ["medium"]),
        ("examples/tls/server.pem", private_key(), ["medium"]),
        ("latest/server.pem", private_key(), ["critical"]),
    ],
    ids=lambda value: value if "." in value else "",
)
def test_severity_follows_certainty_and_place(repo, path, text, severities):
    assert [hit.severity for hit in check(repo, {}, {path: text})] == severities


@pytest.mark.parametrize(
    "after",
    [{"a.py": "x = 1\ny = 2\n" + LEAK}, {"a.py": LEAK.replace("TOKEN", "KEY")}, {"a.py": "x = 1\n", "b.py": LEAK}],
    ids=["down the file", "to another variable", "to another file"],
)
def test_a_secret_that_only_moved_is_not_new(repo, after):
    assert check(repo, {"a.py": LEAK + "x = 1\ny = 2\n"}, after) == []


def test_a_key_that_was_only_indented_is_not_new(repo):
    assert check(repo, {"a.yml": private_key()}, {"a.yml": "key: |\n" + private_key(indent="  ")}) == []


def test_a_replaced_token_is_new(repo):
    hits = check(repo, {"a.py": LEAK}, {"a.py": LEAK.replace(token(), token(1))})
    assert brief(hits) == ["critical secret a.py:1"]


def test_many_secrets_are_cut_short_and_counted(repo):
    hits = check(repo, {}, {"keys.txt": "".join(f"{token(n)} {token(n + 50)}\n" for n in range(8))})
    assert [hit.line for hit in hits] == [1, 2, 3, 4, 5]
    assert hits[-1].explanation.endswith("Not listed: 3 more in this file.")


def test_a_blocking_secret_is_not_crowded_out(repo):
    guesses = "".join(PASSWORD.replace("k8", f"k{n}") for n in range(8))
    assert "critical secret a.py:9" in brief(check(repo, {}, {"a.py": guesses + LEAK}))


@pytest.mark.parametrize("path", ["app.py", 'odd "name" é.py', "with space.py"])
def test_a_secret_that_a_later_commit_removed_is_still_sent(repo, path):
    [hit] = check(repo, {}, {path: "a = 1\n" + LEAK}, {path: None})
    assert brief([hit]) == [f"critical secret {path}:2"]
    assert "earlier commit" in hit.title
    assert hit.source.lines[1].startswith('TOKEN = "[masked:')


def test_the_users_diff_settings_do_not_hide_an_earlier_commit(repo):
    for key, value in [("color.ui", "always"), ("diff.mnemonicPrefix", "true"), ("format.pretty", "fuller")]:
        repo.git("config", key, value)
    assert brief(check(repo, {}, {"id": private_key()}, {"id": None})) == ["critical secret id:2"]


def test_a_secret_that_stays_is_reported_once(repo):
    hits = check(repo, {}, {"a.py": LEAK}, {"a.py": "x = 1\n" + LEAK})
    assert brief(hits) == ["critical secret a.py:2"]


@pytest.mark.parametrize("text", [LEAK, private_key()], ids=["token", "key"])
def test_an_earlier_commit_may_copy_what_the_base_has(repo, text):
    assert check(repo, {"old.txt": text}, {"copy.txt": text}, {"copy.txt": None}) == []


def test_earlier_commits_are_not_searched_in_ignored_paths(repo):
    leaks = {"kept.txt": LEAK, "gone.txt": token(1)}
    cleaned = {"kept.txt": "x\n", "gone.txt": None}
    assert check(repo, {}, leaks, cleaned, ignore=["kept.txt"], ignored=lambda path: path == "gone.txt") == []
