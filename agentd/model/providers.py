"""Endpoints at Amazon Bedrock, Google Vertex AI and Microsoft Foundry.

Credentials are always handed to the SDK, which would otherwise search the daemon's environment and not the job's.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from agentd.model.endpoint import Endpoint, Lookup, routed
from agentd.model.messages import ModelError

_MAX_FILE_BYTES = 1 << 16
_VERTEX_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}


class _Lacking(Exception):
    """Its text names what a provider needs and does not have."""


def provider_endpoint(name: str, env: Mapping[str, str], chosen: Mapping[str, str | None]) -> Endpoint:
    """Return a provider's endpoint. `chosen` holds `baseUrl`, `region`, `project` and `resource` from the settings."""
    given = {key: value.strip() for key, value in {**env, **chosen}.items() if value and value.strip()}
    try:
        if name == "bedrock" and not _has_aws_credentials(given):
            return _aws_lookup(env, chosen)
        endpoint = {"bedrock": _bedrock, "vertex": _vertex, "foundry": _foundry}[name](given)
    except _Lacking as lack:
        return Endpoint(name, "", provider=name, problem=f"the provider {name} needs {lack}")
    return routed(replace(endpoint, url=given.get("baseUrl", endpoint.url)), env)


def google_credentials(text: str) -> object:
    """Load a key or a login. Other kinds of file are refused, as they name addresses or programs to use."""
    from google.oauth2 import credentials, service_account

    loaders: dict[str, Callable[..., object]] = {
        "service_account": service_account.Credentials.from_service_account_info,
        "authorized_user": credentials.Credentials.from_authorized_user_info,
    }
    try:
        info = json.loads(text)
        return loaders[info["type"]](info, scopes=["https://www.googleapis.com/auth/cloud-platform"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        message = "the Google credentials file is neither a service account's key nor a user's login"
        raise ModelError("credentials", message) from error


def _has_aws_credentials(given: Mapping[str, str]) -> bool:
    return "AWS_BEARER_TOKEN_BEDROCK" in given or "AWS_ACCESS_KEY_ID" in given


def _aws_lookup(env: Mapping[str, str], chosen: Mapping[str, str | None]) -> Endpoint:
    """Return an endpoint whose keys, and perhaps whose region, AWS's own credential chain has yet to find."""
    _require("boto3", "bedrock")
    variables = tuple(sorted(item for item in env.items() if item[0].startswith(("AWS_", "ANTHROPIC_", "HOME"))))
    url = chosen.get("baseUrl") or "bedrock"

    def complete(found: Mapping[str, str]) -> Endpoint:
        return provider_endpoint("bedrock", {**env, **found}, chosen)

    source = f"the AWS profile {env['AWS_PROFILE']}" if env.get("AWS_PROFILE") else "the AWS configuration"
    lookup = Lookup("aws", "bedrock", (variables, *chosen.items()), env, complete)
    return routed(Endpoint(url, "", provider="bedrock", source=source, lookup=lookup), env)


def _endpoint(provider: str, url: str, secret: str, source: str, **arguments: str) -> Endpoint:
    return Endpoint(url, secret, provider=provider, source=source, arguments=tuple(arguments.items()))


def _bedrock(given: Mapping[str, str]) -> Endpoint:
    """Use `bedrock-runtime`, unless the user names an address of Bedrock's other API, `bedrock-mantle`."""
    region = _place(given, "region", "AWS_REGION", "AWS_DEFAULT_REGION")
    mantle_url = given.get("ANTHROPIC_BEDROCK_MANTLE_BASE_URL")
    if mantle_url or re.search(r"bedrock-mantle|/anthropic/?$", given.get("baseUrl", "")):
        api, url = "bedrock-mantle", mantle_url or given["baseUrl"]
    else:
        api, url = "bedrock", given.get("ANTHROPIC_BEDROCK_BASE_URL", f"https://bedrock-runtime.{region}.amazonaws.com")
    if token := given.get("AWS_BEARER_TOKEN_BEDROCK"):
        if api == "bedrock":
            _require("boto3", "bedrock")  # It decodes that API's stream.
        return _endpoint(api, url, token, "AWS_BEARER_TOKEN_BEDROCK", aws_region=region, api_key=token)
    if not (secret := given.get("AWS_SECRET_ACCESS_KEY")):
        raise _Lacking("AWS_SECRET_ACCESS_KEY beside AWS_ACCESS_KEY_ID")
    _require("boto3", "bedrock")
    keys = {"aws_access_key": given["AWS_ACCESS_KEY_ID"], "aws_secret_key": secret}
    if token := given.get("AWS_SESSION_TOKEN"):
        keys["aws_session_token"] = token
    return _endpoint(api, url, token or secret, "AWS_ACCESS_KEY_ID", aws_region=region, **keys)


def _vertex(given: Mapping[str, str]) -> Endpoint:
    region = _place(given, "region", "CLOUD_ML_REGION")
    place = {"region": region, "project_id": _place(given, "project", "ANTHROPIC_VERTEX_PROJECT_ID")}
    host = _VERTEX_HOSTS.get(region, f"{region}-aiplatform")
    url = given.get("ANTHROPIC_VERTEX_BASE_URL", f"https://{host}.googleapis.com/v1")
    if token := given.get("CLOUDSDK_AUTH_ACCESS_TOKEN"):
        return _endpoint("vertex", url, token, "CLOUDSDK_AUTH_ACCESS_TOKEN", access_token=token, **place)
    login = f"{given.get('HOME', '')}/.config/gcloud/application_default_credentials.json"
    file = Path(given.get("GOOGLE_APPLICATION_CREDENTIALS", login))
    try:
        # The endpoint holds the text and not the path, so that a new login makes a new client.
        with file.open(errors="replace") as opened:
            credentials = opened.read(_MAX_FILE_BYTES)
    except OSError as error:
        ways = "`gcloud auth application-default login`, GOOGLE_APPLICATION_CREDENTIALS or CLOUDSDK_AUTH_ACCESS_TOKEN"
        raise _Lacking(f"{ways} ({file}: {error.strerror})") from error
    _require("google.oauth2", "vertex")
    return _endpoint("vertex", url, "", str(file), credentials=credentials, **place)


def _foundry(given: Mapping[str, str]) -> Endpoint:
    if not (url := given.get("baseUrl") or given.get("ANTHROPIC_FOUNDRY_BASE_URL")) or "resource" in given:
        url = f"https://{_place(given, 'resource', 'ANTHROPIC_FOUNDRY_RESOURCE')}.services.ai.azure.com/anthropic/"
    if key := given.get("ANTHROPIC_FOUNDRY_API_KEY"):
        return _endpoint("foundry", url, key, "ANTHROPIC_FOUNDRY_API_KEY", api_key=key)
    if token := given.get("ANTHROPIC_FOUNDRY_AUTH_TOKEN"):
        source = "ANTHROPIC_FOUNDRY_AUTH_TOKEN"
        return _endpoint("foundry", url, token, source, api_key=token, azure_ad_token_provider=token)
    raise _Lacking("ANTHROPIC_FOUNDRY_API_KEY or ANTHROPIC_FOUNDRY_AUTH_TOKEN")


def _place(given: Mapping[str, str], setting: str, *variables: str) -> str:
    """Return a region, a project or a resource. It must be a plain name, as it becomes part of the address."""
    value = next((given[name] for name in (setting, *variables) if name in given), "")
    if not re.fullmatch(r"[\w.:-]+" if setting == "project" else r"[\w-]+", value, re.ASCII):
        wanted = f"the setting provider.{setting}, or {variables[0]}"
        raise _Lacking(f"{wanted}, to be a plain name, not {value!r}" if value else wanted)
    return value


def _require(module: str, extra: str) -> None:
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        raise _Lacking(f"a library: install git-agentd[{extra}], then run `agentd daemon stop`")
