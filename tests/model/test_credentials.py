"""Credentials that are not in the environment: `apiKeyHelper`, and the SDK's profiles and federation."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from agentd.model import lookups
from tests.support.model import ModelServer
from tests.support.model.transport import Listener
from tests.support.project import BUG, BUGGY_CART, reviewer_that_knows


@pytest.fixture
def home(desk, model):
    del desk.project.env["ANTHROPIC_API_KEY"]
    desk.project.commit({"cart.py": BUGGY_CART})
    model.respond(reviewer_that_knows(BUG))
    return Path(desk.project.env["HOME"])


def review(desk):
    return desk.call("review", scope={"kind": "unpushed"}, no_cache=True).value


def test_a_helper_runs_once_and_again_when_its_key_is_refused(desk, model, home):
    desk.configure(apiKeyHelper="echo >> runs; cat key")
    (home / "key").write_text(f"{model.key}\r\n")
    assert review(desk)["blocking"] and review(desk)["blocking"]
    assert (home / "runs").read_text() == "\n"

    model.key = "the-next-dummy-key"
    (home / "key").write_text(model.key)
    assert review(desk)["status"] == "complete"
    assert (home / "runs").read_text() == "\n\n"
    assert desk.call("review_status").value["credentials_source"] == "apiKeyHelper"


@pytest.mark.parametrize(
    ("helper", "cause"),
    [
        ("echo 'the vault is locked' >&2; exit 1", "the vault is locked"),
        ("true", "it printed nothing"),
        ("yes", "it printed over 64 KiB"),
        ("sleep 60", "it gave no answer"),
    ],
)
def test_a_helper_that_fails_leaves_the_change_unreviewed_and_says_why(desk, home, monkeypatch, helper, cause):
    if "sleep" in helper:
        monkeypatch.setattr(lookups, "LOOKUP_SECONDS", 0.05)
    desk.configure(apiKeyHelper=helper)
    found = review(desk)
    assert found["status"] == "incomplete" and f"no credentials came from apiKeyHelper: {cause}" in found["reason"]


def test_a_repositorys_helper_runs_only_once_it_is_trusted(desk, model, home):
    desk.project.write({".agentd/settings.local.json": json.dumps({"apiKeyHelper": f"touch ran; echo {model.key}"})})
    assert review(desk)["status"] == "checks-only" and not (home / "ran").exists()

    desk.call("trust", accept=desk.call("trust").value["digest"])
    assert review(desk)["blocking"]


@pytest.mark.long
def test_a_helper_gets_the_users_variables_and_a_variable_wins_over_it(project, model):
    project.configure(apiKeyHelper='echo "$VAULT_ITEM"')
    project.commit({"cart.py": BUGGY_CART})
    model.respond(reviewer_that_knows(BUG))

    assert "from ANTHROPIC_API_KEY" in project.agentd("status").stdout
    assert project.agentd("review", ANTHROPIC_API_KEY="", VAULT_ITEM=model.key, NOT_UTF8="\udcff").returncode == 1


@pytest.mark.long
def test_the_profile_on_disk_brings_its_token_and_goes_only_to_its_own_server(desk, model, home):
    config = {"authentication": {"type": "user_oauth"}, "base_url": model.url, "workspace_id": "wrkspc_1"}
    for folder, content in (("configs", config), ("credentials", {"access_token": model.key})):
        file = home / ".config/anthropic" / folder / "default.json"
        file.parent.mkdir(mode=0o700, parents=True)
        file.write_text(json.dumps(content))
        file.chmod(0o600)
    del desk.project.env["ANTHROPIC_BASE_URL"]

    assert review(desk)["blocking"]
    assert model.requests[0].headers["anthropic-workspace-id"] == "wrkspc_1"
    assert "oauth-" in model.requests[0].headers["anthropic-beta"]

    with ModelServer() as other:
        desk.project.env["ANTHROPIC_BASE_URL"] = other.url
        assert f"the profile is for {model.url}" in review(desk)["reason"]
    assert (other.requests, other.model_lists) == ([], 0)


@pytest.mark.long
def test_federation_trades_an_identity_token_for_access(desk, model, home):
    traded = []

    def route(connection, method, target, request):
        if target.startswith("/v1/oauth/token"):
            traded.append(json.loads(request.raw)["assertion"])
            connection.send(200, {"access_token": model.key, "token_type": "Bearer", "expires_in": 600})
        else:
            model._route(connection, method, target, request)

    (home / "identity").write_text("dummy-identity")
    with closing(Listener(route)) as server:
        desk.project.env |= {
            "ANTHROPIC_BASE_URL": "http://{}:{}".format(*server.address),
            "ANTHROPIC_FEDERATION_RULE_ID": "fdrl_1",
            "ANTHROPIC_ORGANIZATION_ID": "00000000-0000-0000-0000-000000000000",
            "ANTHROPIC_IDENTITY_TOKEN_FILE": str(home / "identity"),
        }
        assert review(desk)["blocking"]
    assert traded == ["dummy-identity"]
