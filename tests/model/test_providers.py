"""Bedrock, Vertex and Foundry: the SDK's own clients, with dummy credentials, against the scripted server."""

import hashlib
import json
import struct
import zlib
from base64 import b64encode
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from agentd import client
from agentd.model import providers
from agentd.model.providers import provider_endpoint
from agentd.paths import Location
from tests.support.agent import converse
from tests.support.desk import bash
from tests.support.model import ModelServer, error, text
from tests.support.model.transport import Listener
from tests.support.project import BUG, BUGGY_CART, reviewer_that_knows

SECRET = "dummy-provider-secret"
AWS_KEYS = {"AWS_ACCESS_KEY_ID": "DUMMYID", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_SESSION_TOKEN": SECRET}
PLACE = {"region": "eu-west-1", "project": "shop"}
VERTEX_PATH = "/projects/shop/locations/eu-west-1/publishers/anthropic/models/claude-sonnet-5-5:streamRawPredict"


RUNTIME_PATH = "/model/global.anthropic.claude-sonnet-5-5/invoke-with-response-stream"


def aws_frame(event):
    """A server-sent event as `bedrock-runtime` frames it."""
    fields = {b":message-type": b"event", b":event-type": b"chunk", b":content-type": b"application/json"}
    headers = b"".join(struct.pack(f">B{len(k)}sBH", len(k), k, 7, len(v)) + v for k, v in fields.items())
    payload = json.dumps({"bytes": b64encode(event.partition(b"data: ")[2].strip()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


class AwsFramed:
    def __init__(self, connection):
        self._connection = connection

    def __getattr__(self, name):
        return getattr(self._connection, name)

    def begin_stream(self, events):
        self._connection.begin_stream(map(aws_frame, events))

    def stream(self, events, end=True):
        self._connection.stream(map(aws_frame, events), end)


class Cloud(ModelServer):
    """Notes each request's path and model, then answers it as the Messages API would."""

    def __init__(self):
        super().__init__()
        self.models, self.asked = None, []

    def _knows(self, request):
        return True

    def _route(self, connection, method, target, request):
        body = json.loads(request.raw or "{}")
        self.asked.append((target, body.get("model")))
        body.pop("anthropic_version", None)
        if target.endswith("-response-stream"):
            connection, body = AwsFramed(connection), body | {"stream": True}
        request.raw = json.dumps(body | {"model": "claude-sonnet-5-5"}).encode()
        request.headers.setdefault("anthropic-version", "2026-10-21")
        super()._route(connection, method, "/v1/messages", request)


@pytest.fixture
def model():
    with Cloud() as server:
        yield server
    assert server.refused == []


@pytest.fixture(autouse=True)
def _no_search_for_credentials(env, monkeypatch):
    """Each of these ends by asking a metadata service."""

    def searched(*_, **__):
        pytest.fail("a default credential chain ran")

    monkeypatch.setattr("botocore.credentials.CredentialResolver.load_credentials", searched)
    monkeypatch.setattr("google.auth.default", searched)


def choose(desk, name, env, **settings):
    desk.configure(provider={"name": name, **PLACE}, baseUrl=desk.model.url, **settings)
    desk.project.env |= env


def review(desk):
    desk.project.commit({"cart.py": BUGGY_CART})
    desk.model.respond(reviewer_that_knows(BUG))
    return desk.call("review", scope={"kind": "unpushed"}).value


@pytest.mark.parametrize(
    ("name", "variables", "header", "asked"),
    [
        ("bedrock", AWS_KEYS, "x-amz-security-token", (RUNTIME_PATH, None)),
        ("vertex", {"CLOUDSDK_AUTH_ACCESS_TOKEN": SECRET}, "authorization", (VERTEX_PATH, None)),
        ("foundry", {"ANTHROPIC_FOUNDRY_API_KEY": SECRET}, "api-key", ("/v1/messages", "claude-sonnet-5-5")),
    ],
)
def test_a_provider_reviews_with_the_jobs_credentials_and_none_is_stored(
    desk, model, tmp_path, monkeypatch, name, variables, header, asked
):
    for variable in variables:
        monkeypatch.setenv(variable, "the-daemons-own")
    choose(desk, name, variables)
    del desk.project.env["ANTHROPIC_API_KEY"]

    found = review(desk)

    assert (found["status"], found["depth"], found["blocking"]) == ("complete", "standard", True)
    assert set(model.asked) == {asked}
    assert all(SECRET in request.headers[header] for request in model.requests)
    assert "the-daemons-own" not in str([request.headers for request in model.requests])
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("name", "variables", "authorization"),
    [
        ("bedrock", {"AWS_BEARER_TOKEN_BEDROCK": SECRET, **AWS_KEYS}, f"Bearer {SECRET}"),
        ("bedrock", AWS_KEYS, "/eu-west-1/bedrock/aws4_request"),
        ("foundry", {"ANTHROPIC_FOUNDRY_AUTH_TOKEN": SECRET}, f"Bearer {SECRET}"),
    ],
)
def test_each_kind_of_credential_is_sent_and_is_hidden_when_refused(model, name, variables, authorization):
    model.script(error(403, message=f"{SECRET} has expired"))

    outcome = converse(provider_endpoint(name, variables, PLACE | {"baseUrl": model.url})).outcome

    assert authorization in model.requests[0].headers["authorization"]
    assert outcome.kind == "rejected" and "[key] has expired" in outcome.text


def test_bedrocks_other_api_is_used_at_an_address_of_its_own(model):
    model.script(text("Done."))
    variables = AWS_KEYS | {"ANTHROPIC_BEDROCK_MANTLE_BASE_URL": model.url}

    assert converse(provider_endpoint("bedrock", variables, PLACE)).outcome.kind == "complete"
    assert "/eu-west-1/bedrock-mantle/aws4_request" in model.requests[0].headers["authorization"]


def test_an_aws_profile_gives_the_keys_and_the_region(desk, model):
    config = Path(desk.project.env["HOME"], ".aws/config")
    config.parent.mkdir()
    keys = json.dumps({"Version": 1, "AccessKeyId": "DUMMYID", "SecretAccessKey": "dummy", "SessionToken": SECRET})
    config.write_text(f"[profile work]\nregion = eu-north-1\ncredential_process = echo '{keys}'\n")
    desk.configure(provider={"name": "bedrock"}, baseUrl=model.url)
    desk.project.env["AWS_PROFILE"] = "work"

    assert review(desk)["blocking"]
    assert "/eu-north-1/bedrock/aws4_request" in model.requests[0].headers["authorization"]
    assert model.requests[0].headers["x-amz-security-token"] == SECRET
    assert desk.call("review_status").value["credentials_source"] == "the AWS profile work"


@pytest.mark.long
def test_an_aws_sso_login_is_traded_for_keys(desk, model):
    aws, start_url = Path(desk.project.env["HOME"], ".aws"), "https://sso.invalid/start"
    (aws / "sso/cache").mkdir(parents=True)
    sso = f"sso_start_url = {start_url}\nsso_region = eu-west-1\nsso_account_id = 1\nsso_role_name = dev"
    (aws / "config").write_text(f"[default]\n{sso}\n")
    role = {"accessKeyId": "DUMMYID", "secretAccessKey": "dummy", "sessionToken": SECRET, "expiration": 1 << 43}
    with closing(Listener(lambda connection, *_: connection.send(200, {"roleCredentials": role}))) as portal:
        url = "http://{}:{}".format(*portal.address)
        choose(desk, "bedrock", {"AWS_ENDPOINT_URL_SSO": url, "https_proxy": url})
        assert "SSO" in review(desk)["reason"]

        login = aws / f"sso/cache/{hashlib.sha1(start_url.encode()).hexdigest()}.json"
        login.write_text(json.dumps({"accessToken": "dummy", "expiresAt": "2999-01-01T00:00:00Z"}))
        assert review(desk)["blocking"]
    assert model.requests[0].headers["x-amz-security-token"] == SECRET


def test_vertex_takes_the_login_that_gcloud_left(model, env):
    login = Path(env["HOME"], ".config/gcloud/application_default_credentials.json")
    login.parent.mkdir(parents=True)
    unused = dict.fromkeys(("client_id", "client_secret", "refresh_token"), "dummy")
    login.write_text(
        json.dumps({"type": "authorized_user", "token": SECRET, "expiry": "2999-01-01T00:00:00", **unused})
    )
    model.script(text("Done."))

    converse(provider_endpoint("vertex", env, PLACE | {"baseUrl": model.url}))

    assert model.requests[0].headers["authorization"] == f"Bearer {SECRET}"


def test_vertex_trades_a_service_accounts_key_for_a_token_or_says_why_it_could_not(model, tmp_path):
    answers = [(400, {"error": "invalid_grant"}), (200, {"access_token": SECRET, "expires_in": 3600})]
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    key = rsa.generate_private_key(65537, 1024).private_bytes(*form).decode()
    model.script(text("Done."))
    with closing(Listener(lambda connection, *_: connection.send(*answers.pop(0)))) as tokens:
        account = {"type": "service_account", "client_email": "ci@example.com", "private_key": key}
        file = tmp_path / "key.json"
        file.write_text(json.dumps(account | {"token_uri": "http://{}:{}".format(*tokens.address)}))
        variables = {"GOOGLE_APPLICATION_CREDENTIALS": str(file)}
        endpoint = provider_endpoint("vertex", variables, PLACE | {"baseUrl": model.url})

        refused, served = converse(endpoint).outcome, converse(endpoint).outcome

    assert refused.kind == "rejected" and "invalid_grant" in refused.text
    assert served.kind == "complete" and model.requests[0].headers["authorization"] == f"Bearer {SECRET}"


def test_a_google_file_of_another_kind_is_refused(desk, model, tmp_path):
    (tmp_path / "key.json").write_text('{"type": "external_account"}')
    choose(desk, "vertex", {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "key.json")})

    assert "neither a service account's key nor a user's login" in review(desk)["reason"]
    assert model.asked == []


def test_a_provider_without_credentials_is_incomplete_and_does_not_fall_back_on_the_api_key(desk, model):
    choose(desk, "bedrock", {"AWS_EC2_METADATA_DISABLED": "true"})

    found, checks = review(desk), {diagnosis["check"]: diagnosis for diagnosis in desk.call("doctor").value}

    assert found["status"] == "incomplete" and "AWS_BEARER_TOKEN_BEDROCK" in found["reason"]
    assert checks["credentials"]["status"] == "fail" and checks["credentials"]["detail"] in found["reason"]
    assert model.asked == []


@pytest.mark.parametrize(
    ("name", "variables", "named"),
    [
        ("bedrock", AWS_KEYS, "provider.region, or AWS_REGION"),
        ("bedrock", {"AWS_REGION": "example.com/x", **AWS_KEYS}, "a plain name, not 'example.com/x'"),
        ("bedrock", {"AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "DUMMYID"}, "AWS_SECRET_ACCESS_KEY"),
        ("bedrock", {"AWS_REGION": "eu-west-1", **AWS_KEYS}, "install git-agentd[bedrock]"),
        ("vertex", {"CLOUD_ML_REGION": "eu"}, "provider.project"),
        ("vertex", {"CLOUD_ML_REGION": "eu", "ANTHROPIC_VERTEX_PROJECT_ID": "shop"}, "application-default login"),
        (
            "vertex",
            {"CLOUD_ML_REGION": "eu", "ANTHROPIC_VERTEX_PROJECT_ID": "a", "GOOGLE_APPLICATION_CREDENTIALS": __file__},
            "install git-agentd[vertex]",
        ),
        ("foundry", {}, "provider.resource"),
        ("foundry", {"ANTHROPIC_FOUNDRY_RESOURCE": "shop"}, "ANTHROPIC_FOUNDRY_API_KEY"),
    ],
)
def test_what_a_provider_lacks_is_named(env, monkeypatch, name, variables, named):
    monkeypatch.setattr(providers, "find_spec", lambda module: None)
    assert named in provider_endpoint(name, env | variables, {}).problem


@pytest.mark.parametrize(
    ("name", "place", "host"),
    [
        ("bedrock", PLACE, "bedrock-runtime.eu-west-1.amazonaws.com"),
        ("vertex", PLACE, "eu-west-1-aiplatform.googleapis.com"),
        ("vertex", PLACE | {"region": "global"}, "aiplatform.googleapis.com"),
        ("foundry", {"resource": "shop"}, "shop.services.ai.azure.com"),
    ],
)
def test_the_address_follows_from_the_settings_and_not_from_anthropics_variable(name, place, host):
    tokens = ("AWS_BEARER_TOKEN_BEDROCK", "CLOUDSDK_AUTH_ACCESS_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY")
    variables = dict.fromkeys(tokens, SECRET) | {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1", "AWS_REGION": "us-east-1"}
    assert provider_endpoint(name, variables, place).host == host


def test_a_repository_chooses_no_provider_and_no_place_until_it_is_trusted(desk):
    asked = {"name": "vertex", "region": "eu", "project": "theirs", "resource": "theirs"}
    desk.project.write({".agentd/settings.json": json.dumps({"provider": asked})})
    assert desk.session().merged().settings.provider.model_dump(exclude_none=True) == {"name": "anthropic"}

    desk.call("trust", accept=desk.call("trust").value["digest"])
    assert desk.session().merged().settings.provider.model_dump() == asked


def test_a_client_sends_the_credentials_with_its_job_and_keeps_them_out_of_the_daemons_environment(monkeypatch):
    for name, value in AWS_KEYS.items():
        monkeypatch.setenv(name, value)

    assert AWS_KEYS.items() <= client._hello(Location("/", "/", None, None, None), False)["env"].items()
    assert not AWS_KEYS.keys() & client.daemon_env().keys()


def test_neither_a_command_nor_a_lifecycle_hook_gets_the_credentials(desk, model, tmp_path):
    hook = {"type": "command", "command": f"env > {tmp_path}/seen", "sandbox": False}
    choose(desk, "bedrock", {"AWS_BEARER_TOKEN_BEDROCK": SECRET}, hooks={"PreToolUse": [{"hooks": [hook]}]})

    desk.edit(bash("env | cut -d= -f1"), text("Done."))

    for seen in (model.requests[1].results[0].text, (tmp_path / "seen").read_text()):
        assert "HOME" in seen and "AWS_BEARER" not in seen
