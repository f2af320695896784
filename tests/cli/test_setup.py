"""`doctor`, `trust` and `schema`."""

import json
import os
import pty
import subprocess

import pytest
from jsonschema import Draft202012Validator

from agentd.settings.schema import Settings
from tests.support.direct import Direct
from tests.support.model import drop, error, text
from tests.support.project import BUGGY_CART, report
from tests.support.sandbox import WITHOUT_SANDBOX

DEFAULTS = {
    "model": "sonnet",
    "smallModel": "haiku",
    "contextWindow": None,
    "review": {
        "depth": "auto",
        "blockOn": "high",
        "onIncomplete": "block",
        "background": True,
        "waitSeconds": 120,
        "ignore": [],
        "fix": "offer",
        "blockRegressions": True,
        "runCode": True,
        "effort": "high",
        "acceptDismissals": False,
    },
    "budget": {"jobUsd": 3, "dayUsd": 10, "maxTurns": 100},
    "checks": [],
    "permissions": {
        "defaultMode": "acceptEdits",
        "allow": [],
        "ask": [],
        "deny": [],
        "classifier": True,
        "askSeconds": 120,
    },
    "hooks": {},
}


def troubles(project, exit_code, **env):
    """The status, cause and fix of each check that is not ok."""
    found = project.json("doctor", exit_code=exit_code, **env)
    named = {e["check"]: f"{e['status']}: {e['detail']}: {e['fix']}" for e in found if e["status"] != "ok"}
    if WITHOUT_SANDBOX and "settings" not in named:  # With broken settings, it does not get that far.
        assert named.pop("sandbox").startswith("warn: ")
    return named


def test_doctor_names_what_is_missing_from_the_set_up(keyless):
    keyless.write({".agentd/settings.json": '{"checks": ["make"]}', "CLAUDE.md": "See @../notes.md"})
    found = troubles(keyless, 0)
    assert found.keys() == {"hooks", "trust", "rules", "credentials"}
    assert "CLAUDE.md: left out: @../notes.md" in found["rules"]
    assert found["hooks"] == "warn: no hook reviews a push: Run `agentd init`."
    assert found["trust"] == "warn: not applied: checks: Run `agentd trust`."
    assert "agentd login" in found["credentials"]
    assert "Run `agentd trust`." in keyless.agentd("doctor").stdout

    assert "XDG_CACHE_HOME" in troubles(keyless, 1, XDG_CACHE_HOME=str(keyless.path / "cart.py"))["worktrees"]
    keyless.configure(review={"depth": "standard"})
    assert troubles(keyless, 1)["credentials"].startswith("fail: no credentials are set, and review.depth is standard")


def test_doctor_fails_if_the_key_is_gone_from_a_clone_that_had_reviews(project, model):
    project.commit({"cart.py": BUGGY_CART})
    model.script(report())
    project.json("review", "HEAD")

    found = troubles(project, 1, ANTHROPIC_API_KEY="")

    assert found["credentials"].startswith("fail: no credentials are set, so new commits count as not reviewed")


def test_doctor_tries_the_model_and_names_each_failure(project, model):
    project.json("init")
    model.script(text("OK"))
    assert troubles(project, 0) == {}

    for key in ("wrong", "“pasted”"):
        assert "agentd login" in troubles(project, 1, ANTHROPIC_API_KEY=key)["model"]
    for steps, fix in (
        ([drop(), drop()], "Check the network"),
        ([error(404, message="model: sonet")], "the `model` setting"),
        ([error(402)], "Raise the spend limit"),
    ):
        model.script(*steps)
        assert fix in troubles(project, 1)["model"]
    assert "writable" in troubles(project, 1, XDG_STATE_HOME=str(project.path / "cart.py"))["spending"]
    project.configure(budget={"dayUsd": 0})
    assert "Raise budget.dayUsd" in troubles(project, 1)["model"]


def test_doctor_sends_the_key_nowhere_while_the_settings_are_broken(project, model):
    project.configure(baseURL=model.url)

    assert 'the nearest valid one is "baseUrl"' in troubles(project, 2)["settings"]
    assert (model.requests, model.model_lists) == ([], 0)


def test_a_repository_redirects_traffic_only_while_it_is_trusted(project, model):
    project.env["ANTHROPIC_BASE_URL"] = f"{model.url}/elsewhere"
    project.write({".agentd/settings.json": json.dumps({"baseUrl": model.url})})
    assert "model" in troubles(project, 1)

    unasked = project.agentd("trust")
    assert unasked.returncode == 2
    assert f'baseUrl = "{model.url}"' in unasked.stderr
    assert "agentd trust --yes" in unasked.stderr
    assert model.requests == []

    assert project.json("trust", "--yes")["trusted"]
    model.script(text("OK"))
    assert troubles(project, 0).keys() == {"hooks"}
    assert project.json("trust")["settings"] == []
    project.json("trust", "--revoke")
    assert troubles(project, 1).keys() == {"hooks", "trust", "model"}


def test_trust_asks_on_a_terminal_and_covers_only_what_it_showed(keyless):
    def answer(word, meanwhile=None):
        ours, theirs = pty.openpty()
        streams = {"stdin": theirs, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(["agentd", "trust"], cwd=keyless.path, env=keyless.env, **streams) as asking:
            assert asking.stderr.readline().startswith(b"These settings can run commands")
            keyless.write(meanwhile or {})
            os.write(ours, word + b"\n")
            asking.communicate()
        os.close(ours)
        os.close(theirs)
        return asking.returncode, "trust" not in troubles(keyless, 0)

    keyless.write({".agentd/settings.json": '{"checks": ["make"]}'})
    assert answer(b"") == (1, False)
    assert answer(b"y", {".agentd/settings.json": '{"checks": ["make deploy"]}'}) == (2, False)
    assert answer(b"y") == (0, True)


@pytest.fixture
def schema(tmp_path, env):
    """It needs no repository."""
    return json.loads(Direct(tmp_path, env).agentd("schema").stdout)


def test_the_schema_is_valid_and_accepts_the_documented_defaults(schema):
    Draft202012Validator.check_schema(schema)
    assert schema["$schema"] == Draft202012Validator.META_SCHEMA["$id"]
    Draft202012Validator(schema).validate(DEFAULTS | {"$schema": "./schema.json"})
    assert Settings.model_validate(DEFAULTS) == Settings()
    assert {key: schema["properties"][key]["default"] for key in DEFAULTS} == DEFAULTS


@pytest.mark.parametrize(
    "values",
    [{"reveiw": {}}, {"review": {"blockOn": "hi"}}, {"budget": {"maxTurns": 0}}, {"contextWindow": 9}, {"model": ""}],
)
def test_the_schema_refuses_what_agentd_refuses(schema, values):
    assert not Draft202012Validator(schema).is_valid(values)
