"""Endpoints at Amazon Bedrock, Google Vertex AI and Microsoft Foundry.

Credentials are always handed to the SDK. Left to itself it would search the daemon's environment, not the job's,
and then ask the machine's metadata service.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path

from agentd.model.endpoint import Endpoint, routed
from agentd.model.messages import ModelError

_MAX_FILE_BYTES = 1 << 16
_VERTEX_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}


class _Lacking(Exception):
    pass


def provider_endpoint(name: str, env: Mapping[str, str], chosen: Mapping[str, str | None]) -> Endpoint:
    """`chosen` holds the settings `baseUrl`, `region`, `project` and `resource`, which win over the environment."""
    given = {key: value.strip() for key, value in {**env, **chosen}.items() if value and value.strip()}
    try:
        url, key, arguments = {"bedrock": _bedrock, "vertex": _vertex, "foundry": _foundry}[name](given)
    except _Lacking as lack:
        return Endpoint(name, "", provider=name, problem=f"the provider {name} needs {lack}")
    return routed(
        Endpoint(given.get("baseUrl", url), key, provider=name, arguments=tuple(arguments.items()), source=name), env
    )


def google_credentials(text: str) -> object:
    """Only a key or a login. The other kinds of file fetch their secret from addresses or programs that they name."""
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


def _bedrock(given: Mapping[str, str]) -> tuple[str, str, dict[str, str]]:
    region = _place(given, "region", "AWS_REGION", "AWS_DEFAULT_REGION")
    url = given.get("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", f"https://bedrock-mantle.{region}.api.aws/anthropic")
    if token := given.get("AWS_BEARER_TOKEN_BEDROCK"):
        return url, token, {"aws_region": region, "api_key": token}
    if not ((key := given.get("AWS_ACCESS_KEY_ID")) and (secret := given.get("AWS_SECRET_ACCESS_KEY"))):
        raise _Lacking("AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    _require("boto3", "bedrock")
    session = {"aws_session_token": token} if (token := given.get("AWS_SESSION_TOKEN")) else {}
    return url, token or secret, {"aws_region": region, "aws_access_key": key, "aws_secret_key": secret, **session}


def _vertex(given: Mapping[str, str]) -> tuple[str, str, dict[str, str]]:
    region = _place(given, "region", "CLOUD_ML_REGION")
    place = {"region": region, "project_id": _place(given, "project", "ANTHROPIC_VERTEX_PROJECT_ID")}
    host = _VERTEX_HOSTS.get(region, f"{region}-aiplatform")
    url = given.get("ANTHROPIC_VERTEX_BASE_URL", f"https://{host}.googleapis.com/v1")
    if token := given.get("CLOUDSDK_AUTH_ACCESS_TOKEN"):
        return url, token, {**place, "access_token": token}
    login = f"{given.get('HOME', '')}/.config/gcloud/application_default_credentials.json"
    file = Path(given.get("GOOGLE_APPLICATION_CREDENTIALS", login))
    try:
        with file.open(errors="replace") as opened:  # The text, not the path, so that a new login makes a new client.
            credentials = opened.read(_MAX_FILE_BYTES)
    except OSError as error:
        ways = "`gcloud auth application-default login`, GOOGLE_APPLICATION_CREDENTIALS or CLOUDSDK_AUTH_ACCESS_TOKEN"
        raise _Lacking(f"{ways} ({file}: {error.strerror})") from error
    _require("google.oauth2", "vertex")
    return url, "", {**place, "credentials": credentials}


def _foundry(given: Mapping[str, str]) -> tuple[str, str, dict[str, str]]:
    if not (url := given.get("baseUrl") or given.get("ANTHROPIC_FOUNDRY_BASE_URL")) or "resource" in given:
        url = f"https://{_place(given, 'resource', 'ANTHROPIC_FOUNDRY_RESOURCE')}.services.ai.azure.com/anthropic/"
    if key := given.get("ANTHROPIC_FOUNDRY_API_KEY"):
        return url, key, {"api_key": key}
    if token := given.get("ANTHROPIC_FOUNDRY_AUTH_TOKEN"):
        return url, token, {"api_key": token, "azure_ad_token_provider": token}
    raise _Lacking("ANTHROPIC_FOUNDRY_API_KEY or ANTHROPIC_FOUNDRY_AUTH_TOKEN")


def _place(given: Mapping[str, str], setting: str, *variables: str) -> str:
    """A name that becomes part of the address."""
    value = next((given[name] for name in (setting, *variables) if name in given), "")
    if not re.fullmatch(r"[\w.:-]+" if setting == "project" else r"[\w-]+", value, re.ASCII):
        wanted = f"the setting provider.{setting}, or {variables[0]}"
        raise _Lacking(f"{wanted}, to be a plain name, not {value!r}" if value else wanted)
    return value


def _require(module: str, extra: str) -> None:
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        raise _Lacking(f"a library for these credentials: install git-agentd[{extra}], then run `agentd daemon stop`")
