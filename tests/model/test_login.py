"""`agentd login`, against a real Secret Service on a session bus of the test's own."""

import shutil
from pathlib import Path

import pexpect
import pytest

from tests.support.keychain import on_a_desktop
from tests.support.model import ModelServer, text
from tests.support.project import BUG, BUGGY_CART, reviewer_that_knows

KEY = "dummy-key-for-the-keychain"


@pytest.fixture
def model():
    with ModelServer(key=KEY) as server:
        server.respond(lambda request: reviewer_that_knows(BUG)(request) if request.tools else text("OK"))
        yield server
    assert server.refused == []


@pytest.fixture
def user(keyless):
    """A project whose environment holds only PATH, HOME and the address of a session bus with an unlocked keyring."""
    with on_a_desktop(keyless):
        yield keyless


def files_with_the_key(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.mark.long
def test_a_user_who_has_logged_in_once_commits_a_bug_and_the_push_is_stopped(user, model, tmp_path):
    assert user.agentd("init").returncode == 0
    assert not user.json("status", exit_code=3)["credentials"]  # The daemon is now running, and is not restarted.
    logged_in = user.agentd("login", input=f"\ufeff{KEY}\r\n", ANTHROPIC_BASE_URL=f"{model.url}/")
    assert logged_in.returncode == 0, logged_in.stderr

    user.commit({"cart.py": BUGGY_CART})
    pushed = user.push()

    assert pushed.returncode == 1 and BUG["title"] in pushed.stderr
    assert "credentials from the system keychain" in user.agentd("status").stdout
    assert files_with_the_key(tmp_path) == []
    assert "from ANTHROPIC_API_KEY" in user.agentd("status", ANTHROPIC_API_KEY="dummy").stdout

    with ModelServer() as other:
        assert "no credentials are set" in user.agentd("doctor", ANTHROPIC_BASE_URL=other.url).stdout
    assert (other.requests, other.model_lists) == ([], 0)

    assert user.json("logout") == {"removed": [model.url]}
    assert "no credentials are set" in user.agentd("status").stdout
    assert user.run("keyring", "get", "agentd", model.url).stdout == ""


@pytest.mark.long
def test_a_typed_key_is_not_shown_and_one_that_is_refused_is_not_stored(user, model):
    user.configure(baseUrl=model.url)
    refused = user.agentd("login", input="a-wrong-dummy-key")
    assert refused.returncode == 3 and "was refused" in refused.stderr and "not stored" in refused.stderr
    assert user.json("logout") == {"removed": []}

    agentd = shutil.which("agentd", path=user.env["PATH"])
    with pexpect.spawn(agentd, ["login"], env=user.env, cwd=user.env["HOME"], encoding="utf-8", timeout=90) as typing:
        typing.expect("not shown")
        typing.sendline(KEY)
        shown = typing.read()

    assert "is in the system keychain" in shown and KEY not in shown
    assert "from the system keychain" in user.agentd("doctor").stdout


def test_without_a_keychain_login_offers_the_next_way_and_writes_the_key_nowhere(keyless, model, tmp_path):
    done = keyless.agentd("login", input=KEY, ANTHROPIC_BASE_URL=model.url)

    assert done.returncode == 3 and "no system keychain" in done.stderr and "apiKeyHelper" in done.stderr
    assert files_with_the_key(tmp_path) == [] and model.requests == []
